#include "executor/termination.h"

void fpx_pool_unlock_and_try_terminate(fp_pool *pool)
{
    assert(fpx_is_locked(&pool->mutex));
    if ((pool->state == FP_POOL_SHUTDOWN || pool->state == FP_POOL_STOP) && pool->threads == 0 &&
        pool->hold_count == 0) {
        assert(fpx_queue_count_all(&pool->queue) == 0 && fpx_pool_count_busy(pool) == 0);
        pool->state = FP_POOL_TIDYING;
        pool->terminating_thread = pthread_self();
        fpx_unlock(&pool->mutex);
        if (pool->hooks.terminated)
            pool->hooks.terminated(pool->hooks.context);
        fpx_lock(&pool->mutex);
        pool->state = FP_POOL_TERMINATED;
        fpx_flags_set_and_wake(&pool->terminated, SIGNALLED);
    }
    fpx_unlock(&pool->mutex);
}

void fpx_pool_release_hold(fp_pool *pool)
{
    fpx_lock(&pool->mutex);
    assert(pool->hold_count > 0);
    pool->hold_count--;
    fpx_pool_unlock_and_try_terminate(pool);
}
