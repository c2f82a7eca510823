"""The cluster's one Gateway, and the exchange of gateway addresses with the other members."""

import re

import windvane as wv
from windvane.kinds.core_v1 import ServicePort
from windvane.operators.multicluster import kinds, wire
from windvane.operators.multicluster.member import addresses
from windvane.operators.multicluster.member.area import Area
from windvane.operators.multicluster.member.home import Home, keep, remove
from windvane.operators.multicluster.options import is_cidr
from windvane.operators.multicluster.payloads import ClusterInfo, GatewayInfo


def elect(mgr: wv.Manager, home: Home) -> None:
    """Mounted while there is a ClusterSet, whether or not its leader can be reached."""
    annotated = home.nodes.index(lambda node: ["gateway"] if addresses.GATEWAY in node.metadata.annotations else [])
    service_cidr = home.config.service_cidr

    @mgr.singleton(backoff=(0.25, 30))
    async def gateway() -> None:
        nonlocal service_cidr
        offers = (addresses.candidate(node, home.config.gateway_address) for node in await annotated.get("gateway"))
        candidates = {each.key.name: each for each in offers if each is not None}
        existing = await home.gateways.list()
        current = next((each for each in existing if each.key.name in candidates and not each.deleting), None)
        for each in existing:
            if each is not current:
                await remove(home.gateways, each)
        if not candidates or (current is None and existing):
            return  # never two at once: we run again when the old one has gone
        service_cidr = service_cidr or await _discover(home)
        wanted = wv.replace(candidates[current.key.name if current else min(candidates)], service_cidr=service_cidr)
        await keep(home.gateways, wanted, "gateway_ip", "internal_ip", "service_cidr")


async def _discover(home: Home) -> str:
    try:
        found = await home.service_cidrs.get("kubernetes")
    except wv.ApiError as error:
        if error.code != 403:  # older roles do not allow it
            raise
        found = None
    for cidr in found.spec.cidrs if found and found.spec else ():
        if ":" not in cidr:
            return cidr
    # Before Kubernetes 1.33 the range shows only in the refusal of an address outside it.
    spec = kinds.ServiceSpec(cluster_ip="0.0.0.0", ports=(ServicePort(port=443),))
    trial = kinds.Service(metadata=wv.Meta(namespace=home.namespace, name="invalid-svc"), spec=spec)
    answer = "a Service outside the range was accepted"
    try:
        await home.services.create(trial, dry_run=True)
        # An old server, such as 1.18, does not look at the address in a dry run.
        await home.services.delete(await home.services.create(trial))
    except wv.ApiError as error:
        answer = str(error)
    named = re.search(r"valid IPs is ([0-9a-f.:]+/[0-9]+)", answer)
    if named is None or not is_cidr(named[1]):
        raise wv.Error(f"there is no Gateway until the Service CIDR is known; set serviceCIDR ({answer})")
    return named[1]


def exchange(mgr: wv.Manager, home: Home, area: Area) -> None:
    heading = kinds.ExportSpec(
        cluster_id=area.cluster, name=area.cluster, namespace=home.namespace, kind=wire.CLUSTER_INFO
    )

    @mgr.singleton()
    async def export_cluster_info() -> None:
        gateway = next((each for each in await home.gateways.list() if not each.deleting), None)
        if gateway is None:
            await area.withdraw(heading)
            return
        info = ClusterInfo(
            cluster_id=area.cluster,
            service_cidr=gateway.service_cidr,
            pod_cidrs=home.config.pod_cidrs,
            gateway_infos=(GatewayInfo(gateway_ip=gateway.gateway_ip),),
            wire_guard=gateway.wire_guard if gateway.wire_guard and gateway.wire_guard.public_key else None,
        )
        await area.publish(wv.replace(heading, cluster_info=info))

    @mgr.controller(
        area.imports.keys(lambda each: [each.key.name] if each.spec.kind == wire.CLUSTER_INFO else []),
        home.cluster_infos.keys(lambda each: [each.key.name]),
    )
    async def import_cluster_info(name: str) -> None:
        found = await area.imports.get(name)
        info = found.spec.cluster_info if found and found.spec.kind == wire.CLUSTER_INFO else None
        if info is not None and info.cluster_id != area.cluster:
            await keep(home.cluster_infos, kinds.ClusterInfoImport(metadata=wv.Meta(name=name), spec=info), "spec")
        else:
            await remove(home.cluster_infos, await home.cluster_infos.get(name))
