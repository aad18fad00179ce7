#include "storage/sqlite/maintenance.h"

#include "storage/sqlite/transaction.h"

#include <stdckdint.h>
#include <sys/param.h>

constexpr int64_t SECOND_US = FP_SECOND / FP_MICROSECOND;
constexpr int64_t NEVER = INT64_MAX;
constexpr size_t MIN_BLOCKS_PER_STEP = 16;
constexpr size_t TOMBSTONES_PER_BLOCK = 16; /* cost about as much to delete as a block of tasks */
/* Fewer free pages than this are left for new tasks to reuse. */
constexpr uint64_t MIN_VACUUM_PAGE_COUNT = 128;
constexpr int64_t MAX_EXPIRY_DELAY_US = 60 * SECOND_US;
constexpr uint64_t MAX_EVICTION_HEADROOM = 32 << 20;

/* The input and output of a step's transaction. */
struct maintenance_step {
    int64_t cutoff_us;
    int64_t oldest; /* the time or tick of the oldest item that remains */
    bool is_incomplete;
};

static bool run_deletion(struct sqlite_store *store,
                         void (*execute)(struct sqlite_store *store, void *arg),
                         struct maintenance_step *step)
{
    struct transaction transaction = {TRANSACTION_DELETION, execute, .arg = step};
    return transaction_run(store, &transaction, nullptr) == FP_OK;
}

/* Deletion must outpace insertion at any batch size, but must fit in the reserve of a full disk. */
static size_t get_blocks_per_step(const struct sqlite_store *store)
{
    if (store->is_disk_full)
        return 1;
    return MIN_BLOCKS_PER_STEP + 2 * store->last_insert_count / TASKS_PER_BLOCK;
}

static int64_t get_due_time_if(bool is_due)
{
    return is_due ? 0 : NEVER;
}

/* Repair of corrupt pages */

static int64_t get_repair_time(const struct sqlite_store *store)
{
    return get_due_time_if(store->needs_repair || store->writer.found_corruption);
}

static bool run_repair(struct sqlite_store *store, int64_t)
{
    return transaction_repair(store);
}

/* Recovery from a full or failing disk */

static int64_t get_probe_time(const struct sqlite_store *store)
{
    return get_due_time_if(store->is_failing || store->is_disk_full);
}

static bool run_probe(struct sqlite_store *store, int64_t)
{
    transaction_probe_disk(store);
    return false;
}

/* Eviction at max_size */

static int64_t get_eviction_time(const struct sqlite_store *store)
{
    return get_due_time_if(store->is_evicting || store->needs_eviction);
}

/* Frees some headroom, so that the next commit does not trigger eviction again. */
static void execute_eviction(struct sqlite_store *store, void *arg)
{
    uint64_t target_size = store->max_size - MIN(store->max_size / 16, MAX_EVICTION_HEADROOM);
    size_t remaining = get_blocks_per_step(store);
    while (remaining && transaction_get_size(store) >= target_size &&
           task_tables_evict_block(&store->tables))
        remaining--;
    ((struct maintenance_step *)arg)->is_incomplete = remaining == 0;
}

static bool run_eviction(struct sqlite_store *store, int64_t)
{
    struct maintenance_step step = {};
    if (!run_deletion(store, execute_eviction, &step))
        return false;
    store->is_evicting = step.is_incomplete;
    return true;
}

/* Returning free pages to the file system */

static int64_t get_vacuum_time(const struct sqlite_store *store)
{
    return get_due_time_if(store->free_page_count >=
                           (store->is_disk_full ? 1 : MIN_VACUUM_PAGE_COUNT));
}

static void execute_vacuum(struct sqlite_store *store, void *)
{
    database_execute(&store->writer, store->is_disk_full ? "PRAGMA incremental_vacuum(32)"
                                                         : "PRAGMA incremental_vacuum(256)");
}

/* Vacuuming moves pages, so it pauses after each pass. */
static bool run_vacuum(struct sqlite_store *store, int64_t)
{
    if (!run_deletion(store, execute_vacuum, nullptr))
        return false;
    if (get_vacuum_time(store) != NEVER)
        return true;
    transaction_truncate_wal(store);
    if (store->is_disk_full)
        transaction_probe_disk(store);
    return false;
}

/* Expiry after the retention period */

