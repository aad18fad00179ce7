/* The order of the tasks of a token that has --max-running.
 *
 * At most that many of its tasks have a job. The others are in TASK_THROTTLED, in no executor's
 * queue, so they take neither a thread nor capacity from other tokens. They get a job by priority
 * and then by arrival, and displace a queued task of lower priority. Lock held. */
#ifndef FARPOOL_SCHEDULER_THROTTLE_H
#define FARPOOL_SCHEDULER_THROTTLE_H

#include "scheduler/task.h"

static inline bool throttle_is_enabled(const struct owner *owner)
{
    return owner->quotas && owner->quotas->max_running != QUOTA_UNLIMITED;
}

/* Whether a task that becomes ready now must be throttled. */
static inline bool throttle_is_active(const struct owner *owner)
{
    return owner->quotas && (owner->job_count >= owner->quotas->max_running ||
                             owner->task_counts[TASK_THROTTLED] > 0);
}

/* Makes room for `count` more tasks. Returns false if memory is exhausted. */
[[nodiscard]] bool throttle_reserve(struct owner *owner, size_t count);

/* Makes a ready task without a job its owner's newest. Returns false if memory is exhausted. */
[[nodiscard]] bool throttle_prepare_new(struct task *task);

/* For a task with an extension and a cancelled job. It keeps its position, unless it becomes its
 * owner's oldest. None of the owner's tasks is eligible until its throttle_handle_release. */
void throttle_prepare_withdrawn(struct task *task, bool becomes_oldest);
void throttle_handle_release(struct task *task);

/* After each change of state of a task whose owner has quotas. A task that is throttled or, if the
 * throttle is enabled, queued must have been prepared. */
void throttle_handle_transition(struct task *task, enum task_state previous_state);

/* Returns the throttled task that may have a job now, or nullptr. The owner has quotas. */
struct task *throttle_get_eligible(const struct owner *owner);

/* Returns the owner's last queued task if `task` has a higher priority, or else nullptr. */
struct task *throttle_get_displaced(const struct task *task);

/* Sorts the pool's TASK_LIST_THROTTLED into the order in which each owner's tasks would start. */
void throttle_sort_list(struct pool *pool);

#endif
