#include "storage/sqlite/task_rows.h"

#include "storage/sqlite/record.h"

/* A multi-row INSERT saves SQLite a statement setup and a B-tree search per row. */
constexpr size_t ROWS_PER_INSERT = 32;
constexpr size_t MAX_BYTES_PER_INSERT = 1 << 20;
constexpr size_t MAX_COLUMN_COUNT = 4;
#define REPEAT_2(row) row "," row
#define REPEAT_32(row) REPEAT_2(REPEAT_2(REPEAT_2(REPEAT_2(REPEAT_2(row)))))

/* OR FAIL avoids a statement journal; after an error, the whole transaction is rolled back. */
#define INSERT_TASKS "INSERT OR FAIL INTO tasks VALUES "
#define INSERT_UPDATES "INSERT OR REPLACE INTO updates VALUES "

/* Buffers rows for one table. */
struct row_inserter {
    struct database *database;
    const char *single_row_sql;
    const char *multi_row_sql;
    size_t column_count;
    uint64_t max_task_id; /* in the table, including the buffered rows */
    size_t value_count;
    struct sql_value values[ROWS_PER_INSERT * MAX_COLUMN_COUNT + 1];
    /* The concatenated blobs. It may be reallocated, so `values` has only lengths until a flush. */
    struct buffer blobs;
    size_t blob_start; /* the offset of the blob that is being appended */
};

static void flush_rows(struct row_inserter *inserter)
{
    struct sql_value *values = inserter->values;
    const uint8_t *blob = inserter->blobs.data;
    for (size_t i = 0; i < inserter->value_count; i++) {
        if (values[i].blob.len) {
            values[i].blob.data = blob;
            blob += values[i].blob.len;
        }
    }
    bool is_full = inserter->value_count == ROWS_PER_INSERT * inserter->column_count;
    size_t stride = is_full ? inserter->value_count : inserter->column_count;
    const char *sql = is_full ? inserter->multi_row_sql : inserter->single_row_sql;
    for (size_t first = 0; first < inserter->value_count; first += stride) {
        int next_type = values[first + stride].type;
        values[first + stride].type = 0;
        database_finish_statement(inserter->database,
                                  database_bind(inserter->database, sql, &values[first]));
        values[first + stride].type = next_type;
    }
    inserter->value_count = inserter->blobs.len = inserter->blob_start = 0;
}

static void begin_row(struct row_inserter *inserter, uint64_t task_id)
{
    if (inserter->value_count == ROWS_PER_INSERT * inserter->column_count ||
        inserter->blobs.len > MAX_BYTES_PER_INSERT)
        flush_rows(inserter);
    /* For a null id, SQLite appends the row after the highest id, without a B-tree search. */
    inserter->values[inserter->value_count++] =
        task_id == inserter->max_task_id + 1 ? SQL_NULL : SQL_INT(task_id);
    if (task_id > inserter->max_task_id)
        inserter->max_task_id = task_id;
}

/* Makes the bytes appended to `blobs` since the previous call the row's next value. */
static void end_blob(struct row_inserter *inserter, bool append_succeeded)
{
    if (!append_succeeded)
        database_record_result(inserter->database, SQLITE_NOMEM);
    fp_bytes blob = {nullptr, inserter->blobs.len - inserter->blob_start};
    inserter->values[inserter->value_count++] = SQL_BLOB(blob);
    inserter->blob_start = inserter->blobs.len;
}

static void finish_rows(struct row_inserter *inserter)
{
    flush_rows(inserter);
    buffer_fini(&inserter->blobs);
}

void task_rows_insert(struct database *database, const struct store_task *tasks, size_t count)
{
    if (count == 0)
        return;
    struct row_inserter inserter = {database, INSERT_TASKS "(?,?,?,?)",
                                    INSERT_TASKS REPEAT_32("(?,?,?,?)"), .column_count = 4};
    inserter.max_task_id =
        (uint64_t)database_query_integer(database, "SELECT max(number) FROM tasks");
    struct buffer *blobs = &inserter.blobs;
    for (const struct store_task *task = tasks; task < tasks + count; task++) {
        begin_row(&inserter, task->id);
        end_blob(&inserter, !task->key.len || buffer_append(blobs, task->key.data, task->key.len));
        end_blob(&inserter, record_encode_submission(blobs, task));
        end_blob(&inserter, record_encode_status(blobs, task->id, &task->status));
        if (record_has_external_input(task) && task->input.data)
            database_execute(database, "INSERT INTO inputs VALUES (?, ?, ?)", SQL_INT(task->id),
                             SQL_BLOB(task->input),
                             SQL_INT(record_compute_checksum(task->id, task->input)));
    }
    finish_rows(&inserter);
}

