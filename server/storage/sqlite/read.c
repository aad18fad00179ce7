#include "storage/sqlite/read.h"

#include "storage/sqlite/deletion_log.h"
#include "storage/sqlite/key.h"
#include "storage/sqlite/key_index.h"
#include "storage/sqlite/store_internal.h"
#include "storage/sqlite/task_bitmap_index.h"
#include "storage/sqlite/task_ids.h"
#include "storage/sqlite/task_rows.h"
#include "text/quantity.h"

#include <farpool/executor.h>

/* Limits on the work for one page of a listing, which takes about 1 ms. */
constexpr size_t MAX_BLOCKS_PER_PAGE = 8192;
constexpr size_t MAX_TASKS_PER_PAGE = 2048;
constexpr uint64_t MAX_BYTES_PER_PAGE = 4 << 20;
/* On a slow disk, a page must not delay the other readers and the writer. */
constexpr fp_nanos MAX_TIME_PER_PAGE = 20 * FP_MILLISECOND;
constexpr uint64_t MIN_BYTES_PER_TIMED_PAGE = 32 << 10;

/* An unknown id at most this far beyond the current run's last id is unlikely to be another run's.
 */
constexpr uint64_t MAX_UNISSUED_DISTANCE = 1'000'000;

static struct database *begin_read(struct sqlite_store *store)
{
    pthread_mutex_lock(&store->read_lock);
    assert(!database_has_error(&store->reader));
    if (sqlite3_get_autocommit(store->reader.connection))
        database_execute(&store->reader, "BEGIN");
    return &store->reader;
}

/* Returns the sticky error if there is one, and otherwise `status`. */
static fp_status end_read(struct sqlite_store *store, fp_status status, fp_error *error)
{
    struct database *reader = &store->reader;
    if (database_has_error(reader))
        status = database_take_error(reader, error);
    if (reader->found_corruption)
        store->needs_repair = true;
    reader->found_corruption = false;
    pthread_mutex_unlock(&store->read_lock);
    return status;
}

#define HANDLE_TEXT(store, task_id)                                                                \
    handle_format((store)->base.id, (task_id), (char[HANDLE_TEXT_SIZE]){})

static fp_status report_unknown(const struct sqlite_store *store, uint64_t task_id, fp_error *error)
{
    uint64_t first_id = store->base.first_task_id, last_id = store->last_task_id;
    uint64_t next_id = last_id < first_id ? first_id : last_id + 1;
    if (first_id == 1 || task_id - next_id < MAX_UNISSUED_DISTANCE)
        return fp_error_set(error, FP_ENOTFOUND, "unknown handle %s: this server never issued it",
                            HANDLE_TEXT(store, task_id));
    return fp_error_set(error, FP_ENOTFOUND,
                        "unknown handle %s: the server's store has no record of issuing it; if the "
                        "handle is correct, the store was restored from a copy that predates it",
                        HANDLE_TEXT(store, task_id));
}

static fp_status report_deleted(const struct sqlite_store *store, uint64_t task_id,
                                enum deletion_cause cause, fp_error *error)
{
    const char *handle = HANDLE_TEXT(store, task_id);
    char quantity[QUANTITY_TEXT_SIZE];
    switch (cause) {
    case DELETION_FORGOTTEN:
        return fp_error_set(error, FP_EEXPIRED, "the handle %s has expired: its task was forgotten",
                            handle);
    case DELETION_EXPIRED:
        return fp_error_set(error, FP_EEXPIRED,
                            "the handle %s has expired: its task finished more than %s ago (the "
                            "server's --retention)",
                            handle,
                            duration_format(store->retention_us * FP_MICROSECOND, quantity));
    case DELETION_EVICTED:
        return fp_error_set(error, FP_EEXPIRED,
                            "the handle %s has expired: its result was fetched, and then evicted "
                            "when the store reached %s (the server's --max-store)",
                            handle, size_format(store->max_size, quantity));
    case DELETION_UNKNOWN:
        break;
    }
    return fp_error_set(error, FP_EEXPIRED,
                        "the handle %s has expired: its task was deleted, and the server no longer "
                        "has a record of the cause",
                        handle);
}

