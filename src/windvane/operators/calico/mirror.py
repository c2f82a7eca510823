"""Follows one prefix of etcd, and keeps just enough of it in memory to know which keys need work.

A mirror never decides what is written: every write starts from a fresh read, and is conditional on it. So a mirror
that lags can delay a repair, and cannot cause a wrong one.
"""

import asyncio
import logging
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Protocol

import windvane as wv
from windvane.operators.calico.etcd import Etcd
from windvane.operators.calico.records import Entry, EtcdError, Unavailable
from windvane.operators.calico.values import RESOURCES, Json, parse, text

log = logging.getLogger(__name__)

RETRY = (0.05, 5.0)  # the first and the longest wait before a key, or an unreachable etcd, is tried again
_REFUSED_RETRY = 30.0  # each try reads the whole prefix, so an etcd that answers but refuses is asked less often
_PROGRESS_WAIT = 3.0


class Subscriber(Protocol):
    def begin(self) -> None:
        """A sweep starts. What is put until `finish` replaces everything."""

    def put(self, entry: Entry, document: Json | None) -> None:
        """`document` is `None` for a value that is not a JSON object."""

    def remove(self, key: str) -> None: ...

    def finish(self) -> None: ...


class Mirror:
    """Sweeps the prefix, then watches it until the next sweep is due or the watch breaks."""

    def __init__(self, etcd: Etcd, prefix: str, pause: Callable[[], Awaitable[None]]) -> None:
        self.prefix = prefix
        self.subscribers: list[Subscriber] = []
        self.problem: str | None = None  # why the prefix cannot be read
        self._etcd = etcd
        self._pause = pause
        self._revision = 0  # 0 while the subscribers may be incomplete
        self.delivered = 0  # that of the last sweep or event, where the other may be only a member's word
        self._corrupt: set[str] = set()  # so that each is reported once, and not at every sweep
        self._moved = asyncio.Event()
        self._nudge = asyncio.Event()
        self._watching: asyncio.Timeout | None = None

    async def run(self) -> None:
        failures = 0
        while True:
            started = time.monotonic()
            try:
                await self._sweep()
                await self._watch()
                failures = 0
            except EtcdError as error:
                self._revision = 0
                if str(error) != self.problem:
                    log.warning("%s", error)
                self.problem = str(error)
                cap = RETRY[1] if isinstance(error, Unavailable) else _REFUSED_RETRY
                failures = 1 if time.monotonic() - started > _REFUSED_RETRY else failures + 1
                await asyncio.sleep(wv.backoff(failures, RETRY[0], cap))

    async def catch_up(self) -> None:
        """Returns once the subscribers have been given all that etcd held when it was called."""
        revision = await self._etcd.revision(self.prefix)
        deadline = time.monotonic() + _PROGRESS_WAIT
        while self._revision < revision:
            if self._watching is not None and not self._watching.expired() and time.monotonic() > deadline:
                # Older members and proxies do not say how far a quiet watch has come. A sweep always does.
                self._watching.reschedule(0)
            self._moved.clear()
            self._nudge.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(0.2):
                    await self._moved.wait()

    async def _sweep(self) -> None:
        self._revision = revision = 0
        for subscriber in self.subscribers:
            subscriber.begin()
        async for at, entries in self._etcd.scan(self.prefix):
            revision = at
            for entry in entries:
                self._deliver(entry)
        for subscriber in self.subscribers:
            subscriber.finish()
        self.problem, self.delivered = None, revision
        self._reached(revision)

    async def _watch(self) -> None:
        async def end_when_due() -> None:
            await self._pause()
            if self._watching is not None and not self._watching.expired():
                self._watching.reschedule(0)

        timer = asyncio.create_task(end_when_due())
        try:
            async with (
                aclosing(self._etcd.watch(self.prefix, self._revision, self._nudge)) as batches,
                asyncio.timeout(None) as self._watching,
            ):
                async for revision, entries in batches:
                    for entry in entries:
                        self._deliver(entry)
                        self.delivered = entry.revision
                    self._reached(revision)
        except TimeoutError:
            return
        finally:
            timer.cancel()
            self._watching = None

    def _reached(self, revision: int) -> None:
        self._revision = max(self._revision, revision)
        self._moved.set()

    def _deliver(self, entry: Entry) -> None:
        document = parse(entry.value)
        if entry.value is None or document is not None:
            self._corrupt.discard(entry.key)
        elif entry.key not in self._corrupt and entry.key.startswith(RESOURCES):
            self._corrupt.add(entry.key)
            log.warning("the value of %r is not a JSON object", entry.key)
        for subscriber in self.subscribers:
            if entry.value is None:
                subscriber.remove(entry.key)
            else:
                subscriber.put(entry, document)


