"""Delays, periods, timeouts, retries, keys and dependencies."""
import pytest

from harness import SANITIZED, wait_until
from wire import (BLOCKING_TASK, get_reason, get_state, make_command_task, make_echo_task,
                  make_shell_task)


def make_counting_task(temp_directory, script, **options):
    """Returns a shell task in which $n is the run count, starting at 1."""
    return make_shell_task(
        f"echo >> {temp_directory}/runs; n=$(wc -l < {temp_directory}/runs); {script}", **options)


def test_delayed_task_never_starts_early_and_holds_no_thread(wire):
    distant = wire.submit(make_echo_task(delay_ms=2**64 - 1))
    assert get_state(wire.poll(distant)) == "scheduled" and wire.get_stats().threads == 0
    imminent = wire.wait(wire.submit(make_echo_task(delay_ms=50)))
    assert imminent.started_us - imminent.submitted_us >= 50_000
    assert get_state(wire.call_ok("cancel", handle=distant)) == "cancelled"
    assert wire.get_stats().scheduled == 0


@pytest.mark.parametrize("period", ["fixed_rate_ms", "fixed_delay_ms"])
def test_periodic_task_shows_its_runs_and_latest_result(wire, temp_directory, period):
    handle = wire.submit(make_counting_task(temp_directory, "printf $n", **{period: 20}))
    task = wait_until(lambda: (t := wire.poll(handle)).runs >= 3 and t)
    assert int(task.result.output) == task.runs
    assert task.finished_us - task.submitted_us >= 40_000
    wire.call_ok("cancel", handle=handle)
    assert get_state(wire.wait(handle)) == "cancelled"


def test_failing_periodic_task_is_reported(server, wire, temp_directory):
    task = wire.wait(
        wire.submit(make_counting_task(temp_directory, "[ $n != 3 ] || exit 7", fixed_delay_ms=1)))
    assert (get_state(task), task.result.exit_code, task.runs, task.failures) == ("failed", 7, 3, 1)
    assert "a periodic task failed" in server.read_log()
    handle = wire.submit(make_command_task("false", fixed_delay_ms=1, continue_on_failure=True))
    wait_until(lambda: wire.poll(handle).failures >= 3)


@pytest.mark.parametrize("skip", [False, True])
def test_fixed_rate_runs_missed_periods_unless_skip_missed_is_set(wire, skip):
    blockers = [wire.submit_blocking_task(), wire.submit_blocking_task()]
    handle = wire.submit(make_echo_task(fixed_rate_ms=50, skip_missed=skip))
    wire.expect_error("DEADLINE_EXCEEDED", "await", handles=[handle], deadline_ms=500)
    wire.call_ok("cancel", handle=blockers[0])

    def poll_if_caught_up():
        task = wire.poll(handle)
        return task.due_us > task.finished_us > 0 and task
    task = wait_until(poll_if_caught_up)
    missed_count = round((task.due_us - task.submitted_us) / 50_000) - task.runs
    assert missed_count >= 8 if skip else missed_count <= 1


def test_timeout_counts_from_the_start(wire):
    blockers = [wire.submit_blocking_task(), wire.submit_blocking_task()]
    handle = wire.submit(BLOCKING_TASK | {"options": {"timeout_ms": 20}})
    wire.expect_error("DEADLINE_EXCEEDED", "await", handles=[handle], deadline_ms=60)
    wire.call_ok("cancel", handle=blockers[0])
    assert get_state(wire.wait(handle)) == "timed_out"


def test_retries_back_off_and_show_their_attempts(wire, temp_directory):
    task = wire.wait(
        wire.submit(make_counting_task(temp_directory, "printf $n; [ $n = 3 ]", retries=5)))
    assert (get_state(task), task.attempts, task.result.output) == ("succeeded", 3, b"3")
    assert task.started_us - task.submitted_us >= 200_000 + 400_000


def test_retries_are_bounded_and_apply_to_timeouts_and_invokes(wire):
    task = wire.wait(wire.submit(BLOCKING_TASK | {"options": {"timeout_ms": 5, "retries": 1}}))
    assert (get_state(task), task.attempts) == ("timed_out", 2)
    assert wire.call_ok("invoke", task=make_shell_task("exit 3", retries=1)).exit_code == 3
    assert wire.get_stats().completed == 4


