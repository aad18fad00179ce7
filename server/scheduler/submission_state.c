#include "scheduler/submission_state.h"

#include "base/container_of.h"
#include "scheduler/task_record.h"

#include <stdlib.h>

fp_error submission_out_of_memory = {FP_ENOMEM, "the server is out of memory"};

void submitter_resume(struct submitter *submitter)
{
    wait_queue_wake_in_order(&submitter->submissions);
}

static void handle_resume_event(struct event *event)
{
    struct submitter *submitter = CONTAINER_OF(event, struct submitter, resume_event);
    submitter->is_resume_posted = false;
    if (submitter->is_closed) {
        free(submitter);
        return;
    }
    wait_queue_wake_all(&submitter->deferred_keys, nullptr);
    submitter_resume(submitter);
}

void submitter_resume_later(struct submitter *submitter)
{
    if (submitter->is_resume_posted)
        return;
    submitter->is_resume_posted = true;
    event_lock_post(&submitter->admission->lifecycle->runtime->lock, &submitter->resume_event,
                    handle_resume_event);
}

void submission_set_rejection(struct submission *submission, const fp_error *error)
{
    if (submission->rejection)
        return;
    fp_error *copy = malloc(sizeof *copy);
    submission->rejection = copy ? memcpy(copy, error, sizeof *copy) : &submission_out_of_memory;
}

void submission_clear_rejection(struct submission *submission)
{
    if (submission->rejection != &submission_out_of_memory)
        free(submission->rejection);
    submission->rejection = nullptr;
}

const char *submission_get_pool_name(const struct submission *submission)
{
    return *submission->pool_name ? submission->pool_name : DEFAULT_POOL_NAME;
}

bool submission_is_ready(const struct submission *submission)
{
    return !submission->may_be_repeat && !submission->dependency_read &&
           !submission->submitter->caller_runs_observer.task;
}

void submission_fail(struct submission *submission, const fp_error *error)
{
    submission->callback(submission->arg, nullptr, nullptr, error);
}

void submission_respond_with_task(struct submission *submission, const struct task *task)
{
    struct store_task record;
    task_record_get_visible(task, &record);
    submission->callback(submission->arg, task, &record, nullptr);
}
