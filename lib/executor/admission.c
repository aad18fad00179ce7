#include "executor/admission.h"

#include "executor/capacity.h"
#include "executor/job.h"
#include "executor/termination.h"
#include "executor/worker.h"

#include <stdlib.h>
#include <sys/param.h>

struct job_submission {
    const fp_job *job;
    struct work work;
    fp_nanos deadline; /* for FP_REJECT_BLOCK */
    bool timer;
    bool delayed;
    fpx_flags *sleeper; /* to wake after the pool is unlocked */
};

static inline bool starts_worker_first(const fp_pool *pool)
{
    const fp_pool_config *config = &pool->config;
    return pool->threads < config->core ||
           (config->grow_first && pool->threads < config->max &&
            fpx_queue_count_all(&pool->queue) >= fpx_pool_count_free_workers(pool));
}

static fp_status enqueue_job(fp_pool *pool, struct job_submission *submission)
{
    fp_nanos next_due = fpx_queue_get_next_due_time(&pool->queue);
    fp_status status = fpx_queue_push(&pool->queue, &submission->work);
    if (status != FP_OK)
        return status;
    if (pool->timer_leader && fpx_queue_get_next_due_time(&pool->queue) < next_due)
        submission->sleeper = fpx_idle_signal(pool, pool->timer_leader);
    else if (!(submission->job->flags & FP_JOB_MORE) || !fpx_pool_has_capacity(pool, false))
        submission->sleeper = fpx_worker_signal_if_needed(pool);
    return FP_OK;
}

/* Queues every job, because one passed directly to a new worker could overtake an earlier job. */
static fp_status try_admit_scheduled(fp_pool *pool, struct job_submission *submission)
{
    if (pool->threads < fpx_pool_get_thread_limit(pool)) {
        fp_status status = fpx_worker_start(pool, nullptr);
        if (pool->threads == 0)
            return status;
    }
    bool fits = fpx_pool_has_capacity(pool, submission->delayed) ||
                (submission->job->flags & FP_JOB_ADMITTED);
    return fits ? enqueue_job(pool, submission) : FP_EFULL;
}

static fp_status try_admit(fp_pool *pool, struct job_submission *submission)
{
    /* After shutdown, a fork/join worker may still submit the jobs that its computation needs. */
    if (pool->state != FP_POOL_RUNNING &&
        !(pool->state == FP_POOL_SHUTDOWN && pool->kind == FP_POOL_FORKJOIN &&
          fpx_is_worker_of(pool)))
        return FP_ESHUTDOWN;
    if (pool->kind == FP_POOL_SCHEDULED)
        return try_admit_scheduled(pool, submission);

    fp_status status = FP_EFULL;
    if (pool->threads == 0 || starts_worker_first(pool)) {
        status = fpx_worker_start(pool, &submission->work);
        if (status == FP_OK || pool->threads == 0)
            return status;
    }
    if (fpx_pool_has_capacity(pool, false))
        return enqueue_job(pool, submission);
    if (status == FP_EFULL && pool->threads < fpx_pool_get_thread_limit(pool))
        status = fpx_worker_start(pool, &submission->work);
    if (status != FP_OK && (submission->job->flags & FP_JOB_ADMITTED))
        return enqueue_job(pool, submission);
    return status;
}

static void unlock_and_wake(fp_pool *pool, const struct job_submission *submission)
{
    fpx_unlock(&pool->mutex);
    fpx_wake_sleeper(submission->sleeper);
}

/* ---- Rejection policies: called with the pool locked; they unlock it. ---- */

static fp_status wait_for_capacity(fp_pool *pool, struct job_submission *submission)
{
    fp_nanos timeout = pool->config.block_timeout;
    fp_nanos block_deadline = fp_deadline(timeout ? timeout : FP_FOREVER);
    fp_nanos deadline = MIN(submission->deadline, block_deadline);
    fp_status status = FP_EFULL;
    while (status == FP_EFULL) {
        struct blocked_submitter self = {.waiter.listed = true, .delayed = submission->delayed};
        list_append(&pool->submitters, &self.waiter.link);
        fpx_unlock(&pool->mutex);
        fp_status wait_status =
            fpx_flags_wait(&self.waiter.signal, SIGNALLED, deadline, fpx_bound_token);
        fpx_lock(&pool->mutex);
        if (self.waiter.listed)
            list_remove(&pool->submitters, &self.waiter.link);
        status = try_admit(pool, submission);
        if (status == FP_EFULL && wait_status != FP_OK)
            status = wait_status;
    }
    pool->rejected += status != FP_OK;
    fpx_pool_wake_submitter(pool);
    unlock_and_wake(pool, submission);
    return status;
}

