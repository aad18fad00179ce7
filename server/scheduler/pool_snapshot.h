/* A pool's statistics at one instant. */
#ifndef FARPOOL_SCHEDULER_POOL_SNAPSHOT_H
#define FARPOOL_SCHEDULER_POOL_SNAPSHOT_H

#include "auth/principal.h"
#include "text/name.h"

struct pool;
struct task;

constexpr size_t POOL_SNAPSHOT_MAX_RUNNING = 64;
constexpr size_t POOL_SNAPSHOT_BUCKET_COUNT = 40;

/* `stats` points only into the snapshot, which must not be moved, and has no running tasks. */
struct pool_snapshot {
    pb_pool_stats stats;
    /* Valid until the lock is released. */
    const struct task *running_tasks[POOL_SNAPSHOT_MAX_RUNNING];
    size_t running_count;

    char name[NAME_SIZE];
    pb_pool_spec settings;
    struct histogram_snapshot {
        pb_histogram message;
        uint64_t counts[POOL_SNAPSHOT_BUCKET_COUNT];
    } wait_times, run_times;
};

/* Lock held. Lists the running tasks that `principal` may access, or none if it is nullptr. */
void pool_snapshot_take(struct pool *pool, const struct principal *principal,
                        struct pool_snapshot *snapshot);

#endif
