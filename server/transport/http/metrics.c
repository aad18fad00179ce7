#include "transport/http/metrics.h"

#include <inttypes.h>
#include <string.h>

/* Every other power of two from 4 us to 72 minutes, independent of the data. */
constexpr size_t FIRST_BUCKET = 2;
constexpr size_t LAST_BUCKET = 32;
constexpr size_t BUCKET_STEP = 2;

#define POOL_METRICS(ROW)                                                                          \
    ROW("pool_running", "gauge", strcmp(pool->state, "running") == 0,                              \
        "1 if the pool has not been shut down.")                                                   \
    ROW("pool_threads", "gauge", pool->threads, "Current number of threads.")                      \
    ROW("pool_max_threads", "gauge", pool->settings ? pool->settings->max : 0,                     \
        "Maximum number of threads.")                                                              \
    ROW("pool_largest_threads", "gauge", pool->largest, "Peak number of threads.")                 \
    ROW("pool_active_tasks", "gauge", pool->active, "Tasks running or cancelling.")                \
    ROW("pool_queued_tasks", "gauge", pool->queued, "Tasks waiting for a thread.")                 \
    ROW("pool_scheduled_tasks", "gauge", pool->scheduled,                                          \
        "Tasks waiting for a time, a retry or other tasks.")                                       \
    ROW("pool_completed_total", "counter", pool->completed,                                        \
        "Attempts that finished, with any result.")                                                \
    ROW("pool_failed_total", "counter", pool->failed, "Attempts that failed or timed out.")        \
    ROW("pool_cancelled_total", "counter", pool->cancelled, "Tasks cancelled.")                    \
    ROW("pool_rejected_total", "counter", pool->rejected,                                          \
        "Tasks refused, discarded or evicted by the rejection policy.")

#define OWNER_METRICS(ROW)                                                                         \
    ROW("owner_running_tasks", "gauge", running_count, "A token's tasks that are running.")        \
    ROW("owner_queued_tasks", "gauge", waiting_count,                                              \
        "A token's unfinished tasks that are not running.")                                        \
    ROW("owner_throttled_tasks", "gauge", throttled_count,                                         \
        "A token's tasks that wait for its --max-running.")                                        \
    ROW("owner_store_bytes", "gauge", store_bytes, "Size of a token's stored tasks and output.")   \
    ROW("owner_refused_total", "counter", refused_count,                                           \
        "Submissions that a token's quotas refused.")

#define FUNCTION_METRICS(ROW)                                                                      \
    ROW("function_completed_total", PRIu64, counters->completed_count,                             \
        "Attempts that finished, with any result.")                                                \
    ROW("function_failed_total", PRIu64, counters->failed_count,                                   \
        "Attempts that failed or timed out.")                                                      \
    ROW("function_run_seconds_total", ".6f", (double)counters->run_us / 1e6,                       \
        "Time that finished attempts spent running.")

static void write_heading(FILE *stream, const char *name, const char *type, const char *help)
{
    fprintf(stream, "# HELP farpool_%s %s\n# TYPE farpool_%s %s\n", name, help, name, type);
}

static void write_gauge(FILE *stream, const char *name, uint64_t value, const char *help)
{
    write_heading(stream, name, "gauge", help);
    fprintf(stream, "farpool_%s %" PRIu64 "\n", name, value);
}

/* A pool's name needs no escaping: see name_is_valid. */
static void write_pool_value(FILE *stream, const char *name, const char *suffix, const char *pool,
                             uint64_t value)
{
    fprintf(stream, "farpool_%s%s{pool=\"%s\"} %" PRIu64 "\n", name, suffix, pool, value);
}

static uint64_t get_cumulative_count(const pb_histogram *histogram, size_t last)
{
    uint64_t count = 0;
    for (size_t i = 0; histogram && i < histogram->n_counts && i <= last; i++)
        count += histogram->counts[i];
    return count;
}

static void write_histogram(FILE *stream, const char *name, const char *pool,
                            const pb_histogram *histogram)
{
    for (size_t power = FIRST_BUCKET; power <= LAST_BUCKET; power += BUCKET_STEP)
        fprintf(stream, "farpool_%s_bucket{pool=\"%s\",le=\"%.10g\"} %" PRIu64 "\n", name, pool,
                (double)(UINT64_C(1) << power) / 1e6, get_cumulative_count(histogram, power));
    uint64_t count = get_cumulative_count(histogram, SIZE_MAX);
    fprintf(stream, "farpool_%s_bucket{pool=\"%s\",le=\"+Inf\"} %" PRIu64 "\n", name, pool, count);
    fprintf(stream, "farpool_%s_sum{pool=\"%s\"} %.6f\n", name, pool,
            histogram ? (double)histogram->sum_us / 1e6 : 0);
    write_pool_value(stream, name, "_count", pool, count);
}

static void write_usage(FILE *stream, const struct usage_snapshot *usage)
{
#define WRITE_FOR_EACH_OWNER(metric, type, member, help)                                           \
    write_heading(stream, metric, type, help);                                                     \
    for (size_t i = 0; i < usage->owner_count; i++)                                                \
        fprintf(stream, "farpool_" metric "{owner=\"%s\"} %" PRIu64 "\n", usage->owners[i].owner,  \
                usage->owners[i].member);
    OWNER_METRICS(WRITE_FOR_EACH_OWNER)

#define WRITE_FOR_EACH_SERIES(metric, format, value, help)                                         \
    write_heading(stream, metric, "counter", help);                                                \
    for (size_t i = 0; i < usage->series_count; i++) {                                             \
        const struct attempt_counters *counters = &usage->series[i].counters;                      \
        fprintf(stream, "farpool_" metric "{function=\"%s\",owner=\"%s\"} %" format "\n",          \
                usage->series[i].function, usage->series[i].owner, value);                         \
    }
    FUNCTION_METRICS(WRITE_FOR_EACH_SERIES)
}

void metrics_write(FILE *stream, const struct metrics *metrics)
{
    write_heading(stream, "build_info", "gauge", "Always 1; the label has the version.");
    fputs("farpool_build_info{version=\"" FARPOOL_VERSION "\"} 1\n", stream);
    write_gauge(stream, "ready", metrics->is_ready, "1 if the server takes tasks.");
    write_gauge(stream, "connections", metrics->connection_count, "Open client connections.");
    write_gauge(stream, "store_bytes", metrics->store_bytes,
                "Size of the stored tasks and output.");
    write_gauge(stream, "store_limit_bytes", metrics->store_limit_bytes, "The store's size limit.");

    const struct pool_snapshot *pools = metrics->pools;
    size_t count = metrics->pool_count;
#define WRITE_FOR_EACH_POOL(metric, type, value, help)                                             \
    write_heading(stream, metric, type, help);                                                     \
    for (size_t i = 0; i < count; i++) {                                                           \
        const pb_pool_stats *pool = &pools[i].stats;                                               \
        write_pool_value(stream, metric, "", pool->name, value);                                   \
    }
    POOL_METRICS(WRITE_FOR_EACH_POOL)

    write_heading(stream, "pool_wait_seconds", "histogram", "Time that tasks spent in the queue.");
    for (size_t i = 0; i < count; i++)
        write_histogram(stream, "pool_wait_seconds", pools[i].stats.name, pools[i].stats.wait);
    write_heading(stream, "pool_run_seconds", "histogram", "Time that tasks spent running.");
    for (size_t i = 0; i < count; i++)
        write_histogram(stream, "pool_run_seconds", pools[i].stats.name, pools[i].stats.run);
    write_usage(stream, &metrics->usage);
}
