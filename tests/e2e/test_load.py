"""Many connections, stalled and reset connections, and resource exhaustion."""
import os
import random
import re
import resource
import socket
import struct
import time
from pathlib import Path

import pytest

from harness import BUILD, SANITIZED, TIMEOUT, wait_until
from wire import (BLOCKING_TASK, ConnectionClosed, Request, get_code, get_reason, get_state,
                  make_command_task, make_echo_task, make_shell_task)

MIB = 1 << 20
OUT_OF_MEMORY = re.compile("out of memory|cannot allocate", re.IGNORECASE)


def count_descriptors(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


def get_cpu_nanoseconds(server):
    return sum(int(path.read_text().split()[0])
               for path in Path(f"/proc/{server.process.pid}/task").glob("*/schedstat"))


def test_thousands_of_connections_are_served_without_leaks(server, wire, connect):
    count = 500 if SANITIZED else 5000
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    count = min(count, hard_limit - 100)
    wire.call_ok("await", handles=wire.submit_all([make_echo_task()] * 50))
    before = count_descriptors(server), server.read_proc_status("Threads")
    clients = [connect(server) for _ in range(count)]
    calls = [
        client.start("invoke", task=make_echo_task(b"%d" % n)) for n, client in enumerate(clients)
    ]
    for n, (client, call) in enumerate(zip(clients, calls)):
        assert client.wait_for_reply(call).result.output == b"%d" % n
    assert server.read_proc_status("Threads") == before[1]
    for client in clients:
        client.close()
    wait_until(lambda: count_descriptors(server) == before[0], "the descriptors to close")


def test_client_that_never_reads_is_throttled_then_disconnected(server, wire, connect):
    non_reader = connect(server)
    non_reader.call_ok("hello", coalesce=True, heartbeat_ms=400)
    call = non_reader.make_call("invoke", task=make_echo_task(bytes(MIB)))
    frame = non_reader.encode_frame(Request(calls=[call]).SerializeToString())
    non_reader.socket.settimeout(0.2)
    with pytest.raises((TimeoutError, BrokenPipeError)):
        for _ in range(500):
            non_reader.socket.sendall(frame)
    assert wire.call_ok("invoke", task=make_echo_task(b"served")).output == b"served"
    assert wire.get_stats().completed < 250
    wait_until(lambda: "stopped reading" in server.read_log())


def test_connection_reset_at_any_point_leaks_nothing(server, wire, connect):
    token, rng = server.token_file.read_text(), random.Random(7)
    wire.submit(make_echo_task())
    before = count_descriptors(server)
    for _ in range(100):
        if rng.random() < 0.5:
            raw_socket = socket.create_connection(("127.0.0.1", server.port), TIMEOUT)
            raw_socket.sendall(
                b"\0SP\0\0\x30\0\0\0\0\0\0\0\0\0\x34\x80\0\0\1abc"[:rng.randrange(23)])
            client = raw_socket
        else:
            client = connect(server, token)
            raw_socket = client.socket
            client.start_calls([
                client.make_call("invoke", task=t) for t in (BLOCKING_TASK, make_echo_task())
            ])
        raw_socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()
    wait_until(lambda: count_descriptors(server) == before and wire.call_ok("ping").load == 0)


def test_server_recovers_from_descriptor_exhaustion(make_server, connect):
    server = make_server(wrapper=["prlimit", "--nofile=64:64"])
    wire = connect(server)
    connections = [socket.create_connection(("127.0.0.1", server.port), TIMEOUT) for _ in range(80)]
    wait_until(lambda: count_descriptors(server) == 64)
    assert "Too many open files" in wire.call_ok("invoke", task=make_command_task("true")).message
    for connection in connections:
        connection.close()
    wait_until(lambda: server.cli.run("run", "-n", "--", "true").returncode == 0)


@pytest.fixture
def server_with_faults(make_server, temp_directory):
    """Returns a server with fault_injector.c preloaded, and a function that sets its faults."""
    if SANITIZED:
        pytest.skip("a sanitizer already interposes malloc and pthread_create")
    settings_file = temp_directory / "fault_injector"
    settings_file.write_bytes(b"\0\0")
    env = {
        "LD_PRELOAD": str(BUILD / "tests" / "fault_injector.so"),
        "FAULT_INJECTOR_FILE": str(settings_file)
    }

    def inject_faults(fail_thread_creation=False, allocation_failure_period=0):
        with open(settings_file, "r+b") as file:
            file.write(bytes([fail_thread_creation, allocation_failure_period]))
    return make_server("--threads", 2, env=env), inject_faults


def test_task_is_refused_while_no_thread_can_start(server_with_faults, connect):
    server, inject_faults = server_with_faults
    wire = connect(server)
    inject_faults(fail_thread_creation=True)
    reply = wire.call("submit", task=make_echo_task())
    assert "cannot start a thread" in reply.message and reply.never_started and reply.transient
    delayed = wire.submit(make_echo_task(delay_ms=1))
    wire.expect_error("DEADLINE_EXCEEDED", "await", handles=[delayed], deadline_ms=50)
    inject_faults()
    assert get_state(wire.wait(delayed)) == "succeeded"


def check_success_or_out_of_memory(result):
    if get_state(result) == "succeeded":
        assert result.output in (b"a", bytes(5000), b"x", b"a\n")
    else:
        assert (get_state(result), get_reason(result)) == ("failed", "error"), result
        assert OUT_OF_MEMORY.search(result.message), result


def test_failing_allocations_lose_no_acknowledged_task(server_with_faults, connect):
    server, inject_faults = server_with_faults
    tasks = [
        make_echo_task(b"a"),
        make_echo_task(bytes(5000)),
        make_echo_task(delay_ms=1, timeout_ms=9000),
        make_shell_task("echo a")
    ]
    handles, failure_count, wire = [], 0, None
    for period in range(5, 255, 12):
        inject_faults()
        wire = wire or connect(server)
        polled_handle = wait_until(lambda: wire.call("submit", task=make_echo_task()).task.handle,
                                   "the store to recover")
        inject_faults(allocation_failure_period=period)
        try:
            calls = [wire.make_call(m, task=t) for t in tasks for m in ("submit", "invoke")]
            calls += [wire.make_call("stats"), wire.make_call("poll", handle=polled_handle)]
            for reply in map(wire.wait_for_reply, wire.start_calls(calls)):
                if get_code(reply) != "OK":
                    if get_code(reply) == "INTERNAL":  # an idempotent task outran its insert
                        assert "the task started" in reply.message and not reply.never_started
                    else:
                        assert get_code(reply) in ("RESOURCE_EXHAUSTED", "UNAVAILABLE"), reply
                    assert OUT_OF_MEMORY.search(reply.message), reply
                    failure_count += 1
                elif reply.HasField("result"):
                    check_success_or_out_of_memory(reply.result)
                elif reply.task.handle not in ("", polled_handle):
                    handles.append(reply.task.handle)
        except (ConnectionClosed, BrokenPipeError):
            failure_count += 1
            wire = None
    inject_faults()
    assert failure_count > 0
    results = [task.result for task in connect(server).call_ok("await", handles=handles).tasks]
    for result in results:
        check_success_or_out_of_memory(result)
    assert sum(get_state(result) == "succeeded" for result in results) > len(results) / 2


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has a timer thread")
def test_idle_server_uses_no_cpu(server, wire):
    wire.wait(wire.submit(make_command_task("true")))
    wire.submit(make_echo_task(delay_ms=3_600_000))

    def is_idle_for_interval():
        before = get_cpu_nanoseconds(server)
        time.sleep(0.5)
        return get_cpu_nanoseconds(server) == before
    wait_until(is_idle_for_interval, "half a second with no CPU time")
