"""Kubernetes Events, sent in the background so that they can neither delay nor fail a reconcile."""

import asyncio
import logging
import socket
import time
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple, final

from windvane._base.backoff import backoff
from windvane._base.errors import ApiError, Conflict, Error, NotFound, encodable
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


class _Subject(NamedTuple):
    kind: Kind
    key: Key
    uid: str
    type: str
    reason: str
    message: str


@dataclass
class _Series:
    first: str
    name: str = ""  # of the Event, once there is one
    count: int = 0
    sent: float = 0.0
    fence: Fence | None = None  # of the work that last recorded it


@final
class Events:
    """Records core/v1 Events about objects. `Manager.events` makes one.

    Both methods return at once and never raise. A repeat raises the first Event's count. An Event about a
    cluster-scoped object goes to the namespace `default`.
    """

    def __init__(self, cluster: Cluster, component: str) -> None:
        self._cluster = cluster
        self._component = component
        self._series: OrderedDict[_Subject, _Series] = OrderedDict()
        self._pending: OrderedDict[_Subject, _Series] = OrderedDict()
        self._due = asyncio.Event()
        self._idle = asyncio.Event()
        self._idle.set()
        self._complaint = 0

    def normal(self, about: Resource, reason: str, message: str) -> None:
        self._record(about, "Normal", reason, message)

    def warning(self, about: Resource, reason: str, message: str) -> None:
        self._record(about, "Warning", reason, message)

    def _record(self, about: Resource, level: str, reason: str, message: str) -> None:
        reason, message = encodable(str(reason)), encodable(str(message))[:_MESSAGE_LIMIT]
        subject = _Subject(about.KIND, about.key, about.metadata.uid, level, reason, message)
        series = self._series.pop(subject, None) or _Series(_now())
        self._series[subject] = series
        if len(self._series) > _REMEMBERED:
            self._series.popitem(last=False)
        series.count, series.fence = series.count + 1, current_fence.get()
        if series.count > _PROMPT_REPEATS and time.monotonic() - series.sent < _REPEAT_EVERY:
            return
        if (run := current_run.get()) is not None:
            run.wrote("record", "event", f"{reason} on {about.key}")
        if len(self._pending) < _PENDING:
            self._pending[subject] = series
            self._idle.clear()
            self._due.set()

    async def _deliver(self) -> None:
        while True:
            await self._due.wait()
            while self._pending:
                subject, series = self._pending.popitem(last=False)
                series.sent = time.monotonic()
                await self._persist(subject, series)
            self._due.clear()
            self._idle.set()

    async def _persist(self, subject: _Subject, series: _Series) -> None:
        # Chosen once, so that a repeat of a request whose answer was lost makes no second Event.
        name = f"{subject.key.name[:230].rstrip('.-')}.{time.time_ns():x}"
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                await self._send(subject, series, name)
            except Error as error:
                if is_outage(error) and attempt < _ATTEMPTS:
                    await asyncio.sleep(backoff(attempt, 0.5, self._cluster.timeouts.retry_cap))
                    continue
                code = error.code if isinstance(error, ApiError) else -1
                expected = isinstance(error, ApiError) and "NamespaceTerminating" in error.causes
                level = logging.DEBUG if expected or code == self._complaint else logging.WARNING
                log.log(level, "dropped the Event %s about %s: %s", subject.reason, subject.key, error)
                self._complaint = code
            return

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
