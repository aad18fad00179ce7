/* Opening, closing and the table of operations. schema.c describes the tables. */
#include "storage/sqlite/sqlite_store.h"

#include "log/log.h"
#include "storage/sqlite/commit.h"
#include "storage/sqlite/deletion_log.h"
#include "storage/sqlite/maintenance.h"
#include "storage/sqlite/read.h"
#include "storage/sqlite/recovery.h"
#include "storage/sqlite/schema.h"
#include "storage/sqlite/task_ids.h"
#include "storage/sqlite/transaction.h"
#include "text/escape.h"
#include "text/file.h"
#include "text/quantity.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* A greater id in the lock file or the database can only be corruption. */
constexpr uint64_t MAX_TASK_ID = INT64_MAX / 2;

static void close_store(struct store *base)
{
    struct sqlite_store *store = sqlite_store_from_base(base);
    assert(!store->in_transaction);
    disk_reserve_close(&store->reserve);
    /* SQLite does not checkpoint a detached database when it closes. */
    if (base->operations && database_file_verify(&store->file, nullptr) != FP_OK)
        transaction_truncate_wal(store);
    database_close(&store->reader);
    database_close(&store->writer);
    database_file_close(&store->file);
    spool_close(store->spool);
    if (store->lock_fd >= 0)
        close(store->lock_fd);
    owner_index_fini(&store->tables.owner_index);
    key_cache_free(store->key_cache);
    pthread_mutex_destroy(&store->read_lock);
    pthread_mutex_destroy(&store->write_error_lock);
    free(store);
}

static uint64_t get_size(const struct store *base)
{
    return sqlite_store_from_base(base)->size;
}

static bool is_full(const struct store *base)
{
    const struct sqlite_store *store = sqlite_store_from_base(base);
    return store->is_at_max_size || store->is_disk_full;
}

static bool is_failing(const struct store *base)
{
    return sqlite_store_from_base(base)->is_failing;
}

static fp_status check_writable(struct store *base, fp_error *error)
{
    struct sqlite_store *store = sqlite_store_from_base(base);
    if (store->is_failing) {
        pthread_mutex_lock(&store->write_error_lock);
        fp_error_set(error, FP_EFULL, "the server cannot store tasks: %s",
                     store->write_error.message);
        pthread_mutex_unlock(&store->write_error_lock);
        return FP_EFULL;
    }
    if (store->is_disk_full)
        return fp_error_set(error, FP_EFULL,
                            "the server cannot store tasks: the disk is full; forgetting finished "
                            "tasks frees space");
    char limit[QUANTITY_TEXT_SIZE];
    if (store->is_at_max_size)
        return fp_error_set(error, FP_EFULL,
                            "the store is full at %s (the server's --max-store); awaiting or "
                            "forgetting finished tasks frees space",
                            size_format(store->max_size, limit));
    return FP_OK;
}

static uint64_t get_owner_size(struct store *base, const char *owner)
{
    return owner_index_get_size(&sqlite_store_from_base(base)->tables.owner_index, owner);
}

static fp_status check_owner(struct store *base, const char *owner, fp_error *error)
{
    struct sqlite_store *store = sqlite_store_from_base(base);
    char limit[QUANTITY_TEXT_SIZE];
    if (!owner_index_is_refused(&store->tables.owner_index, owner))
        return FP_OK;
    return fp_error_set(error, FP_EFULL,
                        "the store is full at %s (the server's --max-store), and token '%s' has "
                        "more than an equal share of it; awaiting or forgetting its finished tasks "
                        "frees space",
                        size_format(store->max_size, limit), owner);
}

static bool is_key_absent(struct store *base, fp_bytes key)
{
    return key_cache_is_absent(sqlite_store_from_base(base)->key_cache, key);
}

static const struct store_operations OPERATIONS = {
    .close = close_store,
    .commit = sqlite_store_commit,
    .run_maintenance = sqlite_store_run_maintenance,
    .recover_tasks = sqlite_store_recover_tasks,
    .recover_pools = sqlite_store_recover_pools,
    .get_size = get_size,
    .is_full = is_full,
    .is_failing = is_failing,
    .check_writable = check_writable,
    .get_owner_size = get_owner_size,
    .check_owner = check_owner,
    .is_key_absent = is_key_absent,
    .find_key = sqlite_store_find_key,
    .get_task = sqlite_store_get_task,
    .load_input = sqlite_store_load_input,
    .list_tasks = sqlite_store_list_tasks,
};

