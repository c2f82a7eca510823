"""A memory of our own changes, for as long as a cloud's reads may be behind them."""

import time
from typing import Generic, TypeVar

V = TypeVar("V")


class Recent(Generic[V]):
    """A mapping that forgets each entry after so many seconds."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._entries: dict[str, tuple[float, V]] = {}

    def put(self, key: str, value: V) -> None:
        self.pop(key)
        self._entries[key] = time.monotonic() + self._seconds, value

    def get(self, key: str) -> V | None:
        return self._current().get(key, (0, None))[1]

    def pop(self, key: str) -> V | None:
        return self._current().pop(key, (0, None))[1]

    def __contains__(self, key: str) -> bool:
        return key in self._current()

    def values(self) -> list[V]:
        return [value for _, value in self._current().values()]

    def _current(self) -> dict[str, tuple[float, V]]:
        while self._entries and self._entries[oldest := next(iter(self._entries))][0] <= time.monotonic():
            del self._entries[oldest]
        return self._entries
