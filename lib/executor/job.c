#include "executor/job.h"

#include "executor/capacity.h"
#include "executor/idle_list.h"
#include "executor/periodic.h"
#include "executor/termination.h"

static inline void run_body(const struct work *work, fp_token *token, fp_outcome *outcome)
{
    *outcome = (fp_outcome){.ran = true};
    fp_token *previous_token = fpx_bound_token;
    fpx_bound_token = token;
    fp_status status = work->run(work->arg, token, &outcome->value);
    fpx_bound_token = previous_token;
    if (status == FP_OK)
        return;
    if ((status == FP_ECANCELLED || status == FP_EINTERRUPTED) && fp_token_cancelled(token)) {
        outcome->status = FP_ECANCELLED;
        outcome->reason = fp_token_reason(token);
    } else {
        outcome->status = FP_EFAILED;
        outcome->failure = status;
    }
}

[[gnu::always_inline]] static inline void run_with_hooks(fp_pool *pool, const struct work *work,
                                                         fp_token *token, bool on_worker,
                                                         bool unobserved, fp_outcome *outcome)
{
    const fp_pool_hooks *hooks = &pool->hooks;
    if (on_worker && hooks->before)
        hooks->before(hooks->context, work->arg);
    run_body(work, token, outcome);
    if (on_worker && hooks->after)
        hooks->after(hooks->context, work->arg, outcome);
    if (outcome->status == FP_EFAILED && unobserved && hooks->failed)
        hooks->failed(hooks->context, work->arg, outcome);
}

/* Frees the job's capacity before its completion becomes observable. */
static void count_finished(fp_pool *pool, fp_status status)
{
    if (status == FP_EFAILED)
        atomic_fetch_add_explicit(&pool->failed, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&pool->finished, 1, memory_order_release);
}

static void release_work(const struct work *work, const fp_outcome *outcome)
{
    if (work->release)
        work->release(work->arg, outcome);
}

/* Releases the job and the pool's reference. The future must have settled. */
static void finalize_task(struct pool_task *task, bool release)
{
    fp_future *future = &task->future;
    assert(fpx_flags_get(&future->flags) == FUTURE_DONE);
    fp_outcome outcome = {.status = future->status,
                          .failure = future->failure,
                          .reason = future->reason,
                          .ran = task->ran,
                          .value = future->value};
    if (release)
        release_work(&task->work, &outcome);
    fpx_flags_set_and_wake(&future->flags, FUTURE_STOPPED);
    fp_future_release(future);
}

/* With the task locked. */
static void stop_running(struct pool_task *task, fp_pool *pool)
{
    fpx_flags_clear(&task->future.flags, FUTURE_RUNNING);
    task->pool = pool;
}

/* Returns false if `task` was already cancelled. */
static bool begin_run(struct pool_task *task, fp_token *token)
{
    fpx_lock(&task->future.mutex);
    bool should_run = !fpx_future_is_done(&task->future);
    if (should_run) {
        task->ran = true;
        task->token = token;
        fpx_flags_set_relaxed(&task->future.flags, FUTURE_RUNNING);
        if (task->interrupt)
            fp_token_fire(token, task->interrupt);
    }
    fpx_unlock(&task->future.mutex);
    return should_run;
}

static void end_run(fp_pool *pool, struct pool_task *task, fp_token *token, fp_outcome outcome)
{
    fp_future *future = &task->future;
    struct work work = task->work;
    void *value = outcome.value;
    fpx_lock(&future->mutex);
    if (future->kind == FUTURE_PERIODIC) {
        stop_running(task, pool);
        if (fpx_periodic_continue((struct periodic_task *)task, &outcome, fp_token_reason(token))) {
            fpx_unlock(&future->mutex);
            fpx_work_destroy_value(&work, value);
            return;
        }
    }
    bool has_sleepers = fpx_future_store_outcome(future, &outcome);
    stop_running(task, pool);
    fpx_future_unlock_and_notify(future, has_sleepers);
    if (future->value != value)
        fpx_work_destroy_value(&work, value);
    finalize_task(task, true);
}

