/* The `owner_blocks` table: for each block and owner, bitmaps of its tasks and of the fetched ones,
 * and their size. The owners' totals, in memory, decide whose results are evicted.
 *
 * An owner is large if it has at least an equal share of the store. At max_size, what a large owner
 * adds evicts only its own results, and it is refused if it has none to evict. What another owner
 * adds evicts those of the largest owner that has any.
 *
 * For the writer only, unless stated otherwise; errors are sticky. */
#ifndef FARPOOL_STORAGE_SQLITE_OWNER_INDEX_H
#define FARPOOL_STORAGE_SQLITE_OWNER_INDEX_H

#include "storage/sqlite/task_set.h"
#include "storage/task_store.h"

#include <pthread.h>
#include <stdatomic.h>

/* All zero is empty. */
struct owner_index {
    pthread_mutex_t lock; /* a leaf; guards changes to `owners`, and lookups by other threads */
    struct stored_owner *owners;
    struct stored_owner *last_found;
    struct stored_owner *changed; /* by the open transaction */
    uint64_t max_size;
    int64_t total_size, nonempty_count; /* committed */
    /* What small owners added at max_size, less what was evicted from small owners for it. */
    int64_t eviction_credit, spent_credit;
    atomic_bool is_at_max_size;
};

/* Needs no transaction. */
void owner_index_load(struct owner_index *index, struct database *database, uint64_t max_size);
void owner_index_fini(struct owner_index *index);

/* Whether the table lacks the tasks of schema version 1. */
bool owner_index_needs_rebuild(struct database *database);

/* Fills the table from the task rows. Call owner_index_load after the commit. */
void owner_index_rebuild(struct database *database);

/* After the batch's changes to the bitmap index. Ignores its forgotten tasks. */
void owner_index_apply_batch(struct owner_index *index, struct database *database,
                             const struct store_batch *batch);

/* Copies every fetched bit from the bitmap index. */
void owner_index_copy_fetched(struct database *database);

/* Before the rows of `finished` are deleted. */
void owner_index_delete(struct owner_index *index, struct database *database,
                        struct task_set finished);

/* Returns the next tasks to evict, or an empty set. The caller deletes them. */
struct task_set owner_index_choose_evicted(struct owner_index *index, struct database *database);

/* Finds out which owners have fetched tasks, and returns whether any has. Precedes each
 * owner_index_commit at max_size. */
bool owner_index_check_fetched(struct owner_index *index, struct database *database);

/* One of these follows every transaction. The first returns whether eviction is due. */
bool owner_index_commit(struct owner_index *index, bool is_at_max_size);
void owner_index_rollback(struct owner_index *index);

/* These two are thread-safe. */
uint64_t owner_index_get_size(struct owner_index *index, const char *name);
bool owner_index_is_refused(struct owner_index *index, const char *name);

#endif
