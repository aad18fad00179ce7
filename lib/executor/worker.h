/* Worker threads: start, job loop, idle wait and exit. Call these with the pool locked. */
#ifndef FARPOOL_EXECUTOR_WORKER_H
#define FARPOOL_EXECUTOR_WORKER_H

#include "executor/idle_list.h"

/* nullptr unless this thread is a worker. */
extern FPX_THREAD_LOCAL struct pool_worker *fpx_current_worker;

static inline bool fpx_is_worker_of(const fp_pool *pool)
{
    return fpx_current_worker && fpx_current_worker->pool == pool;
}

/* Starts a worker, which takes ownership of `first` unless that is nullptr. Fails with FP_ETHREAD
 * or FP_ENOMEM. */
fp_status fpx_worker_start(fp_pool *pool, const struct work *first);

/* Signals a worker if the queue needs one. Pass the result to fpx_wake_sleeper. */
fpx_flags *fpx_worker_signal_if_needed(fp_pool *pool);

/* Signals or starts a worker if a fork/join pool is below its parallelism, and may set `*sleeper`
 * for fpx_wake_sleeper. Fails with FP_EFULL at the thread limit, FP_ETHREAD or FP_ENOMEM. */
fp_status fpx_forkjoin_add_worker(fp_pool *pool, fpx_flags **sleeper);

/* Call after the queue has changed. Only a fork/join pool can add a worker when none is idle. */
static inline void fpx_pool_wake_worker_and_unlock(fp_pool *pool)
{
    bool possible = pool->idle.first || pool->kind == FP_POOL_FORKJOIN;
    fpx_flags *sleeper = possible ? fpx_worker_signal_if_needed(pool) : nullptr;
    fpx_unlock(&pool->mutex);
    fpx_wake_sleeper(sleeper);
}

#endif
