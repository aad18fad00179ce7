/* One Submit or Invoke, from its request to its response. Lock held unless stated otherwise.
 *
 * A submission first resolves its key and dependencies, which may need the store. A repeat of a
 * stored task gets that task before any limit is checked. The others are admitted in the order in
 * which their client started them, and may then wait for capacity in their pool. */
#ifndef FARPOOL_SCHEDULER_SUBMISSION_H
#define FARPOOL_SCHEDULER_SUBMISSION_H

#include "auth/principal.h"
#include "runtime/wait_queue.h"
#include "storage/store_read.h"

struct admission;
struct task;

/* The scheduler's state for one connection. */
struct submitter;
struct submission;

/* `principal` is borrowed and outlives the scheduler's tasks. nullptr if memory is exhausted. */
struct submitter *submitter_new(struct admission *admission, struct principal principal,
                                struct store_reader reader);

/* After all its submissions have been freed. Accepts nullptr. */
void submitter_free(struct submitter *submitter);

/* Whether any of its submissions is waiting for a store read. */
bool submitter_is_reading(const struct submitter *submitter);

/* For an idle scheduler: whether an unanswered submission may have a task that has run or will run.
 * That is a possible repeat whose key is being read, or a task under caller-runs. */
bool submitter_may_have_started_task(const struct submitter *submitter);

/* Woken by submitter_free. */
struct wait_queue *submitter_get_disconnect_waiters(struct submitter *submitter);

struct submission_request {
    const pb_task *task; /* nullptr is an error */
    bool is_durable;
    bool waits_for_capacity; /* whatever the pool's rejection policy */
    bool prefers_result;     /* respond after the next commit if that one resolves the task */
    bool is_lookup_only;     /* fail with FP_ENOTFOUND unless it is a repeat */
    fp_bytes idempotency_key, request_id;
    size_t context_size; /* see submission_get_context */
};

/* Validates, copies and hashes the request. Lock not held. An invalid request is reported through
 * the callback, after submission_start. Returns nullptr if memory is exhausted. */
struct submission *submission_new(struct submitter *submitter,
                                  const struct submission_request *request);

/* `context_size` uninitialized bytes for the caller, which saves it an allocation for each task.
 * They are freed with the submission. Lock not needed. */
void *submission_get_context(struct submission *submission);

/* Before submission_start: makes it fail with `error`, unless it is a repeat. */
void submission_reject(struct submission *submission, const fp_error *error);

/* Called once, possibly inside submission_start, and must call submission_free. With `record`: a
 * Submit is stored or an Invoke has finished, and `task` is set if the task is in memory. */
typedef void submission_callback(void *arg, const struct task *task,
                                 const struct store_task *record, const fp_error *error);

void submission_start(struct submission *submission, int64_t now_us, submission_callback *callback,
                      void *arg);

/* Cancels an Invoke, which then reports its result. Does nothing to a Submit. */
void submission_cancel(struct submission *submission, bool interrupts);

/* Whether it is certain that, if the submission is freed now, its task has not run and never will.
 */
bool submission_is_unstarted(const struct submission *submission);

/* Whether its error is the server's --max-queued-bytes or the token's --max-queued. */
bool submission_can_succeed_later(const struct submission *submission);

/* Drops a task that was not admitted, cancels an Invoke, and leaves a Submit to run. */
void submission_free(struct submission *submission);

#endif
