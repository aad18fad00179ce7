/* The lock and the background threads that the layers above share. */
#ifndef FARPOOL_RUNTIME_RUNTIME_H
#define FARPOOL_RUNTIME_RUNTIME_H

#include "runtime/event_lock.h"

#include <farpool/executor.h>

struct runtime {
    fp_pool *timer_pool; /* a scheduled pool; its jobs do not block */
    fp_pool *io_pool;    /* for jobs that block on the disk */
    struct event_lock lock;
};

/* Starts one thread in each pool. Call runtime_fini whatever the result. */
[[nodiscard]] fp_status runtime_init(struct runtime *runtime, fp_error *error);

/* Blocks until all jobs have run. No timer may be pending. Lock not held. */
void runtime_fini(struct runtime *runtime);

/* Creates a pool with one thread started, so that a later submission cannot fail for lack of
 * threads. The caller destroys `*pool`, also after FP_ETHREAD. */
[[nodiscard]] fp_status runtime_start_pool(const char *name, fp_pool_config config, fp_pool **pool,
                                           fp_error *error);

#endif
