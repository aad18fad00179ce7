/* The transition to FP_POOL_TERMINATED, and the holds that delay it. */
#ifndef FARPOOL_EXECUTOR_TERMINATION_H
#define FARPOOL_EXECUTOR_TERMINATION_H

#include "executor/pool_state.h"

/* Unlocks the pool, and terminates it if it is shut down and has no worker and no hold. Another
 * thread may then free it. */
void fpx_pool_unlock_and_try_terminate(fp_pool *pool);

/* Call with the pool unlocked. May terminate it. */
void fpx_pool_release_hold(fp_pool *pool);

#endif
