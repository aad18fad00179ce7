#include "storage/sqlite/task_tables.h"

#include "storage/sqlite/deletion_log.h"
#include "storage/sqlite/key.h"
#include "storage/sqlite/key_index.h"
#include "storage/sqlite/pool_rows.h"
#include "storage/sqlite/task_bitmap_index.h"
#include "storage/sqlite/task_rows.h"

#include <stdlib.h>
#include <sys/param.h>

void task_tables_load(struct task_tables *tables)
{
    spool_index_load(&tables->spool_index, tables->database);
    owner_index_load(&tables->owner_index, tables->database, tables->max_store_size);
    tables->tombstone_clock = tombstones_load_clock(tables->database);
    bitmap_index_find_oldest(tables->database, &tables->first_finished_us);
}

static void index_status(struct task_tables *tables, struct bitmap_writer *bitmaps,
                         uint64_t task_id, const struct store_status *status, bool is_new)
{
    bitmap_writer_add_status(bitmaps, task_id, status, is_new);
    spool_index_set_status(&tables->spool_index, tables->database, task_id, status);
    if (pb_state_is_final(status->state))
        tables->first_finished_us = MIN(tables->first_finished_us, status->finished_us);
}

void task_tables_apply_batch(struct task_tables *tables, const struct store_batch *batch)
{
    struct database *database = tables->database;
    struct bitmap_writer bitmaps = {.database = database};
    task_rows_insert(database, batch->inserts, batch->insert_count);
    key_index_insert(database, batch->inserts, batch->insert_count);
    for (size_t i = 0; i < batch->insert_count; i++)
        index_status(tables, &bitmaps, batch->inserts[i].id, &batch->inserts[i].status, true);
    task_rows_update(database, batch->updates, batch->update_count);
    for (size_t i = 0; i < batch->update_count; i++)
        index_status(tables, &bitmaps, batch->updates[i].id, &batch->updates[i].status, false);
    for (size_t i = 0; i < batch->fetched_count; i++)
        bitmap_writer_add_fetched(&bitmaps, batch->fetched[i]);
    bitmap_writer_flush(&bitmaps);
    owner_index_apply_batch(&tables->owner_index, database, batch);
    for (size_t i = 0; i < batch->forgotten_count;)
        task_tables_forget(tables, task_set_take_ids(batch->forgotten, batch->forgotten_count, &i));
    for (size_t i = 0; i < batch->deleted_pool_count; i++)
        pool_rows_delete(database, batch->deleted_pools[i]);
    for (size_t i = 0; i < batch->pool_count; i++)
        pool_rows_save(database, &batch->pools[i]);
}

/* Removes the keys of `tasks` from the index, and leaves a tombstone for each request id. Returns a
 * mask of the tasks that had an idempotency key. */
static uint64_t delete_keys(struct task_tables *tables, struct task_set tasks)
{
    struct database *database = tables->database;
    struct tombstone_writer tombstones = {database, .clock = &tables->tombstone_clock};
    /* One key_index_delete covers every task that shares the prefix. */
    uint64_t deleted_keys = 0, deleted_request_ids = 0;
    struct task_cursor cursor = {database, tasks, .omit_status = true};
    for (struct store_task task; task_cursor_next(&cursor, &task);) {
        uint64_t mask = task_set_from_id(task.id).mask;
        bool has_only_request_id = key_is_request_id(task.key);
        fp_bytes request_key = has_only_request_id ? task.key : task.request_key;
        if (task.key.len && !has_only_request_id && !(deleted_keys & mask))
            deleted_keys |= key_index_delete(database, task.key, tasks);
        if (request_key.len && !(deleted_request_ids & mask))
            deleted_request_ids |= key_index_delete(database, request_key, tasks);
        if (request_key.len)
            tombstone_writer_add(&tombstones, request_key, task.id);
    }
    tombstone_writer_finish(&tombstones);
    return deleted_keys & tasks.mask;
}

