#include "storage/sqlite/repair.h"

#include "base/array.h"
#include "log/log.h"
#include "storage/sqlite/record.h"
#include "storage/sqlite/schema.h"
#include "storage/sqlite/task_bitmap_index.h"
#include "storage/sqlite/task_rows.h"
#include "storage/sqlite/task_tables.h"
#include "text/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

struct repair {
    struct database *source;
    struct database target;
    struct task_tables target_tables;
    uint64_t damaged_task_count;
    char target_path[PATH_MAX + 16];
};

/* The tables whose rows are copied as they are. */
#define TABLE(name, order, reverse_order, parameters)                                              \
    {"SELECT * FROM " name " ORDER BY " order, "SELECT * FROM " name " ORDER BY " reverse_order,   \
     "INSERT OR IGNORE INTO " name " VALUES (" parameters ")"}
static const struct table_copy {
    const char *ascending_scan;
    const char *descending_scan;
    const char *insert;
} TABLE_COPIES[] = {
    TABLE("store", "rowid", "rowid DESC", "?,?,?,?,?,?"),
    TABLE("pools", "rowid", "rowid DESC", "?,?,?,?"),
    TABLE("id_gaps", "rowid", "rowid DESC", "?,?"),
    TABLE("deletions", "rowid", "rowid DESC", "?,?,?,?,?"),
    TABLE("blocks", "rowid", "rowid DESC", "?,?,?,?,?,?"),
    TABLE("claims", "stem, block", "stem DESC, block DESC", "?,?,?,?,?"),
    TABLE("tombstones", "prefix", "prefix DESC", "?,?,?"),
};

/* Copies the rows of `scan` up to the first corrupt page. Returns whether there was none. */
static bool copy_rows(struct repair *repair, sqlite3_stmt *scan, const char *insert_sql)
{
    struct database *target = &repair->target;
    while (database_step(repair->source, scan)) {
        sqlite3_stmt *insert = database_query(target, insert_sql);
        for (int i = 0; insert && i < sqlite3_column_count(scan); i++)
            database_record_result(
                target, sqlite3_bind_value(insert, i + 1, sqlite3_column_value(scan, i)));
        database_finish_statement(target, insert);
    }
    return !database_skip_corruption(repair->source);
}

static void copy_table(struct repair *repair, const struct table_copy *table)
{
    if (!copy_rows(repair, database_query(repair->source, table->ascending_scan), table->insert))
        copy_rows(repair, database_query(repair->source, table->descending_scan), table->insert);
}

static void copy_block(struct repair *repair, uint64_t block)
{
    struct database *source = repair->source, *target = &repair->target;
    uint64_t missing_mask = bitmap_index_get_stored(target, block);
    uint64_t finished_mask = bitmap_index_get_finished(target, block);
    struct task_cursor cursor = {source, {block, UINT64_MAX}, .omit_status = false};
    for (struct store_task task; task_cursor_next(&cursor, &task);) {
        uint64_t mask = task_set_from_id(task.id).mask;
        if (finished_mask & mask && !pb_state_is_final(task.status.state))
            continue; /* its final status is lost */
        missing_mask &= ~mask;
        task_tables_apply_batch(&repair->target_tables,
                                &(struct store_batch){&task, .insert_count = 1});
        if (record_has_external_input(&task))
            copy_rows(
                repair,
                database_query(source, "SELECT * FROM inputs WHERE number = ?", SQL_INT(task.id)),
                "INSERT INTO inputs VALUES (?,?,?)");
    }
    repair->damaged_task_count += (uint64_t)__builtin_popcountll(missing_mask);
}

constexpr uint64_t END_BLOCK = INT64_MAX / TASKS_PER_BLOCK;

/* Returns the first block at or after `block` that may have tasks, or END_BLOCK. If neither table
 * is readable there, the search skips ahead exponentially. */
