"""Tells a standby when to look at the lock again: on each change where it may watch the Lease, else by polling."""

import asyncio
import logging
from typing import NoReturn

from windvane._base.backoff import at_most, backoff
from windvane._base.errors import ApiError, Error, describe
from windvane._client.transport import Transport
from windvane._lease import clock
from windvane._plan.election import Election

log = logging.getLogger("windvane.lease")

_POLL = 1.0  # whatever the retry period, so that a released lease is taken within two seconds
_AFTER_REFUSAL = 300.0  # each refusal is a line in the cluster's audit log


class Lookout:
    def __init__(self, transport: Transport, election: Election, collection: str) -> None:
        self._transport = transport
        self._election = election
        self._collection = collection
        self._watching = False
        self._changed = asyncio.Event()

    async def wait(self, limit: float) -> None:
        """Returns when the lock may have changed, and within `limit` seconds."""
        # A holder that knows only the ConfigMap never touches the Lease.
        informed = self._watching and self._election.lock == "leases"
        await at_most(min(limit, self._election.retry, limit if informed else _POLL), self._changed.wait())
        self._changed.clear()

    async def watch(self) -> NoReturn:
        # Events are only a signal to read the Lease, so a stale first one does no harm and no version is tracked.
        query = {"watch": "true", "fieldSelector": f"metadata.name={self._election.name}", "resourceVersion": "0"}
        query |= {"allowWatchBookmarks": "true", "timeoutSeconds": "600"}
        failures = 0
        while True:
            started = clock.now()
            pause = 0.0
            try:
                async with self._transport.stream(self._collection, query=query) as batches:
                    self._watching = True
                    async for _ in batches:
                        self._changed.set()
            except Error as error:
                log.debug("polling the lock %s, which cannot be watched: %s", self._election, describe(error))
                if isinstance(error, ApiError):
                    pause = _AFTER_REFUSAL if error.code == 403 else error.retry_after or 0
            if self._watching:
                self._watching = False
                self._changed.set()
            failures = 1 if clock.now() - started > 30 else failures + 1
            await asyncio.sleep(max(pause, backoff(failures, 0.5, 30)))
