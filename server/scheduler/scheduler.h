/* The scheduler: all tasks and pools of one server. This header and those that it includes are its
 * whole interface; `struct scheduler` and `struct task` are opaque.
 *
 * Functions need runtime->lock held and never block, unless they state otherwise. A task pointer is
 * valid until the lock is released or, for an observer, until the task's last notification. A pool
 * name may be empty, for the default pool or, where stated, the whole server. */
#ifndef FARPOOL_SCHEDULER_SCHEDULER_H
#define FARPOOL_SCHEDULER_SCHEDULER_H

#include "auth/quotas.h"
#include "config/config.h"
#include "scheduler/output_reader.h"
#include "scheduler/pool_snapshot.h"
#include "scheduler/submission.h"
#include "scheduler/task_observer.h"
#include "scheduler/usage_snapshot.h"

struct registry;
struct scheduler;
struct start_log;

/* All are borrowed, and outlive the scheduler. */
struct scheduler_resources {
    const struct config *config;
    struct runtime *runtime;
    struct store *store;
    const struct spool *spool;
    struct start_log *start_log;
    struct registry *registry;
};

/* Lifetime. Lock not held. */

/* FP_EINVAL, naming its origin, if a configured pool is invalid. Starts nothing. */
[[nodiscard]] fp_status scheduler_check_config(const struct config *config, fp_error *error);

/* Creates the configured pools. */
[[nodiscard]] fp_status scheduler_new(const struct scheduler_resources *resources,
                                      struct scheduler **result, fp_error *error);

/* Resumes what the store holds; blocks. Call it once, before any submission. After a failure the
 * store is unchanged, and the process must exit without scheduler_free. */
[[nodiscard]] fp_status scheduler_recover(struct scheduler *scheduler, fp_error *error);

/* Once it is suspended and idle, or was never recovered, and has no submitter. Shuts down
 * runtime->io_pool. Blocks. Accepts nullptr. */
void scheduler_free(struct scheduler *scheduler);

/* Clients */

/* Replaces principal->name by a copy that lasts as long as the scheduler, and creates the client's
 * submitter, which reads through `queue`. Returns nullptr if memory is exhausted. */
struct submitter *scheduler_add_client(struct scheduler *scheduler, struct principal *principal,
                                       struct io_queue *queue);

/* Quotas. `owner` is a token's name. A function that returns false is out of memory. */

/* Applies `quotas` to the owner's new and unfinished tasks. Running tasks continue. May precede
 * scheduler_recover. */
[[nodiscard]] bool scheduler_set_quotas(struct scheduler *scheduler, const char *owner,
                                        const struct quotas *quotas);

/* Cancels the owner's stored tasks, and refuses its submissions until scheduler_set_quotas. */
[[nodiscard]] bool scheduler_cancel_owner(struct scheduler *scheduler, const char *owner,
                                          uint64_t *cancelled_count);

bool scheduler_may_run_function(const struct scheduler *scheduler, const char *name,
                                const char *function);

struct owner_usage scheduler_get_usage(const struct scheduler *scheduler, const char *owner);

[[nodiscard]] bool scheduler_snapshot_usage(const struct scheduler *scheduler,
                                            struct usage_snapshot *snapshot);

/* Tasks */

/* FP_EINVAL for a malformed handle, FP_ENOTFOUND for another store's. Lock not needed. */
[[nodiscard]] fp_status scheduler_parse_handle(const struct scheduler *scheduler,
                                               const char *handle, uint64_t *task_id,
                                               fp_error *error);

/* Returns the unresolved task, if `principal` may access it. Otherwise read the id from the store,
 * and pass the record to scheduler_check_record. */
struct task *scheduler_find_task(struct scheduler *scheduler, const struct principal *principal,
                                 uint64_t task_id);

/* Whether the task's insert is not yet reported as committed, although a read may already see it.
 * Its handle is unknown until then. */
bool scheduler_is_inserting_task(struct scheduler *scheduler, uint64_t task_id);

/* FP_ENOTFOUND unless the record is of a resolved task that `principal` may access. */
[[nodiscard]] fp_status scheduler_check_record(const struct scheduler *scheduler,
                                               const struct principal *principal,
                                               const struct store_task *record, fp_error *error);

