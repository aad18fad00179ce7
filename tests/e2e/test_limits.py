"""Each documented limit: success at the limit, and above it an error that names the limit."""
import socket
import struct

import pytest

from harness import SANITIZED, TIMEOUT, wait_until
from wire import (BLOCKING_TASK, ConnectionClosed, Request, get_code, get_state, make_command_task,
                  make_echo_task, make_shell_task)

MIB = 1 << 20
# A sanitizer reserves terabytes of address space, so sanitizer builds run without the limit.
MEMORY_LIMIT_WRAPPER = [] if SANITIZED else ["prlimit", f"--data={512 * MIB}"]


@pytest.fixture
def start_server(make_server, connect):
    """start_server(*flags) returns a server and a Wire; teardown pings on a second connection."""
    other_clients = []

    def start_limited_server(*flags):
        server = make_server("--threads", 2, *flags, wrapper=MEMORY_LIMIT_WRAPPER)
        other_clients.append(connect(server))
        return server, connect(server)
    yield start_limited_server
    for other_client in other_clients:
        other_client.call_ok("ping")


def expect_exhausted(wire, method, **fields):
    return wire.expect_error("RESOURCE_EXHAUSTED", method, **fields)


def test_input_size(start_server):
    server, wire = start_server()
    assert len(wire.call_ok("invoke", task=make_echo_task(bytes(16 * MIB))).output) == 16 * MIB
    for method in "invoke", "submit":
        message = expect_exhausted(wire, method, task=make_echo_task(bytes(16 * MIB + 1)))
        assert "--max-payload of 16MiB" in message


def test_client_refuses_an_oversize_task_before_sending_it(start_server, make_proxy):
    server, _ = start_server("--max-payload", "1MiB")
    proxy, sent_sizes = make_proxy(server), []
    proxy.to_server = lambda data: sent_sizes.append(len(data)) or data
    cli = server.cli.with_env(FARPOOL_SERVER=proxy.url)
    error = cli.expect_failure("call", "echo", "-", input=bytes(MIB + 1))
    assert "--max-payload" in error and sum(sent_sizes) < 1000


def test_result_and_output_size(start_server):
    _, wire = start_server("--max-payload", "1MiB", "--max-output", "2MiB")

    def make_output_task(size):
        return make_command_task("head", "-c", size, "/dev/zero")
    assert len(wire.call_ok("invoke", task=make_output_task(MIB)).output) == MIB
    assert "--max-payload" in wire.call_ok("invoke", task=make_output_task(MIB + 1)).message
    assert get_state(wire.wait(wire.submit(make_output_task(2 * MIB)))) == "succeeded"
    failed = wire.wait(wire.submit(make_output_task(2 * MIB + 1)))
    assert get_state(failed) == "failed" and "--max-output" in failed.result.message


def test_frame_size_is_refused_from_its_header(start_server):
    _, wire = start_server()
    wire.socket.sendall(b"\1" + struct.pack(">Q", 1 << 62) + b"\x80\0\0\1")
    notice = wire.wait_for_final_notice()
    assert get_code(notice) == "RESOURCE_EXHAUSTED" and "--max-payload" in notice.message


def test_calls_per_request(start_server):
    _, wire = start_server()

    def send_pings(count):
        calls = [wire.make_call("ping") for _ in range(count)]
        wire.socket.sendall(wire.encode_frame(Request(calls=calls).SerializeToString()))
        return calls[-1]["id"]
    assert get_code(wire.wait_for_reply(send_pings(4096))) == "OK"
    send_pings(4097)
    assert "limit of 4096" in wire.wait_for_final_notice().message


def test_message_decoding_memory_is_bounded(start_server):
    server, wire = start_server()
    wire.socket.sendall(wire.encode_frame(b"\x0a\x00" * (9 * MIB)))
    assert "too much memory" in wire.wait_for_final_notice().message
    assert SANITIZED or server.read_proc_status("VmHWM") < 200 * 1024


@pytest.mark.parametrize("at_limit, above_limit, expected_text", [
    (make_command_task("true", *[""] * 65535), make_command_task("true", *[""] * 65536), "65536"),
    (make_command_task("true", env=[b"A=1"] * 65535),
     make_command_task("true", env=[b"A=1"] * 65536), "65536"),
    (make_command_task("true", "x" * 131071), make_command_task("true", "x" * 131072), "131071"),
    (make_echo_task(label=b"x" * 1024), make_echo_task(label=b"x" * 1025), "1024"),
    (make_echo_task(retries=10_000), make_echo_task(retries=10_001), "10000"),
], ids=["arguments", "variables", "argument-size", "label", "retries"])
def test_task_field_limits(start_server, at_limit, above_limit, expected_text):
    _, wire = start_server()
    assert get_state(wire.call_ok("invoke", task=at_limit)) == "succeeded"
    assert expected_text in expect_exhausted(wire, "invoke", task=above_limit)


