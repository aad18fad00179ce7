/* The `spools` table: which spool files belong to stored tasks, and their total size. A file is
 * deleted only after the transaction that releases it is durable, so a crash can leave an orphan
 * but never a status without its output. For the writer only; errors are sticky. */
#ifndef FARPOOL_STORAGE_SQLITE_SPOOL_INDEX_H
#define FARPOOL_STORAGE_SQLITE_SPOOL_INDEX_H

#include "base/buffer.h"
#include "storage/spool.h"
#include "storage/sqlite/task_set.h"
#include "storage/task_store.h"

struct spool_index {
    uint64_t total_size; /* includes the open transaction */
    uint64_t committed_size;
    uint64_t max_task_id;        /* no higher id has a row */
    struct buffer released_keys; /* the struct spool_key of each file to delete after the commit */
};

void spool_index_load(struct spool_index *index, struct database *database);

/* Deletes the files in `spool` that have no row. After a database error it deletes none. */
void spool_index_remove_orphans(struct database *database, const struct spool *spool);

/* Replaces the task's row with one for the files that `status` references. */
void spool_index_set_status(struct spool_index *index, struct database *database, uint64_t task_id,
                            const struct store_status *status);
void spool_index_delete(struct spool_index *index, struct database *database,
                        struct task_set tasks);

/* One of these follows every transaction. */
void spool_index_commit(struct spool_index *index, const struct spool *spool);
void spool_index_rollback(struct spool_index *index);

#endif