[[gnu::noinline]] static void run_task(fp_pool *pool, struct pool_task *task, fp_token *token,
                                       bool on_worker)
{
    if (!begin_run(task, token)) {
        if (on_worker)
            count_finished(pool, FP_ECANCELLED);
        finalize_task(task, true);
        return;
    }
    fp_outcome outcome;
    run_with_hooks(pool, &task->work, token, on_worker, task->unobserved, &outcome);
    if (task->future.kind == FUTURE_PERIODIC) {
        const fp_period *period = &((struct periodic_task *)task)->period;
        if (period->on_run)
            period->on_run(task->work.arg, &outcome);
    }
    if (on_worker)
        count_finished(pool, outcome.status);
    end_run(pool, task, token, outcome);
}

void fpx_work_run(fp_pool *pool, const struct work *work, fp_token *token, bool on_worker)
{
    if (!work->run) {
        run_task(pool, work->arg, token, on_worker);
        return;
    }
    fp_outcome outcome;
    run_with_hooks(pool, work, token, on_worker, true, &outcome);
    if (on_worker)
        count_finished(pool, outcome.status);
    release_work(work, &outcome);
    fpx_work_destroy_value(work, outcome.value);
}

static bool transfer_drained_job(const struct work *work, int priority, fp_drained_fn *drained,
                                 void *context)
{
    fp_job job = {work->run, work->arg, work->release, work->destroy_value, priority, 0};
    return drained && drained(context, &job);
}

bool fpx_work_drop(const struct work *work, fp_reason reason, fp_drained_fn *drained, void *context)
{
    fp_outcome outcome = fpx_make_cancelled_outcome(reason);
    if (work->run) {
        if (!transfer_drained_job(work, 0, drained, context))
            release_work(work, &outcome);
        return true;
    }
    struct pool_task *task = work->arg;
    fpx_lock(&task->future.mutex);
    bool first = !fpx_future_is_done(&task->future);
    fpx_future_unlock_and_notify(&task->future, fpx_future_store_outcome(&task->future, &outcome));
    finalize_task(task,
                  !(first && transfer_drained_job(&task->work, task->priority, drained, context)));
    return first;
}

/* Removes `task` from the queue if it is still queued. The caller then owns it, and has a hold on
 * `pool`. */
static bool try_dequeue(fp_pool *pool, struct pool_task *task)
{
    fpx_lock(&pool->mutex);
    /* From FP_POOL_STOP on, `queue_state` refers to the queue that the draining thread owns. */
    bool queued = pool->state < FP_POOL_STOP && task->queue_state != NOT_QUEUED;
    if (queued) {
        fpx_queue_remove(&pool->queue, task);
        pool->cancelled++;
        pool->hold_count++;
        fpx_pool_wake_submitter(pool);
        /* Idle workers may exit once the queue is empty. */
        if (fpx_queue_count_all(&pool->queue) == 0 &&
            (pool->state != FP_POOL_RUNNING || pool->config.core == 0 || pool->config.core_timeout))
            fpx_pool_wake_all(pool);
    }
    fpx_unlock(&pool->mutex);
    return queued;
}

bool fpx_task_cancel(struct pool_task *task, bool interrupt)
{
    fp_future *future = &task->future;
    fpx_lock(&future->mutex);
    if (fpx_future_is_done(future)) {
        fpx_unlock(&future->mutex);
        return false;
    }
    fp_token *token = fpx_task_get_token(task);
    fp_pool *pool = token ? nullptr : task->pool;
    bool dequeued = pool && try_dequeue(pool, task);
    fp_outcome outcome = fpx_make_cancelled_outcome(FP_REASON_REQUESTED);
    bool has_sleepers = fpx_future_store_outcome(future, &outcome);
    if (token && interrupt)
        fp_token_fire(token, FP_REASON_REQUESTED);
    fpx_future_unlock_and_notify(future, has_sleepers);
    if (dequeued) {
        finalize_task(task, true);
        fpx_pool_release_hold(pool);
    }
    return true;
}

bool fpx_task_interrupt(struct pool_task *task, fp_reason reason)
{
    fpx_lock(&task->future.mutex);
    fp_token *token = fpx_task_get_token(task);
    bool is_unfinished = token || !fpx_future_is_done(&task->future);
    if (!task->interrupt)
        task->interrupt = (uint8_t)fpx_make_cancelled_outcome(reason).reason;
    if (token)
        fp_token_fire(token, reason);
    fpx_unlock(&task->future.mutex);
    return is_unfinished;
}