static fp_status lock_directory(struct sqlite_store *store, const char *directory, fp_error *error)
{
    fp_error cause;
    fp_status status = database_file_init(&store->file, directory, &cause);
    if (status == FP_OK)
        status = path_join(directory, "spool", store->spool_directory, &cause);
    if (status == FP_OK)
        status = file_create_directories(directory, &cause);
    if (status == FP_OK)
        status = lock_file_acquire(directory, &store->lock_fd, &cause);
    if (status == FP_OK)
        return FP_OK;
    return fp_error_set(error, status, "%s%s", cause.message,
                        status == FP_ESTATE ? "" : "; --state-dir must be a writable directory");
}

/* Returns -1 if the file is missing. */
static int64_t get_file_size(const char *path)
{
    struct stat file_status;
    return stat(path, &file_status) == 0 ? file_status.st_size : -1;
}

/* Refuses to create a store in a directory that has the other files of one. */
static fp_status check_new_store(const struct sqlite_store *store, fp_error *error)
{
    int64_t database_size = get_file_size(store->file.main.path);
    const char *evidence = nullptr;
    if (spool_has_files(store->spool_directory))
        evidence = "spool/ has task output";
    else if (lock_file_read_position(store->lock_fd).store_id[0])
        evidence = "the lock file records an earlier store";
    else if (database_size <= 0 && get_file_size(store->file.wal.path) > 0)
        evidence = "its write-ahead log exists";
    if (!evidence)
        return FP_OK;
    return fp_error_set(error, FP_EIO,
                        "%s is %s, but %s; restore the state directory from a backup, or delete "
                        "store.db*, spool and lock from it to start an empty store",
                        ESCAPED(store->file.main.path), database_size < 0 ? "missing" : "empty",
                        evidence);
}

static fp_status open_writer(struct sqlite_store *store, bool *is_new, fp_error *error)
{
    /* Opening an empty database would delete its write-ahead log. */
    fp_status status =
        get_file_size(store->file.main.path) > 0 ? FP_OK : check_new_store(store, error);
    if (status == FP_OK)
        status = database_file_open(&store->file, error);
    if (status != FP_OK)
        return status;
    database_open(&store->writer, store->file.main.path);
    status = schema_identify(&store->writer, is_new, error);
    if (status == FP_OK && *is_new)
        status = check_new_store(store, error);
    return status == FP_OK ? schema_migrate(&store->writer, *is_new, error) : status;
}

static void load_position(struct sqlite_store *store)
{
    struct database *writer = &store->writer;
    struct commit_position *position = &store->position;
    sqlite3_stmt *row = database_query(writer, "SELECT id, last_number, commit_count FROM store");
    while (database_step(writer, row)) {
        fp_bytes id = database_get_blob(writer, row, 0);
        if (id.len > 0 && id.len < sizeof position->store_id)
            memcpy(position->store_id, id.data, id.len);
        position->last_task_id = database_get_uint64(row, 1);
        position->commit_count = database_get_uint64(row, 2);
    }
    if (position->store_id[0] == '\0' || position->last_task_id > MAX_TASK_ID)
        database_record_result(writer, SQLITE_CORRUPT);
    store->last_task_id = position->last_task_id;
}

/* Compares the database with the lock file, and chooses this run's first task id. The lock file
 * keeps its evidence of lost commits until the first store_commit, which has the outcome of
 * recovery. */
static void begin_run(struct sqlite_store *store, bool is_new)
{
    const struct commit_position *position = &store->position;
    struct commit_position recorded = lock_file_read_position(store->lock_fd);
    if (strcmp(recorded.store_id, position->store_id) != 0 || recorded.last_task_id > MAX_TASK_ID) {
        recorded = *position;
        lock_file_write_position(store->lock_fd, position);
    }
    store->base.has_lost_commits = recorded.commit_count > position->commit_count ||
                                   recorded.last_task_id > position->last_task_id;
    if (store->base.has_lost_commits)
        log_warn("the store has lost its latest commits: its write-ahead log was truncated, or "
                 "store.db was restored from a copy; every unfinished task is treated as started",
                 LOG_NUMBER("stored_commits", position->commit_count),
                 LOG_NUMBER("expected_commits", recorded.commit_count));
    uint64_t last_task_id = MAX(recorded.last_task_id, position->last_task_id);
    int64_t now_us = time(nullptr) * (FP_SECOND / FP_MICROSECOND);
    store->base.first_task_id =
        is_new ? 1 : task_ids_choose_first(&store->writer, last_task_id, now_us);
}

