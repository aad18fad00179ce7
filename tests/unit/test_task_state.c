/* Every (state, event) pair of the transition table, and the properties of all its paths. */
#include "scheduler/task_state.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* One letter for each state, in the order of the enum: New, Scheduled, throttLed, Queued, Running,
 * Timing out, Cancelling, Halting, sUspended, Abandoned, Finished, resolVed and refused (X). */
static const char STATE_LETTERS[] = "NSLQRTCHUAFVX";

/* The next state for each event, or '.' for an invalid one. The columns are schedule, throttle,
 * enqueue, start, cancel, timeout, suspend, halt, drop, attempt finish, attempt repeat, attempt
 * abandon, commit and refuse. */
static const char *const EXPECTED_STATES[TASK_STATE_COUNT] = {
    [TASK_NEW] = "SLQ.F...F.....",        [TASK_SCHEDULED] = "SLQ.F.S.F....X",
    [TASK_THROTTLED] = "..Q.F.U.F....X",  [TASK_QUEUED] = ".L.RF.U.F....X",
    [TASK_RUNNING] = "....CTRH.FS..X",    [TASK_TIMING_OUT] = "....C.TT.FS..X",
    [TASK_CANCELLING] = "....CCCC.F...X", [TASK_HALTING] = "....CH...FSA.X",
    [TASK_SUSPENDED] = "....F.U......X",  [TASK_ABANDONED] = "....F........X",
    [TASK_FINISHED] = "....F.......VX",   [TASK_RESOLVED] = "..............",
    [TASK_REFUSED] = "..............",
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarators
#define FOR_EACH_PAIR(state, event)                                                                \
    for (enum task_state state = 0; state < TASK_STATE_COUNT; state++)                             \
        for (enum task_event event = 0; event < TASK_EVENT_COUNT; event++)

// NOLINTEND(bugprone-macro-parentheses)

/* The set of states that some sequence of events leads to, including `start`. */
static unsigned get_reachable_states(enum task_state start)
{
    unsigned reachable = 1U << start;
    for (unsigned previous = 0; previous != reachable;) {
        previous = reachable;
        FOR_EACH_PAIR (state, event) {
            struct task_transition transition = task_state_get_transition(state, event);
            if ((reachable & 1U << state) && transition.is_valid)
                reachable |= 1U << transition.next_state;
        }
    }
    return reachable;
}

static void test_every_pair_has_the_expected_next_state(void **)
{
    assert_int_equal(strlen(STATE_LETTERS), TASK_STATE_COUNT);
    for (enum task_state state = 0; state < TASK_STATE_COUNT; state++) {
        char actual[TASK_EVENT_COUNT + 1] = "";
        for (enum task_event event = 0; event < TASK_EVENT_COUNT; event++) {
            struct task_transition transition = task_state_get_transition(state, event);
            actual[event] =
                (char)(transition.is_valid ? STATE_LETTERS[transition.next_state] : '.');
        }
        assert_string_equal(actual, EXPECTED_STATES[state]);
    }
}

static bool has_effect(struct task_transition transition, enum task_effects effect)
{
    return (transition.effects & effect) != 0;
}

static void test_effects_follow_from_the_states(void **)
{
    FOR_EACH_PAIR (state, event) {
        struct task_transition transition = task_state_get_transition(state, event);
        if (!transition.is_valid)
            continue;
        enum task_state next = transition.next_state;
        bool finishes = next == TASK_FINISHED && state != TASK_FINISHED;
        bool cancels = next == TASK_CANCELLING && state != TASK_CANCELLING;
        bool repeats = event == TASK_EVENT_ATTEMPT_REPEAT;
        bool starts_stopping = next != state && next != TASK_RUNNING && task_state_is_running(next);
        assert_int_equal(has_effect(transition, TASK_EFFECT_FINALIZE), finishes);
        assert_int_equal(has_effect(transition, TASK_EFFECT_RESOLVE), task_state_is_terminal(next));
        assert_int_equal(has_effect(transition, TASK_EFFECT_PERSIST),
                         finishes || cancels || repeats);
        assert_int_equal(has_effect(transition, TASK_EFFECT_SET_REASON),
                         finishes || repeats || starts_stopping);
        assert_int_equal(has_effect(transition, TASK_EFFECT_CLEAR_TRIGGERS),
                         finishes || next == TASK_REFUSED || next == TASK_ABANDONED);
        assert_int_equal(
            has_effect(transition, TASK_EFFECT_CLEAR_START_RECORD),
            finishes || repeats ||
                (state == TASK_QUEUED && (next == TASK_SUSPENDED || next == TASK_THROTTLED)));
        bool was_interrupted = state == TASK_TIMING_OUT || state == TASK_HALTING;
        assert_int_equal(
            has_effect(transition, TASK_EFFECT_INTERRUPT),
            starts_stopping || (next == TASK_CANCELLING && event != TASK_EVENT_SUSPEND) ||
                (next == TASK_REFUSED && task_state_is_running(state) && !was_interrupted));
    }
}

static void test_every_state_is_reachable_and_can_resolve(void **)
{
    assert_int_equal(get_reachable_states(TASK_NEW), (1U << TASK_STATE_COUNT) - 1);
    for (enum task_state state = 0; state < TASK_STATE_COUNT; state++)
        assert_int_equal((get_reachable_states(state) & 1U << TASK_RESOLVED) != 0,
                         state != TASK_REFUSED);
}

static void test_no_attempt_starts_after_a_cancel(void **)
{
    for (enum task_state state = 0; state < TASK_STATE_COUNT; state++) {
        struct task_transition cancel = task_state_get_transition(state, TASK_EVENT_CANCEL);
        assert_int_equal(cancel.is_valid, !task_state_is_terminal(state));
        if (cancel.is_valid)
            assert_int_equal(get_reachable_states(cancel.next_state) &
                                 (1U << TASK_QUEUED | 1U << TASK_RUNNING | 1U << TASK_ABANDONED),
                             0);
    }
}

static void test_final_state_stays_hidden_until_it_is_committed(void **)
{
    struct task_state_machine machine = {};
    assert_int_equal(task_state_apply(&machine, TASK_EVENT_ENQUEUE), 0);
    assert_int_equal(machine.visible, PB_STATE(QUEUED));
    assert_int_equal(task_state_apply(&machine, TASK_EVENT_START), 0);
    assert_true(task_state_apply(&machine, TASK_EVENT_ATTEMPT_FINISH) & TASK_EFFECT_PERSIST);
    assert_int_equal(machine.current, TASK_FINISHED);
    assert_int_equal(machine.visible, PB_STATE(RUNNING));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_pair_has_the_expected_next_state),
        cmocka_unit_test(test_effects_follow_from_the_states),
        cmocka_unit_test(test_every_state_is_reachable_and_can_resolve),
        cmocka_unit_test(test_no_attempt_starts_after_a_cancel),
        cmocka_unit_test(test_final_state_stays_hidden_until_it_is_committed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
