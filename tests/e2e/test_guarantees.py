"""The guarantees where two features meet: crashes, signals, eviction and limits."""
import re
import signal
import subprocess

from harness import BUILD, TIMEOUT, wait_until
from wire import get_code, get_reason, get_state, make_echo_task, make_shell_task

PLUGIN_FLAGS = ("--plugin", BUILD / "test-plugins" / "test_plugin.so")


def await_all(wire, handles):
    return wire.call_ok("await", handles=handles).tasks


def read_runs(server):
    path = server.directory / "runs"
    return path.read_text().split() if path.exists() else []


def test_crash_loses_only_tasks_that_began(make_server, connect):
    count, thread_count = 20_000, 2
    server = make_server("--threads", thread_count, *PLUGIN_FLAGS)
    wire = connect(server)
    blockers = [wire.submit_blocking_task() for _ in range(thread_count)]
    handles = []
    for start in range(0, count, 2000):
        handles += wire.submit_all([{"function": "append_input", "input": b"%d" % index}
                                    for index in range(start, start + 2000)])
    wire.start_calls([wire.make_call("cancel", handle=handle) for handle in blockers])
    wait_until(lambda: len(read_runs(server)) > count // 10)
    server.kill()

    states = [get_state(task) for task in await_all(connect(server.start()), handles)]
    runs = read_runs(server)
    assert len(runs) == len(set(runs))
    assert set(states) <= {"succeeded", "lost"}
    # A thread can be killed between the start of its attempt and the function's write.
    unstarted_indices = set(range(count)) - set(map(int, runs))
    assert len(unstarted_indices) <= thread_count
    assert all(states[index] == "lost" for index in unstarted_indices)
    assert states.count("lost") <= 4096 + 2 * thread_count


def test_start_log_of_another_boot_is_not_trusted(make_server, connect, temp_directory):
    server = make_server("--threads", 1)
    marker = temp_directory / "started"
    handle = connect(server).submit(make_shell_task('echo run >> "$0"; exec sleep 1000', marker))
    wait_until(marker.exists)
    server.kill()
    start_log = server.state_directory / "start.log"
    start_log.write_bytes(b"another-boot".ljust(start_log.stat().st_size, b"\0"))
    assert get_state(connect(server.start()).wait(handle)) == "lost"
    assert marker.read_text() == "run\n"


def test_recovery_keeps_the_queue_order(make_server, connect, temp_directory):
    server = make_server("--threads", 1)
    wire = connect(server)
    order_file = temp_directory / "order"
    wire.submit_blocking_task(task=make_shell_task("exec sleep 1000"))

    def make_task(name, **options):
        return make_shell_task(f'echo {name} >> "$0"', order_file, **options)

    handles = wire.submit_all([make_task("delayed", delay_ms=200), make_task("early")])
    wire.wait_for_state(handles[0], "queued")
    handles += wire.submit_all([make_task("late"), make_task("urgent", priority=1)])
    server.kill()
    await_all(connect(server.start()), handles)
    assert order_file.read_text().split() == ["urgent", "early", "delayed", "late"]


def test_cancel_after_the_grace_period_is_kept(make_server, connect, temp_directory):
    server = make_server("--grace", "1ms")
    wire = connect(server)
    runs = temp_directory / "runs"
    handle = wire.submit(make_shell_task('trap "" TERM; echo run >> "$0"; sleep 1000', runs,
                                         retries=1))
    wait_until(runs.exists)
    server.process.terminate()
    wire.wait_for_state(handle, "cancelling")
    wire.call_ok("cancel", handle=handle)
    server.wait()
    result = connect(server.start()).wait(handle).result
    assert (get_state(result), get_reason(result)) == ("cancelled", "requested")
    assert runs.read_text() == "run\n"


def test_only_an_acknowledged_result_is_evicted(make_server, connect):
    server = make_server("--max-store", "2MiB")
    wire, silent_wire = connect(server), connect(server)
    unacknowledged, delivered = wire.submit_all([make_echo_task(b"only copy")] * 2)
    assert silent_wire.call_ok("hello", coalesce=True, acknowledge_results=True).acknowledge_results
    silent_wire.wait(unacknowledged)
    silent_wire.close()
    assert server.cli("await", delivered) == "only copy"

    wire.submit(make_shell_task("head -c 3000000 /dev/zero"))
    wait_until(lambda: "evicted" in wire.call("poll", handle=delivered).message)
    assert wire.wait(unacknowledged).result.output == b"only copy"


def test_idempotent_task_fails_after_crashing_the_server_three_times(make_server, connect):
    server = make_server("--threads", 2, *PLUGIN_FLAGS)
    wire = connect(server)
    for _ in range(2):
        wire.submit_blocking_task(task=make_shell_task("exec sleep 1000"))
    crashing, harmless = wire.submit_all([{"function": "abort_if_input", "input": b"x"},
                                          {"function": "abort_if_input"}])
    server.kill()
    for _ in range(3):
        crashed = subprocess.run(server.get_argv(), env=server.env, cwd=server.directory,
                                 capture_output=True, timeout=TIMEOUT)
        assert crashed.returncode == -signal.SIGABRT

    wire = connect(server.start())
    result = wire.wait(crashing).result
    assert get_state(result) == "failed"
    assert "crashed 3 times while function 'abort_if_input'" in result.message
    assert get_state(wire.wait(harmless)) == "succeeded"
    assert crashing in server.read_log()


def test_sighup_leaves_the_server_running(server, wire):
    handle = wire.submit_blocking_task()
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "SIGHUP" in server.read_log())
    assert get_state(wire.poll(handle)) == "running"


