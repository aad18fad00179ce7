#include "scheduler/retry_policy.h"

#include "log/log.h"
#include "scheduler/live_stdin.h"
#include "scheduler/triggers.h"
#include "text/handle.h"

static void forbid_retry_after_stdin(struct task *task, const char *cause)
{
    task_set_final_message(task, "%s; not retried, since it had consumed live stdin", cause);
}

static bool has_retries_left(const struct task_extension *extension)
{
    return extension->attempt_count <= extension->max_retries;
}

static void count_periodic_run(struct task_extension *extension, bool has_failed)
{
    extension->run_count++;
    extension->failure_count += has_failed;
}

bool retry_policy_handle_result(struct task *task, bool allows_retry, const char *store_id)
{
    struct task_extension *extension = task->extension;
    if (!extension)
        return false;
    const struct store_status *result = &task->attempt->status;
    const char *cause = result->message ? result->message : "failed";
    bool has_failed = result->result_state != PB_STATE(SUCCEEDED);
    bool is_retryable = allows_retry && !task->attempt->run.outcome.is_permanent;
    if (has_failed && is_retryable && has_retries_left(extension)) {
        if (extension->live_stdin && live_stdin_was_consumed(extension->live_stdin)) {
            forbid_retry_after_stdin(task, cause);
            return false;
        }
        triggers_set_retry(task);
        return true;
    }
    if (!extension->period)
        return false;
    count_periodic_run(extension, has_failed);
    if (has_failed) {
        char handle[HANDLE_TEXT_SIZE];
        log_warn("a periodic task failed",
                 LOG_TEXT("handle", handle_format(store_id, task->entry.id, handle)),
                 LOG_TEXT("cause", cause),
                 LOG_TEXT("series", extension->continues_on_failure ? "continues" : "ends"));
        if (!extension->continues_on_failure)
            return false;
    }
    extension->attempt_count = 0;
    triggers_set_next_run(task);
    return true;
}

pb_state retry_policy_handle_crash(struct task *task, struct store_status *status)
{
    struct task_extension *extension = task->extension;
    if (!extension)
        return PB_STATE(LOST);
    extension->attempt_count++;
    if (has_retries_left(extension)) {
        if (!status->consumed_stdin)
            return PB_STATE(UNSPECIFIED);
        forbid_retry_after_stdin(task, "the server stopped while it ran");
        return PB_STATE(FAILED);
    }
    if (!extension->period)
        return PB_STATE(LOST);
    count_periodic_run(extension, true);
    extension->attempt_count = 0;
    status->due_us += extension->period / FP_MICROSECOND;
    return PB_STATE(UNSPECIFIED);
}
