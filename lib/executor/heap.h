/* A min-heap of tasks ordered by (key, sequence). Each task stores its index, so removal is O(log
 * n). Not thread-safe. */
#ifndef FARPOOL_EXECUTOR_HEAP_H
#define FARPOOL_EXECUTOR_HEAP_H

#include "executor/task.h"

struct heap_entry {
    int64_t key;
    uint64_t sequence;
    struct pool_task *task;
};

struct task_heap {
    struct heap_entry *entries;
    uint32_t count;
    uint32_t capacity;
    unsigned index_slot; /* the element of pool_task.heap_index that this heap uses */
};

/* FP_OK or FP_ENOMEM. */
fp_status fpx_heap_push(struct task_heap *heap, struct heap_entry entry);
void fpx_heap_remove(struct task_heap *heap, struct pool_task *task);

/* Removes every task for which `matches` is true, in O(n), and returns them linked through `next`.
 */
struct pool_task *fpx_heap_extract(struct task_heap *heap,
                                   bool (*matches)(const struct pool_task *, void *context),
                                   void *context);

void fpx_heap_fini(struct task_heap *heap);

#endif
