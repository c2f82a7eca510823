"""The time that an operator's own decisions go by."""

from datetime import UTC, datetime, timedelta


class Clock:
    """The real time, and as much more as a test has let pass. Leases and deadlines never go by it."""

    def __init__(self) -> None:
        self.read = False  # the operator has asked for it
        self._ahead = timedelta()

    def now(self) -> datetime:
        self.read = True
        return datetime.now(UTC) + self._ahead

    def advance(self, seconds: float) -> None:
        """A test may ask for infinity, to fire every timer. A date cannot hold that."""
        century = timedelta(days=36500)
        self._ahead = min(self._ahead + timedelta(seconds=min(seconds, century.total_seconds())), 10 * century)
