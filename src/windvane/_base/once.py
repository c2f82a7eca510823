"""Keeps a lasting problem from filling the log."""

import logging
from collections.abc import Hashable
from typing import final

_REMEMBERED = 1000


@final
class LogOnce:
    """Logs each distinct message once, and its repeats at debug level. It remembers the last 1,000."""

    def __init__(self, logger: logging.Logger) -> None:
        self._logger = logger
        self._said: dict[Hashable, None] = {}

    def log(self, level: int, message: str, *args: object, topic: Hashable = None, exc_info: bool = False) -> None:
        """As `Logger.log`. Messages with the same `topic` count as one, whatever their text."""
        topic = (message % args if args else message) if topic is None else topic
        new = topic not in self._said
        self._logger.log(level if new else logging.DEBUG, message, *args, exc_info=new and exc_info, stacklevel=2)
        self._said[topic] = None
        if len(self._said) > _REMEMBERED:
            del self._said[next(iter(self._said))]

    def reset(self) -> bool:
        """Call it when the problem is over, so that its return is logged. True if anything had been logged."""
        said, self._said = self._said, {}
        return bool(said)
