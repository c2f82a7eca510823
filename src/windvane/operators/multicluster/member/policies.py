"""Copies imported network policies into this cluster, and tells the common area of those that it cannot."""

import logging
import time

import windvane as wv
from windvane.kinds.core_v1 import Event, ObjectReference
from windvane.operators.multicluster import wire
from windvane.operators.multicluster.kinds import ClusterNetworkPolicy, ResourceImport
from windvane.operators.multicluster.member.area import Area
from windvane.operators.multicluster.member.home import Home, imported, keep, remove
from windvane.operators.multicluster.payloads import now

log = logging.getLogger("windvane.multicluster")

_REFUSALS = (400, 403, 404, 413, 422)


def declare(mgr: wv.Manager, home: Home, area: Area) -> None:
    by_name = area.imports.index(_names)

    @mgr.controller(
        area.imports.keys(_names),
        home.policies.keys(lambda each: [each.key.name.removeprefix(wire.DERIVED)] if imported(each) else []),
    )
    async def import_policy(name: str) -> None:
        found, current = await by_name.get(name), await home.policies.get(wire.DERIVED + name)
        if not found:
            home.reported.pop(name, None)
            await remove(home.policies, current if current and imported(current) else None)
            return
        source, where = found[0], f"in importing cluster {area.cluster}"
        spec = source.spec.cluster_network_policy
        if spec is None:
            raise wv.Terminal(f"the import {source.key.name} holds no policy")
        if current is not None and not imported(current):
            await report(source, f"ACNP {current.key.name} conflicts with an existing one {where}")
            return
        tier = spec.get("tier") or "application"
        # A cache that may not list Tiers reads as empty, and that is no reason to delete a policy.
        if await home.tiers.get(tier) is None and await home.tiers.live.get(tier) is None:
            await remove(home.policies, current)
            await report(source, f"ACNP Tier {tier} does not exist {where}")
            return
        meta = wv.Meta(name=wire.DERIVED + name, annotations={wire.IMPORTED_POLICY: "true"})
        try:
            await keep(home.policies, ClusterNetworkPolicy(metadata=meta, spec=spec), "spec")
        except wv.ApiError as error:
            if error.code in _REFUSALS:
                await report(source, f"ACNP {meta.name} was refused {where}: {error}")
            raise
        home.reported.pop(name, None)

    async def report(source: ResourceImport, message: str) -> None:
        cause = (source.metadata.uid, message)
        if home.reported.get(source.spec.name) == cause:
            return
        log.warning("%s", message)
        event = Event(
            metadata=wv.Meta(name=f"{source.key.name[:236].rstrip('.-')}.{time.time_ns():x}"),
            type="Warning",
            reason="ACNPImportFailed",
            action="synced",
            message=message,
            reporting_component="resourceimport-controller",
            reporting_instance=wire.CONTROLLER,
            first_timestamp=now(),
            last_timestamp=now(),
            involved_object=ObjectReference(
                api_version=source.KIND.api_version,
                kind=source.KIND.name,
                namespace=source.key.namespace,
                name=source.key.name,
                uid=source.metadata.uid,
            ),
        )
        await area.events.create(event)
        home.reported[source.spec.name] = cause


def _names(found: ResourceImport) -> list[str]:
    return [found.spec.name] if found.spec.kind == wire.POLICY else []
