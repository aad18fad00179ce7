"""The wire protocol, tested with independent client implementations."""
import os
import subprocess

import pytest

from harness import TIMEOUT, wait_until
from wire import (BLOCKING_TASK, PROTOC, ConnectionClosed, Request, Response, get_code, get_reason,
                  get_state, make_command_task, make_echo_task, make_shell_task)


def test_nngcat_and_protoc_make_a_call(server, temp_directory):
    text = b'calls { id: 1 invoke { task { function: "sum" input: "100" } } }'
    (temp_directory / "call.bin").write_bytes(
        subprocess.check_output([*PROTOC, "--encode=farpool.v1.Request"], input=text))
    response = subprocess.check_output([
        "nngcat", "--req", "--dial", server.ipc_url, "--file", temp_directory / "call.bin", "--raw"
    ], timeout=TIMEOUT)
    decoded = subprocess.check_output([*PROTOC, "--decode=farpool.v1.Response"], input=response)
    assert b'output: "5050"' in decoded and b"id: 1" in decoded


@pytest.mark.parametrize("size", [0, 1, 65_490, 65_519, 65_520, 2 * 65_519, 300_000])
def test_independent_noise_client_round_trips_a_payload(server, connect, size):
    payload = os.urandom(size)
    wire = connect(server, server.token_file.read_text())
    assert wire.call_ok("invoke", task=make_echo_task(payload)).output == payload


def test_plain_nng_client_gets_one_response_with_its_route(server, connect):
    wire = connect(server, hello=False)
    route = b"\0\0\0\7" + b"\x80\0\0\x09"
    calls = [wire.make_call("invoke", task={"function": "sleep", "input": b"30"}),
             wire.make_call("ping")]
    wire.socket.sendall(wire.encode_frame(Request(calls=calls).SerializeToString(), route))
    response_route, body = wire.read_frame()
    assert response_route == route
    assert sorted(reply.id for reply in Response.FromString(body).replies) == [1, 2]


def test_resent_frame_does_not_run_again_while_the_first_is_in_progress(
        server, connect, temp_directory, latch):
    wire = connect(server, hello=False)
    task = make_shell_task(f'echo ran >> {temp_directory}/runs; exec "$@"', "sh", *latch.command)
    frame = wire.encode_frame(
        Request(calls=[wire.make_call("invoke", task=task)]).SerializeToString())
    ping = wire.encode_frame(
        Request(calls=[wire.make_call("ping")]).SerializeToString(), b"\x80\0\0\2")
    wire.socket.sendall(frame + frame + ping)
    wire.wait_for_reply(2)
    latch.release()
    assert get_state(wire.wait_for_reply(1).result) == "succeeded"
    assert connect(server).get_stats().completed == 1
    assert (temp_directory / "runs").read_text() == "ran\n"


def test_frame_may_arrive_a_byte_at_a_time(server, connect):
    wire = connect(server, server.token_file.read_text())
    call = wire.make_call("invoke", task=make_echo_task(b"slow"))
    for byte in wire.encode_frame(Request(calls=[call]).SerializeToString()):
        wire.socket.sendall(bytes([byte]))
    assert wire.wait_for_reply(call["id"]).result.output == b"slow"


def test_await_deadline_does_not_cancel_the_task(wire):
    handle = wire.submit_blocking_task()
    wire.expect_error("DEADLINE_EXCEEDED", "await", handles=[handle], deadline_ms=20)
    assert get_state(wire.poll(handle)) == "running"


def test_deadline_cancels_an_invoke(wire):
    wire.expect_error("DEADLINE_EXCEEDED", "invoke", task=BLOCKING_TASK, deadline_ms=20)
    wait_until(lambda: wire.get_stats().cancelled == 1 and wire.get_stats().active == 0)


def test_closed_connection_cancels_its_invokes_and_not_its_submits(server, wire, connect):
    other = connect(server)
    handle = other.submit_blocking_task()
    other.start_calls([other.make_call("invoke", task=BLOCKING_TASK) for _ in range(3)])
    wait_until(lambda: wire.get_stats().active == 2 and wire.get_stats().queued == 2)
    other.close()
    wait_until(lambda: wire.get_stats().cancelled == 3)
    assert get_state(wire.poll(handle)) == "running"


def test_invoke_is_cancelled_by_its_call_id(wire):
    invoke = wire.start("invoke", task=BLOCKING_TASK)
    wire.call_ok("cancel", call_id=invoke)
    result = wire.wait_for_reply(invoke).result
    assert (get_state(result), get_reason(result)) == ("cancelled", "requested")


def test_heartbeats_are_sent_and_an_idle_client_is_disconnected(server, connect):
    wire = connect(server, hello=False)
    wire.start("hello", coalesce=True, heartbeat_ms=100)
    bodies = []
    with pytest.raises(ConnectionClosed):
        while True:
            bodies.append(wire.read_frame()[1])
    assert b"" in bodies


def test_ten_thousand_pending_awaits_use_no_thread(server, wire):
    handle = wire.submit_blocking_task()
    threads = server.read_proc_status("Threads")
    ids = wire.start_calls([wire.make_call("await", handles=[handle]) for _ in range(10_000)])
    assert wire.is_pending(ids[-1])
    assert server.read_proc_status("Threads") == threads
    wire.call_ok("cancel", handle=handle)
    assert {get_state(wire.wait_for_reply(call_id).tasks.tasks[0])
            for call_id in ids} == {"cancelled"}