static fp_status drop_work_and_unlock(fp_pool *pool, const struct job_submission *submission,
                                      const struct work *victim, fp_reason reason)
{
    pool->hold_count++;
    unlock_and_wake(pool, submission);
    fpx_work_drop(victim, reason, nullptr, nullptr);
    fpx_pool_release_hold(pool);
    return FP_OK;
}

static fp_status evict_oldest(fp_pool *pool, struct job_submission *submission)
{
    /* A new timer may have the earliest due time, and must not evict itself. So select the victim
     * first. That also frees a heap slot, so the push cannot fail. */
    struct work victim;
    bool fifo_was_empty = pool->queue.fifo.count == 0;
    bool replaces_timer = submission->timer && fpx_queue_count_ready(&pool->queue) == 0;
    if (replaces_timer)
        fpx_queue_pop_victim(&pool->queue, &victim);
    fp_status status = enqueue_job(pool, submission);
    if (status != FP_OK) {
        unlock_and_wake(pool, submission);
        return status;
    }
    if (!replaces_timer)
        fpx_queue_pop_victim(&pool->queue, &victim);
    bool victim_is_new_job =
        victim.run ? fifo_was_empty : victim.arg == fpx_work_get_task(&submission->work);
    pool->cancelled += !victim_is_new_job;
    return drop_work_and_unlock(pool, submission, &victim,
                                victim_is_new_job ? FP_REASON_DISCARDED : FP_REASON_EVICTED);
}

/* Calls `on_reject` with the pool unlocked, then retries admission and updates `*status`. */
static fp_reject_policy call_reject_handler(fp_pool *pool, struct job_submission *submission,
                                            fp_status *status)
{
    fp_pool_config config = pool->config;
    fpx_unlock(&pool->mutex);
    fp_reject_policy policy = config.on_reject(config.reject_context, submission->job, *status);
    fpx_lock(&pool->mutex);
    *status = try_admit(pool, submission);
    return policy;
}

static fp_status reject_job(fp_pool *pool, struct job_submission *submission, fp_status status)
{
    assert(fpx_is_locked(&pool->mutex));
    fp_reject_policy policy = pool->config.reject;
    if (policy == FP_REJECT_CUSTOM)
        policy = call_reject_handler(pool, submission, &status);
    if (status == FP_EFULL && policy == FP_REJECT_BLOCK)
        return wait_for_capacity(pool, submission);
    pool->rejected += status == FP_EFULL || status == FP_ESHUTDOWN;
    if (status != FP_EFULL)
        policy = FP_REJECT_ABORT;

    if (policy == FP_REJECT_DISCARD)
        return drop_work_and_unlock(pool, submission, &submission->work, FP_REASON_DISCARDED);
    if (policy == FP_REJECT_DISCARD_OLDEST && fpx_queue_count_all(&pool->queue) > 0)
        return evict_oldest(pool, submission);
    unlock_and_wake(pool, submission);
    if (policy != FP_REJECT_CALLER_RUNS || submission->delayed)
        return status;
    fp_token token = {0};
    fpx_work_run(pool, &submission->work, &token, false);
    return FP_OK;
}

/* ---- Entry points ---- */

/* Call with the pool locked; unlocks it. */
static fp_status admit_or_reject(fp_pool *pool, struct job_submission *submission)
{
    fp_status status = try_admit(pool, submission);
    if (status == FP_EFULL || status == FP_ESHUTDOWN)
        return reject_job(pool, submission, status);
    unlock_and_wake(pool, submission);
    return status;
}

struct job_timing {
    bool needs_scheduled_pool;
    fp_nanos delay;
    const fp_period *period;
    fp_nanos deadline;
};

