"""The ledgers over HTTP, in upstream's shapes. A standby has none, so its answers are empty."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import windvane as wv
from windvane.operators.vpc_resources.annotations import Entry
from windvane.operators.vpc_resources.names import FROM_PREFIX, POD_ENI, PRIVATE_IP
from windvane.operators.vpc_resources.pool import Pool
from windvane.operators.vpc_resources.shared import Shared
from windvane.operators.vpc_resources.trunk import Trunk

Json = dict[str, Any]


def declare(mgr: wv.Manager, shared: Shared) -> None:
    async def details(instance_ids: list[str]) -> dict[str, dict[str, Json]]:
        found: dict[str, dict[str, Json]] = {POD_ENI: {}, PRIVATE_IP: {}}
        if shared.options.enable_windows_prefix_delegation:
            found[FROM_PREFIX] = {}
        for instance_id in instance_ids:
            if trunk := await shared.trunks.get(instance_id):
                found[POD_ENI][trunk.node_name] = _trunk(trunk)
            if (pool := await shared.pools.get(instance_id)) and await shared.offers.get(instance_id):
                found[PRIVATE_IP][pool.node_name] = _pool(pool, prefixes=False)
                detail = _pool(pool, prefixes=True)
                if FROM_PREFIX in found or any(detail.values()):
                    found.setdefault(FROM_PREFIX, {})[pool.node_name] = detail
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
            resource: {name: _summary(resource, detail) for name, detail in nodes.items()}
            for resource, nodes in found.items()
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


def _summary(resource: str, detail: Json) -> Json:
    if resource != POD_ENI:
        counts = {
            key: sum(map(len, each.values())) if key == "WarmResources" else len(each) for key, each in detail.items()
        }
        return {f"{key}Count": count for key, count in counts.items()}
    return {
        "TrunkENIID": detail["TrunkENIID"],
        "InstanceID": detail["InstanceID"],
        "BranchENICount": sum(map(len, detail["PodToBranchENI"].values())),
        "DeleteQueueLen": len(detail["DeleteQueue"]),
    }


def _pool(pool: Pool, *, prefixes: bool) -> Json:
    def resource(address: str) -> Json:
        return {"GroupID": pool.prefix_of(address) or pool.masked(address), "ResourceID": pool.masked(address)}

    def shown(address: str) -> bool:
        return bool(pool.prefix_of(address)) == prefixes

    now, wall = time.monotonic(), datetime.now(UTC)
    warm = [[*map(resource, addresses)] for addresses in pool.warm(now, prefixes=prefixes).values()]
    return {
        "UsedResources": {uid: resource(address) for address, uid in pool.used.items() if shown(address)},
        "WarmResources": {group[0]["GroupID"]: group for group in warm},
        "CoolingResources": [
            {"Resource": resource(address), "DeletionTimestamp": wall - timedelta(seconds=now - since)}
            for address, since in pool.cooling.items()
            if shown(address)
        ],
    }
