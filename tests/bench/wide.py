"""The rows that vary size and conditions, to detect superlinear costs."""

import json
import time
from dataclasses import replace

from headline import DURABLE, PIPELINED, ROUND_TRIP, WINDOW
from environment import CPU_COUNT, Conditions, Environment, Sample, read_proc_status
from rows import Measurement, Metric, Row, measure_c_client, measure_python_client

PAYLOADS = {"empty": 0, "64 B": 64, "4 KiB": 1 << 12, "64 KiB": 1 << 16, "1 MiB": 1 << 20,
            "16 MiB": 1 << 24}
TASK_SECONDS = {"10us": 1e-5, "1ms": 1e-3, "100ms": 0.1}


def measure_payload_size(size: int) -> Measurement:
    window = max(2, min(WINDOW, (8 << 20) // (size + 1)))
    return measure_c_client("invoke", size=size, window=window)


def measure_efficiency(duration: str) -> Measurement:
    def measure(environment: Environment) -> Sample:
        seconds = max(environment.seconds, 25 * TASK_SECONDS[duration])
        sample = measure_c_client("invoke", function=f"work-{duration}",
                                  seconds=seconds)(environment)
        return {"percent": 100 * sample["per_s"] * TASK_SECONDS[duration] / CPU_COUNT}
    return measure


def measure_task_counts(mode: str, *counts: int) -> dict[str, Measurement]:
    def make_measurement(count: int) -> Measurement:
        def measure(environment: Environment) -> Sample:
            environment.start_farpoold()
            return environment.run_driver("farpool_wide", mode, count=count, window=WINDOW)
        return measure
    return {f"farpool, {count:,} tasks": make_measurement(count) for count in counts}


def measure_stored_tasks(count: int) -> Measurement:
    def measure(environment: Environment) -> Sample:
        environment.start_farpoold()
        environment.run_driver("farpool_wide", "store", count=count, window=WINDOW)
        list_seconds, listing = environment.run(environment.cli, "list", "--json")
        tasks = listing.splitlines()
        environment.require(len(tasks) == count)
        status_seconds, status = environment.run(environment.cli, "status",
                                                 json.loads(tasks[count // 2])["handle"])
        environment.require(b"succeeded" in status)
        stats_seconds, stats = environment.run(environment.cli, "stats", "--json")
        environment.require(json.loads(stats)["completed"] == count)
        return {"list_us": list_seconds * 1e6 / count, "status_ms": status_seconds * 1e3,
                "stats_ms": stats_seconds * 1e3}
    return measure


def measure_backlog(count: int) -> Measurement:
    def measure(environment: Environment) -> Sample:
        server = environment.start_farpoold()
        before = read_proc_status(server, "VmRSS")
        environment.run_driver("farpool_wide", "backlog", count=count, window=1000, size=64)
        bytes_per_task = (read_proc_status(server, "VmRSS") - before) * 1024 / count - 64
        environment.stop(server)
        start = time.perf_counter()
        environment.start_farpoold()
        pools = map(json.loads, environment.run(environment.cli, "stats", "--json")[1].splitlines())
        seconds = time.perf_counter() - start
        environment.require(sum(pool["queued"] for pool in pools) >= count)
        return {"bytes": bytes_per_task, "restart_s": seconds}
    return measure


def measure_under_load(fraction_of_peak: float) -> Measurement:
    def measure(environment: Environment) -> Sample:
        peak = measure_c_client("invoke", window=WINDOW)(environment)["per_s"]
        environment.start_driver("farpool_wide", "load", rate=fraction_of_peak * peak,
                                 window=WINDOW)
        return environment.run_driver("farpool_c", "round-trip")
    return measure


def apply_conditions(conditions: Conditions, name: str, title: str, row: Row,
                     *excluded_systems: str) -> Row:
    return Row(
        f"{row.name}-{name}",
        [replace(metric, title=f"{metric.title}, {title}", goal=None) for metric in row.metrics], {
            label: measurement
            for label, measurement in row.systems.items() if not label.startswith(excluded_systems)
        }, conditions)


DELAY = Conditions(delay=True), "delay", "2 ms of delay"
SLOW_SYNC = Conditions(slow_sync=True), "slow-sync", "2 ms syncs"

ROWS = [
    replace(row, max_repeats=3) for row in [
        Row(
            "connections", [Metric("per_s", "Pipelined calls, by connections", "tasks/s")], {
                f"farpool, {count:,}": measure_c_client("invoke", window=WINDOW, connections=count)
                for count in (1, 64, 1000)
            }),
        Row("payloads", [Metric("per_s", "Pipelined calls, by payload", "tasks/s")],
            {f"farpool, {name}": measure_payload_size(size)
             for name, size in PAYLOADS.items()}),
        Row("efficiency", [Metric("percent", "CPU time that goes to tasks, by their length", "%")],
            {f"farpool, {duration}": measure_efficiency(duration)
             for duration in TASK_SECONDS}),
        Row("python-client", [
            Metric("per_s", "Python Client, pipelined", "tasks/s"),
            Metric("median_us", "Python Client, one call at a time", "us"),
        ], {f"farpool, {mode}": measure_python_client(mode)
            for mode in ("invoke", "submit")}),
        Row("await", [Metric("each_us", "Await handles from another client, each", "us")],
            measure_task_counts("await", 10_000, 100_000)),
        Row("cancel", [Metric("each_us", "Cancel queued tasks, each", "us")],
            measure_task_counts("cancel", 10_000, 100_000)),
        Row("drain", [Metric("each_us", "ShutdownNow with queued tasks, each", "us")],
            measure_task_counts("drain", 10_000, 100_000)),
        Row("stored", [
            Metric("list_us", "`farpool list` of stored tasks, each", "us"),
            Metric("status_ms", "`farpool status` among stored tasks", "ms"),
            Metric("stats_ms", "`farpool stats` with stored tasks", "ms"),
        ], {
            f"farpool, {count:,} tasks": measure_stored_tasks(count)
            for count in (100_000, 1_000_000)
        }),
        Row("backlog", [
            Metric("bytes", "Memory for a queued task, beyond its input", "bytes", 300),
            Metric("restart_s", "Restart after SIGKILL with queued tasks", "s", 3),
        ], {f"farpool, {count:,} tasks": measure_backlog(count)
            for count in (100_000, 1_000_000)}),
        Row(
            "loaded", [
                Metric("median_us", "One call at a time beside a load, median", "us"),
                Metric("p99_us", "One call at a time beside a load, 99th percentile", "us"),
            ], {
                "farpool, half of peak": measure_under_load(0.5),
                "farpool, saturated": measure_under_load(1000)
            }),
        apply_conditions(*DELAY, PIPELINED, "Gearman"),
        apply_conditions(*DELAY, ROUND_TRIP, "Gearman"),
        apply_conditions(*DELAY, DURABLE, "beanstalkd"),
        apply_conditions(*SLOW_SYNC, DURABLE, "NATS"),
    ]
]
