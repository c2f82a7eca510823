"""Kubernetes Events, sent in the background so that they can neither delay nor fail a reconcile."""

import asyncio
import logging
import socket
import time
from collections import Counter, OrderedDict
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple, final

from msgspec import Struct

from windvane._base.backoff import backoff
from windvane._base.errors import ApiError, Conflict, Error, NotFound, encodable
from windvane._base.once import LogOnce
from windvane._base.run import Fence, current_fence, current_run
from windvane._client.cluster import Cluster, Write
from windvane._client.scope import Scope
from windvane._control.failure import is_outage
from windvane._model import codec
from windvane._model.meta import Key, Kind, Resource

log = logging.getLogger("windvane.events")

EVENT = Kind("v1", "Event", "events")

_PENDING = 1000
_REMEMBERED = 4096
_MESSAGE_LIMIT = 1024
_ATTEMPTS = 5
_PROMPT_REPEATS = 10  # later repeats are counted, and sent at most this often:
_REPEAT_EVERY = 60.0
_EXPIRES = 3600.0  # by default the API server keeps an Event for this long


class _Subject(NamedTuple):
    kind: Kind
    key: Key
    uid: str
    type: str
    reason: str
    message: str


class _Series(Struct):
    first: str
    name: str = ""  # of the Event, once there is one
    count: int = 0
    counted: int = 0  # how many of those have been sent, or reported as dropped
    sent: float = 0.0
    fence: Fence | None = None  # of the work that last recorded it


@final
class Events:
    """Records core/v1 Events about objects. `Manager.events` makes one.

    Both methods return at once and never raise. A repeat raises the first Event's count. An Event about a
    cluster-scoped object goes to the namespace `default`. Up to 1,000 wait to be sent; one that is beyond that, or
    that the server does not take, is dropped, and the log and the metrics say so.
    """

    def __init__(self, sender: "EventSender") -> None:
        self._sender = sender

    def normal(self, about: Resource, reason: str, message: str) -> None:
        """Records an Event of type Normal about the object. It is sent in the background."""
        self._sender.record(about, "Normal", reason, message)

    def warning(self, about: Resource, reason: str, message: str) -> None:
        """As `normal`, with the type Warning."""
        self._sender.record(about, "Warning", reason, message)