class Mirrors:
    """One mirror for each prefix, however many controllers ask for it."""

    def __init__(self, mgr: wv.Manager, etcd: Etcd, pause: Callable[[str], Awaitable[None]]) -> None:
        """`pause` waits for as long as a controller leaves between its sweeps."""
        self.etcd = etcd
        self._mgr = mgr
        self._pause = pause
        self._mirrors: dict[str, Mirror] = {}

    def follow(self, path: str, subscriber: Subscriber, controller: str = "node") -> Mirror:
        return self.follow_prefix(f"{RESOURCES}/{path}", subscriber, controller)

    def follow_prefix(
        self, prefix: str, subscriber: Subscriber, controller: str = "node", *, background: bool = False
    ) -> Mirror:
        """A mirror runs on the leader and counts in readiness. A `background` one runs everywhere and does not."""
        if prefix not in self._mirrors:
            mirror = self._mirrors[prefix] = Mirror(self.etcd, prefix, partial(self._wait, controller))
            path = prefix.removeprefix(RESOURCES).removeprefix("/calico")
            name = f"etcd-{path.strip('/.').replace('/', '-')}"
            self._mgr.task(name=name, on="all" if background else "leader")(mirror.run)
            if not background:
                self._mgr.check(name, lambda: mirror.problem)
        self._mirrors[prefix].subscribers.append(subscriber)
        return self._mirrors[prefix]

    async def _wait(self, controller: str) -> None:
        await self._pause(controller)


Row = tuple[tuple[str, bytes], ...]
Summarise = Callable[[str, Json | None], tuple[wv.Key, bytes] | None]

_UNKNOWN = b""  # equal to no value's fingerprint, not even a corrupt one's


class View:
    """For each Kubernetes object, the etcd keys that follow it and a fingerprint of the part that does."""

    def __init__(self, table: wv.Table[wv.Key, Row], summarise: Summarise) -> None:
        self.table = table
        self._summarise = summarise
        self._rows: dict[wv.Key, Row] = {}
        self._owners: dict[str, wv.Key] = {}
        self._sweeping = False

    async def get(self, owner: wv.Key) -> Row:
        return await self.table.get(owner) or ()

    async def invalidate(self, owner: wv.Key, key: str) -> None:
        """Call before acting on `key`, so that whatever is next learnt of it counts as a change and is looked at.

        Otherwise a repair that was undone while the watch was down would look to the next sweep like no change.
        """
        row = _with(await self.get(owner), key, _UNKNOWN)
        self.table.put(owner, row)
        if not self._sweeping and self._owners.setdefault(key, owner) == owner:
            self._rows[owner] = row

    def begin(self) -> None:
        self._rows, self._owners, self._sweeping = {}, {}, True

    def put(self, entry: Entry, document: Json | None) -> None:
        key = entry.key
        summary = self._summarise(key, document)
        if summary is None or self._owners.get(key, summary[0]) != summary[0]:
            self.remove(key)
        if summary is not None:
            owner = self._owners.setdefault(key, summary[0])
            self._set(owner, _with(self._rows.get(owner, ()), key, summary[1]))

    def remove(self, key: str) -> None:
        if (owner := self._owners.pop(key, None)) is not None:
            self._set(owner, tuple(each for each in self._rows.get(owner, ()) if each[0] != key))

    def finish(self) -> None:
        self._sweeping = False
        self.table.reset(self._rows)

    def _set(self, owner: wv.Key, row: Row) -> None:
        if row:
            self._rows[owner] = row
        else:
            self._rows.pop(owner, None)
        if self._sweeping:
            return
        if row:
            self.table.put(owner, row)
        else:
            self.table.remove(owner)


def _with(row: Row, key: str, fingerprint: bytes) -> Row:
    return tuple(sorted({**dict(row), key: fingerprint}.items()))


class ByNode:
    """The keys of one kind by their `spec.node`, so that removing a node reads only what is that node's."""

    def __init__(self, mirrors: Mirrors, path: str) -> None:
        self._keys: dict[str, set[str]] = {}
        self._nodes: dict[str, str] = {}
        self._etcd = mirrors.etcd
        self._mirror = mirrors.follow(path, self)

    async def get(self, node: str) -> list[str]:
        """All of the node's keys, and perhaps a few others."""
        await self._mirror.catch_up()
        known = set(self._keys.get(node, ()))
        return sorted(known.union(await self._etcd.overtaken(self._mirror.prefix, self._mirror.delivered)))

    def begin(self) -> None:
        self._keys, self._nodes = {}, {}

    def put(self, entry: Entry, document: Json | None) -> None:
        self.remove(key := entry.key)
        if node := text(document, "spec", "node"):
            self._nodes[key] = sys.intern(node)
            self._keys.setdefault(node, set()).add(key)

    def remove(self, key: str) -> None:
        if (node := self._nodes.pop(key, None)) is not None:
            self._keys[node].discard(key)
            if not self._keys[node]:
                del self._keys[node]

    def finish(self) -> None:
        """Nothing is held back: `get` waits for the sweep."""
