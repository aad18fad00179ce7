/* The list of a pool's idle workers. Call these with the pool locked, except for fpx_wake_sleeper.
 */
#ifndef FARPOOL_EXECUTOR_IDLE_LIST_H
#define FARPOOL_EXECUTOR_IDLE_LIST_H

#include "executor/pool_state.h"

void fpx_idle_add(fp_pool *pool, struct pool_waiter *idle);
void fpx_idle_remove(fp_pool *pool, struct pool_waiter *idle);

/* Removes and signals `idle`. Pass the result, which may be nullptr, to fpx_wake_sleeper. */
fpx_flags *fpx_idle_signal(fp_pool *pool, struct pool_waiter *idle);

/* Wakes every idle worker, and the first blocked submitter that can proceed, to recheck the pool's
 * state. */
void fpx_pool_wake_all(fp_pool *pool);

/* Call after unlocking if possible, because the woken thread acquires the lock first. */
static inline void fpx_wake_sleeper(fpx_flags *sleeper)
{
    if (sleeper)
        fpx_flags_wake(sleeper);
}

#endif