/* Sets `*result` to a copy of the task. Returns false if its rows are missing or corrupt. */
static bool load_task(struct database *reader, uint64_t task_id, struct store_task **result)
{
    struct task_set set = task_set_from_id(task_id);
    struct task_cursor cursor = {reader, set, .omit_status = false};
    struct store_task task;
    /* If the index says that a task has finished, its row in `updates` was lost. */
    if (task_cursor_next(&cursor, &task) &&
        (pb_state_is_final(task.status.state) ||
         bitmap_index_get_unfinished(reader, set.block) & set.mask)) {
        *result = store_copy_task(&task);
        database_record_result(reader, *result ? SQLITE_OK : SQLITE_NOMEM);
    }
    task_cursor_close(&cursor);
    return *result != nullptr;
}

static fp_status report_missing(struct sqlite_store *store, uint64_t task_id, fp_error *error)
{
    struct database *reader = &store->reader;
    struct task_set set = task_set_from_id(task_id);
    if (bitmap_index_get_stored(reader, set.block) & set.mask)
        return fp_error_set(error, FP_EIO, "the task %s is damaged in the server's store",
                            HANDLE_TEXT(store, task_id));
    if (task_ids_is_in_gap(reader, task_id))
        return report_unknown(store, task_id, error);
    return report_deleted(store, task_id, deletion_log_find(reader, store->max_size, task_id),
                          error);
}

fp_status sqlite_store_get_task(struct store *base, uint64_t task_id, struct store_task **task,
                                fp_error *error)
{
    struct sqlite_store *store = sqlite_store_from_base(base);
    if (task_id == 0 || task_id > store->last_task_id)
        return report_unknown(store, task_id, error);
    fp_status status = FP_OK;
    if (!load_task(begin_read(store), task_id, task))
        status = report_missing(store, task_id, error);
    return end_read(store, status, error);
}

static struct store_task *find_tombstone(struct database *reader, fp_bytes key, int *max_last_byte)
{
    uint64_t task_id = tombstones_find(reader, key, max_last_byte);
    if (!task_id)
        return nullptr;
    struct store_task *task = store_copy_task(&(struct store_task){
        .id = task_id, .owner = "", .pool = "", .status.message = "", .is_deleted = true});
    database_record_result(reader, task ? SQLITE_OK : SQLITE_NOMEM);
    return task;
}

/* Whether a prefix is in use that differs from that of `key` only by a higher last byte. A longer
 * prefix in between also counts, which only costs queries. */
static bool has_higher_prefix(struct database *reader, fp_bytes key)
{
    fp_bytes prefix = key_get_prefix(key);
    uint8_t highest[512];
    if (prefix.len > sizeof highest)
        return true;
    memcpy(highest, prefix.data, prefix.len);
    highest[prefix.len - 1] = UINT8_MAX;
    sqlite3_stmt *row =
        database_query(reader,
                       "SELECT NOT EXISTS (SELECT 1 FROM claims WHERE stem > ?1 AND stem <= ?2) AND"
                       " NOT EXISTS (SELECT 1 FROM tombstones WHERE prefix > ?1 AND prefix <= ?2)",
                       SQL_BLOB(prefix), SQL_BLOB(((fp_bytes){highest, prefix.len})));
    bool is_highest = database_fetch_integer(reader, row);
    return database_skip_corruption(reader) || !is_highest;
}

fp_status sqlite_store_find_key(struct store *base, fp_bytes key, struct store_task **task,
                                fp_error *error)
{
    struct sqlite_store *store = sqlite_store_from_base(base);
    struct database *reader = begin_read(store);
    fp_status status = FP_OK;
    int max_last_byte = -1;
    uint64_t task_id = key_index_find(reader, key, &max_last_byte);
    if (key_is_request_id(key))
        *task = find_tombstone(reader, key, &max_last_byte);
    if (!*task && task_id && !load_task(reader, task_id, task))
        status = fp_error_set(error, FP_EIO,
                              "cannot tell whether the submission repeats the task %s, which is "
                              "damaged in the server's store",
                              HANDLE_TEXT(store, task_id));
    bool is_unbounded = database_has_error(reader) || has_higher_prefix(reader, key);
    if (!database_has_error(reader))
        key_cache_set_bound(store->key_cache, key, max_last_byte, is_unbounded);
    return end_read(store, status, error);
}

