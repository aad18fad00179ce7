#include "io/task_exit.h"

#include "io/diagnostics.h"

#include <string.h>

int task_get_exit_code(const fp_result *result)
{
    switch (result->state) {
    case FP_TASK_SUCCEEDED:
        return 0;
    case FP_TASK_FAILED:
        if (result->reason == FP_TASK_REASON_SIGNAL)
            return EXIT_SIGNAL_BASE + result->signal;
        return result->exit_code != 0 ? result->exit_code : EXIT_FUNCTION_FAILED;
    case FP_TASK_CANCELLED:
        return EXIT_CANCELLED;
    case FP_TASK_TIMED_OUT:
        return EXIT_TIMED_OUT;
    default:
        return EXIT_CLIENT_ERROR;
    }
}

void task_report_failure(const char *subject, const fp_result *result)
{
    const char *state =
        result->state == FP_TASK_TIMED_OUT ? "timed out" : fp_task_state_name(result->state);
    const char *cause = *result->message ? result->message : fp_task_reason_name(result->reason);
    if (result->state == FP_TASK_UNKNOWN || strncmp(cause, state, strlen(state)) == 0)
        print_error("%s: %s", subject, cause);
    else
        print_error("%s: %s: %s", subject, state, cause);
}

int task_report_exit(const char *subject, const fp_result *result)
{
    int exit_code = task_get_exit_code(result);
    if (exit_code != 0 && result->reason != FP_TASK_REASON_EXIT_CODE)
        task_report_failure(subject, result);
    return exit_code;
}
