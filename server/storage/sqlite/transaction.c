#include "storage/sqlite/transaction.h"

#include "log/log.h"
#include "storage/sqlite/repair.h"
#include "storage/sqlite/schema.h"

#include <farpool/executor.h>

#include <errno.h>

/* A checkpoint costs two syncs. A longer log is no faster, because the file has to grow first. */
constexpr int CHECKPOINT_PAGE_COUNT = 2048;
constexpr int PROBE_SIZE = 256 << 10;
/* How far the store may exceed max_size during eviction before it counts as full. */
constexpr uint64_t MAX_OVERSHOOT = 256 << 20;

/* The reserve segments that each kind of transaction must leave. */
static const int MIN_RESERVE[] = {
    [TRANSACTION_ADMISSION] = DISK_RESERVE_SEGMENT_COUNT,
    [TRANSACTION_UPDATE] = DISK_RESERVE_SEGMENT_COUNT / 4,
    [TRANSACTION_DELETION] = 0,
};

/* Size and health */

static void set_disk_full(struct sqlite_store *store)
{
    if (!atomic_exchange(&store->is_disk_full, true))
        log_error("the store's disk is full; new tasks are refused until space is freed",
                  LOG_TEXT("path", store->file.main.path));
}

static void set_failing(struct sqlite_store *store, const fp_error *cause)
{
    pthread_mutex_lock(&store->write_error_lock);
    store->write_error = *cause;
    pthread_mutex_unlock(&store->write_error_lock);
    if (!atomic_exchange(&store->is_failing, true))
        log_error("the store cannot write", LOG_TEXT("error", cause->message));
}

static fp_status verify_files(struct sqlite_store *store, fp_error *error)
{
    fp_error cause;
    store->is_detached = database_file_verify(&store->file, &cause) != FP_OK;
    if (!store->is_detached)
        return FP_OK;
    set_failing(store, &cause);
    return fp_error_set(error, cause.status, "%s", cause.message);
}

/* The size of the main file after the next checkpoint. */
static uint64_t get_file_size(struct sqlite_store *store)
{
    return SCHEMA_PAGE_SIZE * (uint64_t)database_query_integer(&store->writer, "PRAGMA page_count");
}

static uint64_t get_size_for_file(struct sqlite_store *store, uint64_t file_size)
{
    store->free_page_count =
        (uint64_t)database_query_integer(&store->writer, "PRAGMA freelist_count");
    return file_size - store->free_page_count * SCHEMA_PAGE_SIZE +
           store->tables.spool_index.total_size;
}

uint64_t transaction_get_size(struct sqlite_store *store)
{
    return get_size_for_file(store, get_file_size(store));
}

static bool is_full_with_fetched_tasks(struct sqlite_store *store, uint64_t size)
{
    return size >= store->max_size &&
           owner_index_check_fetched(&store->tables.owner_index, &store->writer);
}

static void publish_size(struct sqlite_store *store, uint64_t size, bool can_evict)
{
    bool is_full =
        size >= store->max_size && (!can_evict || size - store->max_size >= MAX_OVERSHOOT);
    store->needs_eviction = owner_index_commit(&store->tables.owner_index, size >= store->max_size);
    store->size = size;
    if (atomic_exchange(&store->is_at_max_size, is_full) == is_full)
        return;
    if (is_full)
        log_warn("the store is full; fetch or forget results, or raise --max-store",
                 LOG_NUMBER("bytes", size), LOG_NUMBER("limit", store->max_size));
    else
        log_info("the store is below --max-store again", LOG_NUMBER("bytes", size));
}

static void reload_size(struct sqlite_store *store)
{
    uint64_t size = transaction_get_size(store);
    publish_size(store, size, is_full_with_fetched_tasks(store, size));
}

/* Checkpoints */

static void end_read_snapshot(struct sqlite_store *store)
{
    pthread_mutex_lock(&store->read_lock);
    database_rollback(&store->reader);
    pthread_mutex_unlock(&store->read_lock);
}

/* Replaces SQLite's automatic checkpoints, which the readers' snapshot would block. */
static int record_wal_size(void *store, sqlite3 *, const char *, int page_count)
{
    ((struct sqlite_store *)store)->wal_page_count = page_count;
    return SQLITE_OK;
}

