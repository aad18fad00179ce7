#include "executor/stealing.h"

#include <stdlib.h>
#include <string.h>

FPX_THREAD_LOCAL struct deque *fpx_current_deque;

fp_status fpx_worker_attach_deque(struct pool_worker *worker)
{
    fp_pool *pool = worker->pool;
    if (pool->kind != FP_POOL_FORKJOIN)
        return FP_OK;
    struct deque *deque = pool->deques;
    while (deque && deque->owned)
        deque = deque->next;
    if (!deque) {
        deque = aligned_alloc(FPX_CACHE_LINE, sizeof *deque);
        if (!deque)
            return FP_ENOMEM;
        memset(deque, 0, sizeof *deque);
        deque->pool = pool;
        deque->next = pool->deques;
        pool->deques = deque;
    }
    deque->owned = true;
    worker->deque = deque;
    return FP_OK;
}

void fpx_worker_detach_deque(struct pool_worker *worker)
{
    if (!worker->deque)
        return;
    if (fpx_current_deque == worker->deque)
        fpx_current_deque = nullptr;
    worker->deque->owned = false;
    worker->deque = nullptr;
}

void fpx_pool_free_deques(fp_pool *pool)
{
    while (pool->deques) {
        struct deque *deque = pool->deques;
        pool->deques = deque->next;
        free(deque);
    }
}

void fpx_subtask_run(fp_subtask *subtask)
{
    fp_token *outer = fp_token_bind(subtask->token);
    subtask->status = subtask_call(subtask, &subtask->value);
    fp_token_bind(outer);
    fpx_flags_set_and_wake(subtask_get_progress(subtask), SUBTASK_DONE);
}

void fpx_subtask_run_stolen(struct deque *own, fp_subtask *subtask)
{
    atomic_fetch_add_explicit(&own->pool->steals, 1, memory_order_relaxed);
    atomic_store_explicit(subtask_get_thief(subtask), own, memory_order_release);
    fpx_subtask_run(subtask);
}

/* Starts at the deque after `own`, to distribute thieves over the deques. */
static fp_subtask *steal_any(const fp_pool *pool, const struct deque *own)
{
    fp_subtask *subtask = nullptr;
    struct deque *victim = own->next ? own->next : pool->deques;
    while (victim != own && !(subtask = deque_steal(victim, nullptr)))
        victim = victim->next ? victim->next : pool->deques;
    return subtask;
}

bool fpx_worker_steal_subtask(struct pool_worker *worker)
{
    fp_pool *pool = worker->pool;
    fp_subtask *subtask = steal_any(pool, worker->deque);
    if (!subtask) {
        atomic_store(&pool->needs_workers, true);
        subtask = steal_any(pool, worker->deque);
    }
    if (!subtask)
        return false;
    fpx_unlock(&pool->mutex);
    fpx_subtask_run_stolen(worker->deque, subtask);
    fpx_lock(&pool->mutex);
    return true;
}