static void execute_owner_index_rebuild(struct sqlite_store *store, void *)
{
    owner_index_rebuild(&store->writer);
}

/* After a failure, which is logged, older results are not evicted until the next open. */
static void complete_owner_index(struct sqlite_store *store)
{
    struct transaction transaction = {TRANSACTION_UPDATE, .execute = execute_owner_index_rebuild};
    if (owner_index_needs_rebuild(&store->writer) &&
        transaction_run(store, &transaction, nullptr) == FP_OK) {
        task_tables_load(&store->tables);
        transaction_init(store);
    }
}

static void load_tables(struct sqlite_store *store)
{
    task_tables_load(&store->tables);
    transaction_init(store);
    complete_owner_index(store);
    spool_index_remove_orphans(&store->writer, store->spool);
}

static fp_status load_store(struct sqlite_store *store, const char *directory, fp_error *error)
{
    struct database *writer = &store->writer;
    bool is_new = false;
    disk_reserve_release_for_startup(directory);
    fp_status status = open_writer(store, &is_new, error);
    if (status != FP_OK)
        return status;
    load_position(store);
    status = database_take_error(writer, error);
    if (status == FP_OK)
        status = spool_open(store->spool_directory, &store->spool, error);
    if (status != FP_OK)
        return status;

    /* The first read opens the write-ahead log, which could fail later for lack of descriptors. */
    database_open(&store->reader, store->file.main.path);
    database_execute_script(&store->reader, "PRAGMA query_only = ON; SELECT id FROM store");
    status = database_take_error(&store->reader, error);
    if (status == FP_OK)
        status = database_file_track(&store->file, error);
    if (status != FP_OK)
        return status;

    begin_run(store, is_new);
    disk_reserve_open(&store->reserve, directory);
    deletion_log_trim(writer, store->max_size);
    (void)database_take_error(writer, nullptr); /* optional, and the disk may be full */
    load_tables(store);
    if (database_skip_corruption(writer)) {
        transaction_repair(store);
        load_tables(store);
    }
    return database_take_error(writer, error);
}

fp_status sqlite_store_open(const struct store_settings *settings, struct store **result,
                            fp_error *error)
{
    if (sodium_init() < 0)
        return fp_error_set(error, FP_EIO, "cannot initialize libsodium");
    struct sqlite_store *store = calloc(1, sizeof *store);
    if (!store)
        return fp_error_set(error, FP_ENOMEM, "the server is out of memory");
    store->base.id = store->position.store_id;
    store->base.spool_directory = store->spool_directory;
    store->max_size = store->tables.max_store_size = settings->max_size;
    store->retention_us = settings->retention / FP_MICROSECOND;
    store->tables.database = &store->writer;
    store->lock_fd = store->file.fd = store->reserve.fd = -1;
    store->job_not_before_us[JOB_TICK] = INT64_MAX; /* a restart must not count as a tick */
    store->key_cache = key_cache_new();
    pthread_mutex_init(&store->read_lock, nullptr);
    pthread_mutex_init(&store->write_error_lock, nullptr);

    fp_error cause = {FP_ENOMEM, "the server is out of memory"};
    fp_status status =
        store->key_cache ? lock_directory(store, settings->directory, &cause) : FP_ENOMEM;
    if (status == FP_OK)
        status = load_store(store, settings->directory, &cause);
    if (status != FP_OK) {
        fp_error_set(error, status, "%s%s", cause.message,
                     store->writer.found_corruption ? "; restore the state directory from a backup"
                                                    : "");
        close_store(&store->base);
        return status;
    }
    store->base.operations = &OPERATIONS;
    *result = &store->base;
    return FP_OK;
}
