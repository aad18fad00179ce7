/* Thread pools, scheduled pools, fork/join pools and futures. Needs only libc and pthreads.
 *
 * These rules hold throughout, unless a function says otherwise:
 * - Every function is thread-safe, and blocks only if it takes a timeout.
 * - A timeout is a duration on the monotonic clock. Zero or less polls; FP_FOREVER has no limit.
 * - A wait ends with FP_EINTERRUPTED when the calling thread's token fires. Inside a job's body
 *   that is the job's token; elsewhere there is none, unless fp_token_bind set one.
 * - A submission that returns an error has done nothing, and the caller still owns the argument.
 * - Callbacks run with no lock of this library held, but for thread factories and cancel hooks. */
#ifndef FARPOOL_EXECUTOR_H
#define FARPOOL_EXECUTOR_H

#include <farpool/status.h>

#include <pthread.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct fp_pool fp_pool;
typedef struct fp_future fp_future;
typedef struct fp_token fp_token;
typedef struct fp_completions fp_completions;

/* ---- Clock and CPUs ---- */

/* The monotonic clock. */
FP_API fp_nanos fp_now(void);

/* fp_now() + timeout, saturating at FP_FOREVER. A negative timeout counts as zero. */
FP_API fp_nanos fp_deadline(fp_nanos timeout);

/* The time left until `deadline`: never negative, and FP_FOREVER for FP_FOREVER. */
FP_API fp_nanos fp_remaining(fp_nanos deadline);

/* The number of CPUs available to this process: the minimum of its affinity mask and its cgroup (v1
 * or v2) quota, rounded up. At least 1. Reads files, so cache the result. */
FP_API unsigned fp_usable_cpus(void);

/* ---- Cancellation tokens ---- */

/* Why a job was cancelled or interrupted. */
typedef enum fp_reason {
    FP_REASON_NONE,
    FP_REASON_REQUESTED,  /* cancelled by a caller */
    FP_REASON_DISCARDED,  /* dropped by a rejection policy, or never submitted by a batch */
    FP_REASON_EVICTED,    /* removed from the queue by FP_REJECT_DISCARD_OLDEST */
    FP_REASON_DRAINED,    /* taken from the queue by fp_pool_shutdown_now */
    FP_REASON_SHUTDOWN,   /* interrupted by fp_pool_shutdown_now, or a timer that shutdown ended */
    FP_REASON_TIMEOUT,    /* a deadline passed */
    FP_REASON_DEPENDENCY, /* a dependency failed; never set by a pool */
} fp_reason;

/* A static lower-case word, such as "evicted". */
FP_API const char *fp_reason_text(fp_reason reason);

/* A token fires once and stays fired. The one passed to a body is valid until the body returns.
 * These three accept NULL, as a token that never fires. */
FP_API bool fp_token_cancelled(const fp_token *token);
FP_API fp_reason fp_token_reason(const fp_token *token);
/* Blocks. Returns FP_OK after `duration`, or FP_EINTERRUPTED as soon as the token has fired. */
FP_API fp_status fp_token_sleep(fp_token *token, fp_nanos duration);

/* Storage for one fp_token_on_cancel registration, usually on the stack. The fields are private. */
typedef struct fp_cancel_hook {
    struct fp_cancel_hook *next;
    void (*call)(void *context);
    void *context;
} fp_cancel_hook;

/* Registers `call` to run once when the token fires, on the firing thread, or immediately if it has
 * fired. Use it to wake a blocking call, for example by writing to an eventfd. It runs under this
 * library's locks, so it must be brief and must not call functions on the token, its job's future
 * or its pool. Remove the hook before the body returns. Does nothing if `token` is NULL. */
FP_API void fp_token_on_cancel(fp_token *token, fp_cancel_hook *hook, void (*call)(void *context),
                               void *context);

/* On return the hook is not running and never will, whether or not the token fired. */
FP_API void fp_token_remove_hook(fp_token *token, fp_cancel_hook *hook);

/* Creates a token for work outside a pool. Returns NULL if out of memory. */
FP_API fp_token *fp_token_new(void);
FP_API void fp_token_free(fp_token *token);

/* Returns whether this call fired it; the first reason is kept. FP_REASON_NONE means REQUESTED. */
FP_API bool fp_token_fire(fp_token *token, fp_reason reason);

/* Sets the token that interrupts this thread's waits, and returns the previous one for the caller
 * to restore. NULL makes waits uninterruptible. */
