#!/usr/bin/python3
"""Compares the executor with other in-process pools, and prints a table of medians.

Build the programs first: cmake -B build -DFARPOOL_BENCH=ON && cmake --build build -t inprocess
"""

import argparse
import json
import os
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path

BENCH_DIRECTORY = Path(__file__).resolve().parent
# For each workload: its column heading, and the scale and power that convert from ns per operation.
WORKLOADS = {
    "execute-1": ("execute, 1 producer (M/s)", 1e3, -1),
    "execute-4": ("execute, 4 producers (M/s)", 1e3, -1),
    "submit-get": ("submit then get (us)", 1e-3, 1),
    "fib": ("fib(34) (ms)", 1e-6, 1),
}
SYSTEMS = ["farpool", "jdk_fixed", "jdk_forkjoin", "onetbb", "gthreadpool", "thread_per_task"]

Medians = dict[str, dict[str, float]]


def get_argv(system: str, build: Path) -> list[str]:
    if system.startswith("jdk_"):
        # The throughput collector and a 1 GiB heap are faster here than the defaults.
        return [
            "java", "-XX:+UseParallelGC", "-Xms1g",
            str(BENCH_DIRECTORY / "Jdk.java"), system[4:]
        ]
    return [str(build / "bench" / f"inprocess_{system}")]


def measure_systems(options: argparse.Namespace) -> Medians:
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    arguments = [str(options.threads), str(options.seconds), *options.workloads]
    for _ in range(options.repeats):
        for system in options.systems:
            output = subprocess.check_output(get_argv(system, options.build) + arguments)
            for sample in map(json.loads, output.splitlines()):
                samples[system, sample["workload"]].append(sample["ns"])
    medians: Medians = defaultdict(dict)
    for (system, workload), values in samples.items():
        medians[system][workload] = statistics.median(values)
    return medians


def format_value(workload: str, nanoseconds: float | None) -> str:
    _, scale, power = WORKLOADS[workload]
    return "" if nanoseconds is None else f"{scale * nanoseconds ** power:.3g}"


def format_ratio(medians: Medians, workload: str) -> str:
    times = {name: row[workload] for name, row in medians.items() if workload in row}
    farpool_time = times.pop("farpool", None)
    return f"{min(times.values()) / farpool_time:.1f}x" if farpool_time and times else ""


def print_table(medians: Medians, workloads: list[str]) -> None:
    rows = [["", *(WORKLOADS[workload][0] for workload in workloads)]]
    rows.append(["---", *("---:" for _ in workloads)])
    rows += [[name, *(format_value(w, row.get(w)) for w in workloads)]
             for name, row in medians.items()]
    rows.append(["farpool against the best other", *(format_ratio(medians, w) for w in workloads)])
    for cells in rows:
        print("|", " | ".join(cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=BENCH_DIRECTORY.parents[2] / "build")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=0.5, help="for each sample")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--json", action="store_true", help="print nanoseconds per operation")
    options = parser.parse_args()
    medians = measure_systems(options)
    if options.json:
        print(json.dumps(medians))
    else:
        print_table(medians, options.workloads)


if __name__ == "__main__":
    main()
