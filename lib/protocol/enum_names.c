#include "protocol/enum_names.h"

#include "base/array.h"
#include "text/escape.h"
#include "text/name.h"

#include <stdio.h>

static const char *const states[] = {
    [PB_STATE(SCHEDULED)] = "scheduled", [PB_STATE(QUEUED)] = "queued",
    [PB_STATE(RUNNING)] = "running",     [PB_STATE(CANCELLING)] = "cancelling",
    [PB_STATE(SUCCEEDED)] = "succeeded", [PB_STATE(FAILED)] = "failed",
    [PB_STATE(CANCELLED)] = "cancelled", [PB_STATE(TIMED_OUT)] = "timed_out",
    [PB_STATE(LOST)] = "lost",
};

static const char *const reasons[] = {
    [PB_REASON(REQUESTED)] = "requested",
    [PB_REASON(DISCARDED)] = "discarded",
    [PB_REASON(EVICTED)] = "evicted",
    [PB_REASON(DRAINED)] = "drained",
    [PB_REASON(DEPENDENCY_FAILED)] = "dependency_failed",
    [PB_REASON(INTERRUPTED)] = "interrupted",
    [PB_REASON(ERROR)] = "error",
    [PB_REASON(EXIT_CODE)] = "exit_code",
    [PB_REASON(SIGNAL)] = "signal",
    [PB_REASON(TIMEOUT)] = "timeout",
    [PB_REASON(SERVER_STOPPED)] = "server_stopped",
    [PB_REASON(OUT_OF_MEMORY)] = "out_of_memory",
};

static const char *const roles[] = {
    [PB_ROLE(VIEWER)] = "viewer",
    [PB_ROLE(CALLER)] = "caller",
    [PB_ROLE(ADMIN)] = "admin",
};

fp_status choice_parse(const char *text, const char *kind, const char *const *choices, size_t count,
                       size_t *index, fp_error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (choices[i] && name_matches_keyword(text, choices[i])) {
            *index = i;
            return FP_OK;
        }
    }
    char list[256] = "";
    size_t len = 0;
    for (size_t i = 0; i < count && len < sizeof list; i++) {
        const char *separator = len == 0 ? "" : i + 1 == count ? " or " : ", ";
        if (choices[i])
            len += (size_t)snprintf(list + len, sizeof list - len, "%s%s", separator, choices[i]);
    }
    return fp_error_set(error, FP_EINVAL, "'%s' is not a %s; choose %s", ESCAPED(text), kind, list);
}

static const char *get_name(const char *const *names, size_t count, size_t index)
{
    return index < count && names[index] ? names[index] : "unknown";
}

const char *state_get_name(pb_state state)
{
    return get_name(states, ARRAY_LENGTH(states), state);
}

const char *reason_get_name(pb_reason reason)
{
    return reason == PB_REASON(NONE) ? "" : get_name(reasons, ARRAY_LENGTH(reasons), reason);
}

const char *role_get_name(pb_role role)
{
    return get_name(roles, ARRAY_LENGTH(roles), role);
}

fp_status state_parse(const char *text, pb_state *state, fp_error *error)
{
    size_t index = 0;
    fp_status status = choice_parse(text, "state", states, ARRAY_LENGTH(states), &index, error);
    if (status == FP_OK)
        *state = (pb_state)index;
    return status;
}

fp_status reason_parse(const char *text, pb_reason *reason, fp_error *error)
{
    size_t index = 0;
    fp_status status = choice_parse(text, "reason", reasons, ARRAY_LENGTH(reasons), &index, error);
    if (status == FP_OK)
        *reason = (pb_reason)index;
    return status;
}

fp_status role_parse(const char *text, pb_role *role, fp_error *error)
{
    size_t index = 0;
    fp_status status = choice_parse(text, "role", roles, ARRAY_LENGTH(roles), &index, error);
    if (status == FP_OK)
        *role = (pb_role)index;
    return status;
}
