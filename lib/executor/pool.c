/* Creation, reconfiguration, statistics and destruction of a pool. */
#include "base/array.h"
#include "executor/shutdown.h"
#include "executor/stealing.h"
#include "executor/worker.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static atomic_uint unnamed_pool_count;

static void apply_config(fp_pool *pool, const fp_pool_config *config)
{
    pool->config = *config;
    pool->config.name = pool->name;
    pool->config.hooks = pool->hooks;
    atomic_store(&pool->needs_workers, true);
}

fp_status fp_pool_create(const fp_pool_config *config, fp_pool **pool, fp_error *error)
{
    if (!pool)
        return fp_error_set(error, FP_EINVAL, "the output parameter `pool` is NULL");
    *pool = nullptr;
    fp_status status = fp_pool_config_validate(config, error);
    if (status != FP_OK)
        return status;

    char default_name[16];
    const char *name = config->name;
    if (!name) {
        snprintf(default_name, sizeof default_name, "pool%u",
                 atomic_fetch_add(&unnamed_pool_count, 1) + 1);
        name = default_name;
    }
    size_t name_size = strlen(name) + 1;
    size_t size = roundup(sizeof(fp_pool) + name_size, FPX_CACHE_LINE);
    fp_pool *created = aligned_alloc(FPX_CACHE_LINE, size);
    if (!created)
        return fp_error_set(error, FP_ENOMEM, "out of memory for a pool");
    memset(created, 0, size);
    memcpy(created->name, name, name_size);
    created->kind = config->kind;
    created->hooks = config->hooks;
    fpx_queue_init(&created->queue);
    apply_config(created, config);
    *pool = created;
    return FP_OK;
}

/* Starts the workers that the queued jobs would have started under the new configuration. */
static void start_workers_for_queue(fp_pool *pool)
{
    unsigned target = pool->config.grow_first ? pool->config.max : pool->config.core;
    size_t queued_count = fpx_queue_count_all(&pool->queue);
    while (queued_count-- > 0 && pool->threads < target && fpx_worker_start(pool, nullptr) == FP_OK)
        continue;
}

fp_status fp_pool_reconfigure(fp_pool *pool, const fp_pool_config *config, fp_error *error)
{
    fp_status status = fp_pool_config_validate(config, error);
    if (status != FP_OK)
        return status;
    if (config->kind != pool->kind)
        return fp_error_set(error, FP_EINVAL, "a pool cannot change its kind; create another");
    fpx_lock(&pool->mutex);
    if (pool->config.frozen) {
        fpx_unlock(&pool->mutex);
        return fp_error_set(error, FP_ESTATE,
                            "pool '%s' was created with fixed settings; create another",
                            pool->name);
    }
    apply_config(pool, config);
    fpx_pool_wake_all(pool);
    start_workers_for_queue(pool);
    fpx_pool_cancel_timers_and_unlock(pool);
    return FP_OK;
}

unsigned fp_pool_prestart(fp_pool *pool, unsigned count)
{
    unsigned started = 0;
    fpx_lock(&pool->mutex);
    while (started < count && pool->state == FP_POOL_RUNNING && pool->threads < pool->config.core &&
           fpx_worker_start(pool, nullptr) == FP_OK)
        started++;
    fpx_unlock(&pool->mutex);
    return started;
}

fp_status fp_pool_destroy(fp_pool *pool)
{
    if (!pool)
        return FP_OK;
    fp_status status = fp_pool_close(pool, FP_FOREVER);
    if (status != FP_OK)
        return status;
    /* The thread that set `terminated` may still hold the lock. */
    fpx_lock(&pool->mutex);
    fpx_unlock(&pool->mutex);
    if (pool->has_unjoined)
        pthread_join(pool->unjoined, nullptr);
    fpx_queue_fini(&pool->queue);
    fpx_pool_free_deques(pool);
    free(pool);
    return FP_OK;
}

fp_pool_config fp_pool_get_config(fp_pool *pool)
{
    fpx_lock(&pool->mutex);
    fp_pool_config config = pool->config;
    fpx_unlock(&pool->mutex);
    return config;
}

fp_pool_stats fp_pool_get_stats(fp_pool *pool)
{
    fpx_lock(&pool->mutex);
    unsigned busy = fpx_pool_count_busy(pool);
    fp_pool_stats stats = {
        .state = pool->state,
        .threads = pool->threads,
        .active = busy,
        .largest = pool->largest,
        .queued = fpx_queue_count_all(&pool->queue),
        .completed = pool->started - busy,
        .failed = atomic_load(&pool->failed),
        .cancelled = pool->cancelled,
        .rejected = pool->rejected,
        .thread_failures = pool->thread_failures,
        .steals = atomic_load(&pool->steals),
    };
    fpx_unlock(&pool->mutex);
    return stats;
}

fp_pool_state fp_pool_get_state(fp_pool *pool)
{
    fpx_lock(&pool->mutex);
    fp_pool_state state = pool->state;
    fpx_unlock(&pool->mutex);
    return state;
}

const char *fp_pool_state_text(fp_pool_state state)
{
    static const char *const names[] = {"running", "shutdown", "stop", "tidying", "terminated"};
    return (size_t)state < ARRAY_LENGTH(names) ? names[state] : "unknown";
}
