"""Keeps each import merged from its exports, tells the exports how they fared, and lets withdrawn ones go."""

from contextlib import suppress

import windvane as wv
from windvane.operators.multicluster import wire
from windvane.operators.multicluster.kinds import ResourceExport, ResourceImport
from windvane.operators.multicluster.leader import merging
from windvane.operators.multicluster.payloads import ClusterStatus, Condition, Conditions, ImportStatus

_SUCCEEDED = Condition(type="Succeeded", status="True")


def declare(mgr: wv.Manager, exports: wv.Cache[ResourceExport], imports: wv.Cache[ResourceImport]) -> None:
    by_import = exports.index(merging.import_names)

    @mgr.controller(
        exports.keys(merging.import_names),
        imports.keys(lambda each: [each.key.name] if each.spec.kind in merging.KINDS else []),
    )
    async def merge(name: str) -> None:
        sources, current = await by_import.get(name), await imports.get(name)
        outcome = merging.merge(sources, current.spec if current else None, await serving(name))
        try:
            await write(name, current, outcome)
        except wv.ApiError as error:
            if error.code != 422:
                raise
            # Such as a name that is too long. The exports must still hear of it, and be able to go.
            outcome = merging.Outcome(failed=outcome.failed + [(each, str(error)) for each in outcome.accepted])
        for export in outcome.accepted:
            await report(export, _SUCCEEDED)
        for export, cause in outcome.failed:
            await report(export, Condition(type="Failure", status="False", reason="ConvergeFailure", message=cause))
        for export in sources:
            await release(export)

    async def serving(name: str) -> set[str]:
        """Worked out afresh: a Service export's status may be a step behind its ports."""
        if not name.endswith("-endpoints"):
            return set()
        name = name.removesuffix("endpoints") + "service"
        sources, current = await by_import.get(name), await imports.get(name)
        return {merging.backed(each) for each in merging.merge(sources, current.spec if current else None).accepted}

    async def write(name: str, current: ResourceImport | None, outcome: merging.Outcome) -> None:
        spec = outcome.spec
        if current is not None and (spec is None or merging.subject(spec) != merging.subject(current.spec)):
            await imports.delete(current)
            current = None
        if spec is None:
            return
        if current is None:
            await imports.create(ResourceImport(metadata=wv.Meta(name=name), spec=spec))
        elif spec != current.spec:
            changed = await imports.patch(current, wv.replace(current, spec=spec))
            entries = {each.cluster_id: each for each in changed.status.cluster_statuses}
            for cluster in merging.changers(outcome, current.spec):
                done = wv.replace(_SUCCEEDED, message="update is successful").after(())
                entries[cluster] = ClusterStatus(cluster_id=cluster, conditions=(done,))
            await imports.set_status(changed, ImportStatus(cluster_statuses=tuple(entries.values())))

    async def report(export: ResourceExport, condition: Condition) -> None:
        if export.spec.kind != wire.CLUSTER_INFO:
            with suppress(wv.NotFound):
                await exports.set_status(export, Conditions(conditions=(condition.after(export.status.conditions),)))

    async def release(export: ResourceExport) -> None:
        if export.deleting:
            await exports.remove_finalizer(export, *wire.FINALIZERS, if_unchanged=True)

    def unmerged(export: ResourceExport) -> list[wv.Key]:
        return [export.key] if export.deleting and not merging.import_names(export) else []

    @mgr.controller(exports.keys(unmerged))
    async def release_unmerged(key: wv.Key) -> None:
        if (export := await exports.get(key)) is not None and unmerged(export):
            await release(export)
