#include "auth/quotas.h"

#include <inttypes.h>
#include <string.h>

/* ROW(member, its name in upper case, minimum, maximum) */
#define FOR_EACH_LIMIT(ROW)                                                                        \
    ROW(max_running, MAX_RUNNING, 1, INT32_MAX)                                                    \
    ROW(max_queued, MAX_QUEUED, 0, INT32_MAX)                                                      \
    ROW(max_store, MAX_STORE, 0, INT64_MAX)                                                        \
    ROW(max_priority, MAX_PRIORITY, INT32_MIN, INT32_MAX)                                          \
    ROW(expires_us, EXPIRES_US, 0, INT64_MAX)

#define INITIALIZE_LIMIT(member, ...) .member = QUOTA_UNLIMITED,
const struct quotas QUOTAS_UNLIMITED = {FOR_EACH_LIMIT(INITIALIZE_LIMIT)};

static fp_status apply_names(char names[QUOTA_NAMES_SIZE], const char *kind, const char *value,
                             fp_error *error)
{
    if (!*value)
        return FP_OK;
    if (quota_spec_validate_names(kind, value, error) != FP_OK)
        return FP_EINVAL;
    if (strcmp(value, QUOTA_ALL_NAMES) == 0)
        value = "";
    memcpy(names, value, strlen(value) + 1);
    return FP_OK;
}

static fp_status apply_limit(int64_t *limit, const char *name, int64_t value, int64_t min,
                             int64_t max, fp_error *error)
{
    if (value != QUOTA_UNLIMITED && (value < min || value > max))
        return fp_error_set(error, FP_EINVAL, "%s is %" PRId64 ", not from %" PRId64 " to %" PRId64,
                            name, value, min, max);
    *limit = value;
    return FP_OK;
}

fp_status quotas_apply(struct quotas *quotas, const pb_quotas *spec, fp_error *error)
{
    if (!spec)
        return FP_OK;
    fp_status status = apply_names(quotas->pools, "pool", spec->pools, error);
    if (status == FP_OK)
        status = apply_names(quotas->functions, "function", spec->functions, error);
#define APPLY_LIMIT(member, MEMBER, min, max)                                                      \
    if (status == FP_OK && spec->member##_setting_case)                                            \
        status = apply_limit(&quotas->member, #member, spec->member, min, max, error);
    FOR_EACH_LIMIT(APPLY_LIMIT)
    return status;
}

pb_quotas quotas_to_spec(const struct quotas *quotas)
{
    pb_quotas spec = PB(QUOTAS__INIT);
    spec.pools = (char *)quotas->pools;
    spec.functions = (char *)quotas->functions;
#define COPY_LIMIT(member, MEMBER, ...)                                                            \
    if (quotas->member != QUOTA_UNLIMITED) {                                                       \
        spec.member##_setting_case = PB(QUOTAS__##MEMBER##_SETTING_##MEMBER);                      \
        spec.member = quotas->member;                                                              \
    }
    FOR_EACH_LIMIT(COPY_LIMIT)
    return spec;
}

bool quotas_are_equal(const struct quotas *left, const struct quotas *right)
{
#define AND_IS_LIMIT_EQUAL(member, ...) &&left->member == right->member
    return strcmp(left->pools, right->pools) == 0 &&
           strcmp(left->functions, right->functions) == 0 FOR_EACH_LIMIT(AND_IS_LIMIT_EQUAL);
}

bool quotas_allow_name(const char *names, const char *name)
{
    if (!*names)
        return true;
    for (size_t name_length = strlen(name);; names++) {
        size_t length = strcspn(names, ",");
        if (length == name_length && memcmp(names, name, length) == 0)
            return true;
        names += length;
        if (!*names)
            return false;
    }
}
