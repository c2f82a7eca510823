"""Counts the requests to each API server, for as long as some manager is connected to it."""

from collections import Counter
from collections.abc import Callable

from windvane._config.connection import Connection


class Requests:
    """Mounts come and go, each perhaps with a host of its own, and must leave no series behind."""

    def __init__(self) -> None:
        self._counts: dict[str, Counter[tuple[str, int]]] = {}
        self._users: Counter[str] = Counter()

    def keep(self, connection: Connection) -> Callable[[], None]:
        """Counts this server's requests until the result is called."""
        host = _host(connection)
        self._counts.setdefault(host, Counter())
        self._users[host] += 1

        def release() -> None:
            self._users[host] -= 1
            if not self._users[host]:
                del self._users[host], self._counts[host]

        return release

    def counter(self, connection: Connection) -> Callable[[str, int], None]:
        host = _host(connection)

        def count(method: str, status: int) -> None:
            if host in self._counts:
                self._counts[host][method, status] += 1

        return count

    def statistics(self) -> dict[tuple[str, str, int], int]:
        """By host, method and status. Safe on any thread."""
        return {(host, *key): n for host, counts in list(self._counts.items()) for key, n in list(counts.items())}


def _host(connection: Connection) -> str:
    return connection.server.partition("//")[2].rpartition("@")[2].partition("/")[0]
