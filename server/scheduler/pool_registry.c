#include "scheduler/pool_registry.h"

#include "text/escape.h"

constexpr unsigned MAX_POOL_COUNT = 1000;

static struct pool *find_pool(const struct pool_registry *registry, const char *name)
{
    struct pool *pool;
    HASH_FIND_STR(registry->pools, name, pool);
    return pool;
}

fp_status pool_registry_find(const struct pool_registry *registry, const char *name,
                             struct pool **pool, fp_error *error)
{
    *pool = *name ? find_pool(registry, name) : registry->default_pool;
    if (*pool)
        return FP_OK;
    return fp_error_set(error, FP_ENOTFOUND,
                        "there is no pool '%s'; `farpool stats` lists the pools", ESCAPED(name));
}

fp_status pool_registry_add(struct pool_registry *registry, const pb_pool_spec *spec,
                            struct pool **result, fp_error *error)
{
    struct pool *pool;
    fp_status status = pool_new(spec, registry->runner, registry->batch, &pool, error);
    if (status != FP_OK)
        return status;
    HASH_ADD_STR(registry->pools, name, pool);
    if (!pool->hh.tbl) {
        pool_free(pool); /* it has no threads to join */
        return fp_error_set(error, FP_ENOMEM, "the server is out of memory");
    }
    if (strcmp(pool->name, DEFAULT_POOL_NAME) == 0)
        registry->default_pool = pool;
    *result = pool;
    return FP_OK;
}

static fp_status run_pool_free(void *pool, fp_token *, void **)
{
    pool_free(pool);
    return FP_OK;
}

/* Freeing joins the pool's threads, one of which may be the caller, so the I/O pool does it. If
 * memory is exhausted, the pool is leaked. */
static void remove_pool(struct pool_registry *registry, struct pool *pool)
{
    HASH_DELETE(hh, registry->pools, pool);
    timer_cancel(&pool->start_rate.revocation_timer);
    [[maybe_unused]] fp_status status = fp_pool_execute(
        registry->batch->runtime->io_pool, &(fp_job){.run = run_pool_free, .arg = pool});
}

static struct pool *find_unused_pool(const struct pool_registry *registry)
{
    FOR_EACH_POOL(registry, pool)
    {
        if ((pool->state == FP_POOL_TERMINATED || pool->is_dormant) && pool->task_count == 0 &&
            !pool->termination_waiters.head && pool != registry->default_pool)
            return pool;
    }
    return nullptr;
}

fp_status pool_registry_create(struct pool_registry *registry, const pb_pool_spec *spec,
                               struct pool **pool, fp_error *error)
{
    struct pool *replaced = find_pool(registry, spec->name);
    bool replaces_namesake = replaced != nullptr;
    if (replaced && (replaced->state != FP_POOL_TERMINATED || replaced->task_count > 0))
        return fp_error_set(error, FP_EEXISTS, "pool '%s' exists; `farpool pool set` changes it",
                            spec->name);
    if (!replaced && HASH_COUNT(registry->pools) >= MAX_POOL_COUNT &&
        !(replaced = find_unused_pool(registry)))
        return fp_error_set(error, FP_ELIMIT,
                            "the server has the maximum of %u pools; shut one down first",
                            MAX_POOL_COUNT);
    fp_status status = pool_registry_add(registry, spec, pool, error);
    if (status != FP_OK)
        return status;
    bool is_recorded = true;
    if (replaces_namesake)
        (*pool)->is_configured = replaced->is_configured;
    else if (replaced)
        is_recorded = journal_update_pool(registry->journal, replaced, true);
    if (replaced)
        remove_pool(registry, replaced);
    if (is_recorded && journal_update_pool(registry->journal, *pool, false))
        return FP_OK;
    return fp_error_set(error, FP_ENOMEM, "the server is out of memory, so the pool is not stored");
}

void pool_registry_fini(struct pool_registry *registry)
{
    struct pool *pool = registry->pools;
    HASH_CLEAR(hh, registry->pools);
    for (struct pool *next; pool; pool = next) {
        next = pool->hh.next;
        pool_free(pool);
    }
}
