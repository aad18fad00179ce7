/* What the scheduler keeps for each token: its name, its quotas and its use of them. A task points
 * to the interned name, and so needs neither a copy nor a second pointer. Lock held unless stated
 * otherwise. */
#ifndef FARPOOL_SCHEDULER_OWNER_TABLE_H
#define FARPOOL_SCHEDULER_OWNER_TABLE_H

#include "auth/quotas.h"
#include "base/buffer.h"
#include "scheduler/task_state.h"

#include <stdatomic.h>
#include <uthash.h>

struct owner {
    UT_hash_handle hh;
    struct quotas *quotas; /* nullptr if it has never had any */
    bool is_revoked;       /* then `quotas` is set */

    uint64_t task_counts[TASK_STATE_COUNT]; /* valid for the states between NEW and FINISHED */
    int64_t job_count;                      /* tasks that an executor holds */
    uint64_t refused_count;                 /* submissions that a quota refused */
    struct attempt_series *last_series;     /* attempt_metrics.h */

    /* throttle.h */
    struct buffer throttled_heap, queued_heap;
    int64_t oldest_sequence, newest_sequence;
    uint64_t withdrawn_count;

    /* store_quota.h. Pool threads use these without the lock. */
    _Atomic int64_t max_store;
    _Atomic uint64_t reserved_bytes, settled_bytes;
    struct owner *next_with_max_store;

    char name[];
};

/* All zero is empty. */
struct owner_table {
    struct owner *owners;
    struct owner *owners_with_max_store;
};

/* Returns a copy of `name` that lasts as long as the table, or nullptr if memory is exhausted. */
const char *owner_table_intern(struct owner_table *table, const char *name);

/* Returns nullptr if `name` was never interned. */
struct owner *owner_table_find(const struct owner_table *table, const char *name);

void owner_table_fini(struct owner_table *table);

/* `name` is a result of owner_table_intern. Lock not needed. */
static inline struct owner *owner_from_name(const char *name)
{
    return (struct owner *)(name - offsetof(struct owner, name));
}

uint64_t owner_get_running_count(const struct owner *owner);

/* Counts the unfinished tasks that are not running, whatever they wait for. */
uint64_t owner_get_waiting_count(const struct owner *owner);

#endif
