/* A set of task ids within one block of 64 consecutive ids. */
#ifndef FARPOOL_STORAGE_SQLITE_TASK_SET_H
#define FARPOOL_STORAGE_SQLITE_TASK_SET_H

#include "storage/sqlite/database.h"

#include <assert.h>

constexpr uint64_t TASKS_PER_BLOCK = 64;

struct task_set {
    uint64_t block; /* task id / TASKS_PER_BLOCK */
    uint64_t mask;  /* bit N is the block's Nth id */
};

static inline struct task_set task_set_from_id(uint64_t task_id)
{
    return (struct task_set){task_id / TASKS_PER_BLOCK, UINT64_C(1) << task_id % TASKS_PER_BLOCK};
}

static inline uint64_t task_set_get_first_id(struct task_set set)
{
    assert(set.mask);
    return set.block * TASKS_PER_BLOCK + (uint64_t)__builtin_ctzll(set.mask);
}

static inline uint64_t task_set_get_last_id(struct task_set set)
{
    assert(set.mask);
    return (set.block + 1) * TASKS_PER_BLOCK - 1 - (uint64_t)__builtin_clzll(set.mask);
}

/* Returns the longest prefix of `task_ids` that is within one block, and advances `*index`. */
static inline struct task_set task_set_take_ids(const uint64_t *task_ids, size_t count,
                                                size_t *index)
{
    struct task_set set = {.block = task_set_from_id(task_ids[*index]).block};
    for (; *index < count && task_set_from_id(task_ids[*index]).block == set.block; ++*index)
        set.mask |= task_set_from_id(task_ids[*index]).mask;
    return set;
}

/* A SQL condition on the column `number`, and its three parameters. The set must not be empty. */
#define SQL_IN_TASK_SET "number BETWEEN ?1 AND ?2 AND ?3 >> (number & 63) & 1"
#define SQL_TASK_SET(set)                                                                          \
    SQL_INT(task_set_get_first_id(set)), SQL_INT(task_set_get_last_id(set)), SQL_INT((set).mask)

#endif
