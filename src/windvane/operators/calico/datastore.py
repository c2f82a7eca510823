"""The two objects that must exist before Calico can use a datastore."""

import logging
import uuid

import windvane as wv
from windvane.operators.calico.records import Forbidden
from windvane.operators.calico.store import CLUSTER, TIER, Store, attempts
from windvane.operators.calico.values import text

log = logging.getLogger(__name__)


class Datastore:
    """Each method writes nothing if its object is in order."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._once = wv.LogOnce(log)

    async def initialise(self) -> None:
        await self.complete_cluster_information(leader_only=True)
        await self.create_tier(leader_only=True)

    async def read(self) -> None:
        """Raises `Error` unless the datastore can be read."""
        await self._store.read(CLUSTER, "default")

    async def complete_cluster_information(self, *, leader_only: bool) -> None:
        needed = ["k8s"] if self._store.flavour == "etcd" else ["k8s", "kdd"]
        for _ in attempts(f"{CLUSTER.name} default"):
            old = await self._store.read(CLUSTER, "default")
            if not old.sound:
                self._once.log(logging.WARNING, "skipping %s: it is corrupt", old)
                return
            spec = old.spec | {"clusterGUID": old.spec.get("clusterGUID") or uuid.uuid4().hex}
            types = text(spec, "clusterType")
            spec["clusterType"] = ",".join(filter(None, [types, *(t for t in needed if t not in types.split(","))]))
            if spec.get("datastoreReady") is None:  # false is an administrator's lock
                spec["datastoreReady"] = True
            if spec == old.spec:
                return
            if await self._store.write(old.with_spec(spec), leader_only=leader_only):
                log.info("initialised %s", old)
                return

    async def create_tier(self, *, leader_only: bool) -> None:
        try:
            old = await self._store.read(TIER, "default")
            edit = old.with_spec({"order": 1_000_000, "defaultAction": "Deny"})
            if not old.exists and await self._store.write(edit, leader_only=leader_only):
                log.info("initialised %s", old)
        except (Forbidden, wv.ApiError) as error:
            if isinstance(error, wv.ApiError) and error.code not in (403, 404):  # older releases have no tiers
                raise
            self._once.log(logging.WARNING, "cannot create tiers/default, which calicoctl needs to create policies")
