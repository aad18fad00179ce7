#include "scheduler/pool_settings.h"

#include "base/array.h"
#include "protocol/enum_names.h"
#include "runtime/clock.h"

/* Pools that accept remote tasks have finite limits by default. */
constexpr int64_t DEFAULT_QUEUE_CAPACITY = 100'000;
constexpr unsigned DEFAULT_CACHED_MAX = 256;

static const char *const preset_names[] = {
    [PRESET_FIXED] = "fixed",         [PRESET_CACHED] = "cached",     [PRESET_SINGLE] = "single",
    [PRESET_SCHEDULED] = "scheduled", [PRESET_FORKJOIN] = "forkjoin",
};

static const char *const policy_names[] = {
    [FP_REJECT_ABORT] = "abort",     [FP_REJECT_CALLER_RUNS] = "caller-runs",
    [FP_REJECT_DISCARD] = "discard", [FP_REJECT_DISCARD_OLDEST] = "discard-oldest",
    [FP_REJECT_BLOCK] = "block",
};

static fp_pool_config get_preset_config(enum preset preset, unsigned threads)
{
    fp_pool_config config = preset == PRESET_CACHED      ? fp_preset_cached()
                            : preset == PRESET_SINGLE    ? fp_preset_single()
                            : preset == PRESET_SCHEDULED ? fp_preset_scheduled(threads)
                            : preset == PRESET_FORKJOIN  ? fp_preset_forkjoin(threads)
                                                         : fp_preset_fixed(threads);
    if (preset == PRESET_CACHED)
        config.max = DEFAULT_CACHED_MAX;
    else
        config.queue = DEFAULT_QUEUE_CAPACITY;
    return config;
}

/* If `spec` sets only one of core and max, the preset uses it for both. */
static unsigned get_initial_thread_count(const pb_pool_spec *spec)
{
    unsigned count = spec->core_setting_case && spec->core ? spec->core
                     : spec->max_setting_case              ? spec->max
                                                           : 0;
    return count ? count : fp_usable_cpus();
}

static void apply_spec(const pb_pool_spec *spec, struct pool_settings *settings)
{
    fp_pool_config *config = &settings->config;
    if (spec->threads_setting_case) {
        config->core = spec->threads;
        config->max = settings->preset == PRESET_FORKJOIN && spec->threads
                          ? fp_preset_forkjoin(spec->threads).max
                          : spec->threads;
    }
    if (spec->core_setting_case)
        config->core = spec->core;
    if (spec->max_setting_case)
        config->max = spec->max;
    if (spec->keep_alive_setting_case)
        config->keep_alive = clock_convert_ms(spec->keep_alive_ms);
    if (spec->queue_setting_case)
        config->queue = spec->queue;
    if (spec->core_timeout_setting_case)
        config->core_timeout = spec->core_timeout;
    if (spec->grow_first_setting_case)
        config->grow_first = spec->grow_first;
}

/* An empty `name` leaves `*index` unchanged. */
static fp_status parse_optional_choice(const char *name, const char *kind, const char *const *names,
                                       size_t count, size_t *index, fp_error *error)
{
    return *name ? choice_parse(name, kind, names, count, index, error) : FP_OK;
}

fp_status pool_settings_resolve(const struct pool_settings *current, const pb_pool_spec *spec,
                                struct pool_settings *settings, fp_error *error)
{
    size_t preset = current ? current->preset : PRESET_FIXED;
    size_t policy = current ? current->config.reject : FP_REJECT_ABORT;
    if (parse_optional_choice(spec->preset, "preset", preset_names, ARRAY_LENGTH(preset_names),
                              &preset, error) != FP_OK ||
        parse_optional_choice(spec->reject, "policy", policy_names, ARRAY_LENGTH(policy_names),
                              &policy, error) != FP_OK)
        return FP_EINVAL;
    if (current && preset != current->preset)
        return fp_error_set(error, FP_EINVAL,
                            "the preset of a pool cannot be changed; create another pool");

    settings->preset = (enum preset)preset;
    settings->config = current
                           ? current->config
                           : get_preset_config(settings->preset, get_initial_thread_count(spec));
    settings->config.reject = (fp_reject_policy)policy;
    apply_spec(spec, settings);
    if (preset == PRESET_SINGLE && (current || settings->config.max != 1))
        return fp_error_set(error, FP_EINVAL,
                            "a single pool has one thread and cannot be changed; use the preset "
                            "fixed for a pool that can");
    return fp_pool_config_validate(&settings->config, error);
}

pb_pool_spec pool_settings_to_spec(const struct pool_settings *settings, const char *name)
{
    const fp_pool_config *config = &settings->config;
    pb_pool_spec spec = PB(POOL_SPEC__INIT);
    spec.name = (char *)name;
    spec.preset = (char *)preset_names[settings->preset];
    spec.reject = (char *)policy_names[config->reject];
    spec.core_setting_case = PB(POOL_SPEC__CORE_SETTING_CORE);
    spec.core = config->core;
    spec.max_setting_case = PB(POOL_SPEC__MAX_SETTING_MAX);
    spec.max = config->max;
    spec.keep_alive_setting_case = PB(POOL_SPEC__KEEP_ALIVE_SETTING_KEEP_ALIVE_MS);
    spec.keep_alive_ms = (uint64_t)(config->keep_alive / FP_MILLISECOND);
    spec.queue_setting_case = PB(POOL_SPEC__QUEUE_SETTING_QUEUE);
    spec.queue = config->queue;
    spec.core_timeout_setting_case = PB(POOL_SPEC__CORE_TIMEOUT_SETTING_CORE_TIMEOUT);
    spec.core_timeout = config->core_timeout;
    spec.grow_first_setting_case = PB(POOL_SPEC__GROW_FIRST_SETTING_GROW_FIRST);
    spec.grow_first = config->grow_first;
    return spec;
}