FP_API fp_token *fp_token_bind(fp_token *token);

/* ---- Jobs ---- */

/* How a job, or one run of a periodic job, ended. */
typedef struct fp_outcome {
    fp_status status;  /* FP_OK, FP_EFAILED or FP_ECANCELLED */
    fp_status failure; /* with FP_EFAILED, what the body returned; otherwise FP_OK */
    fp_reason reason;  /* with FP_ECANCELLED, why; otherwise FP_REASON_NONE */
    bool ran;          /* whether the body was ever entered */
    void *value;       /* borrowed; may be NULL */
} fp_outcome;

/* A body returns FP_OK or a failure, and may store a value with either; `*value` starts as NULL.
 * Returning FP_ECANCELLED or FP_EINTERRUPTED after the token fired settles the job as cancelled,
 * with the token's reason. */
typedef fp_status fp_run_fn(void *arg, fp_token *token, void **value);

enum {
    /* The job was already admitted by the caller, so the queue capacity and the rejection policy do
     * not apply. A pool that is shut down still rejects it with FP_ESHUTDOWN. */
    FP_JOB_ADMITTED = 1U << 0,
    /* More jobs follow at once, so an idle worker need not be woken for this one. End the batch
     * with fp_pool_flush, or with a job that lacks this flag. For fp_pool_submit. */
    FP_JOB_MORE = 1U << 1,
};

/* Copied on submission. Only `run` is required. */
typedef struct fp_job {
    fp_run_fn *run;
    void *arg;
    /* Called exactly once for an accepted job: after its future has settled, its body has returned
     * or will never run, and it no longer counts against the pool's capacity.
     *
     * It runs on the worker, possibly before the submitting call has returned. For a job that never
     * reached a worker it runs INSIDE the call that ended it: cancel, a submission that discarded
     * or evicted it, shutdown, shutdown_now or reconfigure. It may submit and cancel, but must not
     * wait for this pool or its jobs. */
    void (*release)(void *arg, const fp_outcome *outcome);
    /* Frees a non-NULL value, when the future is freed or the value becomes unreachable. */
    void (*destroy_value)(void *value);
    /* Higher priorities are dequeued first, and equal ones in FIFO order. Delayed jobs are ordered
     * by due time only. */
    int priority;
    unsigned flags;
} fp_job;

/* ---- Configuration ---- */

typedef enum fp_pool_kind {
    FP_POOL_THREADS,
    FP_POOL_SCHEDULED,
    FP_POOL_FORKJOIN,
} fp_pool_kind;

/* How a full pool handles a new job. After shutdown every policy returns FP_ESHUTDOWN. */
typedef enum fp_reject_policy {
    FP_REJECT_ABORT,       /* FP_EFULL */
    FP_REJECT_CALLER_RUNS, /* runs inside the submitting call; FP_EFULL for a delayed job */
    FP_REJECT_DISCARD,     /* accepted, and cancelled at once as FP_REASON_DISCARDED */
    /* Evicts the oldest job of the lowest priority; among timers, the next one due. If the new job
     * has a still lower priority, it is discarded instead. */
    FP_REJECT_DISCARD_OLDEST,
    FP_REJECT_BLOCK,  /* waits for capacity; FP_ETIMEDOUT after `block_timeout` */
    FP_REJECT_CUSTOM, /* calls `on_reject` */
} fp_reject_policy;

#define FP_QUEUE_HANDOFF INT64_C(0)
#define FP_QUEUE_UNBOUNDED INT64_C(-1)
#define FP_MAX_THREADS 32767U

/* Each may be NULL. All but `terminated` and `failed` run only on the pool's workers. */
typedef struct fp_pool_hooks {
    void (*worker_start)(void *context);
    void (*worker_exit)(void *context);
    void (*before)(void *context, void *arg);
    void (*after)(void *context, void *arg, const fp_outcome *outcome);
    /* Called after a job if the queue is empty, for example to flush batched output. */
    void (*idle)(void *context);
    /* Called for a failure that no future reports: of an fp_pool_execute job or a periodic run. */
    void (*failed)(void *context, void *arg, const fp_outcome *outcome);
    /* Called once, after every release and worker_exit, on the last worker or, if there is none, on
     * the caller of the shutdown or cancel that terminates the pool. */
    void (*terminated)(void *context);
    void *context;
} fp_pool_hooks;

