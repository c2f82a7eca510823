"""Writes on the root Secret what it is good for: minting, passing through, or nothing."""

import hashlib
import logging
import time
from typing import Any

import windvane as wv
from windvane.kinds.core_v1 import Secret
from windvane.operators._cloud.errors import CloudError
from windvane.operators.cloud_credentials import modes
from windvane.operators.cloud_credentials.cluster import Cluster
from windvane.operators.cloud_credentials.metrics import Metrics
from windvane.operators.cloud_credentials.names import MODE
from windvane.operators.cloud_credentials.platforms import base

log = logging.getLogger(__name__)

# For what no watch shows: a new key that the cloud did not know yet, a corrected policy, OpenStack's CA bundle.
_AGAIN = 300


def declare(mgr: wv.Manager, cluster: Cluster, metrics: Metrics) -> None:
    platform, roots = cluster.platform, cluster.roots
    if platform is None or roots is None or not platform.annotated:
        return
    prober = _Prober(cluster, platform)

    async def annotate(root: Secret, mode: modes.Mode) -> Secret:
        if mode.name == modes.MINT and not platform.accepts_mint:
            raise wv.Terminal(f"{platform.name} cannot mint credentials: use the mode Passthrough or Manual")
        grade = mode.name.lower() or await prober.grade(root)
        wanted = root.with_meta(annotations={**root.metadata.annotations, MODE: grade})
        stored = await roots.patch(root, wv.replace(wanted, data=await platform.tend(root.data)))
        if root.metadata.annotations.get(MODE) != grade:
            log.info("annotated the root credential: %s", grade)
        return stored

    @mgr.reconciler(roots, backoff=(1, 300))
    async def secretannotator(root: Secret) -> wv.Requeue | None:
        with metrics.timed("secretannotator"):
            mode = await cluster.mode()
            if mode.obstacle or mode.manual:
                return None
            try:
                root = await annotate(root, mode)
            finally:
                cluster.examined.reset({root.metadata.resource_version: mode.name})
            return wv.Requeue(after=_AGAIN)


class _Prober:
    """Remembers its last answer, so that writing it down does not lead to asking again."""

    def __init__(self, cluster: Cluster, platform: base.Platform[Any]) -> None:
        self._cluster, self._platform = cluster, platform
        self._last: tuple[bytes, base.Facts, str] | None = None
        self._when = 0.0

    async def grade(self, root: Secret) -> str:
        facts, written = await self._cluster.facts(), root.metadata.annotations.get(MODE, "")
        digest = hashlib.sha256(repr(sorted(root.data.items())).encode()).digest()
        due = written == base.INSUFFICIENT and time.monotonic() - self._when >= _AGAIN - 1
        if self._last == (digest, facts, written) and not due:
            return written
        try:
            grade = await self._platform.probe(root.data, facts)
        except CloudError as error:
            if not error.refused:
                raise
            log.warning("the root credential is insufficient: %s", error)
            grade = base.INSUFFICIENT
        self._last, self._when = (digest, facts, grade), time.monotonic()
        return grade