void task_rows_update(struct database *database, const struct store_update *updates, size_t count)
{
    if (count == 0)
        return;
    struct row_inserter inserter = {database, INSERT_UPDATES "(?,?)",
                                    INSERT_UPDATES REPEAT_32("(?,?)"), .column_count = 2};
    inserter.max_task_id =
        (uint64_t)database_query_integer(database, "SELECT max(number) FROM updates");
    uint64_t last_input_id =
        (uint64_t)database_query_integer(database, "SELECT max(number) FROM inputs");
    for (const struct store_update *update = updates; update < updates + count; update++) {
        begin_row(&inserter, update->id);
        end_blob(&inserter, record_encode_status(&inserter.blobs, update->id, &update->status));
        if (update->id <= last_input_id && pb_state_is_final(update->status.state))
            database_execute(database, "DELETE FROM inputs WHERE number = ?", SQL_INT(update->id));
    }
    finish_rows(&inserter);
}

void task_rows_delete(struct database *database, struct task_set tasks)
{
    database_execute(database, "DELETE FROM tasks WHERE " SQL_IN_TASK_SET, SQL_TASK_SET(tasks));
    database_execute(database, "DELETE FROM updates WHERE " SQL_IN_TASK_SET, SQL_TASK_SET(tasks));
}

/* Unlike a SELECT, this makes no second copy in memory. */
static void read_input_blob(struct database *database, uint64_t task_id, void *data, size_t len)
{
    sqlite3_blob *blob = nullptr;
    database_record_result(database, sqlite3_blob_open(database->connection, "main", "inputs",
                                                       "input", (int64_t)task_id, 0, &blob));
    if (blob)
        database_record_result(database, sqlite3_blob_read(blob, data, (int)len, 0));
    sqlite3_blob_close(blob);
}

bool task_rows_load_input(struct database *database, uint64_t task_id, void *data, size_t len)
{
    sqlite3_stmt *row = database_query(
        database, "SELECT checksum FROM inputs WHERE number = ? AND length(input) = ?",
        SQL_INT(task_id), SQL_INT(len));
    bool is_valid = database_step(database, row);
    if (is_valid) {
        read_input_blob(database, task_id, data, len);
        is_valid = !database_has_error(database) &&
                   (sqlite3_column_type(row, 0) == SQLITE_NULL ||
                    database_get_uint64(row, 0) ==
                        record_compute_checksum(task_id, (fp_bytes){data, len}));
        sqlite3_reset(row);
    }
    database_skip_corruption(database);
    return is_valid;
}

static sqlite3_stmt *query_remaining(const struct task_cursor *cursor)
{
    const char *sql = cursor->omit_status
                          ? "SELECT number, claim, submission FROM tasks"
                            " WHERE " SQL_IN_TASK_SET " ORDER BY number"
                          : "SELECT number, claim, submission, ifnull(updates.status, tasks.status)"
                            " FROM tasks LEFT JOIN updates USING (number)"
                            " WHERE " SQL_IN_TASK_SET " ORDER BY number";
    return database_query(cursor->database, sql, SQL_TASK_SET(cursor->remaining));
}

static void skip_tasks(struct task_cursor *cursor, uint64_t mask)
{
    cursor->unreadable_mask |= cursor->remaining.mask & mask;
    cursor->remaining.mask &= ~mask;
}

/* Consumes the current row, and returns whether it is a valid task. */
static bool decode_row(struct task_cursor *cursor, struct store_task *task)
{
    struct database *database = cursor->database;
    sqlite3_stmt *row = cursor->statement;
    uint64_t task_id = database_get_uint64(row, 0);
    struct task_set current = task_set_from_id(task_id);
    if (current.block != cursor->remaining.block || !(current.mask & cursor->remaining.mask))
        return false; /* a corrupt row id */
    fp_bytes key = database_get_blob(database, row, 1);
    fp_bytes submission = database_get_blob(database, row, 2);
    fp_bytes status = cursor->omit_status ? (fp_bytes){} : database_get_blob(database, row, 3);
    cursor->bytes_read += submission.len + status.len;
    if (!record_decode_submission(task_id, key, submission, task) ||
        (!cursor->omit_status && !record_decode_status(status, task))) {
        skip_tasks(cursor, current.mask);
        return false;
    }
    skip_tasks(cursor, current.mask - 1);
    cursor->remaining.mask &= ~current.mask;
    return true;
}

bool task_cursor_next(struct task_cursor *cursor, struct store_task *task)
{
    while (cursor->remaining.mask) {
        bool is_first_step = !cursor->statement;
        if (is_first_step)
            cursor->statement = query_remaining(cursor);
        if (database_step(cursor->database, cursor->statement)) {
            if (decode_row(cursor, task))
                return true;
            continue;
        }
        cursor->statement = nullptr;
        /* After a corrupt page, seek to the next task, and skip that task if the seek fails too. */
        if (!database_skip_corruption(cursor->database))
            skip_tasks(cursor, UINT64_MAX);
        else if (is_first_step)
            skip_tasks(cursor, task_set_from_id(task_set_get_first_id(cursor->remaining)).mask);
    }
    task_cursor_close(cursor);
    return false;
}

void task_cursor_close(struct task_cursor *cursor)
{
    sqlite3_reset(cursor->statement);
    cursor->statement = nullptr;
}
