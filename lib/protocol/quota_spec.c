#include "protocol/quota_spec.h"

#include "text/escape.h"
#include "text/name.h"
#include "text/quantity.h"

#include <string.h>
#include <time.h>

fp_status quota_spec_validate_names(const char *kind, const char *names, fp_error *error)
{
    char copy[QUOTA_NAMES_SIZE];
    size_t length = strlen(names);
    if (length >= sizeof copy)
        return fp_error_set(error, FP_EINVAL, "a %s list of %zu bytes is over the limit of %zu",
                            kind, length, sizeof copy - 1);
    if (strcmp(names, QUOTA_ALL_NAMES) == 0)
        return FP_OK;
    fp_status status = FP_OK;
    for (char *rest = memcpy(copy, names, length + 1); rest && status == FP_OK;)
        status = name_validate(kind, strsep(&rest, ","), error);
    return status;
}

static fp_status parse_integer_limit(const char *text, int64_t min, int64_t *limit, fp_error *error)
{
    *limit = QUOTA_UNLIMITED;
    return name_matches_keyword(text, "unlimited")
               ? FP_OK
               : integer_parse(text, min, INT32_MAX, limit, error);
}

static fp_status parse_size_limit(const char *text, int64_t *limit, fp_error *error)
{
    uint64_t size = QUOTA_UNLIMITED;
    fp_status status =
        name_matches_keyword(text, "unlimited") ? FP_OK : size_parse(text, &size, error);
    *limit = (int64_t)size;
    return status;
}

static fp_status parse_expiry(const char *text, int64_t *expires_us, fp_error *error)
{
    *expires_us = QUOTA_UNLIMITED;
    if (name_matches_keyword(text, "never"))
        return FP_OK;
    fp_nanos lifetime;
    if (duration_parse(text, &lifetime, error) != FP_OK)
        return FP_EINVAL;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *expires_us =
        now.tv_sec * (FP_SECOND / FP_MICROSECOND) + (now.tv_nsec + lifetime) / FP_MICROSECOND;
    return FP_OK;
}

fp_status quota_spec_set(pb_quotas *spec, const char *name, const char *value, fp_error *error)
{
    if (name_matches_keyword(name, "pools")) {
        spec->pools = (char *)value;
        return quota_spec_validate_names("pool", value, error);
    }
    if (name_matches_keyword(name, "functions")) {
        spec->functions = (char *)value;
        return quota_spec_validate_names("function", value, error);
    }
    if (name_matches_keyword(name, "max-running")) {
        spec->max_running_setting_case = PB(QUOTAS__MAX_RUNNING_SETTING_MAX_RUNNING);
        return parse_integer_limit(value, 1, &spec->max_running, error);
    }
    if (name_matches_keyword(name, "max-queued")) {
        spec->max_queued_setting_case = PB(QUOTAS__MAX_QUEUED_SETTING_MAX_QUEUED);
        return parse_integer_limit(value, 0, &spec->max_queued, error);
    }
    if (name_matches_keyword(name, "max-store")) {
        spec->max_store_setting_case = PB(QUOTAS__MAX_STORE_SETTING_MAX_STORE);
        return parse_size_limit(value, &spec->max_store, error);
    }
    if (name_matches_keyword(name, "max-priority")) {
        spec->max_priority_setting_case = PB(QUOTAS__MAX_PRIORITY_SETTING_MAX_PRIORITY);
        return parse_integer_limit(value, INT32_MIN, &spec->max_priority, error);
    }
    if (name_matches_keyword(name, "expires")) {
        spec->expires_us_setting_case = PB(QUOTAS__EXPIRES_US_SETTING_EXPIRES_US);
        return parse_expiry(value, &spec->expires_us, error);
    }
    return fp_error_set(error, FP_ENOTFOUND,
                        "'%s' is not a quota: expected pools, functions, max-running, max-queued, "
                        "max-store, max-priority or expires",
                        ESCAPED(name));
}
