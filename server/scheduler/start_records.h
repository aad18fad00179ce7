/* Start records. A task that must not run twice starts only once the store says that it may have.
 *
 * A sync for each start would be slow, so records are written ahead, in commits that are made
 * anyway: one for each idle thread and, while tasks finish within milliseconds, as many more as are
 * expected to start during the next commit. After a power loss each recorded task is lost, so
 * records that are not used soon are revoked. A crash loses the tasks that finished but are not
 * committed, so only a limited number of the recorded tasks may start between two commits. Lock
 * held unless stated otherwise. */
#ifndef FARPOOL_SCHEDULER_START_RECORDS_H
#define FARPOOL_SCHEDULER_START_RECORDS_H

#include "scheduler/journal.h"

/* The values of task.start_state, which arbitrates between a pool thread that starts a queued task
 * and a lock holder that dequeues it. */
enum start_state : uint32_t {
    START_FORBIDDEN, /* its start record is not committed, or too many results are not */
    START_AWAITED,   /* the same, and a pool thread waits for it */
    START_ALLOWED,
    START_CLAIMED,   /* final: a pool thread runs it */
    START_WITHDRAWN, /* final: it does not run */
};

/* For a pool thread, lock not held. Blocks until the task's start record is committed, if it needs
 * one. Returns false if the task was withdrawn; otherwise it can no longer be. */
bool start_records_claim(struct journal *journal, struct event_lock *lock, struct task *task);

/* Prevents a queued task from starting. Returns false if a pool thread has claimed it. */
bool start_records_withdraw(struct task *task);

/* The task's current status is committed. */
void start_records_handle_commit(struct task *task);

/* After a successful commit: lets the next recorded tasks start. */
void start_records_allow_starts(struct pool *pool);

/* An attempt with a start record finished after `duration_us`. */
void start_records_count_run(struct pool *pool, int64_t duration_us);

/* Adds start records to the commit that is about to be collected. */
void start_records_write_ahead(struct journal *journal, struct pool *pool);

#endif
