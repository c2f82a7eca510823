"""One soak: rounds of churn and faults, each followed by a calm in which the state must become exact.

A pair of replicas shares a lease and suffers everything. A kill wipes out a leak and makes up for a missed wake-up,
so a lone process does the same work in another namespace, under every fault but death. Memory is judged on it.
"""

import asyncio
import math
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import NoReturn

import windvane as wv
from soak import checks
from soak.churn import Churn
from soak.faults import Faults
from soak.lagging import SecondServer
from soak.replicas import Replica
from soak.writes import restarts, trials
from windvane import testing

_ROUND = 60
_KINDS_AT_ONCE = 9
# A calm fails once nothing has moved for the first of these. On a starved machine the lease keeps changing hands.
_STILL_FOR, _LONGEST_CALM = 45, 300
_WARM_AFTER = 300  # runs of each controller, by when its history is full and all that loads on first use has loaded


class Soak:
    def __init__(self, seed: int, sabotage: Sequence[str]) -> None:
        self._seed, self._sabotage = seed, sabotage
        self.logs: dict[str, str] = {}
        self._weights: list[checks.Weight] = []
        self._hiccups: list[checks.Span] = []
        self._answers = 0
        self._calms: list[float] = []
        self._inexact: list[str] = []

    async def run(self, seconds: float) -> list[checks.Verdict]:
        async with AsyncExitStack() as stack:
            plane = await stack.enter_async_context(testing.Plane())
            second = SecondServer(plane, self._seed)
            await second.start(stack)
            a, b = [await self._spawn(stack, plane, second, name, "pair") for name in "ab"]
            lone = await self._spawn(stack, plane, second, "lone", "lone", "--leader-elect=false")
            churns = [Churn(plane, namespace, self._seed) for namespace in ("pair", "lone")]
            faults = Faults(plane, (a, b), lone, churns[0], second, self._seed)
            async with asyncio.TaskGroup() as group:
                helpers = [group.create_task(each) for each in (a.supervise(), b.supervise(), self._notice_hiccups())]
                await self._warm_up(lone, churns)
                helpers += [group.create_task(each) for each in (self._weigh(lone), self._keep_asking(churns[1]))]
                began = time.monotonic()
                while not self._inexact and (not self._calms or time.monotonic() < began + seconds):
                    await self._storm(faults, churns, min(time.monotonic() + _ROUND, began + seconds))
                    await self._calm(churns, (a, b))
                    progress = f"{sum(each.changes for each in churns)} changes, {faults.dealt.total()} faults"
                    print(f"{time.monotonic() - began:4.0f} s: {progress}", flush=True)
                await asyncio.sleep(4)  # for a last reading of memory with no work in hand
                for helper in helpers:
                    helper.cancel()
            print("faults:", ", ".join(f"{count} {name}" for name, count in sorted(faults.dealt.items())))
            print(f"{second.connections} connections to the second server, {self._answers} answers from the webhook")
            remaining = [each["metadata"]["name"] for churn in churns for each in (await churn.state())[1]]
            verdicts = self._judge((a, b), lone, remaining)
        return [*verdicts, await self._try_writes(seconds)]

    async def _try_writes(self, seconds: float) -> checks.Verdict:
        """Three generated kinds for each 40 s, on a control plane that suffers no faults."""
        seeds = range(self._seed * 1000, self._seed * 1000 + 3 * math.ceil(seconds / 40))
        writes, breaches = 0, []
        async with testing.Plane() as plane:
            for start in range(0, len(seeds), _KINDS_AT_ONCE):
                async with trials.served(plane, seeds[start : start + _KINDS_AT_ONCE]) as subjects:
                    count, found = await trials.run(plane, subjects, objects=3)
                    skipped, hidden = await restarts.run(plane, subjects)
                writes += count + len(skipped)
                breaches += found + hidden
        return checks.Verdict("writes", f"{writes} to {len(seeds)} generated kinds", breaches)

    async def _spawn(
        self, stack: AsyncExitStack, plane: testing.Plane, second: SecondServer, name: str, namespace: str, *flags: str
    ) -> Replica:
        relay = await stack.enter_async_context(second.relay())
        operator = "soak.jobs:operator"
        if self._sabotage:
            operator, flags = "soak.sabotage:operator", (*flags, f"--sabotage={','.join(self._sabotage)}")
        spawned = plane.spawn(operator, *flags, namespace=namespace, via=relay, check_models=False)
        process = await stack.enter_async_context(spawned)
        stack.callback(lambda: self.logs.update({name: process.output}))
        return Replica(name, process, relay)

    async def _warm_up(self, lone: Replica, churns: Sequence[Churn]) -> None:
        await asyncio.gather(lone.process.ready(), *(churn.populate() for churn in churns))
        runs = [f'controller_runtime_reconcile_total{{controller="{name}"}}' for name in ("run", "fail")]
        while min(map((await lone.process.metrics()).__getitem__, runs)) < _WARM_AFTER:
            await churns[1].ask()
            for _ in range(10):
                await churns[1].change()
            await asyncio.sleep(0.3)

    async def _storm(self, faults: Faults, churns: Sequence[Churn], until: float) -> None:
        stop = asyncio.Event()
        async with asyncio.TaskGroup() as group:
            for churn in churns:
                group.create_task(churn.run(stop))
                group.create_task(faults.break_network(churn, stop))
            await faults.break_processes(until)
            stop.set()

    async def _calm(self, churns: Sequence[Churn], pair: Sequence[Replica]) -> None:
        began = moved = time.monotonic()
        last: object = None
        while True:
            found = [f"{each.namespace}: {line}" for each in churns for line in checks.differences(*await each.state())]
            found += checks.wrong_answer(await churns[1].ask(), (await churns[1].state())[1])
            if last != (last := (found, [len(each.exits) for each in pair])):
                moved = time.monotonic()
            if not found or time.monotonic() > min(moved + _STILL_FOR, began + _LONGEST_CALM):
                self._calms.append(time.monotonic() - began)
                self._inexact = found
                return
            await asyncio.sleep(0.5)

    async def _keep_asking(self, churn: Churn) -> NoReturn:
        while True:
            self._answers += "the sources are" in await churn.ask()
            await asyncio.sleep(0.3)

    async def _weigh(self, lone: Replica) -> NoReturn:
        names = ("soak_heap_blocks", "process_resident_memory_bytes", "process_open_fds")
        while True:
            try:
                metrics = await lone.process.metrics()
                self._weights.append(
                    checks.Weight(*(metrics[n] for n in (*names, "controller_runtime_reconcile_total")))
                )
            except wv.Error:
                pass  # if it has died, `_judge` says so
            await asyncio.sleep(2)

    async def _notice_hiccups(self) -> NoReturn:
        """When this process is starved of CPU, its relays see requests late."""
        while True:
            before = time.monotonic()
            await asyncio.sleep(0.1)
            if time.monotonic() - before > 0.6:
                self._hiccups.append((before, time.monotonic()))

    def _judge(self, pair: Sequence[Replica], lone: Replica, remaining: Sequence[str]) -> list[checks.Verdict]:
        fencings = [checks.fencing(each.history(), each.freezes + self._hiccups) for each in pair]
        late = [request for each in fencings for request in each.late]
        fenced = (
            f"{sum(each.writes for each in fencings)} writes in {sum(each.terms for each in fencings)} terms of "
            f"the lease; {len(late)} were on their way when one ended"
        )
        everyone = [*pair, lone]
        conduct = [
            line
            for each in everyone
            for line in checks.conduct(each.name, each.process.output, each.exits, kills=each.kills, stops=each.stops)
        ]
        if lone.process.returncode is not None:
            conduct.append(f"the lone process exited with status {lone.process.returncode}")
        exits = [status for each in pair for status in each.exits]
        return [
            checks.Verdict(
                "exact state", f"{len(self._calms)} calms; the longest took {max(self._calms):.1f} s", self._inexact
            ),
            checks.created_once([request for each in everyone for request in each.relay.requests], remaining, late),
            checks.Verdict("fence", fenced, [line for each in fencings for line in each.breaches]),
            checks.one_leader(request for each in pair for request in each.history()),
            checks.flat_memory(self._weights),
            checks.Verdict("conduct", f"{len(exits)} exits, {exits.count(1)} of them for a lost lease", conduct),
        ]
