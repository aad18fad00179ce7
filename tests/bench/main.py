"""Benchmarks farpool and its peers on loopback, checks every result, and prints a table."""

import argparse
import json
import resource
import sys
from pathlib import Path

import confinement
import headline
import isolation
import paired
import report
import wide
from environment import MeasurementError
from rows import Row, is_farpool, take_sample

DEFAULT_REPEATS = 5
SETS = {"headline": headline.ROWS, "wide": wide.ROWS, "isolation": isolation.ROWS,
        "confinement": confinement.ROWS}
SELECTIONS = SETS | {row.name: [row] for rows in SETS.values() for row in rows}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tests/bench/run.sh", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW",
                        help=f"any of: {', '.join(SELECTIONS)} (default: headline)")
    parser.add_argument("--repeats", type=int,
                        help=f"samples of each system (default: {DEFAULT_REPEATS}, or "
                             f"{paired.DEFAULT_REPEATS} with --baseline)")
    parser.add_argument("--seconds", type=float, default=0.6, help="the duration of a sample")
    exclusive = parser.add_mutually_exclusive_group()
    exclusive.add_argument("--no-peers", action="store_true", help="measure farpool alone")
    exclusive.add_argument("--write", action="store_true",
                           help="update docs/performance.md from each row's latest run with peers")
    exclusive.add_argument("--baseline", type=Path, metavar="BUILD_DIRECTORY",
                           help="compare with another build of farpool, on any of these rows "
                                f"(default: all): {', '.join(paired.ROW_NAMES)}")
    parser.add_argument("--dir", type=Path, default="/var/tmp",
                        help="where servers keep their data: a disk, not tmpfs")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.rows = options.rows or (paired.ROW_NAMES if options.baseline else ["headline"])
    if options.repeats is None:
        options.repeats = paired.DEFAULT_REPEATS if options.baseline else DEFAULT_REPEATS
    choices = paired.ROW_NAMES if options.baseline else SELECTIONS
    if unknown := set(options.rows) - set(choices):
        parser.error(f"no row {min(unknown)!r}; choose from {', '.join(choices)}")
    if options.repeats < 1 or not options.seconds > 0:
        parser.error("--repeats and --seconds must be above 0")
    return options


def measure_row(row: Row, options: argparse.Namespace) -> report.Samples:
    """Interleaves the systems' samples, so that drift in the machine's speed affects all alike."""
    samples: report.Samples = {}
    for _ in range(min(options.repeats, row.max_repeats)):
        for system in filter(is_farpool, row.systems) if options.no_peers else row.systems:
            samples.setdefault(system, []).append(take_sample(
                row, system, options.build.resolve(), options.dir.resolve(), options.seconds))
    return samples


def write_page(results: report.Results) -> None:
    for name, rows in SETS.items():
        if missing := [row.name for row in rows if row.name not in results]:
            print(f"The {name} table was not updated: run {' '.join(missing)} too.",
                  file=sys.stderr)
            continue
        report.write_section(name, rows, results)
        if rows is headline.ROWS:
            report.draw_chart(rows, results)


def main() -> None:
    options = parse_arguments()
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_limit, 8192), hard_limit))

    rows = list({row.name: row for name in options.rows for row in SELECTIONS[name]}.values())
    if options.baseline:
        table = paired.compare_builds(rows, options.build.resolve(), options.baseline.resolve(),
                                      options.dir.resolve(), options.seconds, options.repeats)
        print(report.describe_machine(), table, sep="\n", end="")
        return

    results_path = options.build / "bench" / "results.json"
    results: report.Results = json.loads(results_path.read_text()) if results_path.exists() else {}
    for row in rows:
        print(f"Measuring {row.name}", file=sys.stderr)
        results[row.name] = measure_row(row, options)
        if not options.no_peers:
            results_path.write_text(json.dumps(results))
    print(report.describe_machine(), report.format_table(rows, results), sep="\n", end="")
    if options.write:
        write_page(results)


if __name__ == "__main__":
    try:
        main()
    except MeasurementError as error:
        sys.exit(str(error))
