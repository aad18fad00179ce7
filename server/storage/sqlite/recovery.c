#include "storage/sqlite/recovery.h"

#include "log/log.h"
#include "storage/sqlite/pool_rows.h"
#include "storage/sqlite/task_bitmap_index.h"
#include "storage/sqlite/task_rows.h"
#include "storage/sqlite/transaction.h"

#include <time.h>

/* Runs `sql`, a full scan, and repairs the database if that finds a corrupt page. A scan with a
 * visitor could not be restarted after a repair. */
static void check_table(struct sqlite_store *store, const char *sql)
{
    database_execute(&store->writer, sql);
    if (database_skip_corruption(&store->writer))
        transaction_repair(store);
}

/* Appends a final update to `updates` for each of `tasks`, so that they expire like any other. */
static void finish_damaged_tasks(struct sqlite_store *store, struct task_set tasks,
                                 struct buffer *updates)
{
    for (; tasks.mask; tasks.mask &= tasks.mask - 1) {
        struct store_update update = {
            .id = task_set_get_first_id(tasks),
            .status = {PB_STATE(LOST), PB_STATE(LOST), PB_REASON(SERVER_STOPPED),
                       .finished_us = time(nullptr) * (FP_SECOND / FP_MICROSECOND),
                       .message = "its state is damaged in the server's store"},
        };
        char handle[HANDLE_TEXT_SIZE];
        log_error("an unfinished task is damaged in the store, and will not run",
                  LOG_TEXT("handle", handle_format(store->base.id, update.id, handle)));
        if (!buffer_append(updates, &update, sizeof update))
            database_record_result(&store->writer, SQLITE_NOMEM);
    }
}

static void execute_updates(struct sqlite_store *store, void *arg)
{
    const struct buffer *updates = arg;
    struct store_batch batch = {.updates = (const void *)updates->data,
                                .update_count = updates->len / sizeof *batch.updates};
    task_tables_apply_batch(&store->tables, &batch);
}

fp_status sqlite_store_recover_tasks(struct store *base, store_visitor *visit, void *arg,
                                     fp_error *error)
{
    struct sqlite_store *store = sqlite_store_from_base(base);
    struct database *writer = &store->writer;
    check_table(store, "SELECT max(unfinished) FROM blocks");

    fp_status status = FP_OK;
    struct buffer updates = {};
    struct task_set unfinished;
    sqlite3_stmt *scan = bitmap_index_scan(writer, 0);
    while (status == FP_OK &&
           bitmap_index_next_block(writer, scan, PB_STATE(QUEUED), &unfinished)) {
        struct task_cursor cursor = {writer, unfinished, .omit_status = false};
        for (struct store_task task; status == FP_OK && task_cursor_next(&cursor, &task);) {
            if (!pb_state_is_final(task.status.state))
                status = visit(&task, arg, error);
        }
        task_cursor_close(&cursor);
        if (!database_has_error(writer))
            finish_damaged_tasks(store, (struct task_set){unfinished.block, cursor.unreadable_mask},
                                 &updates);
    }
    sqlite3_reset(scan);
    if (database_has_error(writer))
        status = database_take_error(writer, error);
    /* After a failure, which is logged, the next recovery finds the same tasks. */
    struct transaction transaction = {TRANSACTION_UPDATE, execute_updates, .arg = &updates};
    if (status == FP_OK && updates.len)
        (void)transaction_run(store, &transaction, nullptr);
    buffer_fini(&updates);
    return status;
}

fp_status sqlite_store_recover_pools(struct store *base, store_pool_visitor *visit, void *arg,
                                     fp_error *error)
{
    struct sqlite_store *store = sqlite_store_from_base(base);
    check_table(store, "SELECT * FROM pools");
    fp_status status = pool_rows_visit(&store->writer, visit, arg, error);
    return database_has_error(&store->writer) ? database_take_error(&store->writer, error) : status;
}
