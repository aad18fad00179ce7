"""A client that has only the .proto of release 0.1.0 can call every method."""
import pytest

from generate_state import make_echo_task
from released_protocol import (RELEASE, ROOT, TIMEOUT, Connection, Request, convert_to_dict,
                               load_descriptor, make_shell_task, wait_until)

BLOCKING_TASK = {"function": "sleep", "input": b"3600000"}


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture(params=["tcp", "ipc"])
def client(request, server):
    """Over TCP it coalesces replies. Over the UNIX socket it is a plain REQ client."""
    if request.param == "ipc":
        return Connection(server)
    connection = server.connect_as_admin()
    connection.call_method("hello", coalesce=True)
    return connection


def list_definitions(descriptor):
    """Returns every field, enum value and method of a file, without the comments."""
    return {(message.name, field.name, field.number, field.type, field.type_name, field.label,
             field.HasField("oneof_index") and message.oneof_decl[field.oneof_index].name)
            for message in descriptor.message_type for field in message.field} | {
        (enum.name, value.name, value.number)
        for enum in descriptor.enum_type for value in enum.value} | {
        (service.name, method.name, method.input_type, method.output_type)
        for service in descriptor.service for method in service.method}


def test_the_current_proto_keeps_every_released_definition():
    released = list_definitions(load_descriptor(RELEASE / "farpool.proto"))
    current = list_definitions(load_descriptor(ROOT / "proto" / "farpool" / "v1" / "farpool.proto"))
    assert released and not released - current


def test_every_released_method_is_called_in_this_file():
    source = (RELEASE.parent / "test_released_protocol.py").read_text()
    call_type = Request.DESCRIPTOR.fields_by_name["calls"].message_type
    methods = [field.name for field in call_type.oneofs_by_name["method"].fields]
    assert [method for method in methods if f'call_method("{method}"' not in source] == []


def test_server_information(client):
    info = client.call_method("ping")
    assert convert_to_dict(info).items() >= {
        "role": "ROLE_ADMIN", "accepting": True, "threads": 2, "max_payload": "16777216"}.items()
    assert len(info.public_key) == 32
    assert client.submit_task(make_echo_task(b"")).rpartition("-")[0] == info.store_id
    functions = {each.name: each for each in client.call_method("list_functions").functions}
    assert (functions["sum"].kind, functions["sum"].idempotent) == ("builtin", True)


def test_heartbeats_are_frames_with_an_empty_body(server):
    client = server.connect_as_admin()
    client.call_method("hello", coalesce=True, heartbeat_ms=500)
    client.send_frame(b"")
    assert client.receive_frame() == b""


def test_invoke(client):
    payload = bytes(range(256)) * 600  # three Noise messages
    assert client.call_method("invoke", task=make_echo_task(payload)).output == payload
    result = client.call_method("invoke", task=make_shell_task("echo a; echo b >&2; exit 3"))
    assert (result.output, result.log, result.exit_code) == (b"a\n", b"b\n", 3)
    assert convert_to_dict(result).items() >= {"state": "STATE_FAILED",
                                               "reason": "REASON_EXIT_CODE"}.items()
    assert client.get_error_code("invoke", task={"function": "missing"}) == "NOT_FOUND"
    assert client.get_error_code("invoke", deadline_ms=10,
                                 task=BLOCKING_TASK) == "DEADLINE_EXCEEDED"


def test_task_lifecycle(client):
    submission = {"task": make_echo_task(b"text", label=b"label"), "request_id": b"request-1"}
    handle = client.call_method("submit", **submission).handle
    assert client.submit_task(**submission, existing_only=True) == handle
    blocked_handle = client.submit_task(BLOCKING_TASK)
    tasks = client.call_method("await", handles=[blocked_handle, handle], any=True).tasks
    assert [(task.handle, task.result.output) for task in tasks] == [(handle, b"text")]

    info = client.call_method("poll", handle=handle)
    assert (info.details.function, info.details.label, info.attempts) == ("echo", b"label", 1)
    assert 0 < info.submitted_us <= info.started_us <= info.finished_us
    tasks = client.call_method("list_tasks", state="STATE_SUCCEEDED").tasks
    assert [task.handle for task in tasks] == [handle]

    client.call_method("cancel", handle=blocked_handle)
    assert convert_to_dict(client.await_task(blocked_handle).result).items() >= {
        "state": "STATE_CANCELLED", "reason": "REASON_REQUESTED"}.items()
    client.call_method("forget", handle=handle)
    assert client.get_error_code("poll", handle=handle) == "OUT_OF_RANGE"


def test_live_input_and_large_output(client):
    payload = bytes(range(256)) * 600
    handle = client.submit_task({"command": {"argv": [b"cat"], "live_stdin": True}})
    client.call_method("write_input", handle=handle, data=b"first")
    assert client.call_method("read_output", handle=handle, follow=True).output == b"first"
    client.call_method("write_input", handle=handle, offset=5, data=payload, end=True)
    assert client.await_task(handle).result.omitted_bytes == 5 + len(payload)
    assert client.read_output(handle) == (b"first" + payload, b"")


def test_pool_lifecycle(client):
    client.call_method("create_pool", name="batch", threads=1, queue=5)
    assert client.call_method("update_pool", name="batch", queue=1).settings.queue == 1
    task = BLOCKING_TASK | {"pool": "batch"}
    running_handle = client.submit_task(task)
    wait_until(lambda: client.get_state(running_handle) == "STATE_RUNNING")
    queued_handle = client.submit_task(task)
    reply = client.send_call("submit", task=task)
    assert convert_to_dict(reply).items() >= {
        "code": "RESOURCE_EXHAUSTED", "transient": True, "never_started": True}.items()
    stats = client.call_method("stats", pool="batch").pools[0]
    assert (stats.state, stats.active, stats.queued, stats.rejected) == ("running", 1, 1, 1)

    drained = client.call_method("shutdown_now", pool="batch")
    assert [f"{drained.store_id}-{number}" for number in drained.numbers] == [queued_handle]
    client.call_method("await_termination", pool="batch")
    assert client.get_state(running_handle) == "STATE_CANCELLED"


def test_token_lifecycle(client):
    client.call_method("create_token", name="team", role="ROLE_CALLER", public_key=b"\x09" * 32)
    tokens = client.call_method("list_tokens").tokens
    assert [(token.name, token.role) for token in tokens] == [("admin", 3), ("team", 2)]
    client.call_method("revoke_token", name="team")
    assert client.get_error_code("revoke_token", name="team") == "NOT_FOUND"


def test_shutdown(server):
    server.connect_as_admin().call_method("shutdown")
    server.resources.close()
    assert server.process.wait(TIMEOUT) == 0
