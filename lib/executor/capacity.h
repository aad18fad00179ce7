/* Whether a pool can accept another job, and the submitters blocked until it can. Call these with
 * the pool locked. */
#ifndef FARPOOL_EXECUTOR_CAPACITY_H
#define FARPOOL_EXECUTOR_CAPACITY_H

#include "executor/pool_state.h"

#include <sys/param.h>

/* An entry of `submitters`. */
struct blocked_submitter {
    struct pool_waiter waiter;
    bool delayed;
};

/* The maximum number of jobs that may run concurrently. */
static inline unsigned fpx_pool_get_thread_limit(const fp_pool *pool)
{
    const fp_pool_config *config = &pool->config;
    if (pool->kind == FP_POOL_THREADS)
        return config->max;
    return MIN(config->max, MAX(config->core, 1) + pool->blocked);
}

/* Counts the workers that are idle or have finished their job. They count as capacity, so that no
 * job is rejected because a worker has not yet returned to the queue. */
static inline size_t fpx_pool_count_free_workers(const fp_pool *pool)
{
    unsigned limit = fpx_pool_get_thread_limit(pool);
    unsigned usable = MIN(pool->threads, limit);
    unsigned busy = fpx_pool_count_busy(pool);
    return usable > busy ? usable - busy : 0;
}

static inline bool fpx_pool_has_capacity(const fp_pool *pool, bool delayed)
{
    size_t capacity = (size_t)pool->config.queue;
    size_t queued = fpx_queue_count_all(&pool->queue);
    return pool->config.queue == FP_QUEUE_UNBOUNDED || queued < capacity ||
           (!delayed && queued - capacity < fpx_pool_count_free_workers(pool));
}

/* Wakes the longest-blocked submitter whose job can be admitted, if any. */
void fpx_pool_wake_submitter(fp_pool *pool);

#endif
