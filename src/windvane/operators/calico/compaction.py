"""Trims etcd's history by kube-apiserver's protocol, so that all compactors of one etcd do the work once."""

import asyncio
import logging
from contextlib import suppress

import windvane as wv
from windvane.operators.calico.etcd import Etcd
from windvane.operators.calico.records import Compacted, EtcdError, Forbidden

log = logging.getLogger(__name__)

_KEY = "compact_rev_key"


class Compactor:
    """Whoever writes the key next wins a round, and compacts to the revision that it saw one round earlier."""

    def __init__(self, etcd: Etcd) -> None:
        self._etcd = etcd
        self._version = 0
        self._revision = 0
        self._once = wv.LogOnce(log)

    async def run(self, period: float) -> None:
        while True:
            await asyncio.sleep(period)
            await self.round()

    async def round(self) -> None:
        """Logs a fault of etcd's instead of raising it."""
        try:
            await self._compact()
        except Forbidden as error:
            self._once.log(
                logging.WARNING,
                "%s. Grant the etcd user the key %s, or set COMPACTION_PERIOD=0",
                error,
                _KEY,
                topic="forbidden",
            )
        except EtcdError as error:
            log.warning("not compacting this round: %s", error)

    async def _compact(self) -> None:
        target = self._revision
        won, self._version, self._revision = await self._etcd.swap(_KEY, self._version, str(target).encode())
        if won and target:
            with suppress(Compacted):
                await self._etcd.compact(target)
                log.info("compacted etcd to revision %d", target)
