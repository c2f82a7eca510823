"""Deploys the cloud's pod identity webhook, and repairs it."""

from datetime import datetime
from typing import Any

import windvane as wv
from windvane.kinds.admissionregistration_v1 import MutatingWebhookConfiguration
from windvane.kinds.apps_v1 import Deployment, DeploymentStatus
from windvane.kinds.core_v1 import Secret
from windvane.kinds.policy_v1 import PodDisruptionBudget
from windvane.kinds.rbac_v1 import ClusterRoleBinding, RoleBinding
from windvane.operators.cloud_credentials import conditions, health
from windvane.operators.cloud_credentials.cluster import Cluster
from windvane.operators.cloud_credentials.kinds import Infrastructure
from windvane.operators.cloud_credentials.metrics import Metrics
from windvane.operators.cloud_credentials.names import WEBHOOK
from windvane.operators.cloud_credentials.options import Options
from windvane.operators.cloud_credentials.webhook_objects import (
    AZURE_SECRET,
    AZURE_TENANT,
    MODELS,
    WebhookSettings,
    objects,
)
from windvane.typing import Verb

_VERBS: tuple[Verb, ...] = ("apply", "patch", "delete")


def permit(mgr: wv.Manager, options: Options) -> None:
    if options.webhook_images:
        # Only the holder of a permission may grant it, and a role that does not exist yet cannot be asked for by name.
        mgr.permit("get", "list", "watch", resources=["serviceaccounts"])
        mgr.permit("update", resources=["secrets"], names=[WEBHOOK], namespace=options.namespace)


def _where(model: type[wv.Resource], options: Options) -> str | None:
    return options.namespace if model.KIND.namespaced else None


def declare(mgr: wv.Manager, cluster: Cluster, metrics: Metrics, tls_flags: list[str]) -> "PodIdentity | None":
    # Its certificate comes from OpenShift's service CA.
    if cluster.found.platform in cluster.options.webhook_images and Infrastructure in cluster.found.served:
        return PodIdentity(mgr, cluster, metrics, tls_flags)
    return None


class PodIdentity:
    def __init__(self, mgr: wv.Manager, cluster: Cluster, metrics: Metrics, tls_flags: list[str]) -> None:
        self._cluster, self._metrics, self._tls_flags = cluster, metrics, tls_flags
        self._caches: dict[type[wv.Resource], wv.Cache[Any]] = {
            model: mgr.cache(model, *_VERBS, namespace=_where(model, cluster.options), name=WEBHOOK) for model in MODELS
        }
        on_azure = cluster.found.platform == "Azure"
        self._tenants = mgr.cache(Secret, namespace=cluster.namespace, name=AZURE_SECRET) if on_azure else None
        self._failure: wv.Table[str, tuple[datetime, str]] = mgr.table("webhook failure", initial={})
        self._since: datetime | None = None
        mgr.singleton(name="pod-identity", backoff=(10, 10))(self._deploy)

    async def health(self) -> health.Webhook | None:
        if await self._settings() is None:
            return None
        since, problem = await self._failure.get(WEBHOOK) or (None, "")
        try:
            deployment: Deployment | None = await self._caches[Deployment].get(WEBHOOK)
        except wv.ApiError:
            deployment = None  # `_deploy` meets the same error, and reports it
        if deployment is None:
            return health.Webhook(exists=False, available=False, rolling=False, failing_since=since, problem=problem)
        status = deployment.status or DeploymentStatus()
        wanted = max((deployment.spec and deployment.spec.replicas) or 0, status.replicas or 0)
        behind = (status.observed_generation or 0) < deployment.metadata.generation
        return health.Webhook(
            exists=True,
            available=bool(status.available_replicas),
            rolling=behind or (status.updated_replicas or 0) < wanted,
            failing_since=since,
            problem=problem,
        )

    async def related(self) -> list[wv.Resource]:
        settings = await self._settings()
        return [each for each in objects(settings) if not isinstance(each, PodDisruptionBudget)] if settings else []

    async def _settings(self) -> WebhookSettings | None:
        cluster, options = self._cluster, self._cluster.options
        infrastructure = await cluster.singleton(Infrastructure)
        if infrastructure is None or infrastructure.status.control_plane_topology == "External":
            return None
        if self._tenants is not None:
            secret = await self._tenants.get(AZURE_SECRET)
            if secret is None or not secret.data.get(AZURE_TENANT):
                return None
        return WebhookSettings(
            platform=cluster.found.platform,
            namespace=cluster.namespace,
            image=options.webhook_images[cluster.found.platform],
            region=(await cluster.facts()).region,
            single=infrastructure.status.infrastructure_topology == "SingleReplica",
            flags=self._tls_flags,
        )

    async def _deploy(self) -> None:
        with self._metrics.timed("pod-identity"):
            try:
                if (settings := await self._settings()) is not None:
                    for each in objects(settings):
                        await self._apply(each)
                    budgets = self._caches[PodDisruptionBudget]
                    if settings.single and (budget := await budgets.get(WEBHOOK)):
                        await budgets.delete(budget)  # it would forbid draining the only node
            except wv.Error as error:
                self._since = self._since or conditions.now()
                self._failure.put(WEBHOOK, (self._since, str(error)))
                raise
            self._since = None
            self._failure.remove(WEBHOOK)

    async def _apply(self, wanted: wv.Resource) -> None:
        cache = self._caches[type(wanted)]
        if isinstance(wanted, RoleBinding | ClusterRoleBinding):
            found = await cache.get(WEBHOOK)
            if found is not None and found.role_ref != wanted.role_ref:
                await cache.delete(found)  # that field cannot be changed
        stored = await cache.apply(wanted)
        if isinstance(wanted, MutatingWebhookConfiguration):
            # An apply removes nothing that another wrote, such as the entry that old releases named differently.
            ours = tuple(each for each in stored.webhooks if each.name == wanted.webhooks[0].name)
            await cache.patch(stored, wv.replace(stored, webhooks=ours))
