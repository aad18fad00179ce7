/* Runs, cancels and releases jobs. Call these with no lock held. */
#ifndef FARPOOL_EXECUTOR_JOB_H
#define FARPOOL_EXECUTOR_JOB_H

#include "executor/task.h"

/* Runs `work` on this thread with `token`, then settles and releases it, or requeues it if it is
 * periodic. If `on_worker`, also calls the pool's `before` and `after` hooks and updates its
 * counters. */
void fpx_work_run(fp_pool *pool, const struct work *work, fp_token *token, bool on_worker);

/* Cancels and releases a job that will not run. `drained` may be nullptr. Returns false if the job
 * was already cancelled. */
bool fpx_work_drop(const struct work *work, fp_reason reason, fp_drained_fn *drained,
                   void *context);

/* fp_future_cancel and fp_future_interrupt for a task. */
bool fpx_task_cancel(struct pool_task *task, bool interrupt);
bool fpx_task_interrupt(struct pool_task *task, fp_reason reason);

#endif
