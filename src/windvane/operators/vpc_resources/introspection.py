"""The ledgers over HTTP, in upstream's shapes. A standby has none, so its answers are empty."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import windvane as wv
from windvane.operators.vpc_resources.annotations import Entry
from windvane.operators.vpc_resources.names import POD_ENI, PRIVATE_IP
from windvane.operators.vpc_resources.pool import Pool
from windvane.operators.vpc_resources.shared import Shared
from windvane.operators.vpc_resources.trunk import Trunk

Json = dict[str, Any]


def declare(mgr: wv.Manager, shared: Shared) -> None:
    async def details(instance_ids: list[str]) -> dict[str, dict[str, Json]]:
        found: dict[str, dict[str, Json]] = {POD_ENI: {}, PRIVATE_IP: {}}
        for instance_id in instance_ids:
            if trunk := await shared.trunks.get(instance_id):
                found[POD_ENI][trunk.node_name] = _trunk(trunk)
            if (pool := await shared.pools.get(instance_id)) and await shared.offers.get(instance_id):
                found[PRIVATE_IP][pool.node_name] = _pool(pool)
        return found

    async def everything(_: Mapping[str, str]) -> dict[str, dict[str, Json]]:
        # Oldest first, so that a name shows its present instance rather than one that is still being cleared.
        return await details([key for key, _ in (*await shared.trunks.items(), *await shared.pools.items())])

    async def node(path: Mapping[str, str]) -> Json:
        present = await shared.nodes.get(path["name"])
        found = await details([present.instance_id]) if present else await everything(path)
        return {resource: nodes.get(path["name"], {}) for resource, nodes in found.items()}

    async def summary(path: Mapping[str, str]) -> Json:
        found = await everything(path)
        return {
            POD_ENI: {name: _trunk_summary(detail) for name, detail in found[POD_ENI].items()},
            PRIVATE_IP: {
                name: {f"{key}Count": len(value) for key, value in detail.items()}
                for name, detail in found[PRIVATE_IP].items()
            },
        }

    routes = {"/resources": everything, "/resources/all": everything, "/resources/summary": summary}
    try:
        mgr.serve(shared.options.introspect_bind_addr, {**routes, "/node/{name}": node})
    except wv.Error as error:
        raise wv.Error(f"--introspect-bind-addr: {error}") from None


def _trunk(trunk: Trunk) -> Json:
    used: dict[str, list[Entry]] = {}
    for branch in trunk.branches:
        if branch.state == "used":
            used.setdefault(branch.owner, []).append(branch.entry)
    leaving = [each.entry for each in trunk.branches if each.state in ("cooling", "doomed") and each.entry.eni_id]
    identity = {"TrunkENIID": trunk.interface.id, "InstanceID": trunk.instance_id}
    return {**identity, "PodToBranchENI": used, "DeleteQueue": leaving}


def _trunk_summary(detail: Json) -> Json:
    return {
        "TrunkENIID": detail["TrunkENIID"],
        "InstanceID": detail["InstanceID"],
        "BranchENICount": sum(map(len, detail["PodToBranchENI"].values())),
        "DeleteQueueLen": len(detail["DeleteQueue"]),
    }


def _pool(pool: Pool) -> Json:
    def resource(address: str) -> Json:
        return dict.fromkeys(("GroupID", "ResourceID"), pool.masked(address))

    now, wall = time.monotonic(), datetime.now(UTC)
    warm = pool.warm(now)
    return {
        "UsedResources": {uid: resource(address) for address, uid in pool.used.items()},
        "WarmResources": {pool.masked(address): [resource(address)] for address in warm},
        "CoolingResources": [
            {"Resource": resource(address), "DeletionTimestamp": wall - timedelta(seconds=now - since)}
            for address, since in pool.cooling.items()
        ],
    }
