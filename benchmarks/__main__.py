"""Runs windvane and its peers in turn against one real API server, and compares their time and memory."""

import argparse
import asyncio
import json
import math
import os
import shlex
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import windvane as wv
from benchmarks import implementations, report, usage, workloads
from benchmarks.cluster import Cluster
from benchmarks.implementations import Implementation
from benchmarks.process import Entrant, Failure
from windvane import testing

_BEGAN = time.monotonic()


def _options(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)

    def choice(flag: str, known: Iterable[str], *also: str) -> None:
        def names(text: str) -> list[str]:
            chosen = text.split(",")
            if unknown := [name for name in chosen if name not in (*known, *also)]:
                raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join((*known, *also))}")
            return chosen

        text = f"any of {', '.join((*known, *also))} (default: all)"
        parser.add_argument(flag, type=names, nargs="+", default=[list(known)], metavar="NAME", help=text)

    choice("--peers", implementations.PEERS, "none")
    choice("--workloads", workloads.WORKLOADS)
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="of each workload (default: 3)")
    parser.add_argument("--scale", type=float, default=1, metavar="X", help="multiplies each size (default: 1)")
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="writes the medians of CPU, memory and wall time here"
    )
    parser.add_argument("--baseline", type=Path, metavar="DIR", help="also enters the windvane of this checkout")
    parser.add_argument(
        "--folder",
        type=Path,
        default=report.FOLDER,
        help="for the peers' builds and results.json (default: build/bench)",
    )
    options = parser.parse_args(argv)
    if options.runs < 1 or not 0 < options.scale < math.inf:
        parser.error("--runs and --scale must be more than 0")
    if options.json and (options.json.is_dir() or not os.access(options.json.parent, os.W_OK)):
        parser.error(f"cannot write {options.json}")
    if options.baseline and not (options.baseline / "src" / "windvane" / "__init__.py").exists():
        parser.error(f"{options.baseline} is not a checkout of windvane")
    if sys.platform != "linux":
        parser.error("it measures through /proc, so it needs Linux")
    options.peers = [name for name in implementations.PEERS if any(name in each for each in options.peers)]
    options.workloads = [name for name in workloads.WORKLOADS if any(name in each for each in options.workloads)]
    options.folder = options.folder.absolute()
    return options


def _say(text: str) -> None:
    print("{:2}:{:02}".format(*divmod(int(time.monotonic() - _BEGAN), 60)), text, file=sys.stderr, flush=True)


def _save(results: report.Results, options: argparse.Namespace) -> None:
    (options.folder / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    if options.json:
        options.json.write_text(json.dumps(report.medians(results), indent=2) + "\n")


def _order(runners: list[Implementation], workload: str, turn: int) -> list[Implementation]:
    """Who runs a workload in this round. Each goes first in its turn, so that drift reaches all alike."""
    chosen = [
        each
        for each in runners
        if each.name not in workloads.WORKLOADS[workload].without
        and each.only in ("", workload)
        and not (each.memory_only and turn)
    ]
    return chosen[turn % len(chosen) :] + chosen[: turn % len(chosen)]


async def _round(
    cluster: Cluster, runners: list[Implementation], number: int, results: report.Results, options: argparse.Namespace
) -> None:
    """Adds a run of each workload."""
    for name, measured in results["workloads"].items():
        workload = workloads.WORKLOADS[name]
        if number % workload.rounds:
            continue
        entrants = [
            Entrant(each, cluster.plane.kubeconfig, options.folder, workload.variant)
            for turn in range(number, min(number + workload.rounds, options.runs))
            for each in _order(runners, name, turn)
        ]
        try:
            async for entrant, figures in workload.run(cluster, entrants, measured["size"]):
                runner = entrant.implementation
                _say(f"{name}, {runner.label}: {', '.join(f'{what} {n:.3f}' for what, n in figures.items())}")
                counted = {what: n for what, n in figures.items() if what in report.MEMORY or not runner.memory_only}
                measured["runs"].setdefault(runner.name, []).append({"setting": runner.setting, **counted})
                _save(results, options)
        except Failure as failure:
            _say(f"{name} FAILED: {failure}")
            measured["failed"] = True
            _save(results, options)


async def _measure(plane: testing.Plane, runners: list[Implementation], options: argparse.Namespace) -> report.Results:
    cluster = Cluster(plane)
    for runner in runners:
        await workloads.warm_up(cluster, Entrant(runner, plane.kubeconfig, options.folder))
    chosen = {name: workloads.WORKLOADS[name] for name in options.workloads}
    results = {
        "machine": usage.machine(),
        "server": (await plane.request("GET", "/version"))["gitVersion"].lstrip("v"),
        "versions": {runner.name: runner.version for runner in runners},
        "workloads": {
            name: {"size": each.scaled(options.scale), "unit": each.unit, "runs": {}} for name, each in chosen.items()
        },
    }
    for number in range(options.runs):
        _say(f"round {number + 1} of {options.runs}, load average {os.getloadavg()[0]:.1f}")
        results["command"] = _command(options, number + 1)
        await _round(cluster, runners, number, results, options)
    return results


def _command(options: argparse.Namespace, runs: int) -> str:
    """What repeats this run, less the paths."""
    words = []
    if options.peers != list(implementations.PEERS):
        words += ["--peers", ",".join(options.peers) or "none"]
    if options.workloads != list(workloads.WORKLOADS):
        words += ["--workloads", ",".join(options.workloads)]
    words += ["--runs", str(runs)] if runs != 3 else []
    words += ["--scale", f"{options.scale:g}"] if options.scale != 1 else []
    return f'make bench ARGS="{shlex.join(words)}"' if words else "make bench"


def main(argv: Sequence[str]) -> None:
    options = _options(argv)
    options.folder.mkdir(parents=True, exist_ok=True)
    runners = [implementations.windvane()]
    if options.baseline:
        runners.append(implementations.baseline(options.baseline.absolute()))
    for name in options.peers:
        _say(f"building {name}")
        runners += implementations.PEERS[name](options.folder)
    with testing.Plane() as plane:
        results = asyncio.run(_measure(plane, runners, options))
    print(report.markdown(results))
    if failed := report.failed(results):
        raise wv.Error(f"the work was not done in {', '.join(failed)}; the causes are above")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (wv.Error, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
