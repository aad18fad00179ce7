/* The durable tasks in memory, by id, and the rules for resolving a handle. A task that is not here
 * is either resolved, and then immutable in the store, or unknown. */
#ifndef FARPOOL_SCHEDULER_TASK_INDEX_H
#define FARPOOL_SCHEDULER_TASK_INDEX_H

#include "auth/principal.h"
#include "scheduler/task.h"

struct task_index {
    const char *store_id; /* constant */
    uint64_t next_id;
    struct id_map tasks;
};

/* Extracts the id from a handle of this store. FP_EINVAL or FP_ENOTFOUND. Lock not needed. */
[[nodiscard]] fp_status task_index_parse_handle(const struct task_index *index, const char *text,
                                                uint64_t *task_id, fp_error *error);

/* Lock held. Returns the task if its handle has been issued and `principal` may access it; a
 * nullptr principal may access any. Otherwise read the store, and pass the record to the next
 * function. */
struct task *task_index_find(struct task_index *index, const struct principal *principal,
                             uint64_t task_id);

/* FP_ENOTFOUND, as for a handle that was never issued, unless the stored task is finished and
 * `principal` may access it. Lock not needed. */
[[nodiscard]] fp_status task_index_check_record(const struct task_index *index,
                                                const struct principal *principal,
                                                const struct store_task *record, fp_error *error);

#endif
