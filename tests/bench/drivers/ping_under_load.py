"""ping_under_load.py LOAD SOCKET SLOW_READ_FILE: times Ping while a child process runs LOAD.

A load is a generator: the code before its `yield` prepares the server and is not measured."""

import itertools
import json
import multiprocessing
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[2] / "e2e"))
from wire import (BLOCKING_TASK, Request, Wire, get_code, get_state,  # noqa: E402
                  make_command_task, make_echo_task)

LOAD_SECONDS = 2.5  # The load is killed after this time.
PING_TIMEOUT_SECONDS = 3  # A Ping with no reply by then is recorded as this, and ends the sample.
PING_INTERVAL_SECONDS = 0.002
HOUR_MS = 3_600_000
MIB = 1 << 20

Load = Iterator[None]


def encode_calls(wire: Wire, calls: list[dict[str, Any]]) -> bytes:
    return wire.encode_frame(Request(calls=calls).SerializeToString())


def check_replies(wire: Wire, call_ids: list[int]) -> None:
    """Waits for the replies, each of which must be a success or a refusal at a limit."""
    for reply in map(wire.wait_for_reply, call_ids):
        assert get_code(reply) in ("OK", "RESOURCE_EXHAUSTED"), reply


def store_finished_tasks(wire: Wire, tasks: list[dict[str, Any]]) -> list[str]:
    handles = wire.submit_all(tasks)
    finished = wire.call_ok("await", handles=handles, without_output=True).tasks
    assert set(map(get_state, finished)) == {"succeeded"}
    return handles


def make_output_task(size: int) -> dict[str, Any]:
    return make_command_task("head", "-c", size, "/dev/zero")


def await_any(wire: Wire) -> Load:
    handles = store_finished_tasks(wire, [make_echo_task(bytes(10_000))] * 1000)
    calls = [wire.make_call("await", handles=handles, any=True, without_output=True)
             for _ in range(400)]
    frame = encode_calls(wire, calls)
    yield
    while True:
        wire.socket.sendall(frame)
        check_replies(wire, [call["id"] for call in calls])


def read_output(wire: Wire) -> Load:
    size = 50_000_000
    [handle] = store_finished_tasks(wire, [make_output_task(size)])
    generation = wire.call_ok("read_output", handle=handle).generation
    yield
    offset = 0
    while True:
        chunk = wire.call_ok("read_output", handle=handle, generation=generation,
                             output_offset=offset)
        offset = (offset + len(chunk.output)) % size


def list_tasks(wire: Wire) -> Load:
    store_finished_tasks(wire, [make_echo_task(bytes(1000))] * 10_000)
    yield
    cursor = 0
    while True:
        cursor = wire.call_ok("list_tasks", cursor=cursor).next


def forget_output(wire: Wire) -> Load:
    yield
    while True:
        handles = store_finished_tasks(wire, [make_output_task(20_000_000)] * 4)
        check_replies(wire, [wire.start("forget", handle=handle) for handle in handles])


def submit_keyed_tasks(wire: Wire) -> Load:
    task = make_echo_task(bytes(16 * MIB), delay_ms=HOUR_MS)
    yield
    while True:
        wire.submit(task, key=b"key")


def rotate_tokens(wire: Wire) -> Load:
    yield
    for index in itertools.count(1):
        wire.call_ok("create_token", name="token", role="ROLE_CALLER",
                     public_key=index.to_bytes(32, "big"))
        wire.call_ok("revoke_token", name="token")


def log_failures(wire: Wire) -> Load:
    options = {"fixed_delay_ms": 1, "continue_on_failure": True}
    yield
    wire.submit_all([{"function": "sum", "input": b"not a number", "options": options}] * 20)
    time.sleep(2 * LOAD_SECONDS)


def submit_periodic_tasks(wire: Wire) -> Load:
    task = make_echo_task(bytes(60_000), fixed_delay_ms=HOUR_MS)
    yield
    while True:
        check_replies(wire, [wire.start("submit", task=task) for _ in range(20)])


