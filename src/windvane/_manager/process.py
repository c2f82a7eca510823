"""A plan at work: the order in which a process starts and stops. Each rule stands beside the fault that it prevents."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from importlib import import_module

from windvane._base.address import Address, is_loopback
from windvane._base.metrics import Durations
from windvane._base.pod import in_pod
from windvane._control.records import KeyRecord
from windvane._inspect import ports
from windvane._inspect.statistics import Check, ProcessStatistics, Registry
from windvane._inspect.watchdog import Watchdog
from windvane._manager import secure_metrics
from windvane._manager.clock import Clock
from windvane._manager.parts import Parts
from windvane._manager.reconfiguring import Reconfiguring
from windvane._manager.work import Shared, Work
from windvane._serve.routes import serve_routes
from windvane._serve.webhooks import Departure, serve_webhooks

log = logging.getLogger("windvane.manager")


class Process:
    """One run of one operator, on the event loop that it was made on.

    It can share that loop and the interpreter with anything else: it touches no signal handler, no logging
    configuration and no default executor. Those are for whoever owns the loop, such as `windvane run`.
    """

    def __init__(self, shared: Shared, parts: Parts, registry: Registry, clock: Clock) -> None:
        self.plan = plan = shared.plan
        self.cluster, self.shutdown, self.registry, self.clock = parts.cluster, shared.shutdown, registry, clock
        self.leadership, self.work = shared.leadership, Work(shared, parts, skip_grace=self.shutdown.skip_grace)
        self.started = asyncio.Event()  # its ports are open and its caches have been started
        self.addresses: dict[str, Address] = {}  # as bound: metrics, probes, debug, webhooks
        self._secure_metrics = partial(secure_metrics.serving, plan, secure_metrics.routes(self.cluster, registry))
        self.reconfiguring = Reconfiguring(self, plan, self.addresses, self._secure_metrics)
        self._watchdog = Watchdog(asyncio.get_running_loop(), plan.settings.timeouts)
        self._departure = Departure()
        self._admissions: Counter[tuple[str, int]] = Counter()
        self._admission_times: defaultdict[str, Durations] = defaultdict(Durations)

    async def run(self, *, dump_stacks: bool = False) -> None:
        """Returns after `shutdown.stop`; cancelling it stops as gracefully. Raises `Error` if the operator failed.

        See `Watchdog.start` for `dump_stacks`.
        """
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.cluster.close)
            self._watchdog.start(dump_stacks=dump_stacks)
            stack.callback(self._watchdog.stop)
            # Probes first: a slow start must not look like a dead process.
            plain = replace(self.plan.settings, metrics=None) if self.plan.flags.metrics_secure else self.plan.settings
            self.addresses |= ports.open_all(self, plain, stack)
            stack.push_async_callback(self.reconfiguring.close)
            stack.push_async_callback(self.work.close)
            try:
                if await self._open_unless_stopped(stack):
                    self.work.start()
                    self.leadership.start(lambda: [work.parts for work in self.work.walk(leaving=True)])
                    self.started.set()
                    log.info("%s started", self.plan.name)
                    await self.shutdown.begun.wait()
            finally:
                await self._stop()
        if self.shutdown.failure is not None:
            raise self.shutdown.failure

    async def _open_unless_stopped(self, stack: AsyncExitStack) -> bool:
        """False if a stop came first. It stays in the caller's task, where what it enters will be left."""

        async def interrupt(limit: asyncio.Timeout) -> None:
            await self.shutdown.begun.wait()
            limit.reschedule(0)

        try:
            async with asyncio.timeout(None) as limit:
                interrupter = asyncio.create_task(interrupt(limit))
                try:
                    await self._open(stack)
                finally:
                    interrupter.cancel()
        except TimeoutError:
            if limit.expired():
                return False
            raise
        return True

    async def _open(self, stack: AsyncExitStack) -> None:
        plan, timeouts = self.plan, self.plan.settings.timeouts
        if plan.servers or plan.webhook_address or plan.flags.metrics_secure:
            await asyncio.to_thread(import_module, "windvane._serve.http")  # aiohttp is slow to import
        if plan.flags.metrics_secure and plan.settings.metrics is not None:
            self.addresses["metrics"] = await stack.enter_async_context(self._secure_metrics(plan.settings.metrics))
        for each in plan.servers:
            routes = serve_routes(each.address, each.routes, cert_dir=each.cert_dir, tls=each.tls, timeouts=timeouts)
            await stack.enter_async_context(routes)
        await self.work.prepare()
        # Webhooks before caches: listing a kind may need our own conversion webhook.
        if plan.webhook_address is not None:
            webhooks = serve_webhooks(
                plan.webhook_address,
                plan.settings.certificates(),
                plan.webhooks,
                timeouts=timeouts,
                observe=self._count_admission,
                conversions=plan.conversions,
                departure=self._departure,
            )
            self.addresses["webhooks"] = await stack.enter_async_context(webhooks)

    async def _stop(self) -> None:
        if self.shutdown.reason and self.shutdown.failure is None:
            log.info("stopping: %s", self.shutdown.reason)
        self.shutdown.stop("it was cancelled")
        await asyncio.gather(self._hand_over(), self._leave_service())

    async def _leave_service(self) -> None:
        address = self.addresses.get("webhooks")
        if address and not is_loopback(address[0]) and in_pod() and self.shutdown.failure is None:
            await self._departure.wait(self.plan.settings.grace)

    async def _hand_over(self) -> None:
        # The lease is renewed, and our webhooks answer, for as long as work drains: its writes need both.
        ended, _ = await asyncio.gather(self.work.drain(), self.leadership.withdraw())
        await self.leadership.release(ended)

    def _count_admission(self, path: str, status: int, seconds: float) -> None:
        self._admissions[path, status] += 1
        self._admission_times[path].observe(seconds)

    def statistics(self) -> ProcessStatistics:
        """Safe on any thread. It costs by the number of parts, and not by the objects or keys in them."""
        elector, shards = self.leadership.elector, self.leadership.shards
        transports = {work.parts.cluster.transport for work in self.work.walk(leaving=True)}
        return ProcessStatistics(
            name=self.plan.name,
            managers=tuple(work.statistics() for work in self.work.walk()),
            election=elector.statistics() if elector else None,
            shards=shards.statistics() if shards else None,
            loop_stalls=self._watchdog.stalls,
            requests={(each.host, *key): n for each in transports for key, n in dict(each.attempts).items()},
            admissions=dict(self._admissions),
            admission_times={path: times.copy() for path, times in list(self._admission_times.items())},
        )

    def checks(self) -> list[Check]:
        """Those of a child on another cluster do not count. Safe on any thread."""
        home = [work.parts for work in self.work.walk() if not work.remote]
        own = [check._replace(name=parts.path + check.name) for parts in home for check in parts.checks]
        return [Check("event loop", self._watchdog.problem, live=True), *own]

    def find(self, key: str) -> Callable[[], list[tuple[str, KeyRecord]]]:
        """Searches every key, on any thread. Call the result on the loop for what each controller knows of them."""
        engines = [(work.parts.path, engine) for work in self.work.walk() for engine, _ in work.parts.controllers]
        found = [(path, engine, each) for path, engine in engines for each in engine.find(key)]
        return lambda: [(path + engine.name, engine.explain(each)) for path, engine, each in found]
