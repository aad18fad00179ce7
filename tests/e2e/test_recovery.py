"""Recovery of stored tasks after SIGKILL and restart."""
import os

import pytest

from harness import SANITIZED, wait_until
from wire import (BLOCKING_TASK, get_reason, get_state, make_command_task, make_echo_task,
                  make_shell_task)


@pytest.fixture
def server(make_server):
    return make_server("--threads", 1)


@pytest.fixture
def restart_after_kill(server, connect):
    def kill_and_restart():
        server.kill()
        return connect(server.start())
    return kill_and_restart


def enable_live_stdin(task):
    task["command"]["live_stdin"] = True
    return task


def test_running_task_is_lost_and_the_queue_resumes_in_order(wire, restart_after_kill,
                                                             temp_directory):
    running = wire.submit_blocking_task(task=make_command_task("sleep", 999))
    queued = wire.submit_all([
        make_shell_task(f"printf {n} >> {temp_directory}/order") for n in range(8)
    ])
    wire = restart_after_kill()
    lost = wire.wait(running)
    assert (get_state(lost), get_reason(lost.result), lost.attempts) == ("lost", "server_stopped",
                                                                         1)
    assert {get_state(task)
            for task in wire.call_ok("await", handles=queued).tasks} == {"succeeded"}
    assert (temp_directory / "order").read_text() == "01234567"
    assert int(wire.submit(make_echo_task()).split("-")[1]) > 9  # above every earlier id


def test_start_records_written_ahead_are_cleared_when_the_queue_stalls(wire, restart_after_kill):
    handles = wire.submit_all([make_command_task("true")] * 50 + [make_command_task("sleep", 999)]
                              + [make_command_task("true")] * 20)
    wire.wait_for_state(handles[50], "running")
    wire.expect_error("DEADLINE_EXCEEDED", "await", handles=handles[-1:], deadline_ms=1000)
    wire.call_ok("create_pool", name="sync")
    states = [
        get_state(task) for task in restart_after_kill().call_ok("await", handles=handles).tasks
    ]
    assert states == ["succeeded"] * 50 + ["lost"] + ["succeeded"] * 20


def test_idempotent_task_runs_again(wire, restart_after_kill):
    handle = wire.submit_blocking_task()
    restart_after_kill().wait_for_state(handle, "running")


def test_each_crash_consumes_one_retry(wire, restart_after_kill):
    handle = wire.submit_blocking_task(task=make_command_task("sleep", 999, retries=1))
    restart_after_kill().wait_for_state(handle, "running")
    task = restart_after_kill().wait(handle)
    assert (get_state(task), task.attempts) == ("lost", 2)


def test_acknowledged_cancel_survives_a_crash(wire, restart_after_kill):
    handle = wire.submit_blocking_task(task=BLOCKING_TASK)
    assert get_state(wire.call_ok("cancel", handle=handle, no_interrupt=True)) == "cancelling"
    assert get_reason(restart_after_kill().wait(handle).result) == "requested"


def test_results_output_and_large_inputs_are_recovered(wire, restart_after_kill):
    large_input = os.urandom(200_000)
    failed, spooled = wire.submit_all([
        make_shell_task("echo out; echo err >&2; exit 4"),
        make_echo_task(large_input)
    ])
    before = list(wire.call_ok("await", handles=[failed, spooled]).tasks)
    blocker, waiting = wire.submit_blocking_task(), wire.submit(make_echo_task(large_input))
    wire = restart_after_kill()
    assert list(wire.call_ok("await", handles=[failed, spooled]).tasks) == before
    wire.call_ok("cancel", handle=blocker)
    wire.wait(waiting)
    for handle in spooled, waiting:
        assert wire.call_ok("read_output", handle=handle).output == large_input


def test_dependencies_and_due_times_are_recovered(wire, restart_after_kill):
    finished = wire.submit(make_echo_task())
    wire.wait(finished)
    interrupted = wire.submit_blocking_task(task=make_command_task("sleep", 999))
    queued = wire.submit(make_echo_task())
    after_lost, after_queued, delayed = wire.submit_all([
        make_echo_task(after=[interrupted]),
        make_echo_task(after=[finished, queued]),
        make_echo_task(delay_ms=3_600_000)
    ])
    due = wire.poll(delayed).due_us
    wire.call_ok("forget", handle=finished)
    wire = restart_after_kill()
    assert get_reason(wire.wait(after_lost).result) == "dependency_failed"
    assert get_state(wire.wait(after_queued)) == "succeeded"
    assert abs(wire.poll(delayed).due_us - due) < 1_000_000


