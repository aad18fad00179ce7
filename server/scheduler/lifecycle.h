/* Drives tasks through the state machine of task_state.h and executes its effects.
 *
 * An Invoke is resolved as it finishes, and a Submit when its final state is committed. A function
 * that can finish a task may free it. Lock held. */
#ifndef FARPOOL_SCHEDULER_LIFECYCLE_H
#define FARPOOL_SCHEDULER_LIFECYCLE_H

#include "scheduler/attempt_metrics.h"
#include "scheduler/dependencies.h"
#include "scheduler/live_stdin.h"

/* It only advances. */
enum server_phase : uint8_t {
    PHASE_SERVING,
    PHASE_SHUTTING_DOWN, /* after Shutdown: accepted tasks run as they become due */
    PHASE_STOPPING,      /* after ShutdownNow, or once all pools terminated: nothing starts */
    PHASE_HALTING,       /* after a signal: nothing starts, and queued tasks stay in the store */
};

enum enqueue_mode : uint8_t {
    ENQUEUE_BY_POLICY,   /* a full pool applies its rejection policy */
    ENQUEUE_IF_CAPACITY, /* a full pool gives FP_EFULL, and discards nothing */
    ENQUEUE_CALLER_RUNS, /* on a thread outside the pool */
    ENQUEUE_ADMITTED,    /* beyond the queue's capacity if necessary */
};

struct lifecycle {
    struct runtime *runtime;
    struct journal *journal;
    struct task_index *index;
    fp_pool *caller_runs_pool;
    struct live_stdin_context live_stdin;
    /* For a pool that is shut down: one of its jobs was released or one of its tasks freed. */
    void (*on_progress)(void *arg, struct pool *pool);
    /* For a pool that is shut down: one of its durable tasks was resolved. */
    void (*on_resolved)(void *arg, uint64_t task_id);
    void *arg;

    enum server_phase phase;
    struct unblocked_list unblocked;
    uint64_t job_count;       /* tasks that an executor holds */
    uint64_t scheduled_count; /* tasks in TASK_SCHEDULED */
    uint64_t queued_bytes;    /* the sum of task_get_memory_size */
    struct attempt_metrics attempt_metrics;
};

/* Accounts for a task from task_new, and creates its live stdin. From now on it is freed with
 * lifecycle_discard, or when it is resolved. Returns false if memory is exhausted. */
[[nodiscard]] bool lifecycle_register(struct lifecycle *lifecycle, struct task *task);

/* Frees a registered task that is in no pool's list and no index. */
void lifecycle_discard(struct lifecycle *lifecycle, struct task *task);

/* Once for each task, before any of the remaining functions. */
void lifecycle_assign_pool(struct task *task, struct pool *pool);

/* Hands a new task to an executor, or throttles it. After a failure it is unchanged. */
[[nodiscard]] fp_status lifecycle_enqueue(struct task *task, enum enqueue_mode mode);

/* Throttles a queued task unless it has started, after throttle_reserve; see
 * throttle_prepare_withdrawn. Returns false if memory is exhausted. */
[[nodiscard]] bool lifecycle_throttle_queued(struct task *task, bool becomes_oldest);

/* Queues as many of the owner's throttled tasks as its --max-running allows. */
void lifecycle_enqueue_throttled(struct lifecycle *lifecycle, struct owner *owner);

/* Queues the task once it is due and its dependencies have succeeded. */
void lifecycle_schedule(struct task *task);

/* Finishes a task that has no job. */
void lifecycle_drop(struct task *task, pb_state final_state, pb_reason reason);

/* `reason` is REQUESTED or INTERRUPTED. Returns true if this finished the task, which was not
 * running; a running task finishes when its attempt returns. */
bool lifecycle_cancel(struct task *task, pb_reason reason, bool interrupts);

/* On SIGTERM: leaves a waiting task to the next server, or refuses it if it is an Invoke. */
void lifecycle_suspend(struct task *task);

/* After the grace period: interrupts a running task. */
void lifecycle_halt(struct task *task);

/* For struct task_runner, struct journal_callbacks and struct live_stdin_context. `arg` is the
 * lifecycle. */
void lifecycle_handle_start(void *arg, struct task *task, struct attempt *attempt);
void lifecycle_handle_release(void *arg, struct task *task);
void lifecycle_handle_commit(struct lifecycle *lifecycle, struct task *task);
void lifecycle_handle_failed_insert(struct task *task, const fp_error *error);
void lifecycle_free_if_unreferenced(struct lifecycle *lifecycle, struct task *task);
void lifecycle_handle_abandoned_stdin(struct task *task);

#endif
