#include "storage/sqlite/pool_rows.h"

#include "log/log.h"
#include "storage/sqlite/record.h"

#include <stdlib.h>
#include <string.h>

void pool_rows_save(struct database *database, const struct store_pool *pool)
{
    uint8_t *packed = malloc(pb(pool_spec__get_packed_size)(&pool->spec) + 1);
    if (!packed) {
        database_record_result(database, SQLITE_NOMEM);
        return;
    }
    fp_bytes name = {pool->spec.name, strlen(pool->spec.name)};
    fp_bytes spec = {packed, pb(pool_spec__pack)(&pool->spec, packed)};
    database_execute(database,
                     "INSERT INTO pools VALUES (?1, ?2, ?3, ?4)"
                     " ON CONFLICT DO UPDATE SET spec = ?2, was_terminated = ?3, checksum = ?4",
                     SQL_BLOB(name), SQL_BLOB(spec), SQL_INT(pool->was_terminated),
                     SQL_INT(record_compute_checksum(pool->was_terminated, spec)));
    free(packed);
}

void pool_rows_delete(struct database *database, const char *name)
{
    fp_bytes bytes = {name, strlen(name)};
    database_execute(database, "DELETE FROM pools WHERE name = ?", SQL_BLOB(bytes));
}

fp_status pool_rows_visit(struct database *database, store_pool_visitor *visit, void *arg,
                          fp_error *error)
{
    fp_status status = FP_OK;
    sqlite3_stmt *row = database_query(
        database, "SELECT spec, was_terminated, checksum, name FROM pools ORDER BY rowid");
    while (status == FP_OK && database_step(database, row)) {
        fp_bytes packed = database_get_blob(database, row, 0);
        bool was_terminated = database_get_uint64(row, 1);
        bool is_valid =
            sqlite3_column_type(row, 2) == SQLITE_NULL ||
            database_get_uint64(row, 2) == record_compute_checksum(was_terminated, packed);
        pb_pool_spec *spec =
            is_valid ? pb(pool_spec__unpack)(nullptr, packed.len, packed.data) : nullptr;
        if (spec) {
            status = visit(&(struct store_pool){*spec, was_terminated}, arg, error);
            pb(pool_spec__free_unpacked)(spec, nullptr);
        } else {
            log_error("a stored pool is damaged; create it again",
                      LOG_TEXT("pool", (const char *)sqlite3_column_text(row, 3)));
        }
    }
    sqlite3_reset(row);
    return status;
}
