/* Warm workers: long-lived processes that each run one task at a time. */
#ifndef FARPOOL_EXECUTION_WORKER_WORKER_H
#define FARPOOL_EXECUTION_WORKER_WORKER_H

#include "execution/function.h"
#include "execution/process/supervisor.h"

/* Returns a runner that starts `launch` whenever it has no idle worker. It may serve several
 * functions, and must be freed after `supervisors`. Takes ownership of `launch`, even if it returns
 * nullptr (out of memory). */
struct function_runner *worker_pool_new(struct supervisor_pool *supervisors, struct launch *launch);

/* The same, but each worker serves only the connection that first used it, until it sends `release`
 * or idle_reaper_end_reservations terminates it. */
struct function_runner *worker_pool_new_exclusive(struct supervisor_pool *supervisors,
                                                  struct launch *launch);

#endif
