/* A task's state machine: one table from (state, event) to (state, effects).
 *
 *     NEW --> SCHEDULED --> QUEUED --> RUNNING --> TIMING_OUT, CANCELLING or HALTING
 *                 ^                       |                     |
 *                 +--- retry, next run ---+---------------------+
 *     any of these --> FINISHED --> RESOLVED,  or --> REFUSED
 *
 * A task that is due at once skips SCHEDULED. THROTTLED precedes QUEUED while the token is at its
 * --max-running. After SIGTERM, QUEUED leads to SUSPENDED and HALTING to ABANDONED.
 *
 * It performs no I/O and takes no lock; lifecycle.c executes the effects. */
#ifndef FARPOOL_SCHEDULER_TASK_STATE_H
#define FARPOOL_SCHEDULER_TASK_STATE_H

#include "protocol/messages.h"

enum task_state : uint8_t {
    TASK_NEW,        /* not admitted */
    TASK_SCHEDULED,  /* waits for a due time or for dependencies */
    TASK_THROTTLED,  /* waits for its token's --max-running; clients see it as queued */
    TASK_QUEUED,     /* waits for a thread */
    TASK_RUNNING,    /* a thread has started an attempt */
    TASK_TIMING_OUT, /* running, and interrupted by its timeout */
    TASK_CANCELLING, /* running, and cancelled */
    TASK_HALTING,    /* running, and interrupted because the server stops */
    TASK_SUSPENDED,  /* dequeued because the server stops; the next server queues it */
    TASK_ABANDONED,  /* its attempt was halted; the next server treats that as a crash */
    TASK_FINISHED,   /* its final state is decided, but hidden until it is committed */
    TASK_RESOLVED,   /* terminal: its final state is visible */
    TASK_REFUSED,    /* terminal: dropped with an error in place of a result */
    TASK_STATE_COUNT,
};

enum task_event : uint8_t {
    TASK_EVENT_SCHEDULE,        /* it is not ready to be queued */
    TASK_EVENT_THROTTLE,        /* it is ready, but its token is at its --max-running */
    TASK_EVENT_ENQUEUE,         /* an executor has accepted it */
    TASK_EVENT_START,           /* a thread has started it */
    TASK_EVENT_CANCEL,          /* by a client or by ShutdownNow */
    TASK_EVENT_TIMEOUT,         /* the attempt's timeout expired */
    TASK_EVENT_SUSPEND,         /* the server received SIGTERM */
    TASK_EVENT_HALT,            /* the grace period after SIGTERM expired */
    TASK_EVENT_DROP,            /* it finishes without running: rejection, dependency, recovery */
    TASK_EVENT_ATTEMPT_FINISH,  /* its last attempt returned */
    TASK_EVENT_ATTEMPT_REPEAT,  /* an attempt returned, and a retry or periodic run follows */
    TASK_EVENT_ATTEMPT_ABANDON, /* a halted attempt returned without a result */
    TASK_EVENT_COMMIT,          /* its final state is stored, or needs no storing */
    TASK_EVENT_REFUSE,          /* it cannot be stored, or is an Invoke on a stopping server */
    TASK_EVENT_COUNT,
};

/* A bit set, executed in this order. */
enum task_effects : uint8_t {
    TASK_EFFECT_SET_REASON = 1 << 0,         /* record why it stops */
    TASK_EFFECT_INTERRUPT = 1 << 1,          /* fire the attempt's cancellation token */
    TASK_EFFECT_CLEAR_START_RECORD = 1 << 2, /* the store no longer says that it may have started */
    TASK_EFFECT_CLEAR_TRIGGERS = 1 << 3,     /* cancel its timer and stop observing dependencies */
    TASK_EFFECT_PERSIST = 1 << 4,            /* include it in the next commit */
    TASK_EFFECT_FINALIZE = 1 << 5,           /* record the final state and notify dependents */
    TASK_EFFECT_RESOLVE = 1 << 6,            /* remove it from the index and notify observers */
};

struct task_transition {
    bool is_valid;
    enum task_state next_state;
    enum task_effects effects;
};

/* All zero is TASK_NEW. Only task_state_apply modifies it. */
struct task_state_machine {
    enum task_state current;
    uint8_t visible; /* the pb_state that clients see until the task is resolved */
};

struct task_transition task_state_get_transition(enum task_state state, enum task_event event);

/* Asserts that the transition is valid, makes it and returns its effects. */
[[nodiscard]] enum task_effects task_state_apply(struct task_state_machine *machine,
                                                 enum task_event event);

/* Whether a thread is executing an attempt. */
bool task_state_is_running(enum task_state state);

/* Whether no event can change the state. */
bool task_state_is_terminal(enum task_state state);

#endif