def start_pending_awaits(wire: Wire) -> Load:
    handles = [wire.submit(make_echo_task(delay_ms=HOUR_MS))] * 100_000
    yield
    for _ in range(100):
        wire.start("await", handles=handles)
    time.sleep(2 * LOAD_SECONDS)


def write_live_stdin(wire: Wire) -> Load:
    wire.call_ok("update_pool", name="default", threads=1)
    wire.submit_blocking_task()
    handles = wire.submit_all([{"command": {"argv": [b"cat"], "live_stdin": True}}] * 40)
    yield
    for offset, handle in itertools.product(range(0, 8 * MIB, MIB), handles):
        wire.start("write_input", handle=handle, offset=offset, data=bytes(MIB))
    time.sleep(2 * LOAD_SECONDS)


def cancel_commands(wire: Wire) -> Load:
    handles = wire.submit_all([make_command_task("sh", "-c", "echo; exec sleep 100")] * 500)
    for handle in handles:  # The output shows that the process is running.
        wire.call_ok("read_output", handle=handle, follow=True)
    yield
    wire.start_calls([wire.make_call("cancel", handle=handle) for handle in handles])
    assert set(map(get_state, wire.call_ok("await", handles=handles).tasks)) == {"cancelled"}


def submit_to_last_pool(wire: Wire) -> Load:
    check_replies(wire, wire.start_calls([wire.make_call("create_pool", name=f"pool{index}")
                                          for index in range(999)]))
    calls = [wire.make_call("submit", task=make_echo_task() | {"pool": "pool998"})
             for _ in range(4096)]
    frame = encode_calls(wire, calls)
    yield
    while True:
        wire.socket.sendall(frame)
        check_replies(wire, [call["id"] for call in calls])


def repeat_call_id(wire: Wire) -> Load:
    wire.call_ok("update_pool", name="default", threads=1)
    call = wire.make_call("invoke", task=BLOCKING_TASK)
    frame = encode_calls(wire, [call] * 4096)
    yield
    for _ in range(12):
        wire.socket.sendall(frame)
    wire.call_ok("cancel", call_id=call["id"])
    wire.close()
    time.sleep(1)  # The server now cancels the pending calls.


LOADS = {
    "await-any": await_any, "read-output": read_output, "list-tasks": list_tasks,
    "forget-output": forget_output, "keyed-submit": submit_keyed_tasks, "tokens": rotate_tokens,
    "blocked-log": log_failures, "periodic": submit_periodic_tasks,
    "pending-awaits": start_pending_awaits, "live-stdin": write_live_stdin,
    "cancel-commands": cancel_commands, "many-pools": submit_to_last_pool,
    "repeated-ids": repeat_call_id,
}


def time_pings(wire: Wire, load_process: multiprocessing.process.BaseProcess) -> list[float]:
    """Returns the latencies in seconds, until the load ends or LOAD_SECONDS have passed."""
    wire.socket.settimeout(PING_TIMEOUT_SECONDS)
    latencies: list[float] = []
    deadline = time.perf_counter() + LOAD_SECONDS
    while not latencies or (load_process.is_alive() and time.perf_counter() < deadline):
        start = time.perf_counter()
        try:
            wire.call_ok("ping")
        except TimeoutError:
            return [*latencies, PING_TIMEOUT_SECONDS]
        latencies.append(time.perf_counter() - start)
        time.sleep(PING_INTERVAL_SECONDS)
    return latencies


def main() -> None:
    name, socket_path, slow_read_file = sys.argv[1:]
    server = SimpleNamespace(socket_path=socket_path)
    load_wire, ping_wire = Wire(server), Wire(server)
    load = LOADS[name](load_wire)
    next(load)
    Path(slow_read_file).touch()
    load_process = multiprocessing.get_context("fork").Process(target=next, args=(load, None),
                                                               daemon=True)
    load_process.start()
    load_wire.close()
    latencies = sorted(time_pings(ping_wire, load_process))
    if load_process.exitcode:
        sys.exit(f"the load {name} failed")
    print(json.dumps({"max_ms": latencies[-1] * 1e3,
                      "p99_ms": latencies[len(latencies) * 99 // 100] * 1e3}))


if __name__ == "__main__":
    main()