/* Start from a preset and change what you need. */
typedef struct fp_pool_config {
    const char *name; /* copied; threads are named NAME-N. NULL gives "poolK". */
    fp_pool_kind kind;
    unsigned core;       /* threads kept while idle; in a fork/join pool, the parallelism */
    unsigned max;        /* thread limit; counts fork/join spares; no effect on a scheduled pool */
    bool core_timeout;   /* core threads also exit after `keep_alive` */
    bool grow_first;     /* start threads up to `max` before queueing, instead of after */
    bool frozen;         /* fp_pool_reconfigure is refused */
    fp_nanos keep_alive; /* how long a thread beyond `core` may be idle */
    int64_t queue;       /* how many jobs may wait, FP_QUEUE_HANDOFF or FP_QUEUE_UNBOUNDED */

    bool cancel_delayed_on_shutdown; /* scheduled: shutdown cancels one-shot jobs not yet due */
    bool keep_periodic_on_shutdown;  /* scheduled: periodic jobs continue after shutdown */
    bool block_without_spare;        /* fork/join: fp_managed_block proceeds at `max` threads */

    fp_reject_policy reject;
    fp_nanos block_timeout; /* for FP_REJECT_BLOCK; 0 has no limit */
    /* For FP_REJECT_CUSTOM. Runs on the submitting thread and returns one of the five other
     * policies, to apply to this job. `reason` is FP_EFULL or FP_ESHUTDOWN; after the latter the
     * submission fails whatever it returns. */
    fp_reject_policy (*on_reject)(void *context, const fp_job *job, fp_status reason);
    void *reject_context;

    /* Starts a joinable thread and returns 0 or an errno value, as pthread_create does. It runs
     * under the pool's lock and must not call the pool. Signals are blocked during the call, so
     * workers receive only synchronous fault signals. NULL uses pthread_create. */
    int (*thread_factory)(void *context, pthread_t *thread, void *(*start)(void *), void *arg);
    void *factory_context;

    fp_pool_hooks hooks;
} fp_pool_config;

/* All have FP_REJECT_ABORT, a 60 s keep-alive and, but for cached, an unbounded queue. */
FP_API fp_pool_config fp_preset_fixed(unsigned threads);
FP_API fp_pool_config fp_preset_cached(void); /* core 0, FP_MAX_THREADS, hand-off */
FP_API fp_pool_config fp_preset_single(void); /* one thread, frozen */
FP_API fp_pool_config fp_preset_scheduled(unsigned threads);
/* 0 means fp_usable_cpus(). Allows 256 spare threads; idle threads exit. */
FP_API fp_pool_config fp_preset_forkjoin(unsigned parallelism);

/* FP_EINVAL, with the reason, for settings that are out of range or cannot work together. */
FP_API FP_MUST_CHECK fp_status fp_pool_config_validate(const fp_pool_config *config,
                                                       fp_error *error);

/* ---- Pools ---- */

typedef enum fp_pool_state {
    FP_POOL_RUNNING,
    FP_POOL_SHUTDOWN, /* refuses new jobs, runs the queued ones */
    FP_POOL_STOP,     /* queue drained, running jobs interrupted */
    FP_POOL_TIDYING,  /* the terminated hook is running */
    FP_POOL_TERMINATED,
} fp_pool_state;

/* A snapshot, exact when the pool is quiescent. A job is counted before its future settles. */
typedef struct fp_pool_stats {
    fp_pool_state state;
    unsigned threads;
    unsigned active; /* jobs that workers have taken and not finished */
    unsigned largest;
    uint64_t queued;    /* timers included, subtasks not */
    uint64_t completed; /* runs that a worker finished, however they ended */
    uint64_t failed;    /* those of them that failed */
    uint64_t cancelled; /* removed from the queue without running, for any reason */
    uint64_t rejected;  /* submissions passed to the rejection policy or made after shutdown */
    uint64_t thread_failures; /* threads that could not be started */
    uint64_t steals;          /* subtasks run by a worker other than their forker */
} fp_pool_stats;

/* Starts no thread. FP_EINVAL or FP_ENOMEM. */
FP_API FP_MUST_CHECK fp_status fp_pool_create(const fp_pool_config *config, fp_pool **pool,
                                              fp_error *error);

/* Applies `config` atomically and cancels no job: a queue above its new capacity drains normally.
 * `name` and `hooks` are not changed. Fails with FP_EINVAL, also for another `kind`, or with
 * FP_ESTATE if the pool is frozen. */
