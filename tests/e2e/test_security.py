"""Encryption, tokens and roles."""
import os
import re
import socket
import stat

import pytest

from harness import TIMEOUT, wait_until
from wire import (BLOCKING_TASK, GREETING, PROTO, ConnectionClosed, Request, get_code, get_state,
                  make_command_task, make_echo_task, make_shell_task)

METHODS = {re.sub(r"\B([A-Z])", r"_\1", method.name).lower()
           for method in PROTO.services_by_name["Farpool"].methods}
VIEWER_METHODS = {"hello", "ping", "list_functions", "stats", "acknowledge"}
CALLER_METHODS = VIEWER_METHODS | {
    "submit", "invoke", "poll", "await", "cancel", "read_output", "write_input", "list_tasks",
    "forget"
}
ADMIN_METHODS = CALLER_METHODS | {
    "create_pool", "update_pool", "shutdown", "shutdown_now", "await_termination", "create_token",
    "update_token", "list_tokens", "revoke_token"
}


@pytest.fixture
def connect_as(server, connect):
    return lambda name, role: connect(server, server.cli("token", "create", name, "--role", role))


def read_until_closed(connection):
    with connection:
        try:
            while connection.recv(1 << 16):
                pass
        except ConnectionResetError:
            pass


def test_no_payload_or_key_is_readable_in_the_tcp_bytes(server, make_proxy):
    proxy, captured = make_proxy(server), []
    proxy.to_server = proxy.to_client = lambda data: captured.append(data) or data
    secret = "a very recognizable payload"
    assert server.cli.with_env(FARPOOL_SERVER=proxy.url)("call", "echo", secret) == secret
    traffic = b"".join(captured)
    assert len(traffic) > 2 * len(secret)
    assert b"recognizable" not in traffic and b"echo" not in traffic and b"admin" not in traffic
    assert server.token_file.read_text().strip() not in server.read_log()


def test_replayed_connection_runs_nothing(server, wire, make_proxy):
    proxy, recording = make_proxy(server), []
    proxy.to_server = lambda data: recording.append(data) or data
    server.cli.with_env(FARPOOL_SERVER=proxy.url)("call", "echo", "once")
    replay = socket.create_connection(("127.0.0.1", server.port), TIMEOUT)
    replay.sendall(b"".join(recording))
    read_until_closed(replay)
    assert wire.get_stats().completed == 1


def flip_bit(frame, offset):
    return frame[:offset] + bytes([frame[offset] ^ 1]) + frame[offset + 1:]


@pytest.mark.parametrize("corrupt_frame, run_count", [
    (lambda frame: flip_bit(frame, 11), 0),
    (lambda frame: flip_bit(frame, 20), 0),
    (lambda frame: flip_bit(frame, len(frame) - 1), 0),
    (lambda frame: frame[:7] + bytes([frame[7] - 1]) + frame[8:-1], 0),
    (lambda frame: frame + frame, 1),
], ids=["id", "body", "tag", "shortened", "repeated"])
def test_altered_frame_runs_nothing_and_closes_the_connection(server, wire, connect, corrupt_frame,
                                                              run_count):
    client = connect(server, server.token_file.read_text())
    call = client.make_call("submit", task=make_echo_task())
    client.socket.sendall(
        corrupt_frame(client.encode_frame(Request(calls=[call]).SerializeToString())))
    assert "altered" in client.wait_for_final_notice().message
    assert wire.submit(make_echo_task()).endswith(f"-{run_count + 1}")


def test_truncated_stream_runs_nothing(server, wire, connect):
    client = connect(server, server.token_file.read_text())
    call = client.make_call("submit", task=make_echo_task())
    client.socket.sendall(client.encode_frame(Request(calls=[call]).SerializeToString())[:-1])
    client.socket.shutdown(socket.SHUT_WR)
    with pytest.raises(ConnectionClosed):
        client.receive()
    assert wire.submit(make_echo_task()).endswith("-1")


def test_plain_text_over_tcp_runs_nothing(server, wire):
    body = Request(calls=[{"id": 1, "submit": {"task": make_echo_task()}}]).SerializeToString()
    unauthorized = socket.create_connection(("127.0.0.1", server.port), TIMEOUT)
    unauthorized.sendall(GREETING + (len(body) + 4).to_bytes(8, "big") + b"\x80\0\0\1" + body)
    read_until_closed(unauthorized)
    assert wire.submit(make_echo_task()).endswith("-1")


