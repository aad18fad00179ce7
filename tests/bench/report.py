"""Formats samples as a Markdown table and a chart, and writes them to docs/performance.md."""

import math
import re
import statistics
from pathlib import Path

from environment import CPU_COUNT, BENCH_DIRECTORY, Sample
from rows import Metric, Row, is_farpool

PAGE = BENCH_DIRECTORY.parents[1] / "docs" / "performance.md"
CHART = PAGE.with_suffix(".svg")

Samples = dict[str, list[Sample]]  # By system.
Results = dict[str, Samples]  # By row.


def format_number(value: float) -> str:
    """Formats with three significant digits, with no exponent."""
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def format_range(values: list[float]) -> str:
    return f"{format_number(min(values))} to {format_number(max(values))}"


def format_markdown_table(lines: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def get_values(metric: Metric, samples: Samples) -> dict[str, list[float]]:
    return {system: [sample[metric.key] for sample in series]
            for system, series in samples.items() if metric.key in series[0]}


def compare_with_goal(metric: Metric, farpool_value: float, peers: list[float]) -> tuple[str, str]:
    """Returns the cells for farpool's ratio to the best peer, and for whether the goal is met."""
    if not peers:
        if metric.goal is None:
            return "", ""
        return "", f"at most {metric.goal:g}: {'met' if farpool_value <= metric.goal else 'missed'}"
    ratio = farpool_value / max(peers) if metric.higher_is_better else min(peers) / farpool_value
    if metric.goal is None:
        return f"{ratio:.2f}x", ""
    return f"{ratio:.2f}x", f"{metric.goal:g}x: {'met' if ratio >= metric.goal else 'missed'}"


def format_table(rows: list[Row], results: Results) -> str:
    lines = [["Work", "System", "Median", "Range", "Against the best peer", "Goal"],
             ["---", "---", "---:", "---:", "---:", "---"]]
    for row in rows:
        for metric in row.metrics:
            values = get_values(metric, results[row.name])
            medians = {system: statistics.median(series) for system, series in values.items()}
            peers = [median for system, median in medians.items() if not is_farpool(system)]
            title = f"{metric.title} ({metric.unit})"
            for system, median in medians.items():
                value_range = format_range(values[system])
                comparison = compare_with_goal(metric, median,
                                               peers) if is_farpool(system) else ("", "")
                lines.append([title, system, format_number(median), value_range, *comparison])
                title = ""
    return format_markdown_table(lines)


def draw_chart(rows: list[Row], results: Results) -> None:
    from matplotlib import rcParams  # type: ignore[import]
    from matplotlib.figure import Figure  # type: ignore[import]
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "farpool", "font.size": 9})

    panels = [(metric, get_values(metric, results[row.name]))
              for row in rows for metric in row.metrics if metric.charted]
    bar_counts = [len(values) for _, values in panels]
    chart = Figure(figsize=(8, 0.24 * sum(bar_counts) + 0.4 * len(bar_counts)),
                   layout="constrained")
    for axes, (metric, values) in zip(chart.subplots(len(bar_counts), height_ratios=bar_counts),
                                      panels):
        medians = [statistics.median(series) for series in values.values()]
        bar_container = axes.barh(
            list(values), medians,
            color=["#1f6fb2" if is_farpool(name) else "#b0b6bd" for name in values])
        axes.bar_label(bar_container, [format_number(median) for median in medians], padding=3)
        better = "more" if metric.higher_is_better else "less"
        axes.set_title(f"{metric.title} ({metric.unit}, {better} is better)", loc="left",
                       fontsize=10, fontweight="bold")
        axes.set(xticks=[], xlim=(0, 1.15 * max(medians)), frame_on=False)
        axes.tick_params(length=0)
        axes.invert_yaxis()
    chart.savefig(CHART, metadata={"Date": None, "Creator": None})


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"Measured on {CPU_COUNT} CPUs ({model[1] if model else 'model unknown'}).\n"


def write_section(name: str, rows: list[Row], results: Results) -> None:
    """Replaces the text between the page's two markers for this set of rows."""
    before, start, rest = PAGE.read_text().partition(f"<!-- {name} -->\n")
    _, end, after = rest.partition(f"<!-- end of {name} -->\n")
    PAGE.write_text(
        f"{before}{start}{describe_machine()}\n{format_table(rows, results)}{end}{after}")