class EventSender:
    """Sends what `Events` records, one at a time. In the end each is either sent or counted as dropped."""

    def __init__(self, cluster: Cluster, component: str) -> None:
        self._cluster = cluster
        self._component = component
        self._series: OrderedDict[_Subject, _Series] = OrderedDict()  # the least recently recorded first
        self._pending: OrderedDict[_Subject, _Series] = OrderedDict()
        self._due = asyncio.Event()
        self._dropped: Counter[str] = Counter()
        self._reported = 0  # of the dropped
        self._once = LogOnce(log)
        self._stopped = False
        self.idle = asyncio.Event()
        self.idle.set()

    def statistics(self) -> dict[str, int]:
        """How many have been dropped, by cause: `overflow`, `failed` or `stopped`."""
        return dict(self._dropped)

    def record(self, about: Resource, level: str, reason: str, message: str) -> None:
        reason, message = encodable(str(reason)[:_MESSAGE_LIMIT]), encodable(str(message))[:_MESSAGE_LIMIT]
        subject = _Subject(about.KIND, about.key, about.metadata.uid, level, reason, message)
        series = self._series.pop(subject, None) or self._pending.get(subject) or _Series(_now())
        series.count, series.fence = series.count + 1, current_fence.get()
        if self._stopped:
            self._drop(subject, series, "stopped", "its manager has stopped", "late")
            return
        self._series[subject] = series
        if len(self._series) > _REMEMBERED:
            self._queue(*self._series.popitem(last=False))
        if series.count > _PROMPT_REPEATS and time.monotonic() - series.sent < _REPEAT_EVERY:
            return
        if (run := current_run.get()) is not None:
            run.wrote("record", "event", f"{reason} on {about.key}")
        self._queue(subject, series)

    async def deliver(self) -> None:
        """Sends until it is cancelled."""
        self._tick()
        try:
            while True:
                await self._due.wait()
                while self._pending:
                    subject, series = self._pending.popitem(last=False)
                    series.sent, series.counted = time.monotonic(), series.count
                    await self._persist(subject, series)
                self._due.clear()
                self.idle.set()
        finally:
            self._timer.cancel()

    def close(self) -> None:
        """Reports what is unsent, once `deliver` has ended or if it never began."""
        self._stopped = True
        for subject, series in {**self._series, **self._pending}.items():
            if series.counted < series.count:
                self._drop(subject, series, "stopped", "the operator is stopping")
        self._report()

    async def flush(self) -> None:
        """Returns once all has been sent, the repeats that were being held back included."""
        for subject, series in self._series.items():
            self._queue(subject, series)
        await self.idle.wait()

    def _tick(self) -> None:
        """Sends the repeats that were held back, and forgets the Events that have expired."""
        self._timer = asyncio.get_running_loop().call_later(_REPEAT_EVERY, self._tick)
        now = time.monotonic()
        for subject, series in list(self._series.items()):
            if series.counted == series.count and now - series.sent > _EXPIRES:
                del self._series[subject]
            elif now - series.sent >= _REPEAT_EVERY:
                self._queue(subject, series)
        self._report()

    def _queue(self, subject: _Subject, series: _Series) -> None:
        if series.counted == series.count or subject in self._pending:
            return
        if len(self._pending) >= _PENDING:
            self._drop(subject, series, "overflow", f"{_PENDING:,} others are waiting to be sent")
            return
        self._pending[subject] = series
        self.idle.clear()
        self._due.set()

    def _drop(self, subject: _Subject, series: _Series, cause: str, why: object, topic: object = None) -> None:
        series.counted = series.count
        self._dropped[cause] += 1
        text = "dropped the Event %s about %s: %s"
        self._once.log(logging.WARNING, text, subject.reason, subject.key, why, topic=(cause, topic))

    def _report(self) -> None:
        """Only the first drop of each kind has a line of its own, so this gives their number."""
        count, self._reported = self._dropped.total() - self._reported, self._dropped.total()
        if count:
            log.warning("Events dropped in the last minute: %d", count)
        else:
            self._once.reset()

    async def _persist(self, subject: _Subject, series: _Series) -> None:
        # Chosen once, so that a repeat of a request whose answer was lost makes no second Event.
        name = f"{subject.key.name[:230].rstrip('.-')}.{time.time_ns():x}"
        try:
            await self._retrying(subject, series, name)
        except Error as error:
            if isinstance(error, ApiError) and "NamespaceTerminating" in error.causes:
                log.debug("the namespace of %s is being deleted, and its Events with it", subject.key)
            else:
                self._drop(subject, series, "failed", error, error.code if isinstance(error, ApiError) else None)
        except asyncio.CancelledError:
            self._drop(subject, series, "stopped", "the operator is stopping")
            raise

    async def _retrying(self, subject: _Subject, series: _Series, name: str) -> None:
        for attempt in range(1, _ATTEMPTS):
            try:
                return await self._send(subject, series, name)
            except Error as error:
                if not is_outage(error):
                    raise
            await asyncio.sleep(backoff(attempt, 0.5, self._cluster.timeouts.retry_cap))
        return await self._send(subject, series, name)

    async def _send(self, subject: _Subject, series: _Series, name: str) -> None:
        scope, namespace = Scope(EVENT), subject.key.namespace or "default"
        latest = {"count": series.count, "lastTimestamp": _now()}
        request = partial(self._cluster.transport.request, fence=series.fence)
        if series.name:
            try:
                path, merge = scope.path(namespace, series.name), "application/merge-patch+json"
                await request("PATCH", path, body=codec.encode(latest), content_type=merge)
            except NotFound:
                pass  # Events expire
            else:
                return self._wrote("patch", namespace, series.name)
        with suppress(Conflict):
            await request("POST", scope.path(namespace), body=codec.encode(self._event(subject, series, name) | latest))
        series.name = name
        return self._wrote("create", namespace, name)

    def _event(self, subject: _Subject, series: _Series, name: str) -> dict[str, Any]:
        return {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": subject.kind.api_version,
                "kind": subject.kind.name,
                "namespace": subject.key.namespace,
                "name": subject.key.name,
                "uid": subject.uid,
            },
            "type": subject.type,
            "reason": subject.reason,
            "message": subject.message,
            "firstTimestamp": series.first,
            "source": {"component": self._component},
            "reportingComponent": self._component,
            "reportingInstance": socket.gethostname(),
        }

    def _wrote(self, verb: str, namespace: str, name: str) -> None:
        for observer in self._cluster.write_listeners:
            observer(Write(verb, "events", Key(namespace, name)))


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
