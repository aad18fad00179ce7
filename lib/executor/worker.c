#include "executor/worker.h"

#include "base/array.h"
#include "executor/capacity.h"
#include "executor/job.h"
#include "executor/stealing.h"
#include "executor/termination.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

constexpr fp_nanos TRIM_DELAY = FP_SECOND;

FPX_THREAD_LOCAL struct pool_worker *fpx_current_worker;

/* ---- Waking ---- */

fp_status fpx_forkjoin_add_worker(fp_pool *pool, fpx_flags **sleeper)
{
    fp_status status = FP_OK;
    if (fpx_pool_get_parallelism_deficit(pool) > 0) {
        if (pool->idle.first)
            *sleeper = fpx_idle_signal(pool, list_get_last(&pool->idle));
        else
            status = pool->threads < pool->config.max ? fpx_worker_start(pool, nullptr) : FP_EFULL;
    }
    bool needs_workers = status == FP_OK && fpx_pool_get_parallelism_deficit(pool) > 0;
    if (atomic_load_explicit(&pool->needs_workers, memory_order_relaxed) != needs_workers)
        atomic_store(&pool->needs_workers, needs_workers);
    return status;
}

fpx_flags *fpx_worker_signal_if_needed(fp_pool *pool)
{
    fpx_flags *sleeper = nullptr;
    bool needed = fpx_queue_count_ready(&pool->queue) > pool->waking_count ||
                  (pool->queue.timers.count && !pool->timer_leader && !pool->waking_count);
    if (needed && pool->kind == FP_POOL_FORKJOIN)
        fpx_forkjoin_add_worker(pool, &sleeper);
    else if (needed && pool->idle.first)
        sleeper = fpx_idle_signal(pool, list_get_last(&pool->idle));
    return sleeper;
}

/* ---- Idling ---- */

static bool may_time_out(const fp_pool *pool)
{
    return (pool->threads > pool->config.core || pool->config.core_timeout) &&
           (pool->threads > 1 || fpx_queue_count_all(&pool->queue) == 0);
}

static bool must_exit(const fp_pool *pool)
{
    /* A fork/join worker remains while running jobs may still fork subtasks. */
    return pool->state != FP_POOL_RUNNING && fpx_queue_count_all(&pool->queue) == 0 &&
           (pool->kind != FP_POOL_FORKJOIN || fpx_pool_count_busy(pool) == 0);
}

/* Frees the queue's unused chunks after TRIM_DELAY. Returns the time of the next call. */
static fp_nanos trim_queue(fp_pool *pool)
{
    if (!fpx_fifo_should_trim(&pool->queue.fifo))
        return FP_FOREVER;
    if (pool->trim_due == 0)
        pool->trim_due = fp_deadline(TRIM_DELAY);
    if (fp_now() < pool->trim_due)
        return pool->trim_due;
    fpx_fifo_trim(&pool->queue.fifo);
    pool->trim_due = 0;
    return FP_FOREVER;
}

/* Waits with the pool unlocked. Returns whether the keep-alive expired. */
static bool wait_for_work(fp_pool *pool, struct pool_waiter *self)
{
    fp_nanos keep_alive_deadline =
        may_time_out(pool) ? fp_deadline(pool->config.keep_alive) : FP_FOREVER;
    fp_nanos trim_deadline = trim_queue(pool);
    fp_nanos deadline = MIN(keep_alive_deadline, trim_deadline);
    bool is_timer_leader = pool->queue.timers.count && !pool->timer_leader;
    if (is_timer_leader) {
        pool->timer_leader = self;
        deadline = MIN(deadline, fpx_queue_get_next_due_time(&pool->queue));
    }
    fpx_idle_add(pool, self);
    fpx_unlock(&pool->mutex);

    /* The timer leader does not spin, which would make short periods expensive. */
    if (is_timer_leader || !fpx_flags_spin(&self->signal, SIGNALLED, deadline))
        fpx_flags_sleep(&self->signal, SIGNALLED, deadline, nullptr);

    fpx_lock(&pool->mutex);
    if (!self->listed) {
        assert(pool->waking_count > 0);
        pool->waking_count--;
        return false;
    }
    fpx_idle_remove(pool, self);
    return deadline == keep_alive_deadline;
}

/* ---- Working ---- */

static void run_job(struct pool_worker *worker, const struct work *work)
{
    fp_pool *pool = worker->pool;
    fpx_token_reset(&worker->token);
    pool->started++;
    if (pool->submitters.first)
        fpx_pool_wake_submitter(pool);
    fpx_pool_wake_worker_and_unlock(pool);
    fpx_work_run(pool, work, &worker->token, true);
    fpx_lock(&pool->mutex);
}

/* Runs one job or subtask with the pool unlocked. Returns false if there is none. */
static bool run_next_job(struct pool_worker *worker)
{
    fp_pool *pool = worker->pool;
    if (worker->deque && fpx_pool_get_parallelism_deficit(pool) < 0)
        return false;
    struct work work;
    if (!fpx_queue_pop(&pool->queue, &work, false))
        return worker->deque && fpx_worker_steal_subtask(worker);
    run_job(worker, &work);
    return true;
}