/* Deletes all that belongs to `finished` except the keys. */
static void delete_rows(struct task_tables *tables, struct task_set finished,
                        enum deletion_cause cause)
{
    owner_index_delete(&tables->owner_index, tables->database, finished);
    spool_index_delete(&tables->spool_index, tables->database, finished);
    task_rows_delete(tables->database, finished);
    bitmap_index_delete(tables->database, finished);
    deletion_log_add(tables->database, tables->max_store_size, finished, cause);
}

static void delete_tasks(struct task_tables *tables, struct task_set finished,
                         enum deletion_cause cause)
{
    if (!finished.mask)
        return;
    delete_keys(tables, finished);
    delete_rows(tables, finished, cause);
}

void task_tables_forget(struct task_tables *tables, struct task_set tasks)
{
    tasks.mask &= bitmap_index_get_finished(tables->database, tasks.block);
    delete_tasks(tables, tasks, DELETION_FORGOTTEN);
}

/* An unreadable task expires with the first task of its block. */
static void expire_block(struct task_tables *tables, struct task_set finished, int64_t cutoff_us)
{
    struct task_set expired = finished;
    int64_t first_retained_us = INT64_MAX;
    struct task_cursor cursor = {tables->database, finished, .omit_status = false};
    for (struct store_task task; task_cursor_next(&cursor, &task);) {
        if (task.status.finished_us > cutoff_us) {
            expired.mask &= ~task_set_from_id(task.id).mask;
            first_retained_us = MIN(first_retained_us, task.status.finished_us);
        }
    }
    bitmap_index_set_first_finished(tables->database, finished.block, first_retained_us);
    delete_tasks(tables, expired, DELETION_EXPIRED);
}

int64_t task_tables_expire(struct task_tables *tables, int64_t cutoff_us, size_t max_block_count)
{
    for (size_t block_count = 0;; block_count++) {
        int64_t first_finished_us;
        struct task_set oldest = bitmap_index_find_oldest(tables->database, &first_finished_us);
        if (first_finished_us > cutoff_us || block_count == max_block_count)
            return first_finished_us;
        expire_block(tables, oldest, cutoff_us);
    }
}

static uint64_t get_length(struct store_stream stream)
{
    return stream.bytes.len + stream.spooled_length;
}

/* Fills `copies` with the readable tasks of `tasks` as they are after eviction, and returns their
 * count. The caller frees each. */
static size_t copy_without_output(struct database *database, struct task_set tasks,
                                  struct store_task *copies[TASKS_PER_BLOCK])
{
    size_t count = 0;
    struct task_cursor cursor = {database, tasks, .omit_status = false};
    for (struct store_task task; task_cursor_next(&cursor, &task);) {
        task.status.evicted_length += get_length(task.status.output) + get_length(task.status.log);
        task.is_deleted = task.status.evicted_length > 0;
        task.status.output = task.status.log = (struct store_stream){};
        task.request_key = (fp_bytes){}; /* it has a tombstone now */
        copies[count] = store_copy_task(&task);
        if (copies[count])
            count++;
        else
            database_record_result(database, SQLITE_NOMEM);
    }
    return count;
}

bool task_tables_evict_block(struct task_tables *tables)
{
    struct task_set fetched = owner_index_choose_evicted(&tables->owner_index, tables->database);
    if (!fetched.mask)
        return false;
    /* Deleting and reinserting the keyed tasks frees pages, which an UPDATE would leave sparse. */
    struct task_set keyed = {fetched.block, delete_keys(tables, fetched)};
    struct store_task *copies[TASKS_PER_BLOCK], inserts[TASKS_PER_BLOCK];
    size_t count = copy_without_output(tables->database, keyed, copies);
    delete_rows(tables, fetched, DELETION_EVICTED);
    for (size_t i = 0; i < count; i++)
        inserts[i] = *copies[i];
    task_tables_apply_batch(tables, &(struct store_batch){inserts, .insert_count = count});
    for (size_t i = 0; i < count; i++)
        free(copies[i]);
    return true;
}
