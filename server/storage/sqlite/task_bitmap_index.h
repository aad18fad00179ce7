/* The `blocks` table: for each block of task ids, bitmaps of the unfinished, finished and fetched
 * tasks. It replaces indexes on state and age at 1/64 of their cost. Errors are sticky. */
#ifndef FARPOOL_STORAGE_SQLITE_TASK_BITMAP_INDEX_H
#define FARPOOL_STORAGE_SQLITE_TASK_BITMAP_INDEX_H

#include "storage/sqlite/task_set.h"
#include "storage/task_store.h"

struct bitmap_change {
    uint64_t block;
    uint64_t inserted;
    uint64_t finished;
    uint64_t fetched;
    uint32_t final_states; /* a bit for each pb_state */
    int64_t first_finished_us;
};

/* Accumulates a transaction's changes, so that a block is usually written once. Initialize
 * `database`, and zero the rest. */
struct bitmap_writer {
    struct database *database;
    struct bitmap_change changes[64]; /* direct-mapped by block */
};

void bitmap_writer_add_status(struct bitmap_writer *writer, uint64_t task_id,
                              const struct store_status *status, bool is_new);
void bitmap_writer_add_fetched(struct bitmap_writer *writer, uint64_t task_id);
void bitmap_writer_flush(struct bitmap_writer *writer);

/* These return a mask of the tasks in `block`. */
uint64_t bitmap_index_get_finished(struct database *database, uint64_t block);
uint64_t bitmap_index_get_unfinished(struct database *database, uint64_t block);
uint64_t bitmap_index_get_stored(struct database *database, uint64_t block);

/* Returns the finished tasks of the block with the lowest `*first_finished_us`, which is a lower
 * bound on their finish times. If there are none, the set is empty and the time is INT64_MAX. */
struct task_set bitmap_index_find_oldest(struct database *database, int64_t *first_finished_us);
void bitmap_index_set_first_finished(struct database *database, uint64_t block,
                                     int64_t first_finished_us);

void bitmap_index_delete(struct database *database, struct task_set finished);

/* Returns a statement for bitmap_index_next_block, over the blocks from `first_block` on. */
sqlite3_stmt *bitmap_index_scan(struct database *database, uint64_t first_block);

/* Sets `*candidates` to the tasks of the next block that may match `state`, as in store_filter. The
 * set may be empty. Returns false after the last block. */
bool bitmap_index_next_block(struct database *database, sqlite3_stmt *scan, pb_state state,
                             struct task_set *candidates);

#endif
