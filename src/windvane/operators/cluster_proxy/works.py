"""The controller of each add-on's ManifestWork, and of its condition `ManifestApplied`."""

import json
import logging
from collections.abc import Iterable
from typing import Any

import windvane as wv
from windvane import pki
from windvane.kinds.core_v1 import Secret
from windvane.operators.cluster_proxy import agent_objects, configs, names, ocm, registration
from windvane.operators.cluster_proxy.addon_api import DEPLOYMENT_CONFIGS, PROXY_CONFIGS, V1ALPHA1, AddOn
from windvane.operators.cluster_proxy.agent import VARIABLES, Agent
from windvane.operators.cluster_proxy.hub import Hub
from windvane.operators.cluster_proxy.merging import merged_metadata
from windvane.operators.cluster_proxy.ocm import ManagedCluster, ManifestWork
from windvane.operators.cluster_proxy.resolvers import Resolvers
from windvane.operators.cluster_proxy.server import Servers
from windvane.operators.cluster_proxy.signer import Signer
from windvane.typing import ConditionStatus

log = logging.getLogger(__name__)

_NAME = f"addon-{names.ADDON}-deploy-0"
_APPLIED = "ManifestApplied"
_SERVING_SECRET = "cluster-proxy-service-proxy-server-cert"


def work(addon: AddOn, agent: Agent) -> ManifestWork:
    """Raises `Terminal` for a setting that cannot be used."""
    hashes = {}
    for each in addon.status.config_references:
        if (desired := each.desired_config) is not None:
            resource = f"{each.resource}.{each.group}".removesuffix(".")
            hashes[f"{resource}/{desired.namespace}/{desired.name}"] = desired.spec_hash
    # The namespace may be shared with other add-ons, so it outlives the work.
    orphan = ocm.OrphaningRule(group="", resource="namespaces", namespace="", name=agent.namespace)
    return ManifestWork(
        metadata=wv.Meta(
            namespace=addon.key.namespace,
            name=_NAME,
            labels={names.ADDON_LABEL: names.ADDON},
            annotations={
                "open-cluster-management.io/config-spec-hash": json.dumps(hashes, sort_keys=True, separators=(",", ":"))
            },
        ),
        spec=ocm.WorkSpec(
            workload=ocm.Workload(manifests=tuple(map(wv.to_json, agent_objects.manifests(agent)))),
            delete_option=ocm.DeleteOption(
                propagation_policy="SelectivelyOrphan", selectively_orphans=ocm.Orphans(orphaning_rules=(orphan,))
            ),
        ),
    )


def merged(have: ManifestWork, want: ManifestWork) -> ManifestWork:
    """A work that says the same in another order, or with Go's empty fields, is left as it is."""
    same = have.spec == want.spec or _meaning(have.spec) == _meaning(want.spec)
    return wv.replace(have, metadata=merged_metadata(have.metadata, want.metadata), spec=(have if same else want).spec)


def _meaning(spec: ocm.WorkSpec) -> tuple[ocm.WorkSpec, list[str]]:
    manifests = sorted(json.dumps(_pruned(each), sort_keys=True) for each in spec.workload.manifests)
    return wv.replace(spec, workload=ocm.Workload()), manifests


def _pruned(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := _pruned(item)) not in (None, {})}
    return [_pruned(item) for item in value] if isinstance(value, list) else value


def followed(conditions: Iterable[wv.Condition], written: ManifestWork) -> tuple[wv.Condition, ...]:
    """The add-on's conditions, given what the cluster has reported of its work."""
    applied = wv.find_condition(written.status.conditions if written.status else (), "Applied")
    if applied is None:
        return tuple(each for each in conditions if (each.type, each.status) != (_APPLIED, "False"))
    if applied.status == "True":
        reason, message = "AddonManifestApplied", "The cluster has applied the agent's manifests"
    else:
        reason, message = "AddonManifestAppliedFailed", "The cluster has failed to apply the agent's manifests"
    status: ConditionStatus = "True" if applied.status == "True" else "False"
    return wv.Condition(type=_APPLIED, status=status, reason=reason, message=message).set_in(conditions)


