/* A task in memory, from its request until it is resolved. After that only the store has it.
 *
 * The lock guards it, with these exceptions: before admission its creator owns it, and the pool
 * thread that runs it reads the constant members and uses `start_state`, `drop_reason`,
 * `changed_us` and the large input. */
#ifndef FARPOOL_SCHEDULER_TASK_H
#define FARPOOL_SCHEDULER_TASK_H

#include "base/id_map.h"
#include "execution/function_registry.h"
#include "scheduler/attempt.h"
#include "scheduler/owner_table.h"
#include "scheduler/pool.h"
#include "scheduler/task_observer.h"
#include "scheduler/task_state.h"

/* An input that is dropped from memory once it is stored. Thread-safe. */
struct large_input {
    atomic_uint reference_count;
    uint8_t bytes[];
};

/* Optional state, allocated only for a task with a timeout, retries, a delay, a period,
 * dependencies, a large input, live stdin or its own final message, or whose token has
 * --max-running. */
struct task_extension {
    /* Constant. */
    fp_nanos timeout, delay;
    fp_nanos period; /* 0 unless the task is periodic */
    uint32_t max_retries;
    uint32_t dependency_count;
    bool is_fixed_rate, skips_missed_runs, continues_on_failure;
    bool has_large_input, has_live_stdin;
    struct live_stdin *live_stdin;

    fp_nanos due_time;     /* of the next attempt */
    fp_nanos run_due_time; /* of the current periodic run, before any retry */
    int64_t due_us;        /* `due_time` on the wall clock; 0 if it waits for no time */
    struct timer *timer;   /* for `due_time`, then for the timeout */
    struct dependencies *dependencies;
    uint32_t attempt_count; /* finished attempts in the current run */
    uint64_t run_count, failure_count;
    int64_t throttle_sequence; /* see throttle.h */
    size_t heap_index;
    struct attempt *previous_attempt;    /* the latest finished one, while another runs */
    char *final_message;                 /* overrides the message of the final state */
    _Atomic(struct large_input *) input; /* whoever takes it out holds its reference */
};

struct task {
    struct id_entry entry; /* the id is constant, and 0 for an Invoke */
    struct event release_event;
    struct task *prev, *next; /* on `list` of its pool */
    struct task *next_dirty;
    struct pool *pool;                /* constant after admission */
    const struct function *function;  /* constant; nullptr for a command */
    const char *owner;                /* constant; from owner_table_intern */
    struct task_extension *extension; /* constant while it has a job; may be nullptr */
    fp_future *job;                   /* while an executor holds it */
    struct attempt *attempt;          /* the latest, running or finished */
    struct task_observer *observers;
    uint64_t connection_id; /* constant; 0 unless it is an Invoke */
    int64_t submitted_us;
    int64_t changed_us;                 /* when it was last queued, or when it finished */
    uint32_t spec_length, input_length; /* constant */
    int32_t priority;                   /* constant */
    _Atomic uint32_t start_state;       /* see start_records.h */

    struct task_state_machine state;
    enum task_list list;
    uint8_t final_state;  /* pb_state; 0 until it is finished */
    uint8_t reason;       /* pb_reason: why it is stopping, and then why it finished */
    uint8_t drop_reason;  /* fp_reason: why the executor released it without running it */
    bool is_durable : 1;  /* constant: from Submit, not Invoke */
    bool has_options : 1; /* constant: running it needs the unpacked spec */
    bool : 0;             /* pool threads read the two above while the journal writes those below */
    bool is_persisted : 1; /* its insert is committed */
    bool is_dirty : 1;     /* it changed after the last commit was collected */
    bool is_committing : 1;
    bool has_start_record : 1; /* the store says, or will say, that it may have started */
    bool is_withdrawn : 1, is_in_heap : 1; /* see throttle.h */
    bool has_store_reservation : 1;        /* see store_quota.h */
    uint8_t bytes[]; /* constant: the spec unless it is the default, then the input unless large */
};

/* Copies `request`, without validating it. An input with a length and no data is in the store.
 * Returns nullptr if memory is exhausted. Lock not needed. */
struct task *task_new(const pb_task *request, const struct function *function, const char *owner,
                      bool is_durable);

/* Frees a task that has no pool, triggers or live stdin. The lock is needed if it has an attempt.
 */
void task_free(struct task *task);

/* Only while the task has no job. Returns false if memory is exhausted. */
[[nodiscard]] bool task_ensure_extension(struct task *task);

/* Sets the message of its final state. If memory is exhausted, the default message remains. */
[[gnu::format(printf, 2, 3)]] void task_set_final_message(struct task *task, const char *format,
                                                          ...);

/* The packed Task message, without input and pool. */
fp_bytes task_get_spec(const struct task *task);
/* Empty if the input is large. */
fp_bytes task_get_inline_input(const struct task *task);
/* The bytes that count against --max-queued-bytes. It decreases when `is_persisted` is set. */
size_t task_get_memory_size(const struct task *task);

static inline struct owner *task_get_owner(const struct task *task)
{
    return owner_from_name(task->owner);
}

static inline bool task_is_periodic(const struct task *task)
{
    return task->extension && task->extension->period;
}

static inline struct live_stdin *task_get_live_stdin(const struct task *task)
{
    return task->extension ? task->extension->live_stdin : nullptr;
}

/* Whether a rerun after a crash is forbidden, so that its start must be stored first. */
static inline bool task_needs_start_record(const struct task *task)
{
    return task->is_durable && !(task->function && task->function->idempotent);
}

/* Each returns nullptr if there is none. */
struct attempt *task_get_running_attempt(const struct task *task);
struct attempt *task_get_finished_attempt(const struct task *task);

/* Moves it to the tail, or the head, of one of its pool's lists. */
void task_move_to_list(struct task *task, enum task_list list);
void task_move_to_list_head(struct task *task, enum task_list list);

void task_notify(struct task *task, enum task_notification notification, const fp_error *error);

/* Drops the large input of a persisted task from memory, unless a pool thread is using it. */
void task_drop_stored_input(struct task *task);

/* Returns nullptr if memory is exhausted. Thread-safe, as is the release, which accepts nullptr. */
struct large_input *large_input_new(size_t length);
void large_input_release(struct large_input *input);

#endif
