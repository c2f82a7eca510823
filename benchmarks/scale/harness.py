"""What the scale scripts share: the command line, a meter for each phase, and the table."""

import argparse
import asyncio
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any

import windvane as wv
from benchmarks import usage
from windvane import testing

PATIENCE = 1800
_FACTOR = 10
_AT_ONCE = 8


class Meter:
    """One size's figures. Only the operator's own process is counted."""

    def __init__(self) -> None:
        self.cpu: dict[str, float] = {}
        self.peak: dict[str, float] = {}
        self.steps: dict[str, float] = {}  # the longest of the event loop, in seconds
        self._counted: dict[int, float] = {}

    async def phase(
        self, name: str, process: testing.Process | dict[str, testing.Process], done: Callable[[], Awaitable[bool]]
    ) -> None:
        """Waits until `done()` holds and no key is queued or running, and books the CPU time since the last phase.

        An operator of several processes gives them in a dict, by role, and each gets rows of its own.
        """
        roles = {f", {role}": each for role, each in process.items()} if isinstance(process, dict) else {"": process}

        async def holds() -> bool:
            for each in roles.values():
                if each.returncode is not None:
                    raise wv.Error(f"{name}: the operator exited with status {each.returncode}")
            await asyncio.sleep(2)  # looking costs the servers more than the work does
            return await done()

        async def idle() -> bool:
            found = [await each.metrics() for each in roles.values()]
            return not any(each["workqueue_depth"] + each["controller_runtime_active_workers"] for each in found)

        for each in roles.values():
            await each.ready(timeout=PATIENCE)
        await testing.until(holds, timeout=PATIENCE)
        await testing.until(idle, timeout=PATIENCE)
        for role, each in roles.items():
            total = usage.cpu_seconds(each.pid)
            self.cpu[name + role] = total - self._counted.get(each.pid, 0.0)
            self._counted[each.pid] = total
            self.peak[role] = max(self.peak.get(role, 0.0), usage.peak_mib(each.pid))
            print(f"{name}{role}: {self.cpu[name + role]:.2f} s", file=sys.stderr, flush=True)


async def for_each(items: Iterable[int], step: Callable[[int], Awaitable[object]]) -> None:
    """Awaits `step(item)` for every item, a few at a time."""
    left = iter(items)

    async def work() -> None:
        for item in left:
            await step(item)

    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))


def main(measure: Callable[[testing.Plane, int, Meter], Coroutine[Any, Any, None]], *, usual: int, unit: str) -> None:
    """Awaits `measure(plane, size, meter)` on a fresh control plane for each size, and prints a Markdown table."""
    parser = argparse.ArgumentParser(description=f"Measures the operator at one size and at {_FACTOR} times that.")
    parser.add_argument("--size", type=int, default=usual, help=f"the smaller number of {unit} (default {usual})")
    size = parser.parse_args().size
    if size < 1:
        parser.error("--size must be at least 1")
    small, large = Meter(), Meter()
    for count, meter in ((size, small), (size * _FACTOR, large)):
        print(f"{count:,} {unit}", file=sys.stderr, flush=True)
        with testing.Plane() as plane:
            asyncio.run(measure(plane, count, meter))
    print(f"| | {size:,} {unit} | {size * _FACTOR:,} {unit} | Ratio |\n|---|---|---|---|")
    for name, seconds in small.cpu.items():
        print(f"| {name}, CPU | {seconds:.2f} s | {large.cpu[name]:.2f} s | {large.cpu[name] / seconds:.1f} |")
    for role, peak in small.peak.items():
        print(f"| Peak memory{role} | {peak:.0f} MiB | {large.peak[role]:.0f} MiB | {large.peak[role] / peak:.1f} |")
    for name, seconds in small.steps.items():
        print(f"| {name} | {1000 * seconds:.0f} ms | {1000 * large.steps[name]:.0f} ms | |")