static struct pool_task *create_task(fp_pool *pool, const fp_job *job,
                                     const struct job_timing *timing, bool has_future)
{
    const fp_period *period = timing->period;
    bool timer =
        pool->kind == FP_POOL_SCHEDULED && (period || timing->delay > 0 || job->priority == 0);
    struct pool_task *task = malloc(period  ? sizeof(struct periodic_task)
                                    : timer ? sizeof(struct timer_task)
                                            : sizeof(struct pool_task));
    if (!task)
        return nullptr;
    *task = (struct pool_task){.future = {.kind = FUTURE_TASK, .references = has_future ? 2 : 1},
                               .work = fpx_work_from_job(job),
                               .pool = pool,
                               .priority = job->priority,
                               .unobserved = !has_future || period};
    if (timer) {
        task->future.kind = period ? FUTURE_PERIODIC : FUTURE_TIMER;
        ((struct timer_task *)task)->due = fp_deadline(timing->delay);
    }
    if (period) {
        struct periodic_task *periodic = (struct periodic_task *)task;
        periodic->period = *period;
        periodic->sequence = 0;
        periodic->stats = (fp_timer_stats){0};
    }
    return task;
}

static fp_status submit_task(fp_pool *pool, const fp_job *job, struct job_timing timing,
                             fp_future **future)
{
    if (future)
        *future = nullptr;
    if (!pool || !job || !job->run ||
        (timing.needs_scheduled_pool && pool->kind != FP_POOL_SCHEDULED))
        return FP_EINVAL;
    struct pool_task *task = create_task(pool, job, &timing, future != nullptr);
    if (!task)
        return FP_ENOMEM;
    if (future)
        *future = &task->future;
    struct job_submission submission = {.job = job,
                                        .work = fpx_work_from_task(task),
                                        .deadline = timing.deadline,
                                        .timer = task->future.kind != FUTURE_TASK,
                                        .delayed = timing.delay > 0 || timing.period};
    fpx_lock(&pool->mutex);
    fp_status status = admit_or_reject(pool, &submission);
    if (status != FP_OK) {
        free(task);
        if (future)
            *future = nullptr;
    }
    return status; /* NOLINT(clang-analyzer-unix.Malloc): the pool owns an accepted task */
}

fp_status fpx_submit_until(fp_pool *pool, const fp_job *job, fp_nanos deadline, fp_future **future)
{
    return submit_task(pool, job, (struct job_timing){.deadline = deadline}, future);
}

fp_status fp_pool_submit(fp_pool *pool, const fp_job *job, fp_future **future)
{
    return fpx_submit_until(pool, job, FP_FOREVER, future);
}

void fp_pool_flush(fp_pool *pool)
{
    fpx_lock(&pool->mutex);
    fpx_pool_wake_worker_and_unlock(pool);
}

/* Whether try_admit would only enqueue the job, which is the fast path. */
static bool can_enqueue_directly(const fp_pool *pool)
{
    return pool->state == FP_POOL_RUNNING && pool->threads > 0 && !starts_worker_first(pool) &&
           fpx_pool_has_capacity(pool, false);
}

[[gnu::noinline]] static fp_status admit_or_reject_work(fp_pool *pool, const fp_job *job)
{
    struct job_submission submission = {
        .job = job, .work = fpx_work_from_job(job), .deadline = FP_FOREVER};
    return admit_or_reject(pool, &submission);
}

fp_status fp_pool_execute(fp_pool *pool, const fp_job *job)
{
    if (!pool || !job || !job->run)
        return FP_EINVAL;
    if (job->priority != 0 || pool->kind == FP_POOL_SCHEDULED)
        return fp_pool_submit(pool, job, nullptr);
    fpx_lock(&pool->mutex);
    if (!can_enqueue_directly(pool) ||
        fpx_fifo_push_work(&pool->queue.fifo, fpx_work_from_job(job)) != FP_OK)
        return admit_or_reject_work(pool, job);
    fpx_pool_wake_worker_and_unlock(pool);
    return FP_OK;
}

fp_status fp_pool_schedule(fp_pool *pool, const fp_job *job, fp_nanos delay, fp_future **future)
{
    return submit_task(pool, job, (struct job_timing){true, delay, nullptr, FP_FOREVER}, future);
}

fp_status fp_pool_schedule_periodic(fp_pool *pool, const fp_job *job, const fp_period *period,
                                    fp_future **future)
{
    if (period && period->period > 0)
        return submit_task(pool, job, (struct job_timing){true, period->delay, period, FP_FOREVER},
                           future);
    if (future)
        *future = nullptr;
    return FP_EINVAL;
}
