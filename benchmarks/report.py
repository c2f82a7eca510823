"""From a run's results to medians, ratios and tables."""

import operator
import statistics
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "build" / "bench"

Results = dict[str, Any]  # what results.json holds

# Workload, figure, peer, and the most that windvane's figure may be as a multiple of that peer's.
_GOALS = (
    ("sync", "cpu", "controller-runtime", 1.5),
    ("sync", "rss", "controller-runtime", 0.45),
    ("watch", "cpu", "controller-runtime", 1),
    ("reconcile", "cpu", "controller-runtime", 1),
    ("idle", "cpu", "controller-runtime", None),
    ("idle", "rss", "controller-runtime", None),
    ("sync", "cpu", "kopf", 1 / 7),
    ("watch", "cpu", "kopf", 1 / 3),
    ("reconcile", "cpu", "kopf", 1 / 3),
    ("idle", "cpu", "kopf", 1),
)
_NAMES = {"cpu": "CPU", "rss": "memory"}
_CELLS = (
    ("cpu", "CPU s", ".2f"),
    ("rss", "peak MiB", ".0f"),
    ("p50", "latency, median ms", ".1f"),
    ("p99", "latency, 99th ms", ".1f"),
    ("writes", "writes an object", ".2f"),
    ("restart", "writes an object at a restart", ".2f"),
)


def values(results: Results, workload: str, implementation: str, figure: str) -> list[float]:
    """That figure in each run. Empty for what was not measured."""
    runs = results["workloads"].get(workload, {}).get("runs", {}).get(implementation, ())
    return [run[figure] for run in runs if figure in run]


def median(results: Results, workload: str, implementation: str, figure: str) -> float:
    """Zero for what was not measured."""
    return statistics.median(values(results, workload, implementation, figure) or [0])


def medians(results: Results) -> dict[str, dict[str, dict[str, float]]]:
    return {
        workload: {
            name: {figure: round(median(results, workload, name, figure), 4) for figure in ("cpu", "rss")}
            for name in measured["runs"]
        }
        for workload, measured in results["workloads"].items()
    }


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
    return "\n".join([lines[0], f"|{'|'.join('-' * (width + 2) for width in widths)}|", *lines[1:]])


def _spread(found: list[float], form: str) -> str:
    if not found:
        return ""
    low, middle, high = (format(each, form) for each in (min(found), statistics.median(found), max(found)))
    return middle if low == high else f"{middle} ({low}-{high})"


def _figures(results: Results) -> Iterator[list[str]]:
    yield ["Workload", "Figure", *results["versions"]]
    for workload, measured in results["workloads"].items():
        label = f"`{workload}`, {measured['size']:,} {measured['unit']}"
        for figure, heading, form in _CELLS:
            cells = [_spread(values(results, workload, name, figure), form) for name in results["versions"]]
            if any(cells):
                yield [label, heading, *cells]
                label = ""


def _goal(
    label: str,
    figure: float,
    form: str,
    limit: float | None,
    words: str = "at most",
    holds: Callable[[float, float], bool] = operator.le,
) -> list[str]:
    if limit is None:
        return [label, form.format(figure), "", ""]
    return [label, form.format(figure), f"{words} {form.format(limit)}", "met" if holds(figure, limit) else "missed"]


def _goals(results: Results) -> Iterator[list[str]]:
    yield ["windvane's", "Measured", "Goal", ""]
    for workload, figure, peer, limit in _GOALS:
        ours, theirs = (median(results, workload, name, figure) for name in ("windvane", peer))
        if ours and theirs and limit and peer == "kopf":
            label = f"`{workload}` {_NAMES[figure]} against kopf"
            yield _goal(label, theirs / ours, "{:.1f}x less", 1 / limit, "at least", operator.ge)
        elif ours and theirs:
            yield _goal(f"`{workload}` {_NAMES[figure]} against {peer}", ours / theirs, "{:.2f}x", limit)
    if peak := median(results, "idle", "windvane", "rss"):
        yield _goal("`idle` memory", peak, "{:.0f} MiB", 50, "under", operator.lt)
    if writes := values(results, "reconcile", "windvane", "writes"):
        worst = max(writes, key=lambda each: abs(each - 2))
        yield _goal("`reconcile` writes an object, in the worst run", worst, "{:g}", 2, "exactly", operator.eq)
    for workload in ("sync", "reconcile"):
        whole, tenth = (median(results, each, "windvane", "cpu") for each in (workload, f"{workload}-tenth"))
        if whole and tenth:
            yield _goal(f"`{workload}` CPU against a tenth of the size", whole / tenth, "{:.1f}x", 10)
            if 0 < (start := median(results, "idle", "windvane", "cpu")) < tenth:
                yield _goal("the same, less an `idle` start", (whole - start) / (tenth - start), "{:.1f}x", None)


def markdown(results: Results) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    method = (
        f"Measured by `{results['command']}` on {results['machine']}, against kube-apiserver {results['server']} on "
        f"the same cores: {versions}. Each figure is the median of the runs, with the lowest and highest beside it."
    )
    tables = (_table(rows) for rows in ([*_goals(results)], [*_figures(results)]) if len(rows) > 1)
    return "\n\n".join([textwrap.fill(method, 120, break_on_hyphens=False), *tables])