static bool run_checkpoint(struct sqlite_store *store, int mode)
{
    assert(!store->in_transaction);
    struct database *writer = &store->writer;
    end_read_snapshot(store);
    errno = 0;
    int result = sqlite3_wal_checkpoint_v2(writer->connection, nullptr, mode, nullptr, nullptr);
    if (result != SQLITE_BUSY) /* another connection is reading */
        database_record_result(writer, result);
    end_read_snapshot(store);
    database_file_reset_allocation(&store->file);
    if (writer->error_code == SQLITE_FULL)
        set_disk_full(store);
    else if (database_has_error(writer))
        set_failing(store, &writer->error);
    else
        store->wal_page_count = 0;
    return database_take_error(writer, nullptr) == FP_OK;
}

/* The passive checkpoint copies the pages without waiting for readers. */
bool transaction_truncate_wal(struct sqlite_store *store)
{
    return run_checkpoint(store, SQLITE_CHECKPOINT_PASSIVE) &&
           run_checkpoint(store, SQLITE_CHECKPOINT_TRUNCATE);
}

void transaction_init(struct sqlite_store *store)
{
    sqlite3_wal_hook(store->writer.connection, record_wal_size, store);
    if (!disk_reserve_refill(&store->reserve))
        set_disk_full(store);
    reload_size(store);
}

/* Recovery from failures */

static bool commit_dummy_write(struct sqlite_store *store)
{
    database_execute(&store->writer, "UPDATE store SET touches = touches + 1");
    return database_take_error(&store->writer, nullptr) == FP_OK;
}

/* Moves the disk space of the write-ahead log to the reserve. Returns whether space remains. */
static bool reclaim_space(struct sqlite_store *store)
{
    /* The checkpoint lacks space only if fallocate is ineffective, as with copy-on-write. */
    while (!transaction_truncate_wal(store) && store->is_disk_full &&
           disk_reserve_release(&store->reserve, 0))
        continue;
    return disk_reserve_refill(&store->reserve);
}

static bool can_write(struct sqlite_store *store)
{
    struct database *writer = &store->writer;
    if (!run_checkpoint(store, SQLITE_CHECKPOINT_PASSIVE) || verify_files(store, nullptr) != FP_OK)
        return false;
    database_execute(writer, "BEGIN IMMEDIATE");
    database_execute(writer, "INSERT INTO inputs (number, input) VALUES (0, zeroblob(?))",
                     SQL_INT(PROBE_SIZE));
    if (!database_has_error(writer))
        database_record_result(writer, sqlite3_db_cacheflush(writer->connection));
    database_rollback(writer);
    return database_take_error(writer, nullptr) == FP_OK && commit_dummy_write(store);
}

void transaction_probe_disk(struct sqlite_store *store)
{
    if (store->is_disk_full && reclaim_space(store)) {
        store->is_disk_full = false;
        log_info("the store's disk has free space again");
    }
    if (store->is_failing && can_write(store)) {
        store->is_failing = false;
        log_info("the store can write again");
    }
}

bool transaction_repair(struct sqlite_store *store)
{
    assert(!store->in_transaction);
    struct database *writer = &store->writer;
    store->needs_repair = true;
    if (fp_now() < store->next_repair_time)
        return false;
    log_warn("the store has a damaged page; repairing it", LOG_TEXT("path", writer->path));
    fp_error error;
    if (repair_database(writer, &error) != FP_OK) {
        log_error("cannot repair the store", LOG_TEXT("error", error.message));
        store->next_repair_time = fp_deadline(REPAIR_RETRY_INTERVAL);
        return false;
    }
    transaction_truncate_wal(store);
    store->needs_repair = writer->found_corruption = false;
    task_tables_load(&store->tables);
    reload_size(store);
    return database_take_error(writer, nullptr) == FP_OK;
}

/* Transactions */

static void publish_commit(struct sqlite_store *store, const struct commit_position *position)
{
    /* In this order, a reader never mistakes a new task for a deleted one. */
    end_read_snapshot(store);
    if (position) {
        store->position.last_task_id = store->last_task_id = position->last_task_id;
        store->position.commit_count = position->commit_count;
        lock_file_write_position(store->lock_fd, position);
    }
    spool_index_commit(&store->tables.spool_index, store->spool);
}

