/* The state of a pool, shared by the modules of this directory.
 *
 * One lock guards the queue, the workers and `state`, so admission is atomic with respect to
 * shutdown. Lock order: future, then pool, then token.
 *
 * Invariants while the lock is free:
 * - If the queue is not empty, `threads` > 0.
 * - No worker is idle while the ready jobs exceed `waking_count`, unless a fork/join pool is at its
 *   parallelism or an FP_JOB_MORE batch is not yet flushed.
 * - If there are timers and idle workers, `timer_leader` is set or a worker is about to check the
 *   queue.
 * - The pool terminates only when it has no worker, no queued job and no hold. */
#ifndef FARPOOL_EXECUTOR_POOL_STATE_H
#define FARPOOL_EXECUTOR_POOL_STATE_H

#include "executor/queue.h"
#include "executor/token.h"

/* The flag in `signal` and `terminated`. */
constexpr uint32_t SIGNALLED = 1;

/* A thread in `idle` or `submitters`. The thread that signals it also removes it from the list. */
struct pool_waiter {
    struct pool_link link;
    fpx_flags signal;
    bool listed;
};

struct pool_worker {
    struct pool_link link;
    fp_pool *pool;
    struct deque *deque; /* in a fork/join pool */
    unsigned number;
    bool has_first_work;
    struct work first;
    fp_token token; /* reset for each job, under the pool's lock */
    struct pool_waiter idle;
};

struct fp_pool {
    /* The fields that every job accesses come first, to minimize the contended cache lines. */
    alignas(FPX_CACHE_LINE) fpx_mutex mutex;
    fp_pool_state state;
    unsigned threads;
    unsigned waking_count; /* signalled workers that have not yet checked the queue */
    uint64_t started;
    _Atomic uint64_t finished; /* written without the lock */
    struct job_queue queue;

    struct pool_list idle;            /* woken in LIFO order, as the newest may still be spinning */
    struct pool_list submitters;      /* blocked under FP_REJECT_BLOCK */
    struct pool_waiter *timer_leader; /* the idle worker that waits for the next due time */
    unsigned idle_count;
    unsigned blocked; /* workers inside fp_managed_block */
    fp_pool_config config;

    struct pool_list workers;
    unsigned hold_count; /* threads that are releasing jobs or exiting; they delay termination */
    unsigned largest;
    unsigned created_worker_count;
    uint64_t cancelled;
    uint64_t rejected;
    uint64_t thread_failures;
    fp_nanos trim_due; /* when to free the queue's unused chunks; 0 if not scheduled */
    bool has_unjoined;
    pthread_t unjoined;           /* the last worker to exit; each joins its predecessor */
    pthread_t terminating_thread; /* in FP_POOL_TIDYING, the thread in the terminated hook */
    fpx_flags terminated;
    _Atomic uint64_t failed;
    _Atomic uint64_t steals;

    /* Read without the lock, and rarely or never written. */
    alignas(FPX_CACHE_LINE) fp_pool_kind kind;
    atomic_bool needs_workers; /* a fork should wake or start a worker */
    struct deque *deques;      /* guarded by the lock; reused until the pool is freed */
    fp_pool_hooks hooks;
    char name[];
};

/* ---- With the pool locked ---- */

static inline unsigned fpx_pool_count_busy(const fp_pool *pool)
{
    return (unsigned)(pool->started - atomic_load_explicit(&pool->finished, memory_order_acquire));
}

/* The parallelism of a fork/join pool minus its workers that are neither idle nor blocked. */
static inline int fpx_pool_get_parallelism_deficit(const fp_pool *pool)
{
    return (int)pool->config.core - (int)(pool->threads - pool->idle_count - pool->blocked);
}

#endif