/* Called, and returns, with the pool locked. */
static void run_worker_loop(struct pool_worker *worker)
{
    fp_pool *pool = worker->pool;
    bool expired = false;
    bool ran_job = worker->has_first_work;
    while (pool->threads <= pool->config.max) {
        if (run_next_job(worker)) {
            expired = false;
            ran_job = true;
            continue;
        }
        if (ran_job && pool->hooks.idle) {
            ran_job = false;
            fpx_unlock(&pool->mutex);
            pool->hooks.idle(pool->hooks.context);
            fpx_lock(&pool->mutex);
            continue;
        }
        if (must_exit(pool) || (expired && may_time_out(pool)))
            return;
        fpx_pool_wake_submitter(pool);
        expired = wait_for_work(pool, &worker->idle);
    }
}

/* Call with the pool locked; unlocks it. */
static void exit_worker(struct pool_worker *worker)
{
    fp_pool *pool = worker->pool;
    list_remove(&pool->workers, &worker->link);
    pool->threads--;
    assert(pool->threads > 0 || fpx_queue_count_all(&pool->queue) == 0);
    pool->hold_count++;
    fpx_fifo_trim(&pool->queue.fifo);
    fpx_worker_detach_deque(worker);
    fpx_wake_sleeper(fpx_worker_signal_if_needed(pool));
    fpx_pool_wake_submitter(pool);
    if (must_exit(pool))
        fpx_pool_wake_all(pool);
    fpx_unlock(&pool->mutex);

    if (pool->hooks.worker_exit)
        pool->hooks.worker_exit(pool->hooks.context);

    fpx_lock(&pool->mutex);
    bool has_predecessor = pool->has_unjoined;
    pthread_t predecessor = pool->unjoined;
    pool->has_unjoined = true;
    pool->unjoined = pthread_self();
    pool->hold_count--;
    fpx_pool_unlock_and_try_terminate(pool);
    if (has_predecessor)
        pthread_join(predecessor, nullptr);
}

static void set_thread_name(const struct pool_worker *worker)
{
    char suffix[12];
    char name[16]; /* the kernel's limit */
    int suffix_length = snprintf(suffix, sizeof suffix, "-%u", worker->number);
    int max_prefix_length = (int)sizeof name - 1 - suffix_length;
    if (snprintf(name, sizeof name, "%.*s%s", max_prefix_length, worker->pool->name, suffix) > 0)
        pthread_setname_np(pthread_self(), name);
}

static void *worker_main(void *arg)
{
    struct pool_worker *worker = arg;
    fp_pool *pool = worker->pool;
    fpx_current_worker = worker;
    set_thread_name(worker);
    if (pool->hooks.worker_start)
        pool->hooks.worker_start(pool->hooks.context);
    fpx_current_deque = worker->deque;
    if (worker->has_first_work)
        fpx_work_run(pool, &worker->first, &worker->token, true);
    fpx_lock(&pool->mutex);
    run_worker_loop(worker);
    exit_worker(worker);
    fpx_current_worker = nullptr;
    free(worker);
    return nullptr;
}

/* ---- Starting ---- */

/* A thread inherits its creator's signal mask. Synchronous fault signals stay unblocked, because
 * blocking them would bypass the program's crash handler. */
static int create_thread(const fp_pool_config *config, struct pool_worker *worker)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < ARRAY_LENGTH(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    pthread_t thread;
    int error = config->thread_factory
                    ? config->thread_factory(config->factory_context, &thread, worker_main, worker)
                    : pthread_create(&thread, nullptr, worker_main, worker);
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return error;
}

static fp_status launch_worker(fp_pool *pool, struct pool_worker *worker)
{
    fp_status status = fpx_worker_attach_deque(worker);
    if (status == FP_OK && create_thread(&pool->config, worker) != 0) {
        fpx_worker_detach_deque(worker);
        status = FP_ETHREAD;
    }
    return status;
}

fp_status fpx_worker_start(fp_pool *pool, const struct work *first)
{
    assert(fpx_is_locked(&pool->mutex));
    fp_status status = FP_ENOMEM;
    struct pool_worker *worker = malloc(sizeof *worker);
    if (worker) {
        *worker = (struct pool_worker){.pool = pool, .number = pool->created_worker_count + 1};
        if (first) {
            worker->has_first_work = true;
            worker->first = *first;
        }
        status = launch_worker(pool, worker);
    }
    if (status != FP_OK) {
        free(worker);
        pool->thread_failures++;
        return status;
    }
    list_append(&pool->workers, &worker->link);
    pool->started += first != nullptr;
    pool->created_worker_count++;
    pool->threads++;
    pool->largest = MAX(pool->largest, pool->threads);
    return FP_OK;
}
