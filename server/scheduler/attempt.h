/* One attempt of a task: its execution state, and afterwards its result.
 *
 * A pool thread creates it and writes `run`, `output`, `reserved_bytes` and `returned_us` until its
 * job is released. Everything else, and every function, needs the lock. A finished attempt is
 * immutable. */
#ifndef FARPOOL_SCHEDULER_ATTEMPT_H
#define FARPOOL_SCHEDULER_ATTEMPT_H

#include "execution/run.h"
#include "runtime/runtime.h"
#include "scheduler/owner_table.h"
#include "storage/start_log.h"
#include "storage/task_store.h"

struct attempt {
    struct event start_event;
    struct task *task;         /* for the pool thread and `start_event` */
    struct runtime *runtime;   /* nullptr for a restored attempt */
    const struct spool *spool; /* nullptr once the store owns its spool files */
    struct owner *owner;
    uint64_t reserved_bytes; /* of the owner's --max-store; see store_quota.h */
    unsigned reference_count;
    start_log_slot start_slot;
    bool is_finished;
    struct store_status status; /* its start time and generation; once finished, its result */
    int64_t returned_us;
    struct run run;
    struct output output;
    char restored_data[]; /* what the status of a restored attempt points to */
};

/* Sets the result, after the job's release. `stop_reason` overrides the function's own outcome
 * unless it is REASON_NONE; other than for TIMEOUT and ERROR, `status.result_state` then stays 0.
 */
void attempt_finish(struct attempt *attempt, pb_reason stop_reason, fp_nanos timeout);

/* Creates a finished attempt from a stored status. Returns nullptr if memory is exhausted. */
struct attempt *attempt_restore(const struct store_status *status);

/* Stops counting its output as reserved. The last attempt_release does this too. */
void attempt_release_reservation(struct attempt *attempt);

/* Both accept nullptr. The last release deletes spool files that the store does not own, on the I/O
 * pool. */
struct attempt *attempt_retain(struct attempt *attempt);
void attempt_release(struct attempt *attempt);

#endif
