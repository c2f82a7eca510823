"""One cluster as a process sees it: the transport to it, and the caches that must hear of each write."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, final
from weakref import WeakSet

from msgspec import Struct

from windvane._base.errors import Error
from windvane._base.timeouts import Timeouts
from windvane._client.scope import Scope
from windvane._client.transport import Transport
from windvane._client.watched import Watched
from windvane._config.connection import Connection
from windvane._model.meta import Key, Kind
from windvane._model.selectors import Terms


@final
class Write(NamedTuple):
    """A write that the server accepted. `resource` is such as `pods`, or `mirrors.example.com/status`."""

    verb: str
    resource: str
    key: Key


class Stamp(Struct, frozen=True, gc=False, rename="camel"):
    """The part of an object's metadata that the runtime acts on. It costs far less to decode than a `Meta`."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None


class Stamped(Struct, gc=False):
    metadata: Stamp


class WriteObserver(Protocol):
    """A running cache. It holds back reads until its watch has shown what it is told here."""

    def expect_version(self, key: Key, meta: Stamp, whole: bool) -> None:
        """The object is now at this version. Unless the answer was the `whole` object, its labels are not known."""

    def expect_removal(self, key: Key, uid: str) -> None:
        """The object has gone, or nothing in its metadata keeps it."""

    def expect_change(self, key: Key, *, certain: bool = True) -> None:
        """The object has changed, or may have, and no answer says how. With no name, it is any in the namespace."""


class ApplyMemory(Protocol):
    """What lets a cache skip an apply."""

    def forget(self, key: Key) -> None: ...


class Cluster:
    """Made unconnected while an operator declares its handles, since the limits to connect with come later."""

    def __init__(self, connection: Connection | None, *, field_manager: str) -> None:
        self.field_manager = field_manager
        self.timeouts = Timeouts()
        self.watched: Watched | None = None
        self.write_listeners: list[Callable[[Write], None]] = []
        self.outage_reporter: object = None  # every cache meets an outage, and the first speaks for them all
        self._observers: dict[tuple[str, str], list[WriteObserver]] = {}
        self._memories: dict[tuple[str, str], WeakSet[ApplyMemory]] = {}
        self._transport: Transport | None = None
        if connection is not None:
            self.connect(Transport, connection, self.timeouts)

    def connect(self, make: Callable[..., Transport], connection: Connection, timeouts: Timeouts, **more: Any) -> None:
        self.timeouts = timeouts
        self._transport = make(connection, user_agent=f"{self.field_manager} (windvane)", timeouts=timeouts, **more)

    @property
    def transport(self) -> Transport:
        if self._transport is None:
            raise Error("the manager is not running: setup only declares, so read and write in a task or a reconciler")
        return self._transport

    def scope(
        self, kind: Kind, namespace: str | None, name: str | None = None, labels: Terms = (), fields: Terms = ()
    ) -> Scope:
        watched = self.watched if kind.namespaced and namespace is None else None
        return Scope(kind, namespace, name, labels, fields, watched)

    def observers(self, kind: Kind) -> list[WriteObserver]:
        """The running caches of a resource, in whichever version they read it."""
        return self._observers.setdefault((kind.group, kind.plural), [])

    def memories(self, kind: Kind) -> WeakSet[ApplyMemory]:
        return self._memories.setdefault((kind.group, kind.plural), WeakSet())

    async def close(self) -> None:
        if self._transport is not None:
            await self._transport.close()
