#include "execution/sandbox/denial_hint.h"

#include "base/array.h"

#include <stdlib.h>
#include <string.h>

static bool contains_string(fp_bytes text, const char *substring)
{
    return memmem(text.data, text.len, substring, strlen(substring));
}

static bool matches_denial(const struct sandbox_policy *policy, fp_bytes text)
{
    static const char *const phrases[] = {
        "ermission denied", "peration not permitted", "ead-only file system",
        "esource busy",     "no new privileges",      "SIGSYS",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(phrases); i++)
        if (contains_string(text, phrases[i]))
            return true;
    /* A directory that a mount hides is empty, so the error is ENOENT, and names the path. */
    for (char *path = nullptr; (path = launch_get_next(&policy->message, POLICY_HIDDEN, path));) {
        char last_component[NAME_MAX + 2];
        snprintf(last_component, sizeof last_component, "%s/", basename(path));
        if (strlen(last_component) > 1 && contains_string(text, last_component))
            return true;
    }
    return false;
}

static bool has_denial(struct run *run, const struct sandbox_policy *policy)
{
    char tail[4096];
    uint64_t log_length = output_get_length(run->output, STREAM_LOG);
    size_t len = log_length < sizeof tail ? log_length : sizeof tail;
    const char *message = run->outcome.message;
    return matches_denial(policy, (fp_bytes){message, strlen(message)}) ||
           (len > 0 &&
            output_read(run->output, STREAM_LOG, log_length - len, tail, len, nullptr) == FP_OK &&
            matches_denial(policy, (fp_bytes){tail, len}));
}

void denial_hint_add(struct run *run, const struct sandbox_policy *policy, enum sandbox_level level)
{
    if (level == SANDBOX_OFF || !run->outcome.message || !has_denial(run, policy))
        return;
    char hint[96], line[128], *message;
    snprintf(hint, sizeof hint, "its sandbox (%s) may have denied an operation",
             sandbox_level_get_name(level));
    /* A client prints the message for every failure except an exit code. */
    if (run->outcome.reason == PB_REASON(EXIT_CODE)) {
        int len = snprintf(line, sizeof line, "farpool: the task failed, and %s\n", hint);
        [[maybe_unused]] bool is_appended =
            output_append(run->output, STREAM_LOG, line, (size_t)len);
    }
    if (asprintf(&message, "%s; %s", run->outcome.message, hint) >= 0) {
        free(run->outcome.message);
        run->outcome.message = message;
    }
}
