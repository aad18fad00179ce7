/* The three ways to stop accepting tasks, and the detection of termination. A nullptr pool means
 * the whole server. Lock held. */
#ifndef FARPOOL_SCHEDULER_SHUTDOWN_H
#define FARPOOL_SCHEDULER_SHUTDOWN_H

#include "scheduler/lifecycle.h"
#include "scheduler/pool_registry.h"

/* Set the first two members and zero the rest. */
struct shutdown {
    struct lifecycle *lifecycle;
    struct pool_registry *pools;
    struct event check_event;
    bool is_check_posted;
    bool has_terminated; /* the whole server */
    struct wait_queue termination_waiters;
    struct id_map unfetched_results; /* resolved after the server's shutdown began */
};

void shutdown_fini(struct shutdown *shutdown);

/* Accepted tasks still run. One pool waits for its delayed tasks and cancels its periodic ones; the
 * whole server leaves both in the store. */
void shutdown_gracefully(struct shutdown *shutdown, struct pool *pool);

/* Cancels the queued tasks, and one pool's scheduled tasks, and interrupts the running ones.
 * Appends the ids (uint64_t) of the former to `drained_ids` in queue order. Returns false, with
 * nothing done, if memory is exhausted. */
[[nodiscard]] bool shutdown_now(struct shutdown *shutdown, struct pool *selected,
                                struct buffer *drained_ids);

/* For a signal: nothing more starts. Waiting tasks stay in the store, and waiting Invokes fail. */
void shutdown_suspend(struct shutdown *shutdown);

/* After shutdown_suspend, when the grace period has expired. */
void shutdown_halt(struct shutdown *shutdown);

/* Whether no task is queued or running, and all changes are committed. */
bool shutdown_is_idle(const struct shutdown *shutdown);

/* For struct lifecycle; `arg` is the shutdown. `pool` may be nullptr after a commit. */
void shutdown_handle_progress(void *arg, struct pool *pool);
void shutdown_handle_result(void *arg, uint64_t task_id);

void shutdown_record_fetch(struct shutdown *shutdown, uint64_t task_id);

#endif
