#include "view/pool_history.h"

#include "io/diagnostics.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct pool_history *pool_history_get(struct pool_history **list, const fp_pool_report *pool)
{
    for (; *list; list = &(*list)->next)
        if (strcmp((*list)->server, pool->server) == 0 && strcmp((*list)->pool, pool->name) == 0)
            return *list;
    struct pool_history *history = *list = check_allocation(calloc(1, sizeof *history));
    snprintf(history->server, sizeof history->server, "%s", pool->server);
    snprintf(history->pool, sizeof history->pool, "%s", pool->name);
    return history;
}

/* A counter that decreased was reset by a server restart. */
static uint64_t get_increase(uint64_t previous, uint64_t now)
{
    return now >= previous ? now - previous : now;
}

static void add_histogram(struct latency_history *latency, const fp_duration_histogram *sample)
{
    uint64_t recent[HISTORY_BUCKET_COUNT];
    bool has_increased = false;
    for (size_t i = 0; i < HISTORY_BUCKET_COUNT; i++) {
        uint64_t count = i < sample->bucket_count ? sample->counts[i] : 0;
        recent[i] = get_increase(latency->total[i], count);
        latency->total[i] = count;
        has_increased |= recent[i] > 0;
    }
    if (has_increased)
        memcpy(latency->recent, recent, sizeof recent);
}

void pool_history_add_sample(struct pool_history *history, const fp_pool_details *pool,
                             fp_nanos now)
{
    if (history->sample_time) {
        memmove(history->rates + 1, history->rates, sizeof history->rates - sizeof *history->rates);
        history->rates[0] = (double)get_increase(history->completed, pool->report.completed) *
                            FP_SECOND / (double)(now - history->sample_time);
    }
    history->sample_time = now;
    history->completed = pool->report.completed;
    add_histogram(&history->wait, &pool->wait);
    add_histogram(&history->run, &pool->run);
}

fp_nanos latency_history_get_percentile(const struct latency_history *latency, unsigned percent)
{
    uint64_t total_count = 0;
    for (size_t i = 0; i < HISTORY_BUCKET_COUNT; i++)
        total_count += latency->recent[i];
    uint64_t cumulative_count = 0;
    for (size_t i = 0; total_count > 0 && i < HISTORY_BUCKET_COUNT; i++) {
        cumulative_count += latency->recent[i];
        if (cumulative_count * 100 >= total_count * percent)
            return FP_MICROSECOND << i;
    }
    return 0;
}

void pool_history_free_all(struct pool_history *list)
{
    for (struct pool_history *next; list; list = next) {
        next = list->next;
        free(list);
    }
}
