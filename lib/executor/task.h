/* An accepted job, from the queue to its release.
 *
 * A job without a future, priority or due time is a `struct work`, stored by value. Any other is a
 * `struct pool_task`, which embeds its future.
 *
 * The thread that dequeues a job owns it, and passes it to fpx_work_run or fpx_work_drop. Both lock
 * the task before they return, and the pool cannot terminate until then. So a thread that holds the
 * lock of an unsettled task that is not running may use `task->pool`. */
#ifndef FARPOOL_EXECUTOR_TASK_H
#define FARPOOL_EXECUTOR_TASK_H

#include "executor/future.h"

struct work {
    fp_run_fn *run; /* nullptr if `arg` is a struct pool_task */
    void *arg;
    void (*release)(void *arg, const fp_outcome *outcome);
    void (*destroy_value)(void *value);
};

enum queue_state : uint8_t {
    NOT_QUEUED,
    QUEUED_IN_FIFO,
    QUEUED_BY_PRIORITY,
    QUEUED_BY_TIME,
};

struct pool_task {
    fp_future future;
    struct work work;
    /* Guarded by the future's lock. */
    union {
        fp_token *token; /* while FUTURE_RUNNING */
        fp_pool *pool;   /* otherwise */
    };
    int priority;

    /* Accessed only by the owner. */
    bool unobserved : 1; /* a failure goes to the `failed` hook */
    bool ran : 1;

    /* The fp_reason with which each run's token is fired. Guarded by the future's lock. */
    uint8_t interrupt;

    /* Used by the queue; guarded by the pool's lock. */
    enum queue_state queue_state;
    uint8_t cell;
    union {
        struct fifo_chunk *chunk;
        uint32_t heap_index[2];
        struct pool_task *next; /* for the owner's use after dequeuing */
    };
};

struct timer_task {
    struct pool_task task;
    fp_nanos due; /* changed only with both the future and the pool locked */
};

struct periodic_task {
    struct timer_task timer;
    fp_period period;
    uint64_t sequence;    /* orders equal due times; constant across runs */
    fp_timer_stats stats; /* under the future's lock */
};

static inline struct work fpx_work_from_job(const fp_job *job)
{
    return (struct work){job->run, job->arg, job->release, job->destroy_value};
}

static inline struct work fpx_work_from_task(struct pool_task *task)
{
    return (struct work){.arg = task};
}

/* Returns nullptr for a job without a task. */
static inline struct pool_task *fpx_work_get_task(const struct work *work)
{
    return work->run ? nullptr : work->arg;
}

static inline void fpx_work_destroy_value(const struct work *work, void *value)
{
    if (value && work->destroy_value)
        work->destroy_value(value);
}

/* For a task of any kind but FUTURE_TASK. */
static inline fp_nanos fpx_task_get_due_time(const struct pool_task *task)
{
    return ((const struct timer_task *)task)->due;
}

/* With the task locked: its running body's token, or nullptr. */
static inline fp_token *fpx_task_get_token(const struct pool_task *task)
{
    return fpx_flags_get(&task->future.flags) & FUTURE_RUNNING ? task->token : nullptr;
}

#endif
