#include "scheduler/pool_snapshot.h"

#include "scheduler/task.h"

static_assert(POOL_SNAPSHOT_BUCKET_COUNT == HISTOGRAM_BUCKET_COUNT);

static pb_histogram *copy_histogram(const struct histogram *histogram,
                                    struct histogram_snapshot *snapshot)
{
    snapshot->message = (pb_histogram)PB(HISTOGRAM__INIT);
    snapshot->message.n_counts = HISTOGRAM_BUCKET_COUNT;
    snapshot->message.counts = memcpy(snapshot->counts, histogram->counts, sizeof snapshot->counts);
    snapshot->message.sum_us = histogram->sum_us;
    return &snapshot->message;
}

void pool_snapshot_take(struct pool *pool, const struct principal *principal,
                        struct pool_snapshot *snapshot)
{
    fp_pool_stats executor = fp_pool_get_stats(pool->executor);
    pb_pool_stats *stats = &snapshot->stats;
    *stats = (pb_pool_stats)PB(POOL_STATS__INIT);
    stats->name = memcpy(snapshot->name, pool->name, NAME_SIZE);
    stats->state = (char *)fp_pool_state_text(pool->state);
    stats->threads = pool->state == FP_POOL_TERMINATED ? 0 : executor.threads;
    stats->width = pool_get_width(pool);
    stats->largest = executor.largest;
    stats->active = (uint32_t)pool->list_lengths[TASK_LIST_RUNNING];
    stats->queued = pool_get_queued_count(pool) + pool->list_lengths[TASK_LIST_THROTTLED];
    stats->scheduled = pool->list_lengths[TASK_LIST_SCHEDULED];
    stats->completed = pool->completed_count;
    stats->failed = pool->failed_count;
    stats->cancelled = pool->cancelled_count;
    stats->rejected = pool->rejected_count;
    stats->steals = executor.steals;
    snapshot->settings = pool_settings_to_spec(&pool->settings, snapshot->name);
    stats->settings = &snapshot->settings;
    stats->wait = copy_histogram(&pool->wait_times, &snapshot->wait_times);
    stats->run = copy_histogram(&pool->run_times, &snapshot->run_times);

    snapshot->running_count = 0;
    for (const struct task *task = principal ? pool->lists[TASK_LIST_RUNNING] : nullptr;
         task && snapshot->running_count < POOL_SNAPSHOT_MAX_RUNNING; task = task->next) {
        if (principal_may_access(principal, task->owner))
            snapshot->running_tasks[snapshot->running_count++] = task;
    }
}
