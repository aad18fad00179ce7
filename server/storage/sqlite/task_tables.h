/* Writes that span the task rows and all of their indexes. For the writer only, inside a
 * transaction; errors are sticky. */
#ifndef FARPOOL_STORAGE_SQLITE_TASK_TABLES_H
#define FARPOOL_STORAGE_SQLITE_TASK_TABLES_H

#include "storage/sqlite/owner_index.h"
#include "storage/sqlite/spool_index.h"
#include "storage/sqlite/tombstones.h"

struct task_tables {
    struct database *database;
    uint64_t max_store_size;
    struct spool_index spool_index;
    struct owner_index owner_index;
    struct tombstone_clock tombstone_clock;
    int64_t first_finished_us; /* a lower bound over the finished tasks; INT64_MAX if none */
};

/* Loads the members after the first two. Needs no transaction. */
void task_tables_load(struct task_tables *tables);

void task_tables_apply_batch(struct task_tables *tables, const struct store_batch *batch);

/* Deletes the finished tasks among `tasks`. */
void task_tables_forget(struct task_tables *tables, struct task_set tasks);

/* Deletes the tasks that finished at or before `cutoff_us`, in at most `max_block_count` blocks.
 * Returns the value for `first_finished_us` once the transaction has committed. */
int64_t task_tables_expire(struct task_tables *tables, int64_t cutoff_us, size_t max_block_count);

/* Deletes one owner's fetched tasks in one block, except that a task with an idempotency key loses
 * only its output. Returns false if no task may be evicted. */
bool task_tables_evict_block(struct task_tables *tables);

#endif
