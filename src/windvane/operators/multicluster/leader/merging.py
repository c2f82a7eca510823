"""Decides what an import should be, given the exports that bear on its name. No I/O."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import windvane as wv
from windvane.operators.multicluster import wire
from windvane.operators.multicluster.kinds import ImportedService, ImportSpec, ResourceExport
from windvane.operators.multicluster.payloads import ServiceImportSpec, Subsets

KINDS = (wire.SERVICE_IMPORT, wire.ENDPOINTS, wire.POLICY, wire.CLUSTER_INFO)


@dataclass
class Outcome:
    spec: ImportSpec | None = None
    accepted: list[ResourceExport] = field(default_factory=list)
    failed: list[tuple[ResourceExport, str]] = field(default_factory=list)


def import_names(export: ResourceExport) -> list[str]:
    """The import that this export is merged into, if its kind is merged at all."""
    spec = export.spec
    if spec.kind == wire.CLUSTER_INFO:
        return [export.key.name]
    if spec.kind not in (wire.SERVICE, wire.ENDPOINTS, wire.POLICY):
        return []
    return [f"{f'{spec.namespace}-' if spec.namespace else ''}{spec.name}-{spec.kind.lower()}"]


def subject(spec: ImportSpec) -> tuple[str, str]:
    """What tells apart two things whose imports have one name, as `prod/web-api` and `prod-web/api` do."""
    return spec.kind, spec.name


def merge(exports: Sequence[ResourceExport], current: ImportSpec | None, serving: Collection[str] = ()) -> Outcome:
    """`serving` holds the names that `backed` gives for the accepted Service exports, and matters for Endpoints."""
    outcome = Outcome()
    usable: list[tuple[ResourceExport, ImportSpec]] = []
    standing = [each for each in exports if not each.deleting]
    for export in sorted(standing, key=lambda each: (str(each.metadata.creation_timestamp), each.key.name)):
        offer = _offer(export)
        if offer == _heading(export):
            outcome.failed.append((export, f"the export has no {export.spec.kind} payload"))
        elif offer.kind == wire.ENDPOINTS and backed(export) not in serving:
            outcome.failed.append((export, "the same cluster has no accepted Service export"))
        else:
            usable.append((export, offer))
    # An export that has lost its payload keeps what it had, except that Endpoints stand on accepted exports alone.
    claims = {subject(offer) for _, offer in usable}
    claims |= {subject(_heading(each)) for each in standing if each.spec.kind != wire.ENDPOINTS}
    if current is not None and (current.kind not in KINDS or subject(current) in claims):
        outcome.spec = current
    elif usable:
        outcome.spec = usable[0][1]
    else:
        return outcome
    holder = outcome.spec
    rivals = []
    for export, offer in usable:
        if subject(offer) == subject(holder):
            rivals.append((export, offer))
        else:
            held = wv.Key(holder.namespace, holder.name)
            outcome.failed.append((export, f"the name of its import is held by the {holder.kind} {held}"))
    if rivals and holder.kind == wire.ENDPOINTS:
        outcome.accepted = sorted((each for each, _ in rivals), key=lambda each: (each.spec.cluster_id, each.key.name))
        subsets = tuple(s for each in outcome.accepted if each.spec.endpoints for s in each.spec.endpoints.subsets)
        outcome.spec = wv.replace(rivals[0][1], endpoints=Subsets(subsets=subsets))
    elif rivals:
        leading, outcome.spec = next((pair for pair in rivals if _agree(pair[1], holder)), rivals[0])
        for export, offer in rivals:
            if _agree(offer, outcome.spec):
                outcome.accepted.append(export)
            else:
                what = "ports differ from those" if holder.kind == wire.SERVICE_IMPORT else "policy differs from that"
                outcome.failed.append((export, f"its {what} of the export {leading.key.name}"))
    return outcome


def backed(export: ResourceExport) -> str:
    """The same for one cluster's Service export and its Endpoints export."""
    return f"{export.spec.cluster_id}/{export.spec.namespace}/{export.spec.name}"


def changers(outcome: Outcome, before: ImportSpec) -> list[str]:
    """The clusters whose exports brought something new to an import."""
    if before.kind == wire.CLUSTER_INFO:
        return []
    if before.kind != wire.ENDPOINTS:
        return [each.spec.cluster_id for each in outcome.accepted[:1]]
    had = set(before.endpoints.subsets if before.endpoints else ())
    return [
        each.spec.cluster_id
        for each in outcome.accepted
        if each.spec.endpoints and not had.issuperset(each.spec.endpoints.subsets)
    ]


def _agree(one: ImportSpec, other: ImportSpec) -> bool:
    def content(spec: ImportSpec) -> object:
        service = spec.service_import.spec if spec.service_import else None
        return service and wire.plain_ports(service.ports), spec.cluster_network_policy

    return content(one) == content(other)


def _heading(export: ResourceExport) -> ImportSpec:
    spec = export.spec
    if spec.kind == wire.CLUSTER_INFO:
        return ImportSpec(kind=spec.kind, namespace=export.key.namespace, name=export.key.name)
    if spec.kind == wire.POLICY:
        return ImportSpec(kind=spec.kind, name=spec.name)
    kind = wire.SERVICE_IMPORT if spec.kind == wire.SERVICE else spec.kind
    return ImportSpec(kind=kind, namespace=spec.namespace, name=spec.name)


def _offer(export: ResourceExport) -> ImportSpec:
    """The import, if this export were alone."""
    spec, heading = export.spec, _heading(export)
    if spec.kind == wire.SERVICE and spec.service is not None:
        service = ServiceImportSpec(type="ClusterSetIP", ports=wire.plain_ports(spec.service.service_spec.ports))
        return wv.replace(heading, service_import=ImportedService(spec=service))
    if spec.kind == wire.ENDPOINTS:
        return wv.replace(heading, endpoints=spec.endpoints)
    if spec.kind == wire.POLICY:
        return wv.replace(heading, cluster_network_policy=spec.cluster_network_policy)
    return wv.replace(heading, cluster_info=spec.cluster_info) if spec.kind == wire.CLUSTER_INFO else heading