FP_API FP_MUST_CHECK fp_status fp_pool_reconfigure(fp_pool *pool, const fp_pool_config *config,
                                                   fp_error *error);

/* The name in the result lives as long as the pool. */
FP_API fp_pool_config fp_pool_get_config(fp_pool *pool);
FP_API fp_pool_stats fp_pool_get_stats(fp_pool *pool);
FP_API fp_pool_state fp_pool_get_state(fp_pool *pool);

/* A static lower-case word, such as "running". */
FP_API const char *fp_pool_state_text(fp_pool_state state);

/* Starts up to `count` idle threads while there are fewer than `core`. Returns how many. */
FP_API unsigned fp_pool_prestart(fp_pool *pool, unsigned count);

/* Runs a job that has no future, which is the cheapest way. Blocks only under FP_REJECT_CALLER_RUNS
 * and FP_REJECT_BLOCK. FP_EFULL, FP_ESHUTDOWN, FP_ETHREAD, FP_ENOMEM or FP_EINVAL; under
 * FP_REJECT_BLOCK also FP_ETIMEDOUT or FP_EINTERRUPTED. */
FP_API FP_MUST_CHECK fp_status fp_pool_execute(fp_pool *pool, const fp_job *job);

/* The same with a future, which the caller releases. `*future` is stored before the job can start,
 * and is NULL after an error. `future` may be NULL, here and in the next two. */
FP_API FP_MUST_CHECK fp_status fp_pool_submit(fp_pool *pool, const fp_job *job, fp_future **future);

/* Wakes a worker for the jobs that were submitted with FP_JOB_MORE. */
FP_API void fp_pool_flush(fp_pool *pool);

/* Submits a job that starts no sooner than `delay` from now. FP_EINVAL unless the pool is a
 * scheduled one. */
FP_API FP_MUST_CHECK fp_status fp_pool_schedule(fp_pool *pool, const fp_job *job, fp_nanos delay,
                                                fp_future **future);

typedef struct fp_period {
    fp_nanos delay;   /* before the first run */
    fp_nanos period;  /* above zero */
    bool fixed_rate;  /* counts from the previous due time, instead of the previous run's end */
    bool skip_missed; /* fixed rate: skips and counts the runs that are overdue */
    bool continue_on_failure; /* otherwise a failed run settles the future and ends the series */
    /* Optional. Sees every run's outcome and value, on the worker. */
    void (*on_run)(void *arg, const fp_outcome *outcome);
} fp_period;

/* Runs a job repeatedly, never overlapping, until it fails, is cancelled or interrupted, or the
 * pool shuts down. `release` is called once, at the end of the series. */
FP_API FP_MUST_CHECK fp_status fp_pool_schedule_periodic(fp_pool *pool, const fp_job *job,
                                                         const fp_period *period,
                                                         fp_future **future);

/* Refuses new jobs and lets the queued ones run. Does not wait. May be repeated. */
FP_API void fp_pool_shutdown(fp_pool *pool);

/* Called for a drained job after its future is cancelled and before its release. Return true to
 * take ownership of the job, for example to submit it to another pool; this pool then does not
 * release it. */
typedef bool fp_drained_fn(void *context, const fp_job *job);

/* Refuses new jobs, fires the running jobs' tokens with FP_REASON_SHUTDOWN and cancels the queued
 * ones as FP_REASON_DRAINED, in queue order, on this thread. Returns how many it drained. Does not
 * wait. `drained` may be NULL. */
FP_API size_t fp_pool_shutdown_now(fp_pool *pool, fp_drained_fn *drained, void *context);

/* FP_OK once the pool has terminated, and so has released every job. Starts no shutdown.
 * FP_ETIMEDOUT, FP_EINTERRUPTED, or FP_EDEADLOCK from the pool's own worker or terminated hook. */
FP_API fp_status fp_pool_await_termination(fp_pool *pool, fp_nanos timeout);

/* Shuts down and blocks until termination. Calls fp_pool_shutdown_now after `grace`, or when
 * interrupted, and continues to wait. FP_OK or FP_EDEADLOCK. */
FP_API fp_status fp_pool_close(fp_pool *pool, fp_nanos grace);

/* fp_pool_close(pool, FP_FOREVER), then joins every thread and frees the pool. Its futures stay
 * valid. No other thread may be in, or later make, an fp_pool_* call on it, but for its own jobs.
 * Accepts NULL. FP_OK, or FP_EDEADLOCK with nothing done. */
