#include "scheduler/attempt_metrics.h"

#include <stdlib.h>
#include <sys/param.h>

struct attempt_series {
    struct series_key {
        const char *owner;
        const struct function *function;
    } key;
    struct attempt_counters counters;
    UT_hash_handle hh;
};

/* Returns nullptr if there is no room for a new series. */
static struct attempt_series *find_or_add_series(struct attempt_metrics *metrics,
                                                 struct series_key key)
{
    struct attempt_series *series;
    HASH_FIND(hh, metrics->series, &key, sizeof key, series);
    if (series || HASH_COUNT(metrics->series) >= USAGE_MAX_SERIES ||
        !(series = calloc(1, sizeof *series)))
        return series;
    series->key = key;
    HASH_ADD(hh, metrics->series, key, sizeof key, series);
    if (series->hh.tbl)
        return series;
    free(series);
    return nullptr;
}

void attempt_metrics_add(struct attempt_metrics *metrics, const struct task *task, bool has_failed,
                         int64_t duration_us)
{
    struct owner *owner = task_get_owner(task);
    if (!owner->last_series || owner->last_series->key.function != task->function)
        owner->last_series =
            find_or_add_series(metrics, (struct series_key){task->owner, task->function});
    struct attempt_counters *counters =
        owner->last_series ? &owner->last_series->counters : &metrics->overflow;
    counters->completed_count++;
    counters->failed_count += has_failed;
    counters->run_us += (uint64_t)MAX(duration_us, 0);
}

bool attempt_metrics_copy(const struct attempt_metrics *metrics, struct usage_snapshot *snapshot)
{
    struct function_usage *copies = calloc(HASH_COUNT(metrics->series) + 1, sizeof *copies);
    if (!copies)
        return false;
    size_t count = 0;
    for (const struct attempt_series *series = metrics->series; series; series = series->hh.next) {
        const struct function *function = series->key.function;
        copies[count++] = (struct function_usage){
            series->key.owner, function ? function->name : USAGE_COMMAND_LABEL, series->counters};
    }
    if (metrics->overflow.completed_count)
        copies[count++] =
            (struct function_usage){USAGE_OTHER_LABEL, USAGE_OTHER_LABEL, metrics->overflow};
    snapshot->series = copies;
    snapshot->series_count = count;
    return true;
}

void attempt_metrics_fini(struct attempt_metrics *metrics)
{
    struct attempt_series *series = metrics->series;
    HASH_CLEAR(hh, metrics->series);
    for (struct attempt_series *next; series; series = next) {
        next = series->hh.next;
        free(series);
    }
}
