"""Compares farpool's headline measurements between two builds, with interleaved samples."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import report
from environment import BENCH_DIRECTORY, MeasurementError
from rows import Row, is_farpool, take_sample

ROW_NAMES = ["pipelined", "round-trip", "durable", "commands", "python"]
DEFAULT_REPEATS = 7


def create_overlay(build: Path, overlay: Path) -> Path:
    """Returns a directory with the programs of `build` and this tree's farpool drivers.

    The drivers are compiled against that build's own headers and library, so the build needs no
    FARPOOL_BENCH, and both builds run the same driver code."""
    cache = build / "CMakeCache.txt"
    source = cache.exists() and re.search(r"^CMAKE_HOME_DIRECTORY:\w+=(.*)", cache.read_text(),
                                          re.MULTILINE)
    if not source:
        raise MeasurementError(f"{build} is not a CMake build directory")
    (overlay / "bench").mkdir(parents=True)
    for name in "bin", "share":
        (overlay / name).symlink_to(build / name)

    def compile_program(output: str, *arguments: str) -> None:
        subprocess.run([os.environ.get("CC", "cc"), "-std=gnu23", "-O2", "-D_GNU_SOURCE",
                        f"-I{source[1]}/lib/include", "-o", overlay / "bench" / output, *arguments],
                       cwd=BENCH_DIRECTORY, check=True)
    compile_program("libbench_plugin.so", "-shared", "-fPIC", "conditions/plugin.c")
    compile_program("farpool_c", "drivers/farpool_c.c", "drivers/driver.c", f"-L{build}/lib",
                    f"-Wl,-rpath,{build}/lib", "-lfarpool", "-lfarpool-executor")
    return overlay


def format_comparison(rows: list[Row], current: report.Results, baseline: report.Results) -> str:
    """Each speedup is that of two consecutive samples; above 1, the current build is better."""
    lines = [["Work", "System", "Baseline", "This build", "Speedup", "Range of speedups"],
             ["---", "---", "---:", "---:", "---:", "---:"]]
    for row in rows:
        for metric in row.metrics:
            baseline_values = report.get_values(metric, baseline[row.name])
            for system, values in report.get_values(metric, current[row.name]).items():
                speedups = [new / old if metric.higher_is_better else old / new
                            for new, old in zip(values, baseline_values[system])]
                lines.append([f"{metric.title} ({metric.unit})", system,
                              report.format_number(statistics.median(baseline_values[system])),
                              report.format_number(statistics.median(values)),
                              f"{statistics.median(speedups):.2f}x", report.format_range(speedups)])
    return report.format_markdown_table(lines)


def compare_builds(rows: list[Row], build: Path, baseline: Path, parent: Path, seconds: float,
                   repeats: int) -> str:
    """Returns a Markdown table. The build that runs first alternates between repeats."""
    current_results: report.Results = {row.name: {} for row in rows}
    baseline_results: report.Results = {row.name: {} for row in rows}
    with tempfile.TemporaryDirectory(prefix="farpool-builds-", dir=parent) as directory:
        builds = [(create_overlay(build, Path(directory, "current")), current_results),
                  (create_overlay(baseline, Path(directory, "baseline")), baseline_results)]
        for repeat in range(repeats):
            print(f"Repeat {repeat + 1} of {repeats}", file=sys.stderr)
            for row in rows:
                for system in filter(is_farpool, row.systems):
                    for overlay, results in builds:
                        sample = take_sample(row, system, overlay, parent, seconds)
                        results[row.name].setdefault(system, []).append(sample)
            builds.reverse()
    return format_comparison(rows, current_results, baseline_results)
