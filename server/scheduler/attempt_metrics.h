/* Counts finished attempts by owner and function. Lock held. */
#ifndef FARPOOL_SCHEDULER_ATTEMPT_METRICS_H
#define FARPOOL_SCHEDULER_ATTEMPT_METRICS_H

#include "scheduler/task.h"
#include "scheduler/usage_snapshot.h"

/* All zero is empty. Pairs after the first USAGE_MAX_SERIES share `overflow`. */
struct attempt_metrics {
    struct attempt_series *series;
    struct attempt_counters overflow;
};

void attempt_metrics_add(struct attempt_metrics *metrics, const struct task *task, bool has_failed,
                         int64_t duration_us);

/* Sets `snapshot->series` and its count. Returns false if memory is exhausted. */
[[nodiscard]] bool attempt_metrics_copy(const struct attempt_metrics *metrics,
                                        struct usage_snapshot *snapshot);

void attempt_metrics_fini(struct attempt_metrics *metrics);

#endif
