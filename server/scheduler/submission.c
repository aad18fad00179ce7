#include "scheduler/submission.h"

#include "base/container_of.h"
#include "scheduler/deduplication.h"
#include "scheduler/pool_offer.h"

#include <stdlib.h>

/* The submitter */

static void handle_caller_runs_notification(struct task_observer *observer, struct task *,
                                            enum task_notification, const fp_error *)
{
    if (!observer->task)
        submitter_resume_later(CONTAINER_OF(observer, struct submitter, caller_runs_observer));
}

struct submitter *submitter_new(struct admission *admission, struct principal principal,
                                struct store_reader reader)
{
    struct submitter *submitter = malloc(sizeof *submitter);
    if (submitter)
        *submitter = (struct submitter){
            .admission = admission,
            .connection_id = ++admission->last_connection_id,
            .principal = principal,
            .reader = reader,
            .caller_runs_observer.notify = handle_caller_runs_notification,
        };
    return submitter;
}

void submitter_free(struct submitter *submitter)
{
    if (!submitter)
        return;
    assert(!submitter->submissions.head && submitter->read_count == 0);
    task_observer_remove(&submitter->caller_runs_observer);
    wait_queue_wake_all(&submitter->disconnect_waiters, nullptr);
    registry_release_connection(submitter->admission->registry, submitter->connection_id);
    submitter->is_closed = true;
    if (!submitter->is_resume_posted)
        free(submitter);
}

bool submitter_is_reading(const struct submitter *submitter)
{
    return submitter->read_count > 0;
}

bool submitter_may_have_started_task(const struct submitter *submitter)
{
    return submitter_is_reading(submitter) || submitter->caller_runs_observer.task;
}

struct wait_queue *submitter_get_disconnect_waiters(struct submitter *submitter)
{
    return &submitter->disconnect_waiters;
}

/* Creation and destruction */

void submission_reject(struct submission *submission, const fp_error *error)
{
    submission_set_rejection(submission, error);
}

/* A rejected task is still created, without its input, since it may be a repeat. */
static fp_status create_task(struct submission *submission,
                             const struct submission_request *request, fp_error *error)
{
    const struct submitter *submitter = submission->submitter;
    const struct admission *admission = submitter->admission;
    if (!request->task)
        return fp_error_set(error, FP_EINVAL, "the call has no task");
    if (task_key_new(&admission->keys, &submitter->principal, request->idempotency_key,
                     request->request_id, &submission->key, error) != FP_OK)
        return error->status;
    const struct function *function = nullptr;
    fp_status status = admission_validate(admission, request->task, submitter->principal.role,
                                          request->is_durable, &function, error);
    if (status != FP_OK && !submission->key)
        return status;
    pb_task without_input;
    if (status != FP_OK) {
        without_input = *request->task;
        without_input.input.len = 0;
    }
    struct task *task = submission->task =
        task_new(status == FP_OK ? request->task : &without_input, function,
                 submitter->principal.name, request->is_durable);
    if (!task)
        return fp_error_set(error, FP_ENOMEM, "%s", submission_out_of_memory.message);
    task->connection_id = request->is_durable ? 0 : submitter->connection_id;
    if (submission->key)
        task_key_compute_digest(submission->key, submission_get_pool_name(submission),
                                task_get_spec(task), pb_to_bytes(request->task->input));
    if (status != FP_OK)
        return status;
    return dependencies_parse(task, request->task->options, admission->lifecycle->index, error);
}

struct submission *submission_new(struct submitter *submitter,
                                  const struct submission_request *request)
{
    const char *pool_name =
        request->task ? registry_get_pool_name(submitter->admission->registry, request->task) : "";
    size_t pool_name_size =
        *pool_name ? strnlen(pool_name, 2 * NAME_SIZE) + 1 : 0; /* may truncate an invalid name */
    struct submission *submission =
        malloc(sizeof *submission + request->context_size + pool_name_size);
    if (!submission)
        return nullptr;
    *submission = (struct submission){
        .submitter = submitter,
        .pool_name = "",
        .waits_for_capacity = request->waits_for_capacity,
        .prefers_result = request->prefers_result,
        .is_lookup_only = request->is_lookup_only,
    };
    if (pool_name_size) {
        char *copy = submission->context + request->context_size;
        *(char *)mempcpy(copy, pool_name, pool_name_size - 1) = '\0';
        submission->pool_name = copy;
    }
    fp_error error;
    if (create_task(submission, request, &error) != FP_OK)
        submission_reject(submission, &error);
    submission->may_be_repeat = submission->key != nullptr;
    return submission;
}

void *submission_get_context(struct submission *submission)
{
    return submission->context;
}