@pytest.mark.parametrize("field, limit", [("key", 256), ("request_id", 64)])
def test_key_size(start_server, field, limit):
    _, wire = start_server()
    wire.submit(make_echo_task(), **{field: b"k" * limit})
    assert str(limit) in expect_exhausted(wire, "submit", task=make_echo_task(),
                                          **{field: b"k" * (limit + 1)})


def test_dependencies(start_server):
    _, wire = start_server()
    handle = wire.submit_blocking_task()
    wire.submit(make_echo_task(after=[handle] * 10_000))
    assert "10000" in expect_exhausted(wire, "submit", task=make_echo_task(after=[handle] * 10_001))


def test_handles_per_await(start_server):
    _, wire = start_server()
    handle = wire.submit_blocking_task()
    await_id = wire.start("await", handles=[handle] * 100_000, any=True)
    assert "100000" in expect_exhausted(wire, "await", handles=[handle] * 100_001)
    wire.call_ok("cancel", handle=handle)
    assert get_state(wire.wait_for_reply(await_id).tasks.tasks[0]) == "cancelled"


def test_calls_in_progress(start_server):
    _, wire = start_server("--max-calls", 10)
    handle = wire.submit_blocking_task()
    ids = wire.start_calls([wire.make_call("await", handles=[handle]) for _ in range(10)])
    assert "--max-calls" in expect_exhausted(wire, "await", handles=[handle])
    assert wire.is_pending(ids[-1])


def test_scheduled_tasks(start_server):
    _, wire = start_server("--max-scheduled", 10)
    delayed_task = make_echo_task(delay_ms=3_600_000)
    handles = wire.submit_all([delayed_task] * 10)
    assert "--max-scheduled" in expect_exhausted(wire, "submit", task=delayed_task)
    wire.call_ok("cancel", handle=handles[0])
    wire.submit(delayed_task)


def test_queued_bytes_count_invokes_and_not_stored_inputs(start_server):
    _, wire = start_server("--max-queued-bytes", "20MiB")
    blockers = [wire.submit_blocking_task(), wire.submit_blocking_task()]
    for _ in range(6):
        wire.submit(make_echo_task(bytes(4 * MIB)))
    invokes = [wire.start("invoke", task=make_echo_task(bytes(4 * MIB))) for _ in range(4)]
    assert "--max-queued-bytes" in expect_exhausted(wire, "invoke",
                                                    task=make_echo_task(bytes(4 * MIB)))
    wire.call_ok("cancel", handle=blockers[0])
    assert {len(wire.wait_for_reply(item).result.output) for item in invokes} == {4 * MIB}
    wire.call_ok("invoke", task=make_echo_task(bytes(4 * MIB)))


def test_connections(start_server, connect):
    server, wire = start_server("--max-connections", 2)
    assert "--max-connections" in server.cli.expect_failure("ping")
    wire.close()
    wait_until(lambda: server.cli.run("ping").returncode == 0)


def test_oldest_handshake_is_closed_above_max_handshakes(start_server):
    server, _ = start_server("--max-handshakes", 5, "--handshake-timeout", "1h")
    idle_sockets = []
    for _ in range(6):
        idle_sockets.append(socket.create_connection(("127.0.0.1", server.port), TIMEOUT))
        assert idle_sockets[-1].recv(8)
    assert idle_sockets[0].recv(1) == b""
    idle_sockets[1].setblocking(False)
    with pytest.raises(BlockingIOError):
        idle_sockets[1].recv(1)
    server.cli("ping")
    for item in idle_sockets:
        item.close()


def test_handshake_timeout(start_server):
    server, _ = start_server("--handshake-timeout", "500ms")
    with socket.create_connection(("127.0.0.1", server.port), TIMEOUT) as idle_socket:
        assert idle_socket.recv(8) and idle_socket.recv(1) == b""


def test_unsent_bytes_per_connection(start_server, connect):
    server, wire = start_server("--max-unsent", "24MiB")
    other = connect(server)
    task = make_shell_task(f"head -c {8 * MIB} /dev/zero")
    ids = wire.start_calls([wire.make_call("invoke", task=task) for _ in range(2)])
    wait_until(lambda: other.get_stats().completed == 2)
    assert {len(wire.wait_for_reply(item).result.output) for item in ids} == {8 * MIB}
    wire.start_calls([wire.make_call("invoke", task=t) for t in [task] * 5 + [BLOCKING_TASK]])
    wait_until(lambda: "--max-unsent" in server.read_log())
    with pytest.raises(ConnectionClosed):
        while True:
            wire.receive()


def test_pools(start_server):
    _, wire = start_server()
    ids = wire.start_calls([
        wire.make_call("create_pool", name=f"p{n}", threads=1) for n in range(999)
    ])
    assert {get_code(wire.wait_for_reply(item)) for item in ids} == {"OK"}
    assert "1000 pools" in expect_exhausted(wire, "create_pool", name="extra")
