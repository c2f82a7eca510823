"""Which configurations each add-on uses, and the hashes by which the hub follows their rollout."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import windvane as wv
from windvane.operators.cluster_proxy import names
from windvane.operators.cluster_proxy.addon_api import AddOn, AddOnReference, Config, Management, Reference
from windvane.operators.cluster_proxy.hub import LIFECYCLE, Hub, spec_hash
from windvane.operators.cluster_proxy.merging import merged_metadata

T = TypeVar("T", bound=Reference)


def resolved(addon: AddOn, defaults: Sequence[Config]) -> list[AddOnReference]:
    """One reference for each kind. Those that the add-on has keep their places."""
    wanted = {each.kind: each.referent for each in (*defaults, *addon.spec.configs)}
    entries = {each.kind: each for each in addon.status.config_references if each.kind in wanted}
    for kind, referent in wanted.items():
        entries[kind] = (entries.get(kind) or addon.status.new_reference(*kind)).pointing_at(referent)
    return list(entries.values())


async def _hashed(hub: Hub, reference: T) -> T:
    if reference.kind not in hub.configs or reference.desired_config is None:
        return reference
    config = await hub.config(reference)
    desired = wv.replace(reference.desired_config, spec_hash="" if config is None else spec_hash(config))
    return wv.replace(reference, desired_config=desired)


async def references(hub: Hub, addon: AddOn) -> tuple[AddOnReference, ...]:
    """What the add-on's `status.configReferences` should be."""
    entries: Sequence[AddOnReference] = addon.status.config_references
    ours = await hub.self_managed()
    if ours and (management := await hub.management()) is not None:
        entries = resolved(addon, management.spec.defaults)
    # The hub copies every other hash from the ClusterManagementAddOn, at the pace of its rollout.
    named = {(each.kind, each.referent) for each in addon.spec.configs}
    result = []
    for entry in entries:
        if ours or (entry.kind, entry.referent) in named:
            entry = await _hashed(hub, entry)
        if (config := await hub.config(entry)) is not None:
            entry = wv.replace(entry, last_observed_generation=config.metadata.generation)
        result.append(entry)
    return tuple(result)


def declare(mgr: wv.Manager, hub: Hub) -> None:
    managements = mgr.cache(hub.version.management, "patch", "status", name=names.ADDON)

    async def all_hashed(entries: Iterable[Reference]) -> tuple[Reference, ...]:
        return tuple([await _hashed(hub, each) for each in entries])

    @mgr.reconciler(managements)
    async def management_config(management: Management) -> None:
        if hub.options.agent_install_all and management.metadata.annotations.get(LIFECYCLE) != "self":
            management = await managements.patch(management, {"metadata": {"annotations": {LIFECYCLE: "self"}}})
        if (status := management.status) is None:
            return
        progressions = [
            wv.replace(each, config_references=await all_hashed(each.config_references))
            for each in status.install_progressions
        ]
        defaults = await all_hashed(status.default_config_references)
        status = wv.replace(status, default_config_references=defaults, install_progressions=tuple(progressions))
        await managements.set_status(management, status)

    @mgr.reconciler(hub.addons)
    async def addon_config(addon: AddOn) -> None:
        if addon.deleting:
            return
        status = wv.replace(addon.status, config_references=await references(hub, addon))
        addon = await hub.addons.set_status(addon, status)
        # The owner comes second because registration waits for it, and so finds the references in place.
        management = await hub.management() if await hub.self_managed() else None
        if management is not None and not management.deleting:
            owned = merged_metadata(addon.metadata, wv.Meta(owner_references=(management.as_owner(),)))
            await hub.addons.patch(addon, wv.replace(addon, metadata=owned))
