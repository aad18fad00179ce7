#include "scheduler/pool_offer.h"

#include "base/container_of.h"
#include "runtime/clock.h"
#include "scheduler/start_records.h"

#include <inttypes.h>

static void handle_task_notification(struct task_observer *observer, struct task *task,
                                     enum task_notification notification, const fp_error *error)
{
    struct submission *submission = CONTAINER_OF(observer, struct submission, observer);
    if (notification == TASK_NOTIFY_REFUSED) {
        submission->may_have_run = task->attempt || task->start_state == START_CLAIMED;
        submission_fail(submission, error);
    } else if (notification == TASK_NOTIFY_RESOLVED ||
               (notification == TASK_NOTIFY_PERSISTED && !submission->is_caller_runs &&
                !(task->final_state && submission->prefers_result))) {
        submission_respond_with_task(submission, task);
    }
}

/* Hands the task over to the lifecycle. */
static struct task *observe_task(struct submission *submission)
{
    struct task *task = submission->task;
    submission->task = nullptr;
    submission->observer.notify = handle_task_notification;
    task_observer_add(&submission->observer, task);
    return task;
}

/* After FP_OK the submission may have been freed. */
static fp_status try_admit(struct submission *submission, enum enqueue_mode mode,
                           bool *is_pool_full, fp_error *error)
{
    struct submitter *submitter = submission->submitter;
    struct task_key *key = submission->key;
    struct wait_queue *queue = submission->waiter.queue;
    wait_queue_remove(&submission->waiter);
    struct task *task = observe_task(submission);
    if (submission->has_waited)
        task->submitted_us = clock_get_wall_us(); /* recovery orders the queue by it */
    submission->key = nullptr;
    submission->may_have_run = true;
    submission->is_caller_runs = mode == ENQUEUE_CALLER_RUNS;
    if (mode == ENQUEUE_CALLER_RUNS)
        task_observer_add(&submitter->caller_runs_observer, task);
    fp_status status = admission_admit(submitter->admission, task, key, mode, is_pool_full, error);
    if (status == FP_OK)
        return FP_OK;
    if (mode == ENQUEUE_CALLER_RUNS)
        task_observer_remove(&submitter->caller_runs_observer);
    task_observer_remove(&submission->observer);
    submission->task = task;
    submission->key = key;
    submission->may_have_run = false;
    if (queue)
        wait_queue_prepend(queue, &submission->waiter);
    return status;
}

static void reject_as_full(struct submission *submission, struct pool *pool)
{
    bool is_admin = submission->submitter->principal.role == PB_ROLE(ADMIN);
    fp_error error;
    pool->rejected_count++;
    fp_error_set(&error, FP_EFULL,
                 "rejected: pool '%s' is full, with %" PRIu64 " running and %" PRIu64
                 " queued; try again later%s",
                 pool->name, pool->list_lengths[TASK_LIST_RUNNING], pool_get_queued_count(pool),
                 is_admin ? ", or change its --queue or --reject with `farpool pool set`" : "");
    submission_fail(submission, &error);
}

static void wait_in_queue(struct submission *submission, struct wait_queue *queue)
{
    submission->has_waited = true;
    wait_queue_append(queue, &submission->waiter);
}

static void offer_to_pool(struct submission *submission)
{
    struct submitter *submitter = submission->submitter;
    struct pool *pool = submission->task->pool;
    fp_reject_policy policy = pool->settings.config.reject;
    bool waits = submission->waits_for_capacity || policy == FP_REJECT_BLOCK;
    const struct owner *owner = task_get_owner(submission->task);
    fp_error error;
    if (owner->quotas && admission_check_quotas(submission->task, &error) != FP_OK) {
        submission->can_succeed_later = error.status == FP_EFULL;
        submission_fail(submission, &error);
        return;
    }
    struct waiter *first_blocked = pool->blocked_submissions.head;
    if (waits && first_blocked && first_blocked != &submission->waiter &&
        admission_needs_queue(submission->task)) {
        wait_in_queue(submission, &pool->blocked_submissions);
        return;
    }
    bool is_full;
    if (try_admit(submission, waits ? ENQUEUE_IF_CAPACITY : ENQUEUE_BY_POLICY, &is_full, &error) ==
        FP_OK)
        return;
    if (is_full && waits)
        wait_in_queue(submission, &pool->blocked_submissions);
    else if (is_full && policy != FP_REJECT_CALLER_RUNS)
        reject_as_full(submission, pool);
    else if (is_full && submitter->caller_runs_observer.task)
        wait_in_queue(submission, &submitter->submissions);
    else if (!is_full || try_admit(submission, ENQUEUE_CALLER_RUNS, &is_full, &error) != FP_OK)
        submission_fail(submission, &error);
}

static fp_status assign_pool(struct submission *submission, fp_error *error)
{
    struct pool *pool;
    assert(submission->task);
    if (submission->task->pool)
        return FP_OK;
    fp_status status = pool_registry_find(submission->submitter->admission->pools,
                                          submission->pool_name, &pool, error);
    if (status == FP_OK)
        lifecycle_assign_pool(submission->task, pool);
    return status;
}

void pool_offer_submit(struct submission *submission)
{
    fp_error error;
    if (submission->rejection)
        submission_fail(submission, submission->rejection);
    else if (assign_pool(submission, &error) != FP_OK)
        submission_fail(submission, &error);
    else
        offer_to_pool(submission);
}

void pool_offer_handle_wakeup(struct waiter *waiter, const fp_error *)
{
    struct submission *submission = CONTAINER_OF(waiter, struct submission, waiter);
    if (waiter->queue != &submission->submitter->submissions) {
        offer_to_pool(submission);
    } else if (submission_is_ready(submission)) {
        wait_queue_remove(waiter);
        pool_offer_submit(submission);
    }
}

void pool_offer_cancel(struct submission *submission, bool interrupts)
{
    struct task *task = submission->task ? submission->task : submission->observer.task;
    fp_error error;
    if (!task || task->is_durable || submission->rejection)
        return;
    if (submission->task) {
        if (assign_pool(submission, &error) != FP_OK) {
            submission_fail(submission, &error);
            return;
        }
        observe_task(submission);
    }
    lifecycle_cancel(task, PB_REASON(REQUESTED), interrupts);
}
