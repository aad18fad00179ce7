/* A named pool: an executor, its tasks and its counters. Lock held unless stated otherwise. */
#ifndef FARPOOL_SCHEDULER_POOL_H
#define FARPOOL_SCHEDULER_POOL_H

#include "runtime/completion_batch.h"
#include "runtime/wait_queue.h"
#include "scheduler/pool_settings.h"
#include "text/name.h"

#include <uthash.h>

constexpr size_t HISTOGRAM_BUCKET_COUNT = 40;

/* Each unfinished task of a pool is on one of its lists, in order of arrival. */
enum task_list : uint8_t {
    TASK_LIST_SCHEDULED,
    TASK_LIST_THROTTLED,
    TASK_LIST_QUEUED,     /* needs no start record */
    TASK_LIST_UNRECORDED, /* queued, without the start record that it needs */
    TASK_LIST_RECORDED,   /* queued, with a start record that is stored or being stored */
    TASK_LIST_STARTABLE,  /* queued, with a stored start record, and allowed to start */
    TASK_LIST_RUNNING,
    TASK_LIST_NONE,
};

struct histogram {
    uint64_t counts[HISTOGRAM_BUCKET_COUNT];
    uint64_t sum_us;
};

/* The completion rate of short tasks, which decides how many start records are written ahead. */
struct start_rate {
    uint64_t count_since_commit, short_count_since_commit;
    uint64_t peak_count;
    fp_nanos peak_expiry;
    bool has_progressed, had_startable_tasks; /* since, and at, the timer's last expiry */
    struct timer *revocation_timer;
    struct journal *journal; /* for that timer */
};

struct pool {
    /* Constant, so pool threads read these without the lock. */
    struct task_runner *runner;
    struct completion_batch *batch;
    fp_pool *executor;
    char name[NAME_SIZE];

    UT_hash_handle hh; /* in the pool registry */
    struct pool_settings settings;
    fp_pool_state state;
    bool is_configured; /* from flags or the config file; otherwise the store keeps it */
    bool is_dormant;    /* terminated before the last restart, and unused since */
    struct event flush_event;
    bool is_flush_posted;
    bool must_not_discard; /* for the submission in progress */

    struct task *lists[TASK_LIST_NONE];
    uint64_t list_lengths[TASK_LIST_NONE];
    uint64_t task_count; /* tasks in memory that point here */
    struct wait_queue blocked_submissions;
    struct wait_queue termination_waiters;
    struct start_rate start_rate;

    uint64_t completed_count, failed_count, cancelled_count, rejected_count;
    struct histogram wait_times, run_times;
};

/* Starts no thread. FP_EINVAL for an invalid `spec`. */
[[nodiscard]] fp_status pool_new(const pb_pool_spec *spec, struct task_runner *runner,
                                 struct completion_batch *batch, struct pool **result,
                                 fp_error *error);

/* Lock not held: it joins the pool's threads. The pool has no tasks. */
void pool_free(struct pool *pool);

/* Applies all of `spec` or none of it. */
[[nodiscard]] fp_status pool_update(struct pool *pool, const pb_pool_spec *spec, fp_error *error);

/* Submits to the executor, and never blocks or runs the job. A full pool gives FP_EFULL, except
 * that the discard policies apply unless `must_not_discard`. */
[[nodiscard]] fp_status pool_submit(struct pool *pool, fp_job *job, bool must_not_discard,
                                    fp_future **future);

/* Omits throttled tasks, which are not in the executor's queue. */
uint64_t pool_get_queued_count(const struct pool *pool);

/* The number of tasks that it runs concurrently before any is queued. */
unsigned pool_get_width(const struct pool *pool);

void histogram_add(struct histogram *histogram, int64_t duration_us);

#endif