FP_API fp_status fp_pool_destroy(fp_pool *pool);

/* ---- Futures ---- */

typedef enum fp_future_state {
    FP_FUTURE_PENDING,
    FP_FUTURE_RUNNING,
    FP_FUTURE_SUCCEEDED,
    FP_FUTURE_FAILED,
    FP_FUTURE_CANCELLED,
} fp_future_state;

/* Futures are counted references. Releasing one does not cancel its job. Release accepts NULL. */
FP_API fp_future *fp_future_retain(fp_future *future);
FP_API void fp_future_release(fp_future *future);

/* Waits for the outcome; may be repeated, from any thread. Once settled: FP_OK, FP_EFAILED,
 * FP_ECANCELLED, or the status that a promise was given. Until then: FP_ETIMEDOUT, FP_EINTERRUPTED,
 * or FP_EDEADLOCK from the future's own body. `value` may be NULL; it receives the value, borrowed
 * from the future, or NULL. */
FP_API fp_status fp_future_get(fp_future *future, fp_nanos timeout, void **value);

FP_API fp_future_state fp_future_get_state(const fp_future *future);
FP_API bool fp_future_done(const fp_future *future);
/* What a failed body returned, or a failed promise was given; otherwise FP_OK. */
FP_API fp_status fp_future_failure(const fp_future *future);
/* FP_REASON_NONE unless the future is cancelled. */
FP_API fp_reason fp_future_cancel_reason(const fp_future *future);

/* Settles the future as cancelled (FP_REASON_REQUESTED), or returns false if it had settled. A
 * queued job is dequeued and released before this returns. A running job continues, with its token
 * fired if `interrupt`, and its result is destroyed: see fp_future_wait_stopped. */
FP_API bool fp_future_cancel(fp_future *future, bool interrupt);

/* Only fires the job's token, so the body decides the outcome; a queued job will start with it
 * fired. Works after a cancel too. Returns false for a promise, or when the body is over. */
FP_API bool fp_future_interrupt(fp_future *future, fp_reason reason);

/* Waits until the body has returned or will never run, and `release` has returned. Never
 * interrupted, since callers clean up after it. FP_OK, FP_ETIMEDOUT or FP_EDEADLOCK. */
FP_API fp_status fp_future_wait_stopped(fp_future *future, fp_nanos timeout);

/* Registers `call` to run once: on the settling thread after the waiters wake, in order of
 * registration, or immediately if the future has settled. It must not wait for the job's pool.
 * FP_OK or FP_ENOMEM. */
FP_API FP_MUST_CHECK fp_status fp_future_on_done(fp_future *future,
                                                 void (*call)(fp_future *future, void *context),
                                                 void *context);

typedef struct fp_timer_stats {
    fp_nanos delay; /* until the next run; negative when overdue */
    uint64_t runs;  /* this and the rest are for periodic jobs */
    uint64_t failures;
    uint64_t missed;
    fp_status last_failure;
} fp_timer_stats;

/* All zero for a future that has no due time. */
FP_API fp_timer_stats fp_future_get_timer_stats(fp_future *future);

/* ---- Several futures ---- */

/* FP_OK once all have settled, in whatever way. FP_ETIMEDOUT, FP_EINTERRUPTED or FP_EDEADLOCK. */
FP_API fp_status fp_future_wait_all(fp_future *const *futures, size_t count, fp_nanos timeout);

/* FP_OK once one has settled, with the lowest such index. FP_ETIMEDOUT, FP_EINTERRUPTED, FP_ENOMEM,
 * or FP_EINVAL for none. Costs O(count): to go through many, use a completion queue. */
FP_API fp_status fp_future_wait_any(fp_future *const *futures, size_t count, fp_nanos timeout,
                                    size_t *index);

/* The two batch calls own every job unless they return FP_EINVAL: one that they never submit is
 * released as FP_REASON_DISCARDED. Bodies that they cancel may still be running on return. */

/* Submits the jobs and waits for them; at the timeout, cancels the unfinished ones. FP_OK fills
 * `futures` with `count` settled futures, for the caller to release. After a failed submission or
 * an interrupt it cancels all jobs, sets `futures` to NULL and returns that error. */
FP_API FP_MUST_CHECK fp_status fp_pool_invoke_all(fp_pool *pool, const fp_job *jobs, size_t count,
                                                  fp_nanos timeout, fp_future **futures);

