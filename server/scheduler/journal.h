/* Tracks what has changed, hands it to the group commit as one batch, and reports the outcome.
 *
 * A batch holds every change made before it was collected. A task may therefore act on another's
 * uncommitted final state: its own changes are in the same commit or a later one.
 * Functions need the lock held unless they state otherwise. */
#ifndef FARPOOL_SCHEDULER_JOURNAL_H
#define FARPOOL_SCHEDULER_JOURNAL_H

#include "scheduler/task_key.h"

struct journal;

/* Called with the lock held. */
struct journal_callbacks {
    /* Called before the batch is collected; may add changes to it. */
    void (*before_collect)(void *arg);
    /* Completes a status that is about to be stored. */
    void (*complete_status)(const struct task *task, struct store_status *status);
    /* The task is stored as it was when collected; `is_dirty` tells whether it has changed since.
     */
    void (*on_committed)(void *arg, struct task *task);
    /* The task was not stored, and is not tried again. */
    void (*on_insert_failed)(struct task *task, const fp_error *error);
    /* The journal may hold no more references to the task. */
    void (*on_task_released)(void *arg, struct task *task);
    void (*after_commit)(void *arg, bool has_succeeded);
    void *arg;
};

/* Lock not held. The journal collects changes at once, and writes them after journal_start. */
[[nodiscard]] fp_status journal_new(struct runtime *runtime, struct store *store,
                                    struct start_log *start_log, struct journal_callbacks callbacks,
                                    struct journal **result, fp_error *error);
void journal_start(struct journal *journal);

/* Lock not held. Makes a last commit. Accepts nullptr. */
void journal_free(struct journal *journal);

/* Makes sure that the next journal_insert_task has capacity. False if memory is exhausted. */
[[nodiscard]] bool journal_reserve_insert(struct journal *journal);

/* Takes `key`, which may be nullptr, and `input`, the caller's reference to any large input. */
void journal_insert_task(struct journal *journal, struct task *task, struct task_key *key,
                         struct large_input *input);

/* Stores the task's status, however many commits that takes. Ignores an Invoke. */
void journal_update_task(struct journal *journal, struct task *task);

/* Stores a created pool, or deletes it. Retried until it succeeds; false if memory is exhausted. */
[[nodiscard]] bool journal_update_pool(struct journal *journal, const struct pool *pool,
                                       bool is_deleted);

/* Records that a client has received this task's result, which makes it evictable. */
void journal_record_fetch(struct journal *journal, uint64_t task_id);

/* Deletes a resolved task with the next commit, if that succeeds. False if memory is exhausted. */
[[nodiscard]] bool journal_forget_task(struct journal *journal, uint64_t task_id);

/* Wakes the writer to run the store's maintenance, such as the repair of damage that a read found.
 */
void journal_request_maintenance(struct journal *journal);

/* Wakes `waiter` after the commit that includes all changes so far, with its error if it fails. */
void journal_wait_for_commit(struct journal *journal, struct waiter *waiter);

bool journal_is_idle(const struct journal *journal);

#endif