static uint64_t find_next_block(struct database *source, uint64_t block)
{
    static const char *const QUERIES[] = {
        "SELECT ifnull(min(number) / 64, ?2) FROM tasks WHERE number >= ?1 * 64",
        "SELECT ifnull(min(block), ?2) FROM blocks WHERE block >= ?1",
    };
    for (uint64_t stride = 1; block < END_BLOCK; block += stride, stride *= 2) {
        for (size_t i = 0; i < ARRAY_LENGTH(QUERIES); i++) {
            uint64_t next = (uint64_t)database_query_integer(source, QUERIES[i], SQL_INT(block),
                                                             SQL_INT(END_BLOCK));
            if (!database_skip_corruption(source) && next >= block)
                return next;
        }
    }
    return END_BLOCK;
}

static fp_status fill_target(struct repair *repair, fp_error *error)
{
    struct database *source = repair->source, *target = &repair->target;
    database_execute_script(target, "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;"
                                    "BEGIN; DELETE FROM store");
    database_execute(source, "BEGIN");
    for (size_t i = 0; i < ARRAY_LENGTH(TABLE_COPIES); i++)
        copy_table(repair, &TABLE_COPIES[i]);
    for (uint64_t block = find_next_block(source, 0);
         block < END_BLOCK && !database_has_error(source) && !database_has_error(target);
         block = find_next_block(source, block + 1))
        copy_block(repair, block);
    if (database_query_integer(target, "SELECT count(*) FROM store") != 1)
        database_record_result(source, database_has_error(target) ? SQLITE_OK : SQLITE_CORRUPT);
    database_execute(target, "UPDATE store SET spool_bytes = ?",
                     SQL_INT(repair->target_tables.spool_index.total_size));
    owner_index_copy_fetched(target);
    database_execute(target, "COMMIT");
    database_rollback(source);
    fp_status status = database_take_error(source, error);
    return status == FP_OK ? database_take_error(target, error) : status;
}

static fp_status replace_source(struct repair *repair, fp_error *error)
{
    struct database *source = repair->source;
    sqlite3_backup *backup =
        sqlite3_backup_init(source->connection, "main", repair->target.connection, "main");
    int result = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(source->connection);
    sqlite3_backup_finish(backup);
    database_record_result(source, result == SQLITE_DONE ? SQLITE_OK : result);
    return database_take_error(source, error);
}

static fp_status check_free_space(struct database *database, fp_error *error)
{
    uint64_t required_size =
        2 * SCHEMA_PAGE_SIZE * (uint64_t)database_query_integer(database, "PRAGMA page_count");
    struct statvfs file_system;
    if (statvfs(database->path, &file_system) == 0 &&
        (uint64_t)file_system.f_bavail * file_system.f_frsize < required_size)
        database_record_result(database, SQLITE_FULL);
    if (database->error_code != SQLITE_FULL)
        return database_take_error(database, error);
    return fp_error_set(error, database_take_error(database, nullptr),
                        "the repair needs %" PRIu64 " bytes of free disk space", required_size);
}

static fp_status create_target(struct repair *repair, fp_error *error)
{
    int fd = open(repair->target_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return file_report_errno("create", repair->target_path, error);
    close(fd);
    database_open(&repair->target, repair->target_path);
    return schema_migrate(&repair->target, true, error);
}

fp_status repair_database(struct database *database, fp_error *error)
{
    struct repair repair = {.source = database, .target_tables.database = &repair.target};
    snprintf(repair.target_path, sizeof repair.target_path, "%s.repair", database->path);
    unlink(repair.target_path); /* left by a crash during a repair */
    fp_status status = check_free_space(database, error);
    if (status == FP_OK)
        status = create_target(&repair, error);
    if (status == FP_OK)
        status = fill_target(&repair, error);
    if (status == FP_OK)
        status = replace_source(&repair, error);
    database_close(&repair.target);
    spool_index_rollback(&repair.target_tables.spool_index);
    owner_index_fini(&repair.target_tables.owner_index);
    unlink(repair.target_path);
    if (status == FP_OK)
        log_warn("repaired the damaged store",
                 LOG_NUMBER("damaged_tasks", repair.damaged_task_count));
    return status;
}
