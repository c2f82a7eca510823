"""With `--agent-install-all`: an add-on for every managed cluster."""

import windvane as wv
from windvane.operators.cluster_proxy import names
from windvane.operators.cluster_proxy.hub import Hub
from windvane.operators.cluster_proxy.ocm import ManagedCluster

_DISABLED = f"{names.ADDON_GROUP}/disable-automatic-installation"


def declare(mgr: wv.Manager, hub: Hub) -> None:
    # Nothing tells us when the cluster's namespace appears, so the wait between attempts stays short.
    @mgr.reconciler(hub.clusters, backoff=(0.5, 30))
    async def install(cluster: ManagedCluster) -> None:
        meta = cluster.metadata
        if cluster.deleting or meta.annotations.get(_DISABLED, "").lower() == "true":
            return
        if await hub.addons.get(wv.Key(meta.name, names.ADDON)) is None:
            await hub.addons.create(hub.version.addon.new(meta.name, hub.options.agent_install_namespace))
