"""The runtime's patience, in one place so that tests need not wait for it."""

from dataclasses import dataclass
from typing import final


@final
@dataclass(frozen=True, kw_only=True)
class Timeouts:
    """Seconds. Give it to `Manager.configure` or to `Plane.run`; the defaults suit production."""

    connect: float = 10
    """To open a connection, TLS included."""
    request: float = 30
    """For one attempt at a request other than a watch."""
    watch_idle: float = 75
    """Silence after which a watch reconnects. Servers send a bookmark about once a minute."""
    retry_cap: float = 15
    """The longest pause between attempts to list or watch."""
    own_write: float = 10
    """How long a cached read waits to see this process's own write, before it raises and the cache lists again."""
    stale: float = 30
    """How long a cache may go without a watch before readiness fails."""
    reload: float = 30
    """Between checks of token, CA and certificate files."""
    blocked: float = 1
    """How long the event loop may be held before the log names the line that holds it."""
    stuck: float = 60
    """How long the event loop may be held before liveness fails."""
