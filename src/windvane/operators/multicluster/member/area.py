"""The member's handles on the common area, for the length of one connection."""

import windvane as wv
from windvane.kinds.core_v1 import Event
from windvane.operators.multicluster import wire
from windvane.operators.multicluster.kinds import ExportSpec, ResourceExport, ResourceImport


class Collision(wv.Terminal):
    """The name of an export is held by something else."""


class Area:
    def __init__(self, mgr: wv.Manager, namespace: str, cluster: str) -> None:
        self.cluster = cluster
        # Not selected by label: an old export may lack ours, and another cluster's may hold a name that we need.
        self.exports = mgr.cache(ResourceExport, "create", "patch", "delete", namespace=namespace, trim=self._trimmed)
        self.imports = mgr.cache(ResourceImport, namespace=namespace)
        self.events = mgr.api(Event, "create", namespace=namespace)

    def _trimmed(self, export: ResourceExport) -> ResourceExport:
        spec = export.spec
        if spec.cluster_id == self.cluster:
            return export
        return ResourceExport(
            metadata=wv.replace(export.metadata, labels={}, annotations={}),
            spec=ExportSpec(cluster_id=spec.cluster_id, kind=spec.kind, namespace=spec.namespace, name=spec.name),
        )

    async def publish(self, spec: ExportSpec) -> ResourceExport | None:
        """The export as stored, or None while an earlier one is still being deleted. Raises `Collision`."""
        finalizers = () if spec.kind == wire.LABEL_IDENTITY else (wire.FINALIZER,)
        meta = wv.Meta(name=wire.export_name(spec), labels=wire.export_labels(spec), finalizers=finalizers)
        stored = await self.exports.ensure(ResourceExport(metadata=meta, spec=spec), _merged)
        return None if stored.deleting else stored

    async def withdraw(self, spec: ExportSpec) -> None:
        current = await self.exports.get(wire.export_name(spec))
        if current is not None and not current.deleting and _same_subject(current.spec, spec):
            await self.exports.delete(current)


def _merged(stored: ResourceExport, wanted: ResourceExport) -> ResourceExport:
    if stored.deleting:
        return stored  # an update would be lost with it
    held, meta = stored.spec, stored.metadata
    if not _same_subject(held, wanted.spec):
        raise Collision(
            f"the export name {meta.name} is held by the {held.kind} {wv.Key(held.namespace, held.name)} "
            f"of the cluster {held.cluster_id!r}"
        )
    missing = wanted.metadata.finalizers if wire.FINALIZERS.isdisjoint(meta.finalizers) else ()
    meta = wv.replace(meta, labels={**meta.labels, **wanted.metadata.labels}, finalizers=meta.finalizers + missing)
    return wv.replace(stored, metadata=meta, spec=wanted.spec)


def _same_subject(one: ExportSpec, other: ExportSpec) -> bool:
    if (one.cluster_id, one.kind) != (other.cluster_id, other.kind):
        return False
    return one.kind not in (wire.SERVICE, wire.ENDPOINTS) or (one.namespace, one.name) == (other.namespace, other.name)
