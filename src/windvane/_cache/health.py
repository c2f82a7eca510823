"""How well a reflector is doing, and what the log says of it."""

import logging
import time
from enum import Enum, auto

from msgspec import Struct

from windvane._base.errors import ApiError, Error, Unreachable
from windvane._base.once import LogOnce
from windvane._client.cluster import Cluster

log = logging.getLogger("windvane.cache")


class State(Enum):
    LISTING = auto()  # reads get the last complete list, if there is one
    WATCHING = auto()  # or reconnecting, from the last version seen
    REFUSED = auto()  # the server will not show the kind, so reads raise
    ABSENT = auto()  # the same, but the kind is optional and reads as empty


class Health(Struct, frozen=True):
    """The failures in a row since a watch last worked. It is replaced whole, so any thread may read it."""

    failures: int = 0
    since: float = 0
    cause: str = ""

    def after(self, cause: str) -> "Health":
        return Health(self.failures + 1, self.since if self.failures else time.monotonic(), cause)


class Reporter:
    """Logs each kind of failure once until the watch works again. Of a cluster's caches, one reports an outage."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self._cluster = cluster
        self._name = name
        self._once = LogOnce(log)

    def failed(self, error: Exception, cause: str, level: int) -> None:
        if isinstance(error, Unreachable):
            self._cluster.outage_reporter = self._cluster.outage_reporter or self
            level = level if self._cluster.outage_reporter is self else logging.DEBUG
        else:
            self.resign()
        topic = error.code if isinstance(error, ApiError) and is_refusal(error) else 0
        if level == logging.DEBUG:
            log.debug("%s: %s", self._name, cause)
        else:
            trace = not isinstance(error, Error)
            self._once.log(level, "%s: %s; trying again", self._name, cause, topic=topic, exc_info=trace)

    def recovered(self) -> None:
        if self._once.reset():
            log.info("%s: watching", self._name)
        self.resign()

    def resign(self) -> None:
        if self._cluster.outage_reporter is self:
            self._cluster.outage_reporter = None


def is_refusal(error: ApiError) -> bool:
    return 400 <= error.code < 500 and error.code not in (408, 410, 429)