def test_waiting_periodic_task_keeps_a_large_result_out_of_memory(make_server, connect):
    server = make_server()
    wire = connect(server)
    payload = bytes(range(256)) * 200
    handle = wire.submit(make_echo_task(payload, fixed_delay_ms=3_600_000))
    wait_until(lambda: wire.poll(handle).runs == 1)
    assert len(list((server.state_directory / "spool").iterdir())) == 1
    assert wire.call_ok("read_output", handle=handle).output == payload


def test_unread_stdin_of_queued_commands_has_a_limit(make_server, connect):
    server = make_server("--threads", 1, "--max-queued-bytes", "1MiB")
    wire = connect(server)
    blocker = wire.submit_blocking_task()
    handle = wire.submit({"command": {"argv": [b"wc", b"-c"], "live_stdin": True}})
    size = 400_000
    writes = [dict(handle=handle, offset=index * size, data=bytes(size), end=index == 3)
              for index in range(4)]
    call_ids = [wire.start("write_input", **write) for write in writes]
    for call_id in call_ids[2:]:
        refusal = wire.wait_for_reply(call_id)
        assert "--max-queued-bytes" in refusal.message and refusal.retry_after_ms > 0

    wire.call_ok("cancel", handle=blocker)
    assert get_code(wire.wait_for_reply(call_ids[1])) == "OK"
    for write in writes[2:]:
        wire.call_ok("write_input", **write)
    assert wire.wait(handle).result.output == b"%d\n" % (4 * size)


def test_terminated_pools_do_not_count_towards_the_limit(make_server, connect):
    server = make_server()
    wire = connect(server)
    names = [f"job-{index}" for index in range(999)]
    for method in "create_pool", "shutdown", "await_termination":
        field = "name" if method == "create_pool" else "pool"
        call_ids = wire.start_calls([wire.make_call(method, **{field: name}) for name in names])
        assert {get_code(wire.wait_for_reply(call_id)) for call_id in call_ids} == {"OK"}
    wire.call_ok("create_pool", name="before-restart")

    server.stop()
    (server.directory / "farpool.ini").write_text("[pool configured]\nthreads = 1\n")
    server.flags += ["--config", str(server.directory / "farpool.ini")]
    wire = connect(server.start())
    wire.call_ok("invoke", task=make_echo_task() | {"pool": "job-1"})
    wire.call_ok("create_pool", name="after-restart")
    remaining = {pool.name for pool in wire.call_ok("stats").pools}
    assert {"configured", "before-restart", "after-restart", "job-1"} <= remaining
    assert not {"job-0", "job-2"} & remaining


def test_submit_reports_the_handle_if_stdout_cannot_be_written(server):
    with open("/dev/full", "wb") as full_device:
        process = server.cli.popen("submit", "sum", 3, stdout=full_device, stderr=subprocess.PIPE)
        message = process.communicate(timeout=TIMEOUT)[1].decode()
    assert process.returncode == 125
    assert server.cli("await", re.search(r"accepted as (\S+),", message)[1]) == "6"
