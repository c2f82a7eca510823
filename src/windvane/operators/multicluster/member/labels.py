"""Exports each set of labels that some Pod has, and imports the numbers that the leader gives them."""

import re
from collections.abc import Mapping

import windvane as wv
from windvane.operators.multicluster import kinds, wire
from windvane.operators.multicluster.member.area import Area
from windvane.operators.multicluster.member.home import Home, keep, remove
from windvane.operators.multicluster.payloads import ExportedLabel

_NAME = "kubernetes.io/metadata.name"
_PARTS = re.compile(rf"ns:(?:[^&]*,)?{re.escape(_NAME)}=([^,&]*)[^&]*&pod:(.*)")

Use = tuple[str, str]
"""A namespace's name, and the labels of some Pods in it."""


def joined(labels: Mapping[str, str]) -> str:
    """Sorted as whole strings, not by key: antrea-agent computes the same text to find a Pod's number."""
    return ",".join(sorted(f"{key}={value}" for key, value in labels.items()))


def normalized(namespace: kinds.Namespace, pod_labels: str) -> str:
    return f"ns:{joined({_NAME: namespace.key.name, **namespace.metadata.labels})}&pod:{pod_labels}"


def declare(mgr: wv.Manager, home: Home, area: Area) -> None:
    @mgr.controller(
        area.imports.keys(lambda each: [each.key.name] if each.spec.kind == wire.LABEL_IDENTITY else []),
        home.identities.keys(lambda each: [each.key.name]),
        workers=10,
    )
    async def import_label(name: str) -> None:
        found, current = await area.imports.get(name), await home.identities.get(name)
        spec = found.spec.label_identity if found and found.spec.kind == wire.LABEL_IDENTITY else None
        if spec is None:
            await remove(home.identities, current)
        elif home.config.stretched:
            await keep(home.identities, kinds.LabelIdentity(metadata=wv.Meta(name=name), spec=spec), "spec")

    if home.pods is not None:
        _export(mgr, home.pods, home.namespaces, area)


def _export(mgr: wv.Manager, pods: wv.Cache[kinds.Pod], namespaces: wv.Cache[kinds.Namespace], area: Area) -> None:
    def used(pod: kinds.Pod) -> list[Use]:
        return [(pod.key.namespace, joined(pod.metadata.labels))]

    def exported(export: kinds.ResourceExport) -> list[Use]:
        spec = export.spec
        if (spec.cluster_id, spec.kind) != (area.cluster, wire.LABEL_IDENTITY):
            return []
        parts = _PARTS.fullmatch(spec.label_identity.normalized_label if spec.label_identity else "")
        return [(parts[1], parts[2]) if parts else ("", export.key.name)]

    pods_by_use, exports_by_use = pods.index(used), area.exports.index(exported)
    # Before Kubernetes 1.21 a namespace can bear another's name as its label, and its exports then show that name.
    by_name = namespaces.index(lambda each: [each.key.name, each.metadata.labels.get(_NAME, each.key.name)])

    @mgr.controller(pods.keys(used), area.exports.keys(exported), workers=10)
    async def export_label(use: Use) -> None:
        name, pod_labels = use
        wanted = set()
        for namespace in await by_name.get(name):
            if await pods_by_use.count((namespace.key.name, pod_labels)):
                label = ExportedLabel(normalized_label=normalized(namespace, pod_labels))
                spec = kinds.ExportSpec(cluster_id=area.cluster, kind=wire.LABEL_IDENTITY, label_identity=label)
                await area.publish(spec)
                wanted.add(wire.export_name(spec))
        for export in await exports_by_use.get(use):
            if export.key.name not in wanted:
                await remove(area.exports, export)
