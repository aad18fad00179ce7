/* The due time of a task's next attempt: delays, retry backoff and periods. These functions only
 * compute; the lifecycle sets the timer. The task has an extension. Lock held. */
#ifndef FARPOOL_SCHEDULER_TRIGGERS_H
#define FARPOOL_SCHEDULER_TRIGGERS_H

#include "scheduler/task.h"

/* For a new task. */
void triggers_set_initial(struct task *task);

/* After a restart, from the stored `due_us`. Runs that were missed meanwhile are merged into one.
 */
void triggers_restore(struct task *task, int64_t due_us);

/* After a failed attempt. */
void triggers_set_retry(struct task *task);

/* After a periodic run. */
void triggers_set_next_run(struct task *task);

/* After its dependencies have succeeded: a fixed rate does not make up for the time spent waiting.
 */
void triggers_skip_blocked_runs(struct task *task);

/* Accepts a task without an extension. */
bool triggers_is_due(const struct task *task);

#endif