def test_await_returns_all_in_order_or_the_first_finished(wire, latch):
    blocked = wire.submit(make_command_task(*latch.command))
    finished = wire.submit(make_echo_task(b"quick"))
    assert [t.handle for t in wire.call_ok("await", handles=[blocked, finished], any=True).tasks
            ] == [finished]
    await_id = wire.start("await", handles=[blocked, finished, blocked])
    assert wire.is_pending(await_id)
    latch.release()
    tasks = wire.wait_for_reply(await_id).tasks.tasks
    assert [(t.handle, t.result.output) for t in tasks] == [(blocked, b""), (finished, b"quick"),
                                                            (blocked, b"")]


def test_result_can_be_fetched_again_on_another_connection(server, wire, connect):
    handle = wire.submit(make_echo_task(b"kept"))
    assert [connect(server).wait(handle).result.output for _ in range(2)] == [b"kept"] * 2


def test_unknown_handle_and_an_expired_one_are_different_errors(wire):
    handle = wire.submit(make_echo_task())
    wire.wait(handle)
    wire.call_ok("forget", handle=handle)
    wire.expect_error("OUT_OF_RANGE", "poll", handle=handle)
    assert "unknown handle" in wire.expect_error("NOT_FOUND", "poll", handle=handle + "00")
    assert "unknown handle" in wire.expect_error("NOT_FOUND", "await", handles=["other-1"])
    wire.expect_error("INVALID_ARGUMENT", "poll", handle="nonsense")


def test_large_output_is_omitted_and_read_in_chunks(wire):
    payload = os.urandom(1_200_000)
    handle = wire.submit(make_echo_task(payload))
    assert wire.wait(handle).result.omitted_bytes == len(payload)
    received, chunk = b"", wire.call_ok("read_output", handle=handle)
    while chunk.more:
        received += chunk.output
        chunk = wire.call_ok("read_output", handle=handle, generation=chunk.generation,
                             output_offset=len(received))
    assert received + chunk.output == payload and get_state(chunk.ended) == "succeeded"


def test_resent_write_reaches_stdin_once(wire):
    handle = wire.submit({"command": {"argv": [b"cat"], "live_stdin": True}})
    for offset, data in [(0, b"abc"), (0, b"abc"), (2, b"cde")]:
        wire.call_ok("write_input", handle=handle, offset=offset, data=data)
    wire.expect_error("INVALID_ARGUMENT", "write_input", handle=handle, offset=9, data=b"gap")
    wire.call_ok("write_input", handle=handle, offset=5, end=True)
    assert wire.wait(handle).result.output == b"abcde"
    wire.expect_error("FAILED_PRECONDITION", "write_input", handle=handle, offset=5, data=b"late")


def test_tasks_are_listed_in_pages_and_by_their_live_state(wire):
    running = wire.submit_blocking_task()
    handles = wire.submit_all([make_echo_task()] * 1500)
    wire.call_ok("await", handles=handles)
    listed, cursor = [], 0
    while True:
        page = wire.call_ok("list_tasks", cursor=cursor)
        listed += [task.handle for task in page.tasks]
        if not (cursor := page.next):
            break
    assert listed == [running, *handles]
    [task] = wire.call_ok("list_tasks", state="STATE_RUNNING").tasks
    assert (task.handle, task.details.function) == (running, "sleep")


@pytest.mark.parametrize("task, expected, expected_text", [
    (None, "INVALID_ARGUMENT", "no task"),
    ({"function": "nope"}, "NOT_FOUND", "nope"),
    (make_echo_task() | {"pool": "nope"}, "NOT_FOUND", "no pool 'nope'"),
    (make_echo_task(label=b"\xff"), "INVALID_ARGUMENT", "UTF-8"),
    (make_echo_task(fixed_rate_ms=1, fixed_delay_ms=1), "INVALID_ARGUMENT", "not both"),
    (make_echo_task(fixed_rate_ms=1), "INVALID_ARGUMENT", "submit it"),
    (make_echo_task(after=["zz-1"]), "NOT_FOUND", "unknown handle"),
    ({"command": {"argv": [b"cat"], "live_stdin": True}}, "INVALID_ARGUMENT", "live stdin"),
])
def test_invalid_task_is_rejected_with_the_cause(wire, task, expected, expected_text):
    reply = wire.call("invoke", task=task)
    assert (get_code(reply), reply.never_started) == (expected, True)
    assert expected_text in reply.message


def test_unknown_method_fails_only_its_call(wire):
    wire.socket.sendall(wire.encode_frame(b"\x0a\x05\x08\x63\xfa\x07\x00"))  # id 99, field 127
    assert get_code(wire.wait_for_reply(99)) == "UNIMPLEMENTED"
    wire.call_ok("ping")


def test_malformed_protobuf_gets_a_final_notice(server, wire, connect):
    invalid_client = connect(server, hello=False)
    invalid_client.socket.sendall(invalid_client.encode_frame(b"\xff\xff\xff"))
    assert "not a farpool.v1.Request" in invalid_client.wait_for_final_notice().message
    wire.call_ok("ping")
