/* Recent rates and latencies of each pool, derived from successive statistics. Not thread-safe. */
#ifndef FARPOOL_CLI_POOL_HISTORY_H
#define FARPOOL_CLI_POOL_HISTORY_H

#include "text/address.h"
#include "text/name.h"

#include <farpool/client.h>

static constexpr int HISTORY_LENGTH = 256;
static constexpr size_t HISTORY_BUCKET_COUNT = 48;

struct latency_history {
    uint64_t total[HISTORY_BUCKET_COUNT];  /* as last reported by the server */
    uint64_t recent[HISTORY_BUCKET_COUNT]; /* the increase in the latest interval that had one */
};

struct pool_history {
    struct pool_history *next;
    char server[ADDRESS_URL_SIZE];
    char pool[NAME_SIZE];
    fp_nanos sample_time; /* 0 before the first sample */
    uint64_t completed;
    double rates[HISTORY_LENGTH]; /* tasks per second, newest first */
    struct latency_history wait, run;
};

/* Finds the pool's history in `list`, or appends an empty one. */
struct pool_history *pool_history_get(struct pool_history **list, const fp_pool_report *pool);

void pool_history_add_sample(struct pool_history *history, const fp_pool_details *pool,
                             fp_nanos now);

void pool_history_free_all(struct pool_history *list);

/* Returns the percentile of the recent durations, rounded up to a power of two microseconds, or 0
 * if there are none. */
fp_nanos latency_history_get_percentile(const struct latency_history *latency, unsigned percent);

#endif