static void cancel_read(struct submission *submission, struct io_job **slot)
{
    submission->submitter->read_count -= *slot != nullptr;
    io_job_cancel(slot);
}

static void free_unadmitted_task(struct submission *submission)
{
    struct task *task = submission->task;
    submission->task = nullptr;
    if (task && submission->is_registered) {
        lifecycle_discard(submission->submitter->admission->lifecycle, task);
    } else if (task) {
        dependencies_clear(task);
        task_free(task);
    }
}

void submission_free(struct submission *submission)
{
    struct submitter *submitter = submission->submitter;
    struct task *admitted = submission->observer.task;
    task_observer_remove(&submission->observer);
    if (submitter->submissions.head == &submission->waiter && submission->waiter.next)
        submitter_resume_later(submitter);
    wait_queue_remove(&submission->waiter);

    if (submission->key_read) { /* other keys may be deferred behind it */
        submitter->last_read_group = 0;
        submitter_resume_later(submitter);
    }
    cancel_read(submission, &submission->key_read);
    cancel_read(submission, &submission->dependency_read);
    task_key_free(submission->key);
    free_unadmitted_task(submission);
    if (admitted && !admitted->is_durable)
        lifecycle_cancel(admitted, PB_REASON(REQUESTED), true);
    submission_clear_rejection(submission);
    free(submission);
}

void submission_cancel(struct submission *submission, bool interrupts)
{
    pool_offer_cancel(submission, interrupts);
}

bool submission_is_unstarted(const struct submission *submission)
{
    return !submission->may_be_repeat && !submission->may_have_run;
}

bool submission_can_succeed_later(const struct submission *submission)
{
    return submission->can_succeed_later && !submission->may_be_repeat;
}

/* Resolving the dependencies */

static void handle_dependency_read(void *arg, size_t index, const struct store_task *stored,
                                   const fp_error *error)
{
    struct submission *submission = arg;
    struct submitter *submitter = submission->submitter;
    fp_error denial;
    if (stored && task_index_check_record(submitter->admission->lifecycle->index,
                                          &submitter->principal, stored, &denial) != FP_OK)
        error = &denial;
    if (error) {
        submission_reject(submission, error);
        io_job_cancel(&submission->dependency_read);
    } else {
        assert(stored);
        dependencies_set_result(submission->task, index, stored->status.state,
                                stored->status.finished_us);
    }
    if (!submission->dependency_read) {
        submitter->read_count--;
        submitter_resume(submitter);
    }
}

static bool start_dependency_resolution(struct submission *submission)
{
    struct submitter *submitter = submission->submitter;
    struct lifecycle *lifecycle = submitter->admission->lifecycle;
    struct buffer lookups = {};
    bool has_memory = dependencies_observe(submission->task, lifecycle->index,
                                           &submitter->principal, &lifecycle->unblocked, &lookups);
    if (has_memory && lookups.len) {
        has_memory =
            store_read_tasks(submitter->reader, (const void *)lookups.data,
                             lookups.len / sizeof(struct store_lookup), handle_dependency_read,
                             submission, &submission->dependency_read);
        submitter->read_count += has_memory;
    }
    buffer_fini(&lookups);
    return has_memory;
}

/* Starting */

static void register_task(struct submission *submission, int64_t now_us)
{
    struct submitter *submitter = submission->submitter;
    struct task *task = submission->task;
    fp_error error;
    if (admission_check_memory(submitter->admission, task, &error) != FP_OK) {
        submission->can_succeed_later = !submission->rejection;
        submission_reject(submission, &error);
        free_unadmitted_task(submission);
        return;
    }
    task->submitted_us = now_us;
    submission->is_registered = true;
    if (!lifecycle_register(submitter->admission->lifecycle, task) ||
        (task->extension && !submission->rejection && !start_dependency_resolution(submission)))
        submission_reject(submission, &submission_out_of_memory);
    if (task_get_live_stdin(task))
        live_stdin_attach_client(task_get_live_stdin(task), &submitter->disconnect_waiters);
}

void submission_start(struct submission *submission, int64_t now_us, submission_callback *callback,
                      void *arg)
{
    assert(event_lock_is_held());
    struct submitter *submitter = submission->submitter;
    submission->callback = callback;
    submission->arg = arg;
    submission->waiter.wake = pool_offer_handle_wakeup;
    if (submission->task)
        register_task(submission, now_us);
    if (!deduplication_start(submission))
        submission_fail(submission, &submission_out_of_memory);
    else if (submission->rejection && !submission->may_be_repeat)
        submission_fail(submission, submission->rejection);
    else if (!submitter->submissions.head && submission_is_ready(submission))
        pool_offer_submit(submission);
    else
        wait_queue_append(&submitter->submissions, &submission->waiter);
}
