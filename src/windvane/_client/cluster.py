"""One cluster as a process sees it: the transport to it, and the caches that must hear of each write."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, final

from windvane._base.errors import Error
from windvane._base.timeouts import Timeouts
from windvane._client.transport import Transport
from windvane._client.watched import Watched
from windvane._config.connection import Connection
from windvane._model.meta import Key, Kind, Meta


@final
class Write(NamedTuple):
    """A write that the server accepted. `resource` is such as `pods`, or `mirrors.example.com/status`."""

    verb: str
    resource: str
    key: Key


class WriteObserver(Protocol):
    """A running cache. It holds back reads until its watch has shown what it is told here."""

    def expect_version(self, key: Key, meta: Meta, whole: bool) -> None:
        """The object is now at this version. Unless the answer was the `whole` object, its labels are not known."""

    def expect_removal(self, key: Key, uid: str) -> None:
        """The object has gone, or nothing in its metadata keeps it."""

    def expect_change(self, key: Key, *, certain: bool = True) -> None:
        """The object has changed, or may have, and no answer says how. With no name, it is any in the namespace."""


class Cluster:
    """Made unconnected while an operator declares its handles, since the limits to connect with come later."""

    def __init__(self, connection: Connection | None, *, field_manager: str) -> None:
        self.field_manager = field_manager
        self.timeouts = Timeouts()
        self.watched: Watched | None = None
        self.write_listeners: list[Callable[[Write], None]] = []
        self.outage_reporter: object = None  # every cache meets an outage, and the first speaks for them all
        self._observers: dict[tuple[str, str], list[WriteObserver]] = {}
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

    def observers(self, kind: Kind) -> list[WriteObserver]:
        """The running caches of a resource, in whichever version they read it."""
        return self._observers.setdefault((kind.group, kind.plural), [])

    async def close(self) -> None:
        if self._transport is not None:
            await self._transport.close()
