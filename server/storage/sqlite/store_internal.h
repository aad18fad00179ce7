/* The state that the modules of this directory share.
 *
 * Readers share one connection under `read_lock`. Its snapshot stays open between reads, which
 * saves two system calls per read; the writer ends it after each commit and checkpoint, and never
 * holds `read_lock` during a sync.
 *
 * Lock order: `read_lock`, then the key cache's lock. `write_error_lock` is a leaf. */
#ifndef FARPOOL_STORAGE_SQLITE_STORE_INTERNAL_H
#define FARPOOL_STORAGE_SQLITE_STORE_INTERNAL_H

#include "base/container_of.h"
#include "storage/disk_reserve.h"
#include "storage/lock_file.h"
#include "storage/sqlite/database_file.h"
#include "storage/sqlite/key_cache.h"
#include "storage/sqlite/task_tables.h"

#include <pthread.h>
#include <stdatomic.h>

/* In order of priority. */
enum maintenance_job_id : uint8_t {
    JOB_REPAIR,
    JOB_TICK,
    JOB_PROBE,
    JOB_EVICT,
    JOB_VACUUM,
    JOB_EXPIRE,
    JOB_PURGE,
    JOB_COUNT,
};

struct sqlite_store {
    /* Constant after open. */
    struct store base;
    char spool_directory[PATH_MAX];
    uint64_t max_size;
    int64_t retention_us;
    int lock_fd;
    struct spool *spool;
    struct key_cache *key_cache;

    /* Accessed only by the writer, except for position.store_id, which is constant. */
    struct database writer;
    struct database_file file;
    struct disk_reserve reserve;
    struct task_tables tables;
    struct commit_position position;
    uint64_t free_page_count;
    int wal_page_count;
    size_t last_insert_count;
    bool in_transaction;
    bool needs_eviction; /* at max_size, with tasks that may be evicted */
    bool is_evicting;
    bool is_expiring;
    bool is_detached; /* database_file_verify failed */
    fp_nanos next_repair_time;
    int64_t job_not_before_us[JOB_COUNT];

    /* Set by the writer, and read by any thread. */
    _Atomic uint64_t last_task_id;
    _Atomic uint64_t size;
    atomic_bool is_at_max_size;
    atomic_bool is_disk_full;
    atomic_bool is_failing;
    pthread_mutex_t write_error_lock;
    fp_error write_error; /* why `is_failing` was set */

    atomic_bool needs_repair; /* set by any thread */

    pthread_mutex_t read_lock;
    struct database reader;
};

static inline struct sqlite_store *sqlite_store_from_base(const struct store *base)
{
    return CONTAINER_OF((struct store *)base, struct sqlite_store, base);
}

#endif
