"""Shutdown, ShutdownNow and signals."""
import signal

import pytest

from harness import wait_until
from wire import (BLOCKING_TASK, get_code, get_reason, get_state, make_command_task, make_echo_task,
                  make_shell_task)


@pytest.fixture
def server(make_server):
    return make_server("--threads", 1, "--grace", "1h")


def wait_for_outcomes(wire, handles):
    return [(get_state(t.result), get_reason(t.result))
            for t in wire.call_ok("await", handles=handles).tasks]


def test_shutdown_drains_the_queue_and_the_server_exits(server, wire, latch):
    handles = [
        wire.submit_blocking_task(task=make_command_task(*latch.command)),
        *wire.submit_all([make_shell_task("true")] * 3)
    ]
    wire.call_ok("create_pool", name="other")
    handles.append(wire.submit(make_echo_task(after=handles[-1:]) | {"pool": "other"}))
    wire.call_ok("shutdown")
    wire.expect_error("FAILED_PRECONDITION", "submit", task=make_echo_task())
    termination = wire.start("await_termination")
    assert wire.is_pending(termination) and wire.get_stats().state == "shutdown"
    latch.release()
    assert get_code(wire.wait_for_reply(termination)) == "OK"
    assert wait_for_outcomes(wire, handles) == [("succeeded", "none")] * 5
    wire.close()
    assert server.wait() == 0


def test_shutdown_now_interrupts_and_returns_the_queue_in_order(server, wire):
    running = wire.submit_blocking_task(task=make_command_task("sleep", 999))
    queued = wire.submit_all([
        make_shell_task("true"),
        make_echo_task(),
        make_echo_task(priority=1),
        make_shell_task("true")
    ])
    invoke = wire.start("invoke", task=make_echo_task())
    drained = wire.call_ok("shutdown_now")
    assert [f"{drained.store_id}-{n}" for n in drained.numbers] == [queued[i] for i in (2, 0, 1, 3)]
    assert get_reason(wire.wait_for_reply(invoke).result) == "drained"
    assert wait_for_outcomes(wire, [running, *queued]) == [("cancelled", "interrupted"),
                                                           *[("cancelled", "drained")] * 4]
    wire.close()
    assert server.wait() == 0


@pytest.mark.parametrize("method", ["shutdown", "shutdown_now"])
def test_tasks_not_yet_due_stay_in_the_store(server, connect, method):
    wire = connect(server)
    handles = wire.submit_all([
        make_echo_task(delay_ms=3_600_000),
        make_echo_task(fixed_rate_ms=3_600_000)
    ])
    wait_until(lambda: wire.poll(handles[1]).runs == 1)
    wire.call_ok(method)
    wire.close()
    assert server.wait() == 0
    wire = connect(server.start())
    assert [get_state(wire.poll(handle)) for handle in handles] == ["scheduled"] * 2


def test_pool_shutdown_affects_only_that_pool_and_frees_its_name(wire):
    wire.call_ok("create_pool", name="p")
    delayed, periodic = wire.submit_all([make_echo_task(delay_ms=100) | {"pool": "p"},
                                         make_echo_task(fixed_delay_ms=1) | {"pool": "p"}])
    wire.call_ok("shutdown", pool="p")
    wire.expect_error("FAILED_PRECONDITION", "invoke", task=make_echo_task() | {"pool": "p"})
    wire.call_ok("await_termination", pool="p")
    assert [get_state(wire.poll(handle))
            for handle in (delayed, periodic)] == ["succeeded", "cancelled"]
    assert wire.get_stats("p").state == "terminated" and wire.get_stats().state == "running"
    wire.call_ok("create_pool", name="p")
    assert get_state(wire.call_ok("invoke", task=make_echo_task() | {"pool": "p"})) == "succeeded"


def test_shutdown_now_of_one_pool_drains_its_scheduled_tasks_too(wire):
    handle = wire.submit(make_echo_task(delay_ms=3_600_000))
    assert len(wire.call_ok("shutdown_now", pool="default").numbers) == 1
    wire.call_ok("await_termination", pool="default")
    assert wait_for_outcomes(wire, [handle]) == [("cancelled", "drained")]


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_signal_lets_running_tasks_finish_and_keeps_the_queue(server, connect, latch,
                                                              temp_directory, signal_number):
    wire = connect(server)
    running = wire.submit_blocking_task(task=make_command_task(*latch.command))
    queued = wire.submit(make_shell_task(f"echo ran >> {temp_directory}/runs"), key=b"k")
    invoke = wire.start("invoke", task=make_echo_task())
    assert wire.is_pending(invoke)
    server.process.send_signal(signal_number)
    for reply in wire.wait_for_reply(invoke), wire.call("submit", task=make_echo_task()):
        assert (get_code(reply), reply.transient, reply.never_started) == ("UNAVAILABLE", True,
                                                                           True)
    assert wire.submit(make_shell_task(f"echo ran >> {temp_directory}/runs"), key=b"k") == queued
    waiting = wire.start("await", handles=[running])
    latch.release()
    assert get_state(wire.wait_for_reply(waiting).tasks.tasks[0]) == "succeeded"
    assert get_code(wire.wait_for_final_notice()) == "UNAVAILABLE"
    wire.close()
    assert server.wait() == 0 and not (temp_directory / "runs").exists()
    assert get_state(connect(server.start()).wait(queued)) == "succeeded"
    assert (temp_directory / "runs").read_text() == "ran\n"


@pytest.mark.parametrize("grace, signal_count", [("50ms", 1), ("1h", 2)])
def test_task_interrupted_by_a_signal_is_treated_as_after_a_crash(make_server, connect, grace,
                                                                  signal_count):
    server = make_server("--threads", 4, "--grace", grace)
    wire = connect(server)
    not_retryable = wire.submit_blocking_task(
        task=make_shell_task("trap 'exit 0' TERM; sleep 999 & wait"))
    retryable = [
        wire.submit_blocking_task(task=make_command_task("sleep", 999, retries=1)),
        wire.submit_blocking_task()
    ]
    invoke = wire.start("invoke", task=BLOCKING_TASK)
    wait_until(lambda: wire.get_stats().active == 4)
    for _ in range(signal_count):
        server.process.terminate()
        wait_until(lambda: "stopping" in server.read_log())
    reply = wire.wait_for_reply(invoke)
    assert (get_code(reply), reply.never_started) == ("UNAVAILABLE", False)
    wire.close()
    assert server.wait() == 0
    wire = connect(server.start())
    assert wait_for_outcomes(wire, [not_retryable]) == [("lost", "server_stopped")]
    for handle in retryable:
        wire.wait_for_state(handle, "running")
    assert wire.poll(retryable[0]).attempts == 2


def test_log_names_the_token_behind_each_administrative_action(server):
    operator = server.create_token("operator", "admin")
    operator("pool", "set", "default", "--threads", 3)
    operator("token", "revoke", "admin")
    operator("shutdown")
    assert server.wait() == 0
    for event in "pool changed", "token revoked", "shutdown":
        assert f"{event} by=operator" in server.read_log()
