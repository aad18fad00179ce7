#include "config/policy_keys.h"

#include "protocol/enum_names.h"
#include "text/name.h"
#include "text/quantity.h"

constexpr int64_t MAX_PROCESSES = 1 << 22; /* PID_MAX_LIMIT */

static fp_status parse_sandbox(const char *value, enum sandbox_level *level, fp_error *error)
{
    const char *names[SANDBOX_LEVEL_COUNT];
    size_t index;
    for (index = 0; index < SANDBOX_LEVEL_COUNT; index++)
        names[index] = sandbox_level_get_name((enum sandbox_level)index);
    fp_status status = choice_parse(value, "sandbox", names, SANDBOX_LEVEL_COUNT, &index, error);
    if (status == FP_OK)
        *level = (enum sandbox_level)index;
    return status;
}

static fp_status add_writable_path(struct config_builder *builder, struct function_policy *policy,
                                   const char *value, fp_error *error)
{
    const char **paths = config_builder_grow_array(builder, policy->writable_paths,
                                                   policy->writable_path_count, sizeof *paths);
    if (!paths)
        return config_report_no_memory(error);
    policy->writable_paths = paths;
    return config_builder_resolve_path(builder, value, &paths[policy->writable_path_count++],
                                       error);
}

static fp_status reject_zero(fp_status status, const uint64_t *limit, fp_error *error)
{
    if (status == FP_OK && *limit == 0)
        return fp_error_set(error, FP_EINVAL, "the limit is 0; remove the key to have no limit");
    return status;
}

fp_status policy_keys_set(struct config_builder *builder, struct function_policy *policy,
                          enum policy_key key, const char *value, fp_error *error)
{
    int64_t count = 0;
    fp_status status = FP_EINVAL;
    switch (key) {
    case POLICY_KEY_SANDBOX:
        return parse_sandbox(value, &policy->sandbox, error);
    case POLICY_KEY_WRITABLE:
        return add_writable_path(builder, policy, value, error);
    case POLICY_KEY_MEMORY:
        return reject_zero(size_parse(value, &policy->memory_bytes, error), &policy->memory_bytes,
                           error);
    case POLICY_KEY_MAX_PROCESSES:
        status = integer_parse(value, 1, MAX_PROCESSES, &count, error);
        policy->max_processes = (uint32_t)count;
        break;
    case POLICY_KEY_TIMEOUT:
        return reject_zero(duration_parse_ms(value, &policy->timeout_ms, error),
                           &policy->timeout_ms, error);
    case POLICY_KEY_POOL:
        policy->pool = config_builder_format(builder, "%s", value);
        return policy->pool ? name_validate("pool", value, error) : config_report_no_memory(error);
    }
    return status;
}

fp_status policy_keys_validate(const struct function_policy *policy, bool runs_in_process,
                               const char *origin, fp_error *error)
{
    if (runs_in_process &&
        (policy->sandbox != SANDBOX_OFF || policy->memory_bytes || policy->max_processes))
        return fp_error_set(
            error, FP_EINVAL,
            "%s: %s requires isolated = true, since the plugin otherwise runs in the server",
            origin,
            policy->memory_bytes    ? "memory"
            : policy->max_processes ? "max-processes"
                                    : "sandbox");
    if (policy->writable_path_count > 0 && policy->sandbox != SANDBOX_STRICT)
        return fp_error_set(error, FP_EINVAL, "%s: writable requires sandbox = strict", origin);
    return FP_OK;
}
