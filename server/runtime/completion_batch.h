/* Lets a pool thread with a backlog report many short tasks in one hold of the lock.
 *
 * One hold and the socket write after it cost as much as dozens of short tasks. While a batch is
 * open, a thread therefore defers its events, for at most a quarter of the time that their task
 * spent in the queue (at least 100 us) or 128 tasks, and never once the queue is empty. If its next
 * task is long, or the wall clock is set back, the timer that closes the batch runs them within 4
 * ms. */
#ifndef FARPOOL_RUNTIME_COMPLETION_BATCH_H
#define FARPOOL_RUNTIME_COMPLETION_BATCH_H

#include "runtime/timer.h"

/* Set `runtime` and zero the rest. */
struct completion_batch {
    struct runtime *runtime;
    struct timer *close_timer;
    atomic_bool is_open; /* only while `close_timer` is set */
};

/* Lock held. Records that a task finished with others queued behind it; may open a batch. */
void completion_batch_record_run(struct completion_batch *batch, int64_t wait_us, int64_t run_us);

/* Lock held, and no task is left. */
void completion_batch_fini(struct completion_batch *batch);

/* The remaining functions are for a pool thread that does not hold the lock. */

/* Like event_lock_post, but defers the event while a batch is open. */
void completion_batch_post(struct completion_batch *batch, struct event *event,
                           void (*run)(struct event *event));

/* Whether this thread has deferred events, and so has not been idle since its last task. */
bool completion_batch_is_deferring(void);

/* Call before each task. Flushes if this thread's deferred events have reached their deadline. */
void completion_batch_flush_if_due(struct completion_batch *batch, int64_t now_us, int64_t wait_us);

/* Runs this thread's deferred events. The signature fits a pool's `idle` hook. */
void completion_batch_flush(void *batch);

#endif
