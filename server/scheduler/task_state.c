#include "scheduler/task_state.h"

#include <assert.h>

enum : uint8_t {
    NONE = 0,
    STOP = TASK_EFFECT_SET_REASON | TASK_EFFECT_INTERRUPT,
    CANCEL = STOP | TASK_EFFECT_PERSIST,
    INTERRUPT = TASK_EFFECT_INTERRUPT,
    DEQUEUE = TASK_EFFECT_CLEAR_START_RECORD,
    ABANDON = TASK_EFFECT_CLEAR_TRIGGERS,
    REPEAT = TASK_EFFECT_SET_REASON | TASK_EFFECT_CLEAR_START_RECORD | TASK_EFFECT_PERSIST,
    FINISH = REPEAT | TASK_EFFECT_CLEAR_TRIGGERS | TASK_EFFECT_FINALIZE,
    RESOLVE = TASK_EFFECT_RESOLVE,
    REFUSE = TASK_EFFECT_CLEAR_TRIGGERS | TASK_EFFECT_RESOLVE,
};

#define ON(event, state, effects) [TASK_EVENT_##event] = {true, TASK_##state, (uint8_t)(effects)}

// clang-format off
static const struct task_transition transitions[TASK_STATE_COUNT][TASK_EVENT_COUNT] = {
    [TASK_NEW] = {
        ON(THROTTLE,        THROTTLED,  NONE),
        ON(SCHEDULE,        SCHEDULED,  NONE),
        ON(ENQUEUE,         QUEUED,     NONE),
        ON(CANCEL,          FINISHED,   FINISH),
        ON(DROP,            FINISHED,   FINISH),
    },
    [TASK_SCHEDULED] = {
        ON(THROTTLE,        THROTTLED,  NONE),
        ON(SCHEDULE,        SCHEDULED,  NONE),
        ON(ENQUEUE,         QUEUED,     NONE),
        ON(CANCEL,          FINISHED,   FINISH),
        ON(SUSPEND,         SCHEDULED,  NONE),
        ON(DROP,            FINISHED,   FINISH),
        ON(REFUSE,          REFUSED,    REFUSE),
    },
    [TASK_THROTTLED] = {
        ON(ENQUEUE,         QUEUED,     NONE),
        ON(CANCEL,          FINISHED,   FINISH),
        ON(SUSPEND,         SUSPENDED,  NONE),
        ON(DROP,            FINISHED,   FINISH),
        ON(REFUSE,          REFUSED,    REFUSE),
    },
    [TASK_QUEUED] = {
        ON(THROTTLE,        THROTTLED,  DEQUEUE),
        ON(START,           RUNNING,    NONE),
        ON(CANCEL,          FINISHED,   FINISH),
        ON(SUSPEND,         SUSPENDED,  DEQUEUE),
        ON(DROP,            FINISHED,   FINISH),
        ON(REFUSE,          REFUSED,    REFUSE),
    },
    [TASK_RUNNING] = {
        ON(CANCEL,          CANCELLING, CANCEL),
        ON(TIMEOUT,         TIMING_OUT, STOP),
        ON(SUSPEND,         RUNNING,    NONE),
        ON(HALT,            HALTING,    STOP),
        ON(ATTEMPT_FINISH,  FINISHED,   FINISH),
        ON(ATTEMPT_REPEAT,  SCHEDULED,  REPEAT),
        ON(REFUSE,          REFUSED,    REFUSE | INTERRUPT),
    },
    /* A cancel overrides a timeout and a halt, both of which would allow another attempt. */
    [TASK_TIMING_OUT] = {
        ON(CANCEL,          CANCELLING, CANCEL),
        ON(SUSPEND,         TIMING_OUT, NONE),
        ON(HALT,            TIMING_OUT, NONE),
        ON(ATTEMPT_FINISH,  FINISHED,   FINISH),
        ON(ATTEMPT_REPEAT,  SCHEDULED,  REPEAT),
        ON(REFUSE,          REFUSED,    REFUSE),
    },
    [TASK_HALTING] = {
        ON(CANCEL,          CANCELLING, CANCEL),
        ON(TIMEOUT,         HALTING,    NONE),
        ON(ATTEMPT_FINISH,  FINISHED,   FINISH),
        ON(ATTEMPT_REPEAT,  SCHEDULED,  REPEAT),
        ON(ATTEMPT_ABANDON, ABANDONED,  ABANDON),
        ON(REFUSE,          REFUSED,    REFUSE),
    },
    /* The first cancel may have been made without an interrupt. */
    [TASK_CANCELLING] = {
        ON(CANCEL,          CANCELLING, INTERRUPT),
        ON(TIMEOUT,         CANCELLING, INTERRUPT),
        ON(SUSPEND,         CANCELLING, NONE),
        ON(HALT,            CANCELLING, INTERRUPT),
        ON(ATTEMPT_FINISH,  FINISHED,   FINISH),
        ON(REFUSE,          REFUSED,    REFUSE | INTERRUPT),
    },
    [TASK_SUSPENDED] = {
        ON(CANCEL,          FINISHED,   FINISH),
        ON(SUSPEND,         SUSPENDED,  NONE),
        ON(REFUSE,          REFUSED,    REFUSE),
    },
    [TASK_ABANDONED] = {
        ON(CANCEL,          FINISHED,   FINISH),
        ON(REFUSE,          REFUSED,    REFUSE),
    },
    [TASK_FINISHED] = {
        ON(CANCEL,          FINISHED,   NONE),
        ON(COMMIT,          RESOLVED,   RESOLVE),
        ON(REFUSE,          REFUSED,    REFUSE),
    },
};

/* A state that is absent here leaves the visible state as it was. */
static const pb_state visible_states[TASK_STATE_COUNT] = {
    [TASK_SCHEDULED]  = PB_STATE(SCHEDULED),
    [TASK_THROTTLED]  = PB_STATE(QUEUED),
    [TASK_QUEUED]     = PB_STATE(QUEUED),
    [TASK_RUNNING]    = PB_STATE(RUNNING),
    [TASK_TIMING_OUT] = PB_STATE(CANCELLING),
    [TASK_CANCELLING] = PB_STATE(CANCELLING),
    [TASK_HALTING]    = PB_STATE(CANCELLING),
};
// clang-format on

struct task_transition task_state_get_transition(enum task_state state, enum task_event event)
{
    assert(state < TASK_STATE_COUNT && event < TASK_EVENT_COUNT);
    return transitions[state][event];
}

enum task_effects task_state_apply(struct task_state_machine *machine, enum task_event event)
{
    struct task_transition transition = task_state_get_transition(machine->current, event);
    assert(transition.is_valid);
    machine->current = transition.next_state;
    if (visible_states[machine->current])
        machine->visible = (uint8_t)visible_states[machine->current];
    else if (!machine->visible)
        machine->visible = PB_STATE(QUEUED);
    return transition.effects;
}

bool task_state_is_running(enum task_state state)
{
    return state == TASK_RUNNING || state == TASK_TIMING_OUT || state == TASK_CANCELLING ||
           state == TASK_HALTING;
}

bool task_state_is_terminal(enum task_state state)
{
    return state == TASK_RESOLVED || state == TASK_REFUSED;
}