def test_missing_wrong_damaged_or_revoked_token_is_a_clear_error(server, make_server, wire):
    def get_error_for_token(token):
        return server.cli.with_env(FARPOOL_TOKEN_FILE=None,
                                   FARPOOL_TOKEN=token).expect_failure("call", "echo")
    revoked = server.cli("token", "create", "gone", "--role", "admin")
    server.cli("token", "revoke", "gone")
    assert "FARPOOL_TOKEN" in get_error_for_token(None)
    assert "different server" in get_error_for_token(make_server().token_file.read_text())
    assert "damaged" in get_error_for_token(revoked[:-3])
    assert "revoked" in get_error_for_token(revoked) and revoked not in get_error_for_token(revoked)
    assert wire.get_stats().completed == 0


def test_revoking_a_token_closes_its_connections_and_cancels_its_invokes(wire, connect_as):
    caller = connect_as("revoked", "caller")
    caller.start("invoke", task=BLOCKING_TASK)
    wait_until(lambda: wire.get_stats().active == 1)
    wire.call_ok("revoke_token", name="revoked")
    assert get_code(caller.wait_for_final_notice()) == "UNAUTHENTICATED"
    caller.start("submit", task=make_echo_task())
    with pytest.raises(ConnectionClosed):
        caller.receive()
    wait_until(lambda: wire.get_stats().active == 0)
    assert wire.submit(make_echo_task()).endswith("-1")


def test_socket_and_the_token_are_private(server):
    for path in server.socket_path, server.token_file:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.skipif(os.geteuid() != 0, reason="seteuid requires root")
def test_another_user_is_rejected_even_if_the_socket_is_world_writable(
        server, connect, temp_directory):
    for path in temp_directory, server.directory, server.socket_path:
        path.chmod(0o777)
    os.seteuid(65534)
    try:
        unauthorized = connect(server, hello=False)
    finally:
        os.seteuid(0)
    assert get_code(unauthorized.wait_for_final_notice()) == "PERMISSION_DENIED"


def test_every_method_has_a_role_and_a_call():
    oneof = PROTO.message_types_by_name["Call"].oneofs_by_name["method"]
    assert METHODS == ADMIN_METHODS == {field.name for field in oneof.fields}


@pytest.mark.parametrize("role, allowed", [("viewer", VIEWER_METHODS), ("caller", CALLER_METHODS),
                                           ("admin", ADMIN_METHODS)])
def test_every_method_against_every_role(wire, connect_as, role, allowed):
    client = connect_as("user", role)
    for method in sorted(METHODS):
        arguments = {"pool": "none"} if "shutdown" in method or "termination" in method else {}
        outcome = get_code(client.call(method, **arguments))
        assert outcome != "UNIMPLEMENTED", method
        assert (outcome != "PERMISSION_DENIED") == (method in allowed), method


def test_only_an_admin_sends_a_command(connect_as, temp_directory):
    caller = connect_as("user", "caller")
    for method in "invoke", "submit":
        caller.expect_error("PERMISSION_DENIED", method,
                            task=make_command_task("touch", temp_directory / "ran"))
        caller.expect_error("PERMISSION_DENIED", method, task={"function": "python"})
    assert not (temp_directory / "ran").exists()


def test_caller_cannot_access_another_callers_task(wire, connect_as):
    first, second = connect_as("first", "caller"), connect_as("second", "caller")
    finished = first.submit(make_echo_task(b"private"))
    first.wait(finished)
    running = first.submit_blocking_task()
    for handle in finished, running:
        for method in "poll", "cancel", "read_output", "write_input", "forget":
            second.expect_error("NOT_FOUND", method, handle=handle)
        second.expect_error("NOT_FOUND", "await", handles=[handle])
        second.expect_error("NOT_FOUND", "submit", task=make_echo_task(after=[handle]))
    assert not second.call_ok("list_tasks").tasks
    assert not second.get_stats().running and not connect_as("third", "viewer").get_stats().running
    assert [task.handle for task in first.get_stats().running] == [running]
    assert get_state(wire.poll(running)) == "running"
    assert wire.poll(finished).details.owner == "first"


@pytest.mark.parametrize("field", ["key", "request_id"])
def test_callers_keys_do_not_collide(wire, connect_as, field):
    clients = [wire, connect_as("first", "caller"), connect_as("second", "caller")]
    handles = [
        c.submit(make_echo_task(b"%d" % i), **{field: b"same"}) for i, c in enumerate(clients)
    ]
    assert [c.wait(h).result.output for c, h in zip(clients, handles)] == [b"0", b"1", b"2"]


def test_task_environment_contains_no_token(make_server, connect):
    server = make_server(env={"FARPOOL_TOKEN": "fp1_secret"})
    environment = connect(server).call_ok("invoke", task=make_shell_task("env")).output
    assert b"PATH=" in environment and b"fp1_" not in environment
