"""The two values that must exist before Calico can use a datastore."""

import logging
import uuid
from collections.abc import Callable

import windvane as wv
from windvane.operators.calico.etcd import Etcd
from windvane.operators.calico.records import Forbidden
from windvane.operators.calico.values import RESOURCES, compose, encode, parse, section, text

log = logging.getLogger(__name__)

_CLUSTER_INFORMATION = f"{RESOURCES}/clusterinformations/default"
_TIER = f"{RESOURCES}/tiers/default"


class Datastore:
    def __init__(self, etcd: Etcd) -> None:
        self._etcd = etcd
        self._once = wv.LogOnce(log)

    async def initialise(self, *, fenced: bool) -> None:
        """Creates or completes both values, and writes nothing if they are in order. Raises `EtcdError`."""
        await self._ensure(_CLUSTER_INFORMATION, self._cluster_information, fenced)
        try:
            await self._ensure(_TIER, _tier, fenced)
        except Forbidden:
            self._once.log(
                logging.WARNING, "the etcd user may not create %s; calicoctl needs it to create policies", _TIER
            )

    async def read(self) -> None:
        """Raises `EtcdError` unless the datastore can be read."""
        await self._etcd.get(_CLUSTER_INFORMATION)

    async def _ensure(self, key: str, edit: Callable[[bytes | None], bytes], fenced: bool) -> None:
        if await self._etcd.update(key, edit, fenced=fenced):
            log.info("initialised %s", key)

    def _cluster_information(self, value: bytes | None) -> bytes:
        document = parse(compose("ClusterInformation", "default", "", {}) if value is None else value)
        if document is None or not isinstance(document.get("spec") or {}, dict):
            self._once.log(logging.WARNING, "skipping %s: it is not a ClusterInformation", _CLUSTER_INFORMATION)
            return value or b""
        old = section(document, "spec")
        spec = old | {"clusterGUID": old.get("clusterGUID") or uuid.uuid4().hex}
        types = text(spec, "clusterType")
        if "k8s" not in types.split(","):
            spec["clusterType"] = f"{types},k8s" if types else "k8s"
        if spec.get("datastoreReady") is None:  # false is an administrator's lock
            spec["datastoreReady"] = True
        return value if value is not None and spec == old else encode(document | {"spec": spec})


def _tier(value: bytes | None) -> bytes:
    return compose("Tier", "default", "", {"order": 1_000_000, "defaultAction": "Deny"}) if value is None else value
