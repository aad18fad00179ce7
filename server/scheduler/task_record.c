#include "scheduler/task_record.h"

#include "runtime/clock.h"

static const char *get_default_message(pb_reason reason)
{
    switch (reason) {
    case PB_REASON(REQUESTED):
        return "cancelled on request";
    case PB_REASON(DISCARDED):
        return "discarded: its pool was full";
    case PB_REASON(EVICTED):
        return "evicted from its full pool by a newer task";
    case PB_REASON(DRAINED):
        return "drained by a shutdown before it ran";
    case PB_REASON(INTERRUPTED):
        return "interrupted by a shutdown";
    case PB_REASON(SERVER_STOPPED):
        return "the server stopped while it may have been running, and it had no retries left";
    default:
        return "the server is out of memory";
    }
}

/* If the final state differs from the result of the last attempt, only the output is kept. */
static void add_final_state(const struct task *task, struct store_status *status)
{
    if (status->result_state != task->final_state || status->reason != task->reason) {
        status->reason = task->reason;
        status->message = get_default_message(task->reason);
        status->exit_code = status->signal = 0;
    }
    if (task->extension && task->extension->final_message)
        status->message = task->extension->final_message;
    status->state = status->result_state = task->final_state;
    status->finished_us = task->changed_us;
    status->due_us = 0;
}

static void fill_record(const struct task *task, bool includes_final_state,
                        struct store_task *record)
{
    *record = (struct store_task){
        .id = task->entry.id,
        .owner = task->owner,
        .pool = task->pool->name,
        .spec = task_get_spec(task),
        .submitted_us = task->submitted_us,
    };
    struct store_status *status = &record->status;
    const struct attempt *result = task_get_finished_attempt(task);
    if (result && (includes_final_state || !task->final_state))
        *status = result->status;
    status->state = task->state.visible;
    status->may_have_started = task->has_start_record;
    status->attempts = task->attempt && task->attempt->is_finished;
    const struct task_extension *extension = task->extension;
    if (extension) {
        if (extension->max_retries || extension->period)
            status->attempts = extension->attempt_count;
        status->runs = extension->run_count;
        status->failures = extension->failure_count;
        status->due_us = extension->due_us;
    }
    if (task->attempt)
        status->started_us = task->attempt->status.started_us;
    if (task->final_state && includes_final_state)
        add_final_state(task, status);
}

void task_record_get_visible(const struct task *task, struct store_task *record)
{
    fill_record(task, task->state.current == TASK_RESOLVED, record);
    record->status.attempts += task_get_running_attempt(task) != nullptr;
    if (task->state.visible != PB_STATE(SCHEDULED))
        record->status.due_us = 0;
}

void task_record_get_stored(const struct task *task, struct store_task *record)
{
    fill_record(task, true, record);
    struct store_status *status = &record->status;
    if (task->has_start_record && !task_get_running_attempt(task))
        status->started_us = clock_get_wall_us(); /* an estimate, in case the task is lost */
    /* Recovery completes a stored "cancelling" as a cancel, which a timeout or a halt is not. */
    if (task->state.current == TASK_CANCELLING)
        status->reason = task->reason;
    else if (status->state == PB_STATE(CANCELLING))
        status->state = PB_STATE(RUNNING);
}
