/* Enforces a token's --max-store.
 *
 * Its use is what the store holds for it, plus what it has reserved: tasks whose inserts are not
 * committed, and the output of unfinished tasks. Only a token with this quota reserves anything.
 * Lock held unless stated otherwise. */
#ifndef FARPOOL_SCHEDULER_STORE_QUOTA_H
#define FARPOOL_SCHEDULER_STORE_QUOTA_H

#include "scheduler/task.h"

/* `max_store` may be QUOTA_UNLIMITED. */
void store_quota_set_limit(struct owner_table *table, struct store *store, struct owner *owner,
                           int64_t max_store);

/* After each commit, once the reservations that it made redundant are released. */
void store_quota_settle(const struct owner_table *table, struct store *store);

/* Lock not needed. */
uint64_t store_quota_get_use(struct store *store, const struct owner *owner);

/* Reserves the size of a new task, or fails with FP_EFULL. */
[[nodiscard]] fp_status store_quota_reserve_insert(struct store *store, struct task *task,
                                                   fp_error *error);

/* Does nothing unless the task has a reservation. */
void store_quota_release_insert(struct task *task);

/* Raises the attempt's reservation to `length`. Returns false if that would exceed `*limit`. For
 * the attempt's pool thread; lock not needed. attempt_release_reservation reverses it. */
[[nodiscard]] bool store_quota_reserve_output(struct store *store, struct attempt *attempt,
                                              uint64_t length, uint64_t *limit);

/* Reserves the output of a restored attempt, even over the limit. */
void store_quota_restore_output(struct task *task);

#endif
