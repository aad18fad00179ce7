/* The tasks that must succeed before another is queued. Lock held unless stated otherwise. */
#ifndef FARPOOL_SCHEDULER_DEPENDENCIES_H
#define FARPOOL_SCHEDULER_DEPENDENCIES_H

#include "scheduler/task_index.h"
#include "storage/store_read.h"

/* Scheduled tasks whose dependencies have been decided. A work list replaces recursion, since a
 * chain of dependencies can be deeper than the stack. All zero is empty. */
struct unblocked_list {
    struct dependencies *head;
};

enum dependency_state : uint8_t {
    DEPENDENCIES_SATISFIED,
    DEPENDENCIES_PENDING,
    DEPENDENCIES_FAILED,
};

/* Parses the handles of `options->after` for a new task. Lock not needed. Call dependencies_clear
 * whatever the result. */
[[nodiscard]] fp_status dependencies_parse(struct task *task, const pb_options *options,
                                           const struct task_index *index, fp_error *error);

/* Observes the dependencies that are in memory, and appends a struct store_lookup to `lookups` for
 * each other one. Returns false if memory is exhausted. */
[[nodiscard]] bool dependencies_observe(struct task *task, struct task_index *index,
                                        const struct principal *principal,
                                        struct unblocked_list *unblocked, struct buffer *lookups);

/* Supplies the result of one lookup. */
void dependencies_set_result(struct task *task, size_t index, pb_state state, int64_t finished_us);

/* The remaining functions accept a task without dependencies. */

enum dependency_state dependencies_get_state(const struct task *task);

/* When the last of the decided dependencies finished, or 0. */
int64_t dependencies_get_finish_time_us(const struct task *task);

/* Stops observing and frees them. The lock is needed only after dependencies_observe. */
void dependencies_clear(struct task *task);

/* Removes and returns one task, or nullptr. */
struct task *unblocked_list_take(struct unblocked_list *list);

#endif