def test_retry_receives_the_complete_large_input(wire, temp_directory):
    task = make_counting_task(temp_directory, "wc -c; [ $n = 2 ]", retries=1)
    task["input"] = bytes(300_000)
    assert wire.wait(wire.submit(task)).result.output == b"300000\n"


def test_cancelled_task_is_not_retried(wire):
    handle = wire.submit_blocking_task(task=make_command_task("sleep", 999, retries=5))
    wire.call_ok("cancel", handle=handle)
    task = wire.wait(handle)
    assert (get_state(task), task.attempts) == ("cancelled", 1)


def test_cancel_without_interrupt_lets_the_task_finish(wire, latch):
    handle = wire.submit_blocking_task(
        task=make_shell_task('"$@"; echo reached', "sh", *latch.command))
    assert get_state(wire.call_ok("cancel", handle=handle, no_interrupt=True)) == "cancelling"
    latch.release()
    task = wire.wait(handle)
    assert (get_state(task), task.result.output) == ("cancelled", b"reached\n")


def test_task_that_consumed_live_stdin_is_not_retried(wire):
    task = make_shell_task("read line; exit 1", retries=3)
    task["command"]["live_stdin"] = True
    handle = wire.submit(task)
    wire.start("write_input", handle=handle, data=b"one\ntwo\n")
    finished = wire.wait(handle)
    assert (get_state(finished),
            finished.attempts) == ("failed", 1) and "live stdin" in finished.result.message


def test_repeated_idempotency_key_returns_the_same_task(server, wire, connect, temp_directory):
    task = make_counting_task(temp_directory, "true")
    call_ids = wire.start_calls([wire.make_call("submit", task=task, key=b"k") for _ in range(3)])
    [handle] = {wire.wait_for_reply(call_id).task.handle for call_id in call_ids}
    wire.wait(handle)
    server.kill()
    wire = connect(server.start())
    assert wire.submit(task, key=b"k") == handle
    assert handle in wire.expect_error("ALREADY_EXISTS", "submit", task=make_echo_task(), key=b"k")
    wire.expect_error("NOT_FOUND", "submit", task=task, key=b"other", existing_only=True)
    assert (temp_directory / "runs").read_text() == "\n"


def test_task_waits_for_all_its_dependencies_holding_no_thread(wire, latch):
    first = wire.submit_blocking_task(task=make_command_task(*latch.command))
    finished = wire.submit(make_echo_task())
    waiting = wire.submit(make_echo_task(after=[first, finished, first]))
    wire.wait(finished)
    assert get_state(wire.poll(waiting)) == "scheduled" and wire.get_stats().active == 1
    latch.release()
    assert wire.wait(waiting).started_us >= wire.wait(first).finished_us


def test_failed_dependency_cancels_with_the_reason(wire, latch):
    failing = wire.submit(make_shell_task('"$@"; exit 1', "sh", *latch.command))
    early = wire.submit(make_echo_task(after=[failing, failing]))
    invoke = wire.start("invoke", task=make_echo_task(after=[early]))
    assert wire.is_pending(invoke)
    latch.release()
    results = [
        wire.wait(early).result,
        wire.wait(wire.submit(make_echo_task(after=[failing]))).result
    ]
    assert {(get_reason(r), r.message) for r in results} == {
        ("dependency_failed", f"its dependency {failing} ended as failed")}
    assert get_reason(wire.wait_for_reply(invoke).result) == "dependency_failed"


def submit_chain(wire, root, length):
    """Submits `length` tasks that each depend on the previous one; returns the last handle."""
    handles = [root]
    for _ in range(length):
        handles.append(wire.submit(make_echo_task(after=handles[-1:])))
    return handles[-1]


@pytest.mark.parametrize("final_state", ["succeeded", "cancelled"])
def test_long_dependency_chain_resolves_on_a_small_stack(make_server, connect, latch, final_state,
                                                         scale):
    stack = 8192 if SANITIZED else 256
    wire = connect(make_server(wrapper=["sh", "-c", f'ulimit -s {stack}; exec "$@"', "sh"]))
    root = wire.submit(make_command_task(*latch.command))
    last = submit_chain(wire, root, scale(300 if SANITIZED else 3000, 100_000))
    latch.release() if final_state == "succeeded" else wire.call_ok("cancel", handle=root)
    assert get_state(wire.wait(last)) == final_state
