/* The checks that a new task must pass, and its entry into a pool. Lock held unless stated
 * otherwise. */
#ifndef FARPOOL_SCHEDULER_ADMISSION_H
#define FARPOOL_SCHEDULER_ADMISSION_H

#include "config/config.h"
#include "scheduler/lifecycle.h"
#include "scheduler/pool_registry.h"

/* Constant but for the last three members. */
struct admission {
    const struct config *config;
    const struct registry *registry;
    struct store *store;
    struct pool_registry *pools;
    struct owner_table *owners;
    struct lifecycle *lifecycle;
    struct key_table keys;
    uint64_t last_connection_id;
    int64_t last_admitted_us; /* keeps the tasks' `changed_us` in order of admission */
};

/* Checks everything that depends only on the request and the configuration, and sets `*function`.
 * Lock not needed. */
[[nodiscard]] fp_status admission_validate(const struct admission *admission,
                                           const pb_task *request, pb_role role, bool is_durable,
                                           const struct function **function, fp_error *error);

/* FP_EFULL if an unregistered task does not fit under --max-queued-bytes now. */
[[nodiscard]] fp_status admission_check_memory(const struct admission *admission,
                                               const struct task *task, fp_error *error);

/* For a task that has a pool, and whose owner has quotas. FP_EDENIED if they forbid it, and
 * FP_EFULL if it must be resent later because of --max-queued. */
[[nodiscard]] fp_status admission_check_quotas(const struct task *task, fp_error *error);

/* FP_EUNAVAILABLE or FP_ESHUTDOWN if the server, or `pool` unless it is nullptr, is shut down. */
[[nodiscard]] fp_status admission_check_open(const struct admission *admission,
                                             const struct pool *pool, fp_error *error);

/* Whether a new task is ready to run, so that it needs capacity in its pool unless it is throttled.
 */
bool admission_needs_queue(const struct task *task);

/* Takes a registered task that has a pool, and its key (which may be nullptr), or leaves both as
 * they were. Observe the task first, since it may finish inside this call. With `*is_pool_full`,
 * the status is FP_EFULL and `error` is not set. */
[[nodiscard]] fp_status admission_admit(struct admission *admission, struct task *task,
                                        struct task_key *key, enum enqueue_mode mode,
                                        bool *is_pool_full, fp_error *error);

#endif
