/* A task costs one appended row, and one more when its status is replaced. No index has an entry
 * per task: a row of `blocks` or `claims` covers 64 tasks. A column named `number` is a task id. */
#include "storage/sqlite/schema.h"

#include "base/array.h"
#include "storage/migration.h"
#include "text/escape.h"
#include "text/handle.h"

#include <inttypes.h>
#include <stdio.h>

constexpr int64_t APPLICATION_ID = 1178686032; /* "FARP" */

/* A released script never changes. A migration must not rewrite the task rows, which would need as
 * much free disk as they occupy; record.c reads every earlier format instead. */
// clang-format off
static const char *const MIGRATIONS[] = {
    /* Version 1 */
    "PRAGMA application_id = 1178686032;"
    /* One row. `touches` is incremented to force a write. */
    "CREATE TABLE store (id TEXT, last_number INTEGER, spool_bytes INTEGER, touches INTEGER);"
    /* task_rows.h. A row of `tasks` is never updated, because growth would split its page. */
    "CREATE TABLE tasks (number INTEGER PRIMARY KEY, claim BLOB, submission BLOB, status BLOB);"
    "CREATE TABLE updates (number INTEGER PRIMARY KEY, status BLOB);"
    "CREATE TABLE inputs (number INTEGER PRIMARY KEY, input BLOB);"
    /* spool_index.h */
    "CREATE TABLE spools (number INTEGER PRIMARY KEY, generation INTEGER, bytes INTEGER);"
    /* task_bitmap_index.h */
    "CREATE TABLE blocks (block INTEGER PRIMARY KEY, unfinished INTEGER, ended INTEGER,"
    "    fetched INTEGER, states INTEGER, first_ended_us INTEGER);"
    "CREATE INDEX blocks_by_age ON blocks (first_ended_us) WHERE ended;"
    "CREATE INDEX blocks_fetched ON blocks (block) WHERE fetched;"
    /* key_index.h */
    "CREATE TABLE claims (stem BLOB, block INTEGER, members INTEGER, low INTEGER, high INTEGER,"
    "    PRIMARY KEY (stem, block)) WITHOUT ROWID;"
    /* pool_rows.h */
    "CREATE TABLE pools (name BLOB UNIQUE, spec BLOB);"
    /* A random store id. It starts with a letter, so that a handle never looks like a range. */
    "WITH alphabet (text) AS (VALUES ('" STORE_ID_ALPHABET "')),"
    "    ids (id) AS (SELECT char(unicode('a') + (random() & 0xffffff) % 26) UNION ALL"
    "        SELECT id || substr(text, 1 + (random() & 0xffffff) % length(text), 1)"
    "        FROM ids, alphabet WHERE length(id) < 6)"
    "    INSERT INTO store SELECT id, 0, 0, 0 FROM ids WHERE length(id) = 6;",

    /* Version 2. A checksum is null in a row of version 1. */
    "ALTER TABLE inputs ADD checksum INTEGER;"
    "ALTER TABLE pools ADD was_terminated INTEGER;"
    "ALTER TABLE pools ADD checksum INTEGER;"
    "ALTER TABLE store ADD commit_count INTEGER;"
    /* task_ids.h */
    "ALTER TABLE store ADD id_epoch_us INTEGER;"
    "UPDATE store SET commit_count = 0, id_epoch_us = unixepoch() * 1000000;"
    "CREATE TABLE id_gaps (last_id INTEGER PRIMARY KEY, first_id INTEGER);"
    /* tombstones.h */
    "CREATE TABLE tombstones (prefix BLOB PRIMARY KEY, tick INTEGER, ranges BLOB) WITHOUT ROWID;"
    "CREATE INDEX tombstones_by_age ON tombstones (tick);"
    /* owner_index.h. Block -1 marks the table as incomplete. */
    "CREATE TABLE owner_blocks (block INTEGER, owner BLOB, members INTEGER, fetched INTEGER,"
    "    bytes INTEGER, PRIMARY KEY (block, owner)) WITHOUT ROWID;"
    "CREATE INDEX owner_blocks_fetched ON owner_blocks (owner, block) WHERE fetched;"
    "INSERT INTO owner_blocks SELECT -1, x'', 0, 0, 0 WHERE EXISTS (SELECT 1 FROM blocks);"
    "DROP INDEX blocks_fetched;"
    /* deletion_log.h */
    "CREATE TABLE deletions (slot INTEGER PRIMARY KEY, block INTEGER, forgotten INTEGER,"
    "    expired INTEGER, evicted INTEGER);",
};
// clang-format on

/* These take effect only in an empty database. */
static const char FILE_FORMAT[] = "PRAGMA page_size = 4096; PRAGMA auto_vacuum = INCREMENTAL;";
static_assert(SCHEMA_PAGE_SIZE == 4096);

/* Without secure_delete = FAST, Debian's build overwrites each freed page with zeros. */
static const char WRITER_SETTINGS[] = "PRAGMA journal_mode = WAL;"
                                      "PRAGMA synchronous = FULL;"
                                      "PRAGMA secure_delete = FAST;"
                                      "PRAGMA temp_store = MEMORY;"
                                      "PRAGMA journal_size_limit = 33554432;";

static fp_status run_script(struct database *database, const char *script, fp_error *error)
{
    database_execute_script(database, script);
    return database_take_error(database, error);
}

static fp_status begin_migration(void *database, fp_error *error)
{
    return run_script(database, "BEGIN IMMEDIATE", error);
}

static fp_status get_version(void *database, uint32_t *version, fp_error *error)
{
    *version = (uint32_t)database_query_integer(database, "PRAGMA user_version");
    return database_take_error(database, error);
}

static fp_status apply_migration(void *database, const char *script, uint32_t version,
                                 fp_error *error)
{
    char set_version[40];
    snprintf(set_version, sizeof set_version, "PRAGMA user_version = %" PRIu32, version);
    database_execute_script(database, script);
    return run_script(database, set_version, error);
}

static fp_status commit_migration(void *database, fp_error *error)
{
    return run_script(database, "COMMIT", error);
}

static void roll_back_migration(void *database)
{
    database_rollback(database);
}

static const struct migration_driver MIGRATION_DRIVER = {
    .begin = begin_migration,
    .get_version = get_version,
    .apply = apply_migration,
    .commit = commit_migration,
    .rollback = roll_back_migration,
};

fp_status schema_identify(struct database *database, bool *is_empty, fp_error *error)
{
    int64_t application_id = database_query_integer(database, "PRAGMA application_id");
    *is_empty = database_query_integer(database, "SELECT count(*) FROM sqlite_master") == 0 &&
                database_query_integer(database, "PRAGMA user_version") == 0;
    fp_status status = database_take_error(database, error);
    if (status == FP_OK && !*is_empty && application_id != APPLICATION_ID)
        return fp_error_set(error, FP_ESTATE, "%s is not a farpool store; give another --state-dir",
                            ESCAPED(database->path));
    return status;
}

fp_status schema_migrate(struct database *database, bool is_empty, fp_error *error)
{
    if (is_empty)
        database_execute_script(database, FILE_FORMAT);
    fp_status status = run_script(database, WRITER_SETTINGS, error);
    struct migration_plan plan = {&MIGRATION_DRIVER, database, database->path, MIGRATIONS,
                                  ARRAY_LENGTH(MIGRATIONS)};
    if (status == FP_OK)
        status = migration_run(&plan, error);
    /* The store id and the tables must survive the loss of the write-ahead log. */
    if (status == FP_OK && is_empty)
        status = run_script(database, "PRAGMA wal_checkpoint(TRUNCATE)", error);
    return status;
}
