/* The server's pools, by name and in order of creation. Lock held unless stated otherwise. */
#ifndef FARPOOL_SCHEDULER_POOL_REGISTRY_H
#define FARPOOL_SCHEDULER_POOL_REGISTRY_H

#include "scheduler/journal.h"

#define DEFAULT_POOL_NAME "default"

/* Set the first three members and zero the rest. */
struct pool_registry {
    struct task_runner *runner;
    struct completion_batch *batch;
    struct journal *journal;
    struct pool *pools;
    struct pool *default_pool;
};

#define FOR_EACH_POOL(registry, pool)                                                              \
    for (struct pool *pool = (registry)->pools; pool; pool = pool->hh.next)

/* Lock not held, and no pool has a task. */
void pool_registry_fini(struct pool_registry *registry);

/* An empty `name` is the default pool. FP_ENOTFOUND if there is none. */
[[nodiscard]] fp_status pool_registry_find(const struct pool_registry *registry, const char *name,
                                           struct pool **pool, fp_error *error);

/* Adds a configured or recovered pool, whose name is unused. The limit on pools does not apply. */
[[nodiscard]] fp_status pool_registry_add(struct pool_registry *registry, const pb_pool_spec *spec,
                                          struct pool **result, fp_error *error);

/* Adds a pool for a client, and stores it. It replaces a terminated pool with the same name; at the
 * limit, it replaces the oldest terminated pool. FP_EEXISTS, FP_ELIMIT or FP_EINVAL. */
[[nodiscard]] fp_status pool_registry_create(struct pool_registry *registry,
                                             const pb_pool_spec *spec, struct pool **pool,
                                             fp_error *error);

#endif
