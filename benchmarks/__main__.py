"""Runs windvane and its peers in turn against one real API server, and compares their CPU time and peak memory."""

import argparse
import asyncio
import json
import math
import os
import platform
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import windvane as wv
from benchmarks import implementations, process, report, workloads
from benchmarks.cluster import Cluster
from windvane import testing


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
    parser.add_argument("--json", type=Path, metavar="FILE", help="writes the medians of CPU seconds and MiB here")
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
    if sys.platform != "linux":
        parser.error("it measures through /proc, so it needs Linux")
    options.peers = [name for name in implementations.PEERS if any(name in each for each in options.peers)]
    options.workloads = [name for name in workloads.WORKLOADS if any(name in each for each in options.workloads)]
    options.folder = options.folder.absolute()
    return options


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {model[1] if model else 'a CPU'}, {memory:.0f} GiB, Linux on {platform.machine()}"


async def _round(
    cluster: Cluster,
    start: workloads.Start,
    runners: list[implementations.Implementation],
    number: int,
    measured: dict[str, Any],
) -> None:
    """Adds a run of each workload. Each implementation goes first in its turn, so that drift reaches all alike."""
    for name, each in measured.items():
        workload = workloads.WORKLOADS[name]
        entrants = runners[:1] if workload.variant else runners
        for turn in range(number, number + (3 if workload.brief else 1)):
            first = turn % len(entrants)
            for runner in entrants[first:] + entrants[:first]:
                figures = await workload.run(cluster, partial(start, runner, variant=workload.variant), each["size"])
                each["runs"].setdefault(runner.name, []).append(figures)
                _say(f"  {name}, {runner.name}: {', '.join(f'{what} {n:.3f}' for what, n in figures.items())}")


async def _measure(
    plane: testing.Plane, runners: list[implementations.Implementation], options: argparse.Namespace
) -> report.Results:
    cluster, start = Cluster(plane), partial(process.start, kubeconfig=plane.kubeconfig, folder=options.folder)
    for runner in runners:
        # Uncounted: they compile the bytecode that an installed package has, and fill the page cache.
        await workloads.idle(cluster, partial(start, runner), 0)
        await workloads.reconcile(cluster, partial(start, runner), 1)
    chosen = {name: workloads.WORKLOADS[name] for name in options.workloads}
    results = {
        "machine": _machine(),
        "server": (await plane.request("GET", "/version"))["gitVersion"].lstrip("v"),
        "versions": {runner.name: runner.version for runner in runners},
        "workloads": {
            name: {"size": each.scaled(options.scale), "unit": each.unit, "runs": {}} for name, each in chosen.items()
        },
    }
    for number in range(options.runs):
        _say(f"round {number + 1} of {options.runs}{'' if number else ', which also loads the pods'}")
        await _round(cluster, start, runners, number, results["workloads"])
        # After each round, so that an interrupted run leaves what it has.
        results["command"] = _command(options, number + 1)
        (options.folder / "results.json").write_text(json.dumps(results, indent=1) + "\n")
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
    runners = [implementations.windvane(options.folder)]
    for name in options.peers:
        _say(f"building {name}")
        runners.append(implementations.PEERS[name](options.folder))
    with testing.Plane() as plane:
        results = asyncio.run(_measure(plane, runners, options))
    print(report.markdown(results))
    if options.json:
        options.json.write_text(json.dumps(report.medians(results), indent=2) + "\n")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (wv.Error, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
