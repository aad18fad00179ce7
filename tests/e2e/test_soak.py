"""Checks that resource usage stays bounded under a mixed load, for 20 minutes with --full-scale."""
import os
import random
import subprocess
import time

import pytest

from harness import ROOT, SANITIZED, wait_until
from wire import (BLOCKING_TASK, Wire, get_code, get_state, make_command_task, make_echo_task,
                  make_shell_task)

WORKER = next((ROOT / "docs" / "examples").glob("*.pl"))


def run_round(server, rng):
    wire = Wire(server, server.token_file.read_text())
    tasks = [make_echo_task(rng.randbytes(rng.choice([0, 64, 5000]))) for _ in range(200)]
    tasks += [
        make_echo_task(rng.randbytes(100_000)),
        make_echo_task(delay_ms=2),
        make_shell_task("sleep 9 & echo orphan"),
        make_command_task("head", "-c", 200_000, "/dev/zero"),
        {"function": "work", "input": b"text"},
    ]
    handles = wire.submit_all(tasks)
    handles.append(wire.submit(make_echo_task(after=handles[-3:])))
    invokes = wire.start_calls([wire.make_call("invoke", task=task) for task in tasks])
    endless_tasks = [BLOCKING_TASK, make_command_task("sleep", 9), make_echo_task(fixed_rate_ms=1)]
    for handle in wire.submit_all(endless_tasks):
        wire.call_ok("cancel", handle=handle)
    assert get_state(wire.call_ok("invoke", task=make_command_task("sleep", 9,
                                                                   timeout_ms=2))) == "timed_out"
    assert {get_code(wire.wait_for_reply(call_id)) for call_id in invokes} == {"OK"}
    assert {get_state(task)
            for task in wire.call_ok("await", handles=handles).tasks} == {"succeeded"}
    # These outputs are too large for one reply, so they have not been fetched yet.
    assert server.cli.run("await", *handles[200:204]).returncode == 0
    wire.call_ok("update_pool", name="default", threads=rng.randint(2, 4))
    assert server.cli("run", "--", "cat", input=b"live") == "live"
    wire.start("invoke", task=BLOCKING_TASK)
    wire.close()


def measure_usage(server):
    pid = server.process.pid
    children = subprocess.run(["pgrep", "-c", "-P", str(pid)], capture_output=True).stdout
    disk = subprocess.run(["du", "-sk", server.state_directory],
                          capture_output=True).stdout.split()[0]
    return {
        "memory": server.read_proc_status("RssAnon"),
        "threads": server.read_proc_status("Threads"),
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        "processes": int(children),
        "disk": int(disk)
    }


@pytest.mark.timeout(1500)
def test_resource_usage_is_bounded_under_a_mixed_load(make_server, connect, scale):
    server = make_server("--threads", 4, "--retention", "1m", "--max-store", "32MiB",
                         config=f"[worker work]\nargv = perl {WORKER}\n")
    rng, samples = random.Random(1), []
    deadline = time.monotonic() + scale(0, 20 * 60)
    while len(samples) < 6 or time.monotonic() < deadline:
        run_round(server, rng)
        samples.append(measure_usage(server))
    wire = connect(server)
    wait_until(lambda: wire.call_ok("ping").load == 0)
    third_length = len(samples) // 3
    middle, last = ({name: max(sample[name] for sample in part)
                     for name in samples[0]} for part in (samples[third_length:2 * third_length],
                                                          samples[2 * third_length:]))
    print(len(samples), "rounds; peaks of the middle and last thirds:", middle, last)
    assert last["threads"] <= middle["threads"] + 2
    assert last["processes"] <= middle["processes"] + 4
    assert last["descriptors"] <= middle["descriptors"] + 16
    assert SANITIZED or last["memory"] <= middle["memory"] * 1.1 + 8192
    assert last["disk"] <= 64 * 1024
