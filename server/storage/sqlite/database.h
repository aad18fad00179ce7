/* One SQLite connection, for one thread at a time.
 *
 * Errors are sticky: after the first, every call does nothing and returns no rows, until
 * database_take_error clears it. A transaction can therefore be written as a plain sequence of
 * statements, none of which runs outside it after SQLite has rolled back automatically. */
#ifndef FARPOOL_STORAGE_SQLITE_DATABASE_H
#define FARPOOL_STORAGE_SQLITE_DATABASE_H

#include <farpool/status.h>

#include <sqlite3.h>

constexpr size_t DATABASE_MAX_STATEMENTS = 96;

struct database {
    sqlite3 *connection;
    const char *path;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[DATABASE_MAX_STATEMENTS];
    size_t prepared_count;
    int error_code; /* SQLite's primary result code for `error`, or SQLITE_OK */
    fp_error error;
    bool found_corruption; /* set by any SQLITE_CORRUPT; only the owner clears it */
};

struct sql_value {
    int type; /* SQLITE_INTEGER, SQLITE_BLOB or SQLITE_NULL; 0 terminates a list */
    int64_t integer;
    fp_bytes blob; /* borrowed until the statement is reset */
};

#define SQL_NULL ((struct sql_value){.type = SQLITE_NULL})
#define SQL_INT(value) ((struct sql_value){.type = SQLITE_INTEGER, .integer = (int64_t)(value)})
#define SQL_BLOB(value) ((struct sql_value){.type = SQLITE_BLOB, .blob = (value)})

/* These take SQL text and its parameters. The prepared statement is cached under the address of the
 * text, which must be a constant. */

/* Returns a statement for database_step. The caller resets it if it stops before the last row. */
#define database_query(database, sql, ...)                                                         \
    database_bind((database), (sql), (const struct sql_value[]){__VA_ARGS__ __VA_OPT__(, ){}})
#define database_execute(database, ...)                                                            \
    database_finish_statement(database, database_query(database, __VA_ARGS__))
/* Returns the first column of the first row, or 0. */
#define database_query_integer(database, ...)                                                      \
    database_fetch_integer(database, database_query(database, __VA_ARGS__))

sqlite3_stmt *database_bind(struct database *database, const char *sql,
                            const struct sql_value *values);
void database_finish_statement(struct database *database, sqlite3_stmt *statement);
int64_t database_fetch_integer(struct database *database, sqlite3_stmt *statement);

/* Returns whether there is another row; if not, resets `statement`. */
bool database_step(struct database *database, sqlite3_stmt *statement);

/* The result is valid until the next step. */
fp_bytes database_get_blob(struct database *database, sqlite3_stmt *statement, int column);

static inline uint64_t database_get_uint64(sqlite3_stmt *statement, int column)
{
    return (uint64_t)sqlite3_column_int64(statement, column);
}

/* Runs several statements without caching them. */
void database_execute_script(struct database *database, const char *sql);

/* The file must exist, and `path` is borrowed. Call database_close even after a failure. */
void database_open(struct database *database, const char *path);
void database_close(struct database *database);

/* Records the result code of a direct call to SQLite, or an equivalent failure of the caller. */
void database_record_result(struct database *database, int result);

static inline bool database_has_error(const struct database *database)
{
    return database->error_code != SQLITE_OK;
}

/* Reports the sticky error, if any, and clears it. */
[[nodiscard]] fp_status database_take_error(struct database *database, fp_error *error);

/* If the sticky error is SQLITE_CORRUPT, clears it and returns true. */
bool database_skip_corruption(struct database *database);

/* Rolls back the transaction, if one is open. Works despite a sticky error. */
void database_rollback(struct database *database);

#endif
