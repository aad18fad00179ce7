#include "executor/idle_list.h"

#include "executor/capacity.h"

void fpx_idle_add(fp_pool *pool, struct pool_waiter *idle)
{
    assert(!idle->listed && pool->idle_count < pool->threads);
    atomic_store_explicit(&idle->signal, 0, memory_order_relaxed);
    idle->listed = true;
    list_append(&pool->idle, &idle->link);
    pool->idle_count++;
}

void fpx_idle_remove(fp_pool *pool, struct pool_waiter *idle)
{
    assert(idle->listed && pool->idle_count > 0);
    list_remove(&pool->idle, &idle->link);
    idle->listed = false;
    pool->idle_count--;
    if (pool->timer_leader == idle)
        pool->timer_leader = nullptr;
}

fpx_flags *fpx_idle_signal(fp_pool *pool, struct pool_waiter *idle)
{
    fpx_idle_remove(pool, idle);
    pool->waking_count++;
    return fpx_flags_set(&idle->signal, SIGNALLED) ? &idle->signal : nullptr;
}

void fpx_pool_wake_all(fp_pool *pool)
{
    assert(fpx_is_locked(&pool->mutex));
    while (pool->idle.first)
        fpx_wake_sleeper(fpx_idle_signal(pool, list_get_last(&pool->idle)));
    fpx_pool_wake_submitter(pool); /* each woken submitter wakes the next */
}
