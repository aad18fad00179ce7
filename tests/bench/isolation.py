"""The rows that measure latency on one connection while another loads the server."""

import json
import subprocess
import sys

from environment import BENCH_DIRECTORY, Conditions, Environment, Sample, read_proc_status
from rows import Measurement, Metric, Row

MAX_PING_MS = 50
MAX_INVOKE_BESIDE_FLOOD_MS = 5
MEMORY_LIMIT_FLAGS = ("--max-queued-bytes", "8MiB")

# The title of each load of drivers/ping_under_load.py, and the server flags that it needs.
LOADS: dict[str, tuple[str, tuple[object, ...]]] = {
    "await-any": ("400 Awaits of 1,000 finished tasks in a frame", ()),
    "read-output": ("reading 50 MB of spooled output", ()),
    "list-tasks": ("listing finished tasks", ()),
    "forget-output": ("deleting spooled output", ()),
    "keyed-submit": ("keyed submits of 16 MiB", ()),
    "tokens": ("creating and revoking tokens", ()),
    "blocked-log": ("logging to a full stderr pipe", ()),
    "periodic": ("periodic tasks at the memory limit", MEMORY_LIMIT_FLAGS),
    "pending-awaits": ("pending Awaits at the memory limit", MEMORY_LIMIT_FLAGS),
    "live-stdin": ("live stdin at the memory limit", MEMORY_LIMIT_FLAGS),
    "cancel-commands": ("cancelling 500 commands", ("--threads", 500)),
    "many-pools": ("submits with 1,000 pools", ()),
    "repeated-ids": ("pending calls with one call id", ()),
}


def measure_ping(load: str, flags: tuple[object, ...]) -> Measurement:
    def measure(environment: Environment) -> Sample:
        # Nothing reads the pipe, so it fills up.
        stderr = subprocess.PIPE if load == "blocked-log" else None
        server = environment.start_farpoold(*flags, stderr=stderr)
        _, output = environment.run(
            sys.executable, BENCH_DIRECTORY / "drivers" / "ping_under_load.py", load,
            environment.socket_path, environment.slow_read_file)
        environment.require(server.poll() is None, "the server exited")
        sample: Sample = json.loads(output)
        if flags == MEMORY_LIMIT_FLAGS:
            sample["peak_mb"] = read_proc_status(server, "VmHWM") * 1024 / 1e6
        return sample
    return measure


def make_row(name: str, title_suffix: str, conditions: Conditions) -> Row:
    metrics = [Metric("max_ms", f"Ping beside a load{title_suffix}, maximum", "ms", MAX_PING_MS),
               Metric("p99_ms", f"Ping beside a load{title_suffix}, 99th percentile", "ms"),
               Metric("peak_mb", f"Peak memory with an 8 MiB limit{title_suffix}", "MB")]
    systems = {f"farpool, {title}": measure_ping(load, flags)
               for load, (title, flags) in LOADS.items()}
    return Row(name, metrics, systems, conditions, max_repeats=1)


def measure_beside_flood(method: str) -> Measurement:
    def measure(environment: Environment) -> Sample:
        environment.start_farpoold("--threads", 2)
        _, output = environment.run(
            sys.executable, BENCH_DIRECTORY / "drivers" / "flooding_token.py", method,
            environment.build / "bin" / "farpool")
        sample: Sample = json.loads(output)
        return sample
    return measure


QUOTA_ROW = Row(
    "quota-flood",
    [Metric("p99_ms", "Invoke beside a token flooding at --max-running 1, 99th percentile", "ms",
            MAX_INVOKE_BESIDE_FLOOD_MS)],
    {f"farpool, a flood of {method}s": measure_beside_flood(method)
     for method in ("invoke", "submit")}, Conditions(), max_repeats=1)

ROWS = [QUOTA_ROW,
        make_row("ping", "", Conditions()),
        make_row("ping-slow-read", ", 8 ms reads", Conditions(slow_read=True))]
