#include "protocol/pool_spec.h"

#include "protocol/enum_names.h"
#include "text/escape.h"
#include "text/name.h"
#include "text/quantity.h"

constexpr size_t CHOICE_COUNT = 5;

enum pool_setting_id : uint8_t {
    PRESET,
    THREADS,
    CORE,
    MAX,
    KEEP_ALIVE,
    QUEUE,
    REJECT,
    CORE_TIMEOUT,
    GROW_FIRST,
};

const struct pool_setting pool_settings[POOL_SETTING_COUNT] = {
    [PRESET] = {"preset", "NAME", "fixed, cached, single, scheduled or forkjoin"},
    [THREADS] = {"threads", "N", "sets core and max together"},
    [CORE] = {"core", "N", "threads kept while idle"},
    [MAX] = {"max", "N", "maximum number of threads"},
    [KEEP_ALIVE] = {"keep-alive", "DUR", "idle timeout of threads above core"},
    [QUEUE] = {"queue", "N", "queue capacity: a number, handoff or unbounded"},
    [REJECT] = {"reject", "POLICY", "abort, caller-runs, discard, discard-oldest or block"},
    [CORE_TIMEOUT] = {"core-timeout", nullptr, "idle core threads time out too"},
    [GROW_FIRST] = {"grow-first", nullptr, "start threads up to max before queueing"},
};

static const char *const presets[CHOICE_COUNT] = {"fixed", "cached", "single", "scheduled",
                                                  "forkjoin"};
static const char *const policies[CHOICE_COUNT] = {"abort", "caller-runs", "discard",
                                                   "discard-oldest", "block"};

static fp_status set_choice(const char *value, const char *kind,
                            const char *const choices[CHOICE_COUNT], char **field, fp_error *error)
{
    size_t index = 0;
    fp_status status = choice_parse(value, kind, choices, CHOICE_COUNT, &index, error);
    if (status == FP_OK)
        *field = (char *)choices[index];
    return status;
}

static fp_status set_threads(const char *value, int min, uint32_t *field, fp_error *error)
{
    int64_t count;
    fp_status status = integer_parse(value, min, POOL_SPEC_MAX_THREADS, &count, error);
    if (status == FP_OK)
        *field = (uint32_t)count;
    return status;
}

static fp_status set_queue(const char *value, int64_t *field, fp_error *error)
{
    if (name_matches_keyword(value, "handoff") || name_matches_keyword(value, "hand-off"))
        *field = POOL_SPEC_HANDOFF;
    else if (name_matches_keyword(value, "unbounded"))
        *field = POOL_SPEC_UNBOUNDED;
    else if (integer_parse(value, 0, INT32_MAX, field, nullptr) != FP_OK)
        return fp_error_set(error, FP_EINVAL,
                            "'%s' is not a queue; give a capacity up to %d, handoff or unbounded",
                            ESCAPED(value), INT32_MAX);
    return FP_OK;
}

static fp_status set_boolean(const char *value, protobuf_c_boolean *field, fp_error *error)
{
    bool enabled;
    fp_status status = boolean_parse(value, &enabled, error);
    if (status == FP_OK)
        *field = enabled;
    return status;
}

static fp_status apply_setting(pb_pool_spec *spec, enum pool_setting_id setting, const char *value,
                               fp_error *error)
{
    switch (setting) {
    case PRESET:
        return set_choice(value, "preset", presets, &spec->preset, error);
    case THREADS:
        spec->threads_setting_case = PB(POOL_SPEC__THREADS_SETTING_THREADS);
        return set_threads(value, 1, &spec->threads, error);
    case CORE:
        spec->core_setting_case = PB(POOL_SPEC__CORE_SETTING_CORE);
        return set_threads(value, 0, &spec->core, error);
    case MAX:
        spec->max_setting_case = PB(POOL_SPEC__MAX_SETTING_MAX);
        return set_threads(value, 1, &spec->max, error);
    case KEEP_ALIVE:
        spec->keep_alive_setting_case = PB(POOL_SPEC__KEEP_ALIVE_SETTING_KEEP_ALIVE_MS);
        return duration_parse_ms(value, &spec->keep_alive_ms, error);
    case QUEUE:
        spec->queue_setting_case = PB(POOL_SPEC__QUEUE_SETTING_QUEUE);
        return set_queue(value, &spec->queue, error);
    case REJECT:
        return set_choice(value, "rejection policy", policies, &spec->reject, error);
    case CORE_TIMEOUT:
        spec->core_timeout_setting_case = PB(POOL_SPEC__CORE_TIMEOUT_SETTING_CORE_TIMEOUT);
        return set_boolean(value, &spec->core_timeout, error);
    case GROW_FIRST:
        spec->grow_first_setting_case = PB(POOL_SPEC__GROW_FIRST_SETTING_GROW_FIRST);
        return set_boolean(value, &spec->grow_first, error);
    }
    return FP_EINVAL;
}

fp_status pool_spec_set(pb_pool_spec *spec, const char *name, const char *value, fp_error *error)
{
    const char *names[POOL_SETTING_COUNT];
    for (size_t i = 0; i < POOL_SETTING_COUNT; i++)
        names[i] = pool_settings[i].name;
    size_t index = 0;
    fp_error cause;
    if (choice_parse(name, "pool setting", names, POOL_SETTING_COUNT, &index, &cause) != FP_OK)
        return fp_error_set(error, FP_ENOTFOUND, "%s", cause.message);
    if (!value)
        value = pool_settings[index].value ? "" : "true";

    pb_pool_spec updated = *spec;
    fp_status status = apply_setting(&updated, (enum pool_setting_id)index, value, error);
    if (status == FP_OK)
        *spec = updated;
    return status;
}
