"""From a run's results to medians, ratios and tables."""

import statistics
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "build" / "bench"

Results = dict[str, Any]  # what results.json holds

GO, TUNED, BASELINE = "controller-runtime", "controller-runtime-tuned", "windvane-baseline"
MEMORY = ("rss", "rest", "before")
_FIGURES = {
    "cpu": ("CPU s", ".2f"),
    "wall": ("wall s", ".2f"),
    "rss": ("peak MiB", ".0f"),
    "before": ("MiB before it", ".0f"),
    "rest": ("MiB at rest", ".0f"),
    "resting": ("CPU at rest, ms a minute", ".1f"),
    "p50": ("latency, median ms", ".1f"),
    "p99": ("latency, 99th ms", ".1f"),
    "writes": ("writes an object", ".2f"),
}


def values(results: Results, workload: str, entrant: str, figure: str) -> list[float]:
    """That figure in each run, under the entrant's best setting for it. Empty for what was not measured.

    Go's defaults count among the settings of tuned Go.
    """
    runs = results["workloads"][workload]["runs"]
    settings: dict[str, list[float]] = {}
    for run in [*runs.get(entrant, ()), *(runs.get(GO, ()) if entrant == TUNED and entrant in runs else ())]:
        if figure in run:
            settings.setdefault(run["setting"], []).append(run[figure])
    return min(settings.values(), key=statistics.median, default=[])


def median(results: Results, workload: str, entrant: str, figure: str) -> float:
    """Zero for what was not measured."""
    return statistics.median(values(results, workload, entrant, figure) or [0])


def entrants(results: Results, workload: str) -> list[str]:
    return [name for name in results["versions"] if name in results["workloads"][workload]["runs"]]


def failed(results: Results) -> list[str]:
    return [workload for workload, measured in results["workloads"].items() if measured.get("failed")]


def medians(results: Results) -> dict[str, dict[str, dict[str, float]]]:
    return {
        workload: {
            name: {figure: round(median(results, workload, name, figure), 4) for figure in ("cpu", "rss", "wall")}
            for name in entrants(results, workload)
        }
        for workload in results["workloads"]
    }


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
    return "\n".join([lines[0], f"|{'|'.join('-' * (width + 2) for width in widths)}|", *lines[1:]])


def _spread(found: list[float], form: str) -> str:
    if not found:
        return ""
    low, middle, high = (format(each, form) for each in (min(found), statistics.median(found), max(found)))
    return middle if low == high else f"{middle} ({low}-{high})"


def _ratio(results: Results, workload: str, figure: str) -> str:
    """windvane's figure as a multiple of tuned Go's. A variant of windvane's program is held against its namesake."""
    theirs = workload
    if TUNED not in entrants(results, workload) and workload.rpartition("-")[0] in results["workloads"]:
        theirs = workload.rpartition("-")[0]
    found = values(results, workload, "windvane", figure), values(results, theirs, TUNED, figure)
    if not all(found):
        return ""
    ours, go = map(statistics.median, found)
    return f"{ours / go:.2f}x" if go else "more" if ours else "equal"


def _label(results: Results, workload: str) -> str:
    measured = results["workloads"][workload]
    return f"`{workload}`, {measured['size']:,} {measured['unit']}"


def _figures(results: Results) -> Iterator[list[str]]:
    compared = TUNED in results["versions"]
    yield ["Workload", "Figure", *["Against tuned Go"] * compared, *results["versions"]]
    for workload in results["workloads"]:
        label = _label(results, workload)
        for figure, (heading, form) in _FIGURES.items():
            cells = [_spread(values(results, workload, name, figure), form) for name in results["versions"]]
            if any(cells):
                yield [label, heading, *[_ratio(results, workload, figure)] * compared, *cells]
                label = ""


def markdown(results: Results) -> str:
    """Every figure of every entrant."""
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    method = (
        f"Measured by `{results['command']}` on {results['machine']}, against kube-apiserver {results['server']} on "
        f"the same cores: {versions}. Each figure is the median of the runs, with the lowest and highest beside it."
    )
    return f"{textwrap.fill(method, 120, break_on_hyphens=False)}\n\n{table([*_figures(results)])}"


def summary(results: Results) -> str:
    """A row for each workload that tuned Go ran: windvane's time and memory as multiples of that peer's."""
    rows = [
        [_label(results, workload), *(_ratio(results, workload, figure) for figure in ("cpu", "wall", "rss"))]
        for workload in results["workloads"]
        if TUNED in entrants(results, workload)
    ]
    return table(
        [["Against Go's controller-runtime, tuned (less is better)", "CPU", "Wall time", "Peak memory"], *rows]
    )