/* Returns SQLite's primary result code. */
static int try_transaction(struct sqlite_store *store, const struct transaction *transaction,
                           fp_error *error)
{
    struct database *writer = &store->writer;
    const struct commit_position *position = transaction->position;
    assert(!store->in_transaction && !database_has_error(writer));
    store->in_transaction = true;
    database_execute(writer, "BEGIN IMMEDIATE");
    transaction->execute(store, transaction->arg);
    uint64_t spool_size = store->tables.spool_index.total_size;
    if (position)
        database_execute(
            writer, "UPDATE store SET spool_bytes = ?, last_number = ?, commit_count = ?",
            SQL_INT(spool_size), SQL_INT(position->last_task_id), SQL_INT(position->commit_count));
    else
        database_execute(writer, "UPDATE store SET spool_bytes = ?", SQL_INT(spool_size));
    uint64_t file_size = get_file_size(store), size = get_size_for_file(store, file_size);
    bool can_evict = is_full_with_fetched_tasks(store, size);
    if (!database_file_allocate(&store->file, file_size, store->is_disk_full))
        database_record_result(writer, SQLITE_FULL);
    bool reached_commit = !database_has_error(writer);
    database_execute(writer, "COMMIT");
    store->in_transaction = false;

    int result = writer->error_code;
    if (database_take_error(writer, error) == FP_OK) {
        publish_commit(store, position);
        publish_size(store, size, can_evict);
        return SQLITE_OK;
    }
    database_rollback(writer);
    spool_index_rollback(&store->tables.spool_index);
    owner_index_rollback(&store->tables.owner_index);
    /* If only the sync failed, the log holds the whole transaction, and a restart would run tasks
     * that were refused. Another write overwrites it, even if its own sync fails. */
    if (reached_commit)
        commit_dummy_write(store);
    return result;
}

static int retry_on_full_disk(struct sqlite_store *store, const struct transaction *transaction,
                              fp_error *error)
{
    /* After a checkpoint, the write-ahead log reuses the space that it already has. */
    if (store->is_disk_full && run_checkpoint(store, SQLITE_CHECKPOINT_PASSIVE)) {
        int result = try_transaction(store, transaction, error);
        if (result != SQLITE_FULL)
            return result;
    }
    if (!reclaim_space(store))
        set_disk_full(store);
    if (store->is_disk_full && transaction->kind == TRANSACTION_ADMISSION)
        return SQLITE_FULL;
    int result;
    while ((result = try_transaction(store, transaction, error)) == SQLITE_FULL) {
        set_disk_full(store);
        if (!disk_reserve_release(&store->reserve, MIN_RESERVE[transaction->kind]))
            break;
    }
    /* Take back the unused space before another writer consumes it. */
    disk_reserve_refill(&store->reserve);
    return result;
}

static fp_status check_admission(struct sqlite_store *store, fp_error *error)
{
    if (!store->is_disk_full)
        return verify_files(store, error);
    database_record_result(&store->writer, SQLITE_FULL);
    return database_take_error(&store->writer, error);
}

fp_status transaction_run(struct sqlite_store *store, const struct transaction *transaction,
                          fp_error *error)
{
    fp_status status =
        transaction->kind == TRANSACTION_ADMISSION ? check_admission(store, error) : FP_OK;
    if (status != FP_OK)
        return status;
    fp_error cause;
    int result = try_transaction(store, transaction, &cause);
    if (result == SQLITE_CORRUPT && transaction_repair(store))
        result = try_transaction(store, transaction, &cause);
    if (result == SQLITE_FULL)
        result = retry_on_full_disk(store, transaction, &cause);
    if (result != SQLITE_OK) {
        /* A corrupt page fails only the transactions that access it. */
        if (result != SQLITE_FULL && result != SQLITE_CORRUPT)
            set_failing(store, &cause);
        return fp_error_set(error, cause.status, "%s", cause.message);
    }
    /* The commit stands even if a checkpoint fails. A detached database keeps its log empty, so
     * that a restart cannot apply the log to a file that replaced it. */
    if (store->is_detached)
        transaction_truncate_wal(store);
    else if (store->wal_page_count >= CHECKPOINT_PAGE_COUNT)
        run_checkpoint(store, SQLITE_CHECKPOINT_PASSIVE);
    return FP_OK;
}