class Works:
    def __init__(self, mgr: wv.Manager, hub: Hub, signer: Signer, servers: Servers, resolvers: Resolvers) -> None:
        self._hub, self._signer, self._servers, self._resolvers = hub, signer, servers, resolvers
        self._works = mgr.cache(ManifestWork, "create", "patch", labels={names.ADDON_LABEL: names.ADDON})
        self._serving: wv.Cache[Secret] | None = None
        if hub.options.enable_service_proxy:
            self._serving = mgr.cache(Secret, namespace=hub.options.signer.namespace, name=_SERVING_SECRET)
        self._once = wv.LogOnce(log)
        mgr.reconciler(hub.addons, name="manifestwork")(self._reconcile)

    async def _reconcile(self, addon: AddOn) -> None:
        cluster = await self._hub.clusters.get(addon.key.namespace)
        if cluster is None or cluster.deleting or addon.deleting:
            return
        if not (wv.find_condition(addon.status.conditions, registration.APPLIED) and await self._configured(addon)):
            return

        async def failed(_: Exception, message: str) -> None:
            failure = wv.Condition(type=_APPLIED, status="False", reason="ManifestWorkApplyFailed", message=message)
            await self._set_conditions(addon, failure.set_in(addon.status.conditions))

        async with wv.on_failure(failed):
            if (agent := await self._agent(addon, cluster)) is None:
                return
            written = await self._works.ensure(work(addon, agent), merged, owner=addon)
        await self._set_conditions(addon, followed(addon.status.conditions, written))

    async def _set_conditions(self, addon: AddOn, conditions: tuple[wv.Condition, ...]) -> None:
        await self._hub.addons.set_status(addon, wv.replace(addon.status, conditions=conditions))

    async def _configured(self, addon: AddOn) -> bool:
        """Whether the add-on's references are those that it should be deployed with."""
        if await self._hub.self_managed():
            return addon.status.config_references == await configs.references(self._hub, addon)
        if (configured := wv.find_condition(addon.status.conditions, "Configured")) is not None:
            return configured.status == "True"
        # Hubs before Open Cluster Management 0.15 never write that condition.
        reference = addon.status.reference(PROXY_CONFIGS)
        hashed = reference and reference.desired_config and reference.desired_config.spec_hash
        return self._hub.version == V1ALPHA1 and bool(hashed)

    async def _agent(self, addon: AddOn, cluster: ManagedCluster) -> Agent | None:
        """None until the configuration's own controller has dealt with it as it now is."""
        hub, reference = self._hub, addon.status.reference(PROXY_CONFIGS)
        name = (reference and reference.referent.name) or names.ADDON
        if (stored := await hub.configs[PROXY_CONFIGS].get(name)) is None:
            raise wv.Terminal(f"ManagedProxyConfiguration {name} does not exist")
        if (server := await self._servers.published.get(name)) is None:
            return None
        seen = server.config.source.metadata
        if (seen.uid, seen.generation) != (stored.metadata.uid, stored.metadata.generation):
            return None
        if server.problem:
            raise wv.Terminal(f"ManagedProxyConfiguration {name} cannot be used: {server.problem}")
        settings = await hub.settings(addon)
        self._mention_ignored(addon, settings)
        return Agent(
            managed=cluster,
            namespace=await hub.agent_namespace(addon),
            options=hub.options,
            server=server,
            settings=settings,
            ca=(await self._signer.current()).certificate,
            exposed=await self._resolvers.exposed(cluster),
            service_proxy=await self._serving_pair(),
        )

    async def _serving_pair(self) -> pki.Pair | None:
        if self._serving is None:
            return None
        secret = await self._serving.get(_SERVING_SECRET)
        if secret is None or not (secret.data.get("tls.crt") and secret.data.get("tls.key")):
            key = wv.Key(self._hub.options.signer.namespace, _SERVING_SECRET)
            raise wv.Terminal(f"the service proxy needs tls.crt and tls.key in Secret {key}")
        return pki.Pair(secret.data["tls.crt"], secret.data["tls.key"])

    def _mention_ignored(self, addon: AddOn, settings: ocm.DeploymentSettings) -> None:
        """Once for each AddOnDeploymentConfig, however many clusters use it."""
        ignored = sorted({each.name for each in settings.customized_variables} - VARIABLES)
        reference = addon.status.reference(DEPLOYMENT_CONFIGS)
        if ignored and reference:
            self._once.log(
                logging.WARNING,
                "AddOnDeploymentConfig %s: ignoring the variables %s",
                reference.referent,
                ", ".join(ignored),
            )
