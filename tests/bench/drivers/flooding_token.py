"""flooding_token.py METHOD FARPOOL: times one token's Invokes while another floods the server.

The flooding token has --max-running 1, and sends its tasks with METHOD: invoke or submit."""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

sys.path.append(str(Path(__file__).resolve().parents[2] / "e2e"))
from wire import Wire, get_code, make_echo_task  # noqa: E402

SAMPLE_SECONDS = 2.5
INTERVAL_SECONDS = 0.002
BATCH_SIZE = 100
BACKLOG_SIZE = 5000  # of the flood's tasks, before the first measurement
FLOOD_TASK = {"function": "sleep", "input": b"10"}


def create_token(farpool: str, name: str, *quotas: str) -> str:
    return subprocess.check_output(
        [farpool, "token", "create", name, "--role", "caller", *quotas], text=True).strip()


def send_tasks(wire: Wire, method: str, count: int) -> None:
    wire.start_calls([wire.make_call(method, task=FLOOD_TASK) for _ in range(count)])
    wire.call_ok("ping")
    assert all(get_code(reply) == "OK" for reply in wire.replies.values())
    wire.replies.clear()


def flood_server(wire: Wire, method: str) -> None:
    while True:
        send_tasks(wire, method, BATCH_SIZE)
        time.sleep(10 * INTERVAL_SECONDS)


def main() -> None:
    method, farpool = sys.argv[1:]
    server = SimpleNamespace(port=int(os.environ["FARPOOL_SERVER"].rpartition(":")[2]))
    flood_wire = Wire(server, create_token(farpool, "flooding", "--max-running", "1"))
    timed_wire = Wire(server, create_token(farpool, "timed"))
    send_tasks(flood_wire, method, BACKLOG_SIZE)
    flood = multiprocessing.get_context("fork").Process(
        target=flood_server, args=(flood_wire, method), daemon=True)
    flood.start()
    latencies = []
    deadline = time.perf_counter() + SAMPLE_SECONDS
    while (start := time.perf_counter()) < deadline:
        timed_wire.call_ok("invoke", task=make_echo_task())
        latencies.append(time.perf_counter() - start)
        time.sleep(INTERVAL_SECONDS)
    if not flood.is_alive():
        sys.exit("the flood failed")
    print(json.dumps({"p99_ms": sorted(latencies)[len(latencies) * 99 // 100] * 1e3}))


if __name__ == "__main__":
    main()