/* Submits jobs until one succeeds, and cancels the rest. With FP_OK, `*future` is that of the
 * successful job; with FP_EFAILED, that of the last to fail or be cancelled. The caller releases
 * it. Any other error comes from a submission or the wait, and sets `*future` to NULL. */
FP_API FP_MUST_CHECK fp_status fp_pool_invoke_any(fp_pool *pool, const fp_job *jobs, size_t count,
                                                  fp_nanos timeout, fp_future **future);

/* A completion queue yields futures in the order in which they settle. NULL when out of memory. */
FP_API fp_completions *fp_completions_new(void);

/* Drops the futures not taken, settled or not, and cancels none. Accepts NULL. */
FP_API void fp_completions_free(fp_completions *completions);

/* The caller keeps its own reference, and may release it at once. FP_OK or FP_ENOMEM. */
FP_API FP_MUST_CHECK fp_status fp_completions_add(fp_completions *completions, fp_future *future);

/* Gives the next settled future, for the caller to release. FP_ETIMEDOUT or FP_EINTERRUPTED. */
FP_API FP_MUST_CHECK fp_status fp_completions_take(fp_completions *completions, fp_nanos timeout,
                                                   fp_future **future);

/* ---- Promises: futures that you settle yourself ---- */

typedef struct fp_promise_ops {
    /* Implements fp_future_cancel for an unsettled promise. It settles the promise itself, now or
     * later, and may race with a settle or another cancel. If NULL, fp_future_cancel settles the
     * promise and marks it stopped. */
    bool (*cancel)(fp_future *promise, bool interrupt);
    /* Optional. Called when the last reference is released, to free the value and the storage's
     * contents. */
    void (*destroy)(fp_future *promise);
} fp_promise_ops;

/* A pending future with one reference and `extra` zeroed bytes of storage, aligned as by malloc.
 * `ops` may be NULL, and must outlive it. Whoever will settle it holds a reference until then, and
 * through that call. NULL when out of memory. */
FP_API fp_future *fp_promise_new(const fp_promise_ops *ops, size_t extra);

/* The storage, or NULL if `future` is not a promise made with `ops`. */
FP_API void *fp_promise_storage(fp_future *future, const fp_promise_ops *ops);

/* These three settle a promise, wake its waiters and run its callbacks. Only the first call has an
 * effect; later ones return false, and the caller keeps `value`. fp_future_get returns `failure`,
 * or FP_EFAILED if `failure` has another meaning in that function. */
FP_API bool fp_promise_succeed(fp_future *promise, void *value);
FP_API bool fp_promise_fail(fp_future *promise, fp_status failure, void *value);
FP_API bool fp_promise_cancelled(fp_future *promise, fp_reason reason, void *value);

/* Ends fp_future_wait_stopped: the work behind the promise is over. Settling does not imply it. */
FP_API void fp_promise_mark_stopped(fp_future *promise);

/* ---- Fork/join ---- */

/* Storage for one subtask, usually on the stack. The fields are private. */
typedef struct fp_subtask {
    fp_run_fn *run;
    void *arg;
    fp_token *token;
    void *value;
    void *thief;
    uint32_t progress;
    fp_status status;
} fp_subtask;

/* Makes run(arg, token, &value) available to the other workers of the calling thread's fork/join
 * pool. On any other thread it runs synchronously. Pass the calling body's token. Cannot fail. The
 * body that forks a subtask must join it exactly once before it returns, in any order. */
FP_API void fp_fork(fp_subtask *subtask, fp_run_fn *run, void *arg, fp_token *token);

/* Runs the subtask on this thread unless another worker stole it; in that case runs its
 * descendants, and blocks only if there are none. Never interrupted. Returns the body's status, or
 * FP_ECANCELLED if the token fired before it started. The caller owns `*value`; `value` may be
 * NULL. */
FP_API fp_status fp_join(fp_subtask *subtask, void **value);

/* Calls `block` until it or `releasable` (optional, and called first) returns true. On a fork/join
 * worker, a spare thread maintains the parallelism meanwhile. If none can be started, returns
 * FP_EFULL or FP_ETHREAD without blocking, unless the pool has `block_without_spare`. */
FP_API FP_MUST_CHECK fp_status fp_managed_block(bool (*block)(void *context),
                                                bool (*releasable)(void *context), void *context);

#ifdef __cplusplus
}
#endif

#endif
