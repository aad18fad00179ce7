#include "executor/shutdown.h"

#include "executor/job.h"
#include "executor/termination.h"
#include "executor/worker.h"

void fpx_pool_cancel_timers_and_unlock(fp_pool *pool)
{
    assert(fpx_is_locked(&pool->mutex));
    if (pool->state != FP_POOL_SHUTDOWN) {
        fpx_unlock(&pool->mutex);
        return;
    }
    size_t before = fpx_queue_count_all(&pool->queue);
    struct pool_task *extracted =
        fpx_queue_extract_timers(&pool->queue, !pool->config.keep_periodic_on_shutdown,
                                 pool->config.cancel_delayed_on_shutdown);
    pool->cancelled += before - fpx_queue_count_all(&pool->queue);
    pool->hold_count++;
    fpx_pool_wake_all(pool);
    fpx_unlock(&pool->mutex);
    while (extracted) {
        struct work work = fpx_work_from_task(extracted);
        extracted = extracted->next;
        fpx_work_drop(&work, FP_REASON_SHUTDOWN, nullptr, nullptr);
    }
    fpx_pool_release_hold(pool);
}

void fp_pool_shutdown(fp_pool *pool)
{
    fpx_lock(&pool->mutex);
    if (pool->state == FP_POOL_RUNNING)
        pool->state = FP_POOL_SHUTDOWN;
    fpx_pool_cancel_timers_and_unlock(pool);
}

size_t fp_pool_shutdown_now(fp_pool *pool, fp_drained_fn *drained, void *context)
{
    fpx_lock(&pool->mutex);
    if (pool->state >= FP_POOL_STOP) {
        fpx_unlock(&pool->mutex);
        return 0;
    }
    pool->state = FP_POOL_STOP;
    struct job_queue queue = pool->queue;
    fpx_queue_init(&pool->queue);
    pool->cancelled += fpx_queue_count_all(&queue);
    pool->hold_count++;
    for (struct pool_link *link = pool->workers.first; link; link = link->next)
        fp_token_fire(&((struct pool_worker *)link)->token, FP_REASON_SHUTDOWN);
    fpx_pool_wake_all(pool);
    fpx_unlock(&pool->mutex);

    size_t count = 0;
    for (struct work work; fpx_queue_pop(&queue, &work, true);)
        count += fpx_work_drop(&work, FP_REASON_DRAINED, drained, context);
    fpx_queue_fini(&queue);
    fpx_pool_release_hold(pool);
    return count;
}

static bool would_wait_for_itself(fp_pool *pool)
{
    fpx_lock(&pool->mutex);
    bool tidying =
        pool->state == FP_POOL_TIDYING && pthread_equal(pool->terminating_thread, pthread_self());
    fpx_unlock(&pool->mutex);
    return tidying || fpx_is_worker_of(pool);
}

fp_status fp_pool_await_termination(fp_pool *pool, fp_nanos timeout)
{
    if (would_wait_for_itself(pool))
        return FP_EDEADLOCK;
    return fpx_flags_sleep(&pool->terminated, SIGNALLED, fp_deadline(timeout), fpx_bound_token);
}

fp_status fp_pool_close(fp_pool *pool, fp_nanos grace)
{
    if (would_wait_for_itself(pool))
        return FP_EDEADLOCK;
    fp_pool_shutdown(pool);
    if (fp_pool_await_termination(pool, grace) != FP_OK)
        fp_pool_shutdown_now(pool, nullptr, nullptr);
    return fpx_flags_sleep(&pool->terminated, SIGNALLED, FP_FOREVER, nullptr);
}
