#include "storage/sqlite/database.h"

#include "storage/disk_reserve.h"
#include "text/escape.h"
#include "text/file.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

/* Only another process, such as a backup tool, holds a database lock for long. */
constexpr int BUSY_TIMEOUT_MS = 2000;

static void format_error(struct database *database, int result, int system_errno)
{
    char path[200];
    escape_string(database->path, path, sizeof path);
    fp_error *error = &database->error;
    int code = database->error_code;
    if (code == SQLITE_NOMEM)
        fp_error_set(error, FP_ENOMEM, "the server is out of memory");
    else if (code == SQLITE_FULL)
        fp_error_set(error, FP_EIO, "cannot write the store %s: the disk is full", path);
    else if (code == SQLITE_CORRUPT)
        fp_error_set(error, FP_EIO, "the store %s is damaged: %s", path, sqlite3_errstr(result));
    else if (code == SQLITE_BUSY)
        fp_error_set(error, FP_EIO, "the store %s is locked by another process", path);
    else if ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && system_errno)
        fp_error_set(error, FP_EIO, "cannot access the store %s: %s", path, strerror(system_errno));
    else
        fp_error_set(error, FP_EIO, "cannot access the store %s: %s", path,
                     sqlite3_errmsg(database->connection));
}

void database_record_result(struct database *database, int result)
{
    /* sqlite3_system_errno is not set by a failed COMMIT. */
    int system_errno = errno;
    int code = result & 0xff;
    if (code == SQLITE_OK || database_has_error(database))
        return;
    if (code == SQLITE_NOTADB)
        code = SQLITE_CORRUPT;
    if (code == SQLITE_IOERR && errno_is_disk_full(system_errno))
        code = SQLITE_FULL;
    database->error_code = code;
    database->found_corruption |= code == SQLITE_CORRUPT;
    format_error(database, result, system_errno);
}

fp_status database_take_error(struct database *database, fp_error *error)
{
    if (!database_has_error(database))
        return FP_OK;
    if (error)
        *error = database->error;
    database->error_code = SQLITE_OK;
    return database->error.status;
}

bool database_skip_corruption(struct database *database)
{
    if (database->error_code != SQLITE_CORRUPT)
        return false;
    database->error_code = SQLITE_OK;
    return true;
}

void database_open(struct database *database, const char *path)
{
    assert(!database->connection);
    database->path = path;
    int result = sqlite3_open_v2(path, &database->connection,
                                 SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
    database_record_result(database, result);
    if (result == SQLITE_OK)
        sqlite3_busy_timeout(database->connection, BUSY_TIMEOUT_MS);
}

void database_close(struct database *database)
{
    while (database->prepared_count)
        sqlite3_finalize(database->prepared[--database->prepared_count].statement);
    sqlite3_close(database->connection);
    database->connection = nullptr;
}

static sqlite3_stmt *prepare_statement(struct database *database, const char *sql)
{
    for (size_t i = 0; i < database->prepared_count; i++) {
        if (database->prepared[i].sql == sql)
            return database->prepared[i].statement;
    }
    assert(database->prepared_count < DATABASE_MAX_STATEMENTS);
    sqlite3_stmt *statement = nullptr;
    database_record_result(database,
                           sqlite3_prepare_v3(database->connection, sql, -1,
                                              SQLITE_PREPARE_PERSISTENT, &statement, nullptr));
    if (statement) {
        database->prepared[database->prepared_count].sql = sql;
        database->prepared[database->prepared_count++].statement = statement;
    }
    return statement;
}

static int bind_value(sqlite3_stmt *statement, int index, const struct sql_value *value)
{
    if (value->type == SQLITE_INTEGER)
        return sqlite3_bind_int64(statement, index, value->integer);
    if (value->type == SQLITE_NULL)
        return sqlite3_bind_null(statement, index);
    const void *data = value->blob.len ? value->blob.data : "";
    return sqlite3_bind_blob64(statement, index, data, value->blob.len, SQLITE_STATIC);
}

sqlite3_stmt *database_bind(struct database *database, const char *sql,
                            const struct sql_value *values)
{
    sqlite3_stmt *statement =
        database_has_error(database) ? nullptr : prepare_statement(database, sql);
    for (int index = 1; statement && values->type; index++, values++) {
        int result = bind_value(statement, index, values);
        if (result != SQLITE_OK)
            database_record_result(database, result);
    }
    return statement;
}

bool database_step(struct database *database, sqlite3_stmt *statement)
{
    if (!database_has_error(database)) {
        errno = 0;
        int result = sqlite3_step(statement);
        if (result == SQLITE_ROW)
            return true;
        if (result != SQLITE_DONE)
            database_record_result(database, result);
    }
    sqlite3_reset(statement);
    return false;
}

void database_finish_statement(struct database *database, sqlite3_stmt *statement)
{
    while (database_step(database, statement))
        continue;
}

int64_t database_fetch_integer(struct database *database, sqlite3_stmt *statement)
{
    int64_t value = database_step(database, statement) ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_reset(statement);
    return value;
}

fp_bytes database_get_blob(struct database *database, sqlite3_stmt *statement, int column)
{
    const void *data = sqlite3_column_blob(statement, column);
    if (!data && sqlite3_errcode(database->connection) == SQLITE_NOMEM)
        database_record_result(database, SQLITE_NOMEM);
    return (fp_bytes){data, data ? (size_t)sqlite3_column_bytes(statement, column) : 0};
}

void database_execute_script(struct database *database, const char *sql)
{
    errno = 0;
    if (!database_has_error(database))
        database_record_result(database,
                               sqlite3_exec(database->connection, sql, nullptr, nullptr, nullptr));
}

void database_rollback(struct database *database)
{
    if (!sqlite3_get_autocommit(database->connection))
        sqlite3_exec(database->connection, "ROLLBACK", nullptr, nullptr, nullptr);
}