/* Expiry is delayed slightly, so that one transaction deletes many tasks. */
static int64_t get_expiry_time(const struct sqlite_store *store)
{
    if (store->is_expiring)
        return 0;
    int64_t delay_us = store->retention_us + MIN(store->retention_us / 8, MAX_EXPIRY_DELAY_US);
    int64_t due_us;
    return ckd_add(&due_us, store->tables.first_finished_us, delay_us) ? NEVER : due_us;
}

static void execute_expiry(struct sqlite_store *store, void *arg)
{
    struct maintenance_step *step = arg;
    step->oldest = task_tables_expire(&store->tables, step->cutoff_us, get_blocks_per_step(store));
}

static bool run_expiry(struct sqlite_store *store, int64_t now_us)
{
    struct maintenance_step step = {.cutoff_us = now_us - store->retention_us};
    if (!run_deletion(store, execute_expiry, &step))
        return false;
    store->tables.first_finished_us = step.oldest;
    store->is_expiring = step.oldest <= step.cutoff_us;
    return true;
}

/* Aging and purging of tombstones */

static int64_t get_tick_time(const struct sqlite_store *store)
{
    return get_due_time_if(store->tables.tombstone_clock.oldest_tick != INT64_MAX);
}

static bool run_tick(struct sqlite_store *store, int64_t)
{
    store->tables.tombstone_clock.current_tick++;
    return false;
}

static int64_t get_purge_time(const struct sqlite_store *store)
{
    return get_due_time_if(tombstones_are_purgeable(&store->tables.tombstone_clock));
}

static void execute_purge(struct sqlite_store *store, void *arg)
{
    ((struct maintenance_step *)arg)->oldest =
        tombstones_purge(&store->writer, &store->tables.tombstone_clock,
                         TOMBSTONES_PER_BLOCK * get_blocks_per_step(store));
}

static bool run_purge(struct sqlite_store *store, int64_t)
{
    struct maintenance_step step = {};
    if (!run_deletion(store, execute_purge, &step))
        return false;
    store->tables.tombstone_clock.oldest_tick = step.oldest;
    return true;
}

/* Vacuuming searches the free list for each page that it moves, so it precedes expiry, which would
 * make that list long. */
static const struct maintenance_job {
    int64_t (*get_due_time)(const struct sqlite_store *store);
    /* Runs one step. Returns false if the job must then pause for `pause_us`. */
    bool (*run)(struct sqlite_store *store, int64_t now_us);
    int64_t pause_us;
} JOBS[JOB_COUNT] = {
    [JOB_REPAIR] = {get_repair_time, run_repair, REPAIR_RETRY_INTERVAL / FP_MICROSECOND},
    [JOB_TICK] = {get_tick_time, run_tick, TOMBSTONE_TICK / FP_MICROSECOND},
    [JOB_PROBE] = {get_probe_time, run_probe, SECOND_US},
    [JOB_EVICT] = {get_eviction_time, run_eviction, SECOND_US},
    [JOB_VACUUM] = {get_vacuum_time, run_vacuum, SECOND_US},
    [JOB_EXPIRE] = {get_expiry_time, run_expiry, SECOND_US},
    [JOB_PURGE] = {get_purge_time, run_purge, SECOND_US},
};

static int64_t get_start_time(struct sqlite_store *store, size_t job, int64_t now_us)
{
    /* Bounds the pause even if the clock was set back. */
    int64_t *not_before_us = &store->job_not_before_us[job];
    *not_before_us = MIN(*not_before_us, now_us + JOBS[job].pause_us);
    int64_t due_us = JOBS[job].get_due_time(store);
    return MAX(due_us, *not_before_us);
}

fp_nanos sqlite_store_run_maintenance(struct store *base, int64_t now_us)
{
    struct sqlite_store *store = sqlite_store_from_base(base);
    for (size_t job = 0; job < JOB_COUNT; job++) {
        if (get_start_time(store, job, now_us) <= now_us) {
            if (!JOBS[job].run(store, now_us))
                store->job_not_before_us[job] = now_us + JOBS[job].pause_us;
            break;
        }
    }
    int64_t next_us = NEVER;
    for (size_t job = 0; job < JOB_COUNT; job++) {
        int64_t start_us = get_start_time(store, job, now_us);
        next_us = MIN(next_us, start_us);
    }
    fp_nanos delay;
    if (next_us <= now_us)
        return 0;
    return ckd_mul(&delay, next_us - now_us, FP_MICROSECOND) ? FP_FOREVER : delay;
}