def test_periodic_task_resumes_without_running_missed_periods(server, wire, connect, make_server):
    handle = wire.submit(make_echo_task(fixed_rate_ms=50))
    wait_until(lambda: wire.poll(handle).runs >= 2)
    server.kill()
    timer_client = connect(make_server())
    timer_client.call_ok("invoke", task={"function": "sleep", "input": b"600"})
    wire = connect(server.start())
    wait_until(lambda: wire.get_stats().completed)
    task = wait_until(lambda: (t := wire.poll(handle)).due_us > t.finished_us and t)
    assert (task.due_us - task.submitted_us) / 50_000 - task.runs >= 10


def test_task_that_consumed_live_stdin_is_not_rerun(wire, restart_after_kill):
    handle = wire.submit(enable_live_stdin(make_command_task("cat", retries=3)))
    wire.call_ok("write_input", handle=handle, data=b"first half")
    task = restart_after_kill().wait(handle)
    assert get_state(task) == "failed" and "live stdin" in task.result.message


def test_queued_task_recovers_stdin_eof_and_accepts_resent_input(wire, restart_after_kill):
    wire.submit_blocking_task(task=make_command_task("sleep", 999))
    empty, with_input = wire.submit_all([
        enable_live_stdin(make_command_task("cat")),
        enable_live_stdin(make_command_task("cat"))
    ])
    wire.call_ok("write_input", handle=empty, end=True)
    assert wire.is_pending(wire.start("write_input", handle=with_input, data=b"whole", end=True))
    wire = restart_after_kill()
    assert get_state(wire.wait(empty)) == "succeeded"
    wire.call_ok("write_input", handle=with_input, data=b"whole", end=True)
    assert wire.wait(with_input).result.output == b"whole"


def test_task_with_a_removed_function_or_pool_fails_with_the_cause(make_server, connect):
    server = make_server(config="[pool gone]\nthreads = 1\n[command greet]\nargv = echo hi\n")
    later = {"options": {"delay_ms": 3_600_000}}
    handles = connect(server).submit_all([later | {"function": "greet"},
                                          later | {"function": "echo", "pool": "gone"}])
    server.kill()
    (server.directory / "farpool.ini").write_text("")
    tasks = connect(server.start()).call_ok("await", handles=handles).tasks
    assert [task.result.message for task in tasks] == [
        "the server restarted without its function 'greet'",
        "the server restarted without its pool 'gone'"]


def test_unknown_field_in_a_task_cannot_corrupt_the_store(server, wire, connect):
    def encode_field(number, body):
        return bytes([number << 3 | 2, len(body)]) + body

    # protobuf-c parses field number 0 with this padded tag, but not once it has re-encoded it.
    options = b"\x40\xff\xff\xff\x7f" + b"\x85\x00abcd"
    task = encode_field(1, b"echo") + encode_field(5, options)
    wire.socket.sendall(
        wire.encode_frame(encode_field(1, b"\x08\x63" + encode_field(4, encode_field(1, task)))))
    handle = wire.wait_for_reply(0x63).task.handle
    server.kill()
    assert get_state(connect(server.start()).poll(handle)) == "scheduled"


@pytest.mark.skipif(SANITIZED, reason="a sanitizer adds to every allocation")
def test_queued_task_takes_little_memory_beyond_its_input(make_server, connect):
    count, size = 1_000_000, 64
    server = make_server("--threads", 1, "--queue", count)
    wire = connect(server)
    wire.submit_blocking_task()
    baseline_kib = server.read_proc_status("RssAnon")
    for _ in range(count // 2000):
        wire.submit_all([make_echo_task(bytes(size))] * 2000)
    server.kill()
    assert connect(server.start()).get_stats().queued == count
    assert (server.read_proc_status("RssAnon") - baseline_kib) * 1024 / count <= 300 + size