/* The task as clients may see it. `record` borrows from it, and has id 0 if it has no handle. */
void scheduler_get_record(const struct task *task, struct store_task *record);

/* From 0 to 1; 0 unless it is running. */
double scheduler_get_progress(const struct task *task);

/* A task that is not running finishes at once, and a running one when its attempt returns. */
void scheduler_cancel_task(struct task *task, bool interrupts);

/* Deletes a resolved task with the next commit. Returns false if memory is exhausted. */
[[nodiscard]] bool scheduler_forget_task(struct scheduler *scheduler, uint64_t task_id);

/* Records that a client has received the whole result of a resolved task. */
void scheduler_record_fetch(struct scheduler *scheduler, uint64_t task_id);

/* Wakes `waiter` once all changes made before the lock is released are committed, or fail to be. */
void scheduler_wait_for_commit(struct scheduler *scheduler, struct waiter *waiter);

/* Live stdin */

/* Keeps the task's stdin open while this client is connected. Returns false if the task has no live
 * stdin or has finished. */
bool scheduler_attach_stdin(struct task *task, struct submitter *submitter);

/* After scheduler_attach_stdin. FP_EFULL means that a resend can succeed. */
[[nodiscard]] fp_status scheduler_write_stdin(struct task *task, uint64_t offset, fp_bytes data,
                                              bool is_last, fp_error *error);

/* FP_OK if stdin up to `offset` may be acknowledged, FP_ESTATE if it never will be, and
 * FP_ETIMEDOUT until then. TASK_NOTIFY_STDIN signals a change. */
fp_status scheduler_check_stdin(const struct task *task, uint64_t offset);

/* Asks the running attempt to close its stdout pipe. Returns false if no attempt is running. */
bool scheduler_close_stdout(struct task *task);

/* Pools. A change is stored with the next commit. */

[[nodiscard]] fp_status scheduler_create_pool(struct scheduler *scheduler, const pb_pool_spec *spec,
                                              fp_error *error);
[[nodiscard]] fp_status scheduler_update_pool(struct scheduler *scheduler, const pb_pool_spec *spec,
                                              fp_error *error);

/* Of one pool or, with an empty name, of all. The caller frees `*snapshots`. */
[[nodiscard]] fp_status scheduler_snapshot_pools(struct scheduler *scheduler, const char *name,
                                                 const struct principal *principal,
                                                 struct pool_snapshot **snapshots, size_t *count,
                                                 fp_error *error);

/* FP_ENOTFOUND if there is no such pool. */
[[nodiscard]] fp_status scheduler_check_pool(struct scheduler *scheduler, const char *name,
                                             fp_error *error);

/* Shutdown. An empty pool name is the whole server; docs/guarantees.md gives the effects. */

[[nodiscard]] fp_status scheduler_shut_down(struct scheduler *scheduler, const char *name,
                                            fp_error *error);

/* Appends the ids (uint64_t) of the tasks that never ran to `drained_ids`, in queue order. */
[[nodiscard]] fp_status scheduler_shut_down_now(struct scheduler *scheduler, const char *name,
                                                struct buffer *drained_ids, fp_error *error);

/* Wakes `waiter`, possibly inside this call, once the pool has terminated. */
[[nodiscard]] fp_status scheduler_wait_for_termination(struct scheduler *scheduler,
                                                       const char *name, struct waiter *waiter,
                                                       fp_error *error);

/* On SIGTERM: nothing more starts. Then, when the grace period expires, interrupt running tasks. */
void scheduler_suspend(struct scheduler *scheduler);
void scheduler_halt(struct scheduler *scheduler);

/* FP_EUNAVAILABLE or FP_ESHUTDOWN if the server accepts no new tasks. */
[[nodiscard]] fp_status scheduler_check_open(const struct scheduler *scheduler, fp_error *error);

struct scheduler_status {
    uint64_t job_count;     /* tasks that are queued or running */
    unsigned default_width; /* tasks that the default pool runs concurrently */
    bool is_idle;           /* no jobs, and all changes are committed */
    bool has_terminated;
    bool has_unfetched_results; /* of tasks that finished after the server's shutdown began */
};

struct scheduler_status scheduler_get_status(const struct scheduler *scheduler);

#endif
