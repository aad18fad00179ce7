/* Shutdown of a pool, which cancels queued jobs according to its policies. */
#ifndef FARPOOL_EXECUTOR_SHUTDOWN_H
#define FARPOOL_EXECUTOR_SHUTDOWN_H

#include <farpool/executor.h>

/* Call with the pool locked; unlocks it. In FP_POOL_SHUTDOWN, also cancels the timers that the
 * shutdown policies exclude, which may terminate the pool. */
void fpx_pool_cancel_timers_and_unlock(fp_pool *pool);

#endif
