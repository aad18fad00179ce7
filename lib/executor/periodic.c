#include "executor/periodic.h"

#include "executor/pool_state.h"

#include <stdckdint.h>

static fp_nanos add_saturating(fp_nanos instant, fp_nanos duration)
{
    fp_nanos sum;
    return ckd_add(&sum, instant, duration) ? FP_FOREVER : sum;
}

static void advance_due_time(struct periodic_task *periodic)
{
    const fp_period *period = &periodic->period;
    struct timer_task *timer = &periodic->timer;
    fp_nanos now = fp_now();
    timer->due = add_saturating(period->fixed_rate ? timer->due : now, period->period);
    if (period->skip_missed && timer->due < now) {
        fp_nanos missed = (now - timer->due - 1) / period->period + 1;
        periodic->stats.missed += (uint64_t)missed;
        timer->due = add_saturating(timer->due, missed * period->period);
    }
}

static fp_status requeue_task(struct periodic_task *periodic)
{
    struct pool_task *task = &periodic->timer.task;
    fp_pool *pool = task->pool;
    fp_status status = FP_ESHUTDOWN;
    fpx_lock(&pool->mutex);
    if (pool->state == FP_POOL_RUNNING ||
        (pool->state == FP_POOL_SHUTDOWN && pool->config.keep_periodic_on_shutdown)) {
        advance_due_time(periodic);
        status = fpx_queue_push_task(&pool->queue, task);
    }
    /* This worker checks the queue next, so it can become the timer leader without a wake-up. */
    if (status == FP_OK && fpx_queue_get_next_due_time(&pool->queue) == periodic->timer.due)
        pool->timer_leader = nullptr;
    fpx_unlock(&pool->mutex);
    return status;
}

bool fpx_periodic_continue(struct periodic_task *periodic, fp_outcome *outcome, fp_reason interrupt)
{
    assert(fpx_is_locked(&periodic->timer.task.future.mutex));
    periodic->stats.runs++;
    if (outcome->status == FP_EFAILED) {
        periodic->stats.failures++;
        periodic->stats.last_failure = outcome->failure;
        if (!periodic->period.continue_on_failure)
            return false;
    }
    if (interrupt != FP_REASON_NONE || fpx_future_is_done(&periodic->timer.task.future)) {
        *outcome = fpx_make_cancelled_outcome(interrupt);
        return false;
    }
    fp_status status = requeue_task(periodic);
    if (status == FP_ESHUTDOWN)
        *outcome = fpx_make_cancelled_outcome(FP_REASON_SHUTDOWN);
    else if (status != FP_OK)
        *outcome = (fp_outcome){.status = FP_EFAILED, .failure = status};
    return status == FP_OK;
}

fp_timer_stats fp_future_get_timer_stats(fp_future *future)
{
    fp_timer_stats stats = {0};
    if (future->kind != FUTURE_TIMER && future->kind != FUTURE_PERIODIC)
        return stats;
    fpx_lock(&future->mutex);
    if (future->kind == FUTURE_PERIODIC)
        stats = ((struct periodic_task *)future)->stats;
    stats.delay = ((struct timer_task *)future)->due - fp_now();
    fpx_unlock(&future->mutex);
    return stats;
}