fp_status sqlite_store_load_input(struct store *base, uint64_t task_id, void *data, size_t len,
                                  fp_error *error)
{
    struct sqlite_store *store = sqlite_store_from_base(base);
    fp_status status = FP_OK;
    if (!task_rows_load_input(begin_read(store), task_id, data, len))
        status = fp_error_set(
            error, FP_EIO, "the input of the task %s (%zu bytes) is damaged in the server's store",
            HANDLE_TEXT(store, task_id), len);
    return end_read(store, status, error);
}

struct task_page {
    const struct store_filter *filter;
    store_visitor *visit;
    void *arg;
    fp_status status; /* returned by `visit` */
    uint64_t last_task_id;
    size_t match_count;
    size_t task_count;
    uint64_t bytes_read;
    fp_nanos deadline;
};

static bool matches_filter(const struct store_filter *filter, const struct store_task *task)
{
    return (!pb_state_is_final(filter->state) || filter->state == task->status.state) &&
           (!filter->pool || strcmp(filter->pool, task->pool) == 0) &&
           (!filter->owner || strcmp(filter->owner, task->owner) == 0);
}

/* Returns false if the page ended within the block. */
static bool list_block(struct database *reader, struct task_set candidates, struct task_page *page,
                       fp_error *error)
{
    struct task_cursor cursor = {reader, candidates, .bytes_read = page->bytes_read};
    for (struct store_task task; task_cursor_next(&cursor, &task);) {
        page->last_task_id = task.id;
        if (matches_filter(page->filter, &task)) {
            page->match_count++;
            page->status = page->visit(&task, page->arg, error);
        }
        if (page->status != FP_OK || page->match_count == page->filter->limit ||
            ++page->task_count == MAX_TASKS_PER_PAGE || cursor.bytes_read >= MAX_BYTES_PER_PAGE ||
            (cursor.bytes_read >= MIN_BYTES_PER_TIMED_PAGE && fp_now() >= page->deadline)) {
            task_cursor_close(&cursor);
            return false;
        }
    }
    page->bytes_read = cursor.bytes_read;
    page->last_task_id = (candidates.block + 1) * TASKS_PER_BLOCK - 1;
    return true;
}

/* Returns the cursor for the next page, or 0. */
static uint64_t list_page(struct database *reader, uint64_t first_task_id, struct task_page *page,
                          fp_error *error)
{
    struct task_set first = task_set_from_id(first_task_id), candidates;
    sqlite3_stmt *scan = bitmap_index_scan(reader, first.block);
    for (size_t block_count = 1;
         bitmap_index_next_block(reader, scan, page->filter->state, &candidates); block_count++) {
        if (candidates.block == first.block)
            candidates.mask &= ~(first.mask - 1);
        if (!list_block(reader, candidates, page, error) || block_count == MAX_BLOCKS_PER_PAGE) {
            sqlite3_reset(scan);
            return page->last_task_id;
        }
    }
    return 0;
}

fp_status sqlite_store_list_tasks(struct store *base, const struct store_filter *filter,
                                  uint64_t *cursor, store_visitor *visit, void *arg,
                                  fp_error *error)
{
    struct sqlite_store *store = sqlite_store_from_base(base);
    assert(filter->limit > 0);
    struct task_page page = {filter, visit, arg, .status = FP_OK};
    struct database *reader = begin_read(store);
    page.deadline = fp_deadline(MAX_TIME_PER_PAGE);
    *cursor = *cursor < INT64_MAX ? list_page(reader, *cursor + 1, &page, error) : 0;
    return end_read(store, page.status, error);
}
