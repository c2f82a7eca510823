"""Trims etcd's history by kube-apiserver's protocol, so that all compactors of one etcd do the work once."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import windvane as wv
from windvane.operators.calico.etcd import Etcd
from windvane.operators.calico.records import Compacted, EtcdError, Forbidden

log = logging.getLogger(__name__)

_KEY = "compact_rev_key"
_CURES = "Give the etcd user the root role, or run etcd with --auto-compaction-retention and set COMPACTION_PERIOD=0"


class Compactor:
    """Whoever writes the key next wins a round, and compacts to the revision that it saw one round earlier."""

    def __init__(self, etcd: Etcd) -> None:
        self._etcd = etcd
        self._version = 0
        self._revision = 0
        self._owed = 0  # the revision that we won a round for and were not allowed to compact to
        self._once = wv.LogOnce(log)

    async def run(self, pause: Callable[[], Awaitable[None]]) -> None:
        while True:
            await pause()
            await self.round()

    async def round(self) -> None:
        """Logs a fault of etcd's instead of raising it."""
        try:
            # Taking the key shuts out the other compactors, so one that may not compact leaves it to them.
            await self._compact(self._owed or await self._take_turn())
        except Forbidden as error:
            if self._owed:
                log.warning("%s. Its history grows until something compacts it. %s", error, _CURES)
            else:
                self._once.log(logging.WARNING, "%s. %s", error, _CURES, topic="the key")
        except EtcdError as error:
            log.warning("not compacting this round: %s", error)

    async def _take_turn(self) -> int:
        target = self._revision
        won, self._version, self._revision = await self._etcd.swap(_KEY, self._version, str(target).encode())
        return target if won else 0

    async def _compact(self, target: int) -> None:
        try:
            with suppress(Compacted):
                if target:
                    await self._etcd.compact(target)
                    log.info("compacted etcd to revision %d", target)
        except Forbidden:
            self._owed = target
            raise
        self._owed = 0
