"""The cluster that the operator finds itself in: discovered once, and then read through caches."""

import logging
from dataclasses import dataclass
from typing import Any, TypeVar

import windvane as wv
from windvane.kinds.core_v1 import ConfigMap, Namespace, Secret
from windvane.operators.cloud_credentials import modes, names
from windvane.operators.cloud_credentials.kinds import (
    Authentication,
    CloudCredential,
    ClusterOperator,
    ClusterVersion,
    CredentialsRequest,
    Infrastructure,
    InfrastructureStatus,
)
from windvane.operators.cloud_credentials.options import Options
from windvane.operators.cloud_credentials.platforms.aws_iam import CLOUD_CONFIG
from windvane.operators.cloud_credentials.platforms.base import PASSTHROUGH, Facts, Platform, Root
from windvane.operators.cloud_credentials.platforms.openstack import PROVIDER_CONFIG
from windvane.typing import Verb

log = logging.getLogger(__name__)

R = TypeVar("R", bound=wv.Resource)

OPERATOR_VERBS: tuple[Verb, ...] = ("get", "create", "status:update")  # OpenShift's role does not allow patch
_OPENSHIFT: dict[type[wv.Resource], str] = {
    CloudCredential: "cluster",
    Infrastructure: "cluster",
    Authentication: "cluster",
    ClusterVersion: "version",
    ClusterOperator: names.CLUSTER_OPERATOR,
}


@dataclass(frozen=True, kw_only=True)
class Found:
    platform: str
    served: frozenset[type[wv.Resource]]
    fallback_name: str


class Discovery:
    """The live reads that decide how `Cluster` is declared."""

    def __init__(self, mgr: wv.Manager, options: Options) -> None:
        self._options = options
        self._requests = mgr.api(CredentialsRequest)
        self._namespaces = mgr.api(Namespace, "get")
        self._optional: dict[type[wv.Resource], wv.Api[Any]] = {
            model: mgr.api(model, "get", name=name, optional=True) for model, name in _OPENSHIFT.items()
        }
        # By name in any namespace: a Role would need OpenShift's namespaces to exist.
        self._bundles = {key: mgr.api(ConfigMap, "get", name=key.name) for key in (CLOUD_CONFIG, PROVIDER_CONFIG)}
        self._once = wv.LogOnce(log)

    def at_most(self) -> Found:
        """The finding that needs the most rights."""
        platform = next(iter(self._options.webhook_images), "")
        return Found(platform=platform, served=frozenset(_OPENSHIFT), fallback_name="")

    async def run(self) -> Found:
        """Raises `Error` where the operator could not work."""
        served = frozenset([model for model, api in self._optional.items() if await api.served()])
        platform = self._options.platform
        if (
            platform is None
            and Infrastructure in served
            and (found := await self._optional[Infrastructure].get("cluster"))
        ):
            platform = found.status.platform_status.type or found.status.platform
        if not platform:
            raise wv.Error("no Infrastructure named cluster says which cloud this is: pass --platform")
        if not await self._requests.served():
            raise wv.Error("the CredentialsRequest CRD is not installed: `windvane manifests cloud-credentials` has it")
        if await self._namespaces.get(self._options.namespace) is None:
            raise wv.Error(f"the namespace {self._options.namespace} does not exist: create it, or pass --namespace")
        system = await self._namespaces.get(names.ROOT_NAMESPACE)
        if system is None:
            raise wv.Error(f"the namespace {names.ROOT_NAMESPACE} does not exist")
        return Found(platform=platform, served=served, fallback_name=f"k8s-{system.metadata.uid[:8]}")

    async def authorities(self, key: wv.Key) -> bytes:
        try:
            found = await self._bundles[key].get(key)
        except wv.ApiError as error:
            if error.code != 403:
                raise
            self._once.log(
                logging.INFO, "going without the CA bundle of ConfigMap %s, which this account may not read", key
            )
            return b""
        return found.data.get("ca-bundle.pem", "").encode() if found else b""


class Cluster:
    """What the controllers share. Every read is a subscription. `platform` is None on one that has no credentials."""

    def __init__(self, mgr: wv.Manager, options: Options, found: Found, platform: Platform[Any] | None) -> None:
        self.options, self.found, self.platform = options, found, platform
        self.namespace = options.namespace
        self.requests = mgr.cache(CredentialsRequest, "patch", "status", "delete")
        self.secrets = mgr.cache(Secret, "create", "patch", "delete", labels={names.REQUEST: "true"})
        self.roots = (
            mgr.cache(Secret, "patch", namespace=names.ROOT_NAMESPACE, name=platform.root) if platform else None
        )
        self.examined: wv.Table[str, str] = mgr.table("examined root", initial={})
        """By the root's version, the mode in which the annotator last tried to annotate it."""
        self._namespaces = mgr.cache(Namespace, metadata_only=True, trim=_bare)
        self._old_config = mgr.cache(ConfigMap, namespace=self.namespace, name=names.OLD_CONFIG)
        # Not `optional`: a CloudCredential that we may not read must not pass for the mode auto.
        self._singletons: dict[type[wv.Resource], wv.Cache[Any]] = {
            model: mgr.cache(model, name=name)
            for model, name in _OPENSHIFT.items()
            if model in found.served and model is not ClusterOperator
        }

    async def singleton(self, model: type[R]) -> R | None:
        return await self._singletons[model].get(_OPENSHIFT[model]) if model in self._singletons else None

    async def old_config(self) -> ConfigMap | None:
        return await self._old_config.get(names.OLD_CONFIG)

    async def has_namespace(self, name: str) -> bool:
        """One that is being deleted takes no new Secret, so nothing may be minted for it."""
        found = await self._namespaces.get(name)
        return found is not None and not found.deleting

    def is_ours(self, request: CredentialsRequest) -> bool:
        return self.platform is not None and request.provider_kind == f"{self.platform.prefix}ProviderSpec"

    async def mode(self) -> modes.Mode:
        configured = self.options.credentials_mode
        if configured is None and CloudCredential in self.found.served:
            config = await self.singleton(CloudCredential)
            configured = config.spec.credentials_mode if config else None
        elif configured in (None, "Auto"):
            configured = modes.AUTO
        federated = self.options.short_lived_tokens
        if federated is None:
            authentication = await self.singleton(Authentication)
            federated = bool(authentication and authentication.spec.service_account_issuer)
        old = await self.old_config()
        federated = federated and bool(self.platform and self.platform.token_path)
        return modes.decide(configured, old.data.get("disabled") if old else None, federated=federated)

    async def root(self) -> Root:
        if self.platform is None or self.roots is None:
            return Root(name="")
        secret = await self.roots.get(self.platform.root)
        if secret is None:
            return Root(name=self.platform.root)
        grade = secret.metadata.annotations.get(names.MODE, "") if self.platform.annotated else PASSTHROUGH
        return Root(name=self.platform.root, data=secret.data, grade=grade, version=secret.metadata.resource_version)

    async def awaits_annotation(self, root: Root, mode: modes.Mode) -> bool:
        """Whether the annotator has yet to look at this root in this mode. That is no request's failure.

        Until it has, the annotation may be another key's or another mode's, and would hand out a root that is to mint.
        """
        if root.data is None or self.platform is None or not self.platform.annotated:
            return False
        return await self.examined.get(root.version) != mode.name

    async def facts(self) -> Facts:
        options, infrastructure = self.options, await self.singleton(Infrastructure)
        status = infrastructure.status if infrastructure else InfrastructureStatus()
        aws, gcp = status.platform_status.aws, status.platform_status.gcp
        name, cluster_id = options.cluster_name or status.infrastructure_name, ""
        if not name and infrastructure and (version := await self.singleton(ClusterVersion)):
            cluster_id = version.spec.cluster_id
        return Facts(
            cluster_name=name if name or cluster_id else self.found.fallback_name,
            cluster_id=cluster_id,
            region=options.region or aws.region or options.aws_region,
            iam_endpoint=next((each.url for each in aws.service_endpoints if each.name == "iam"), options.aws_endpoint),
            tags=tuple((each.key, each.value) for each in aws.resource_tags),
            project=options.gcp_project or gcp.project_id,
            universe=gcp.universe_domain,
            azure_cloud=status.platform_status.azure.cloud_name,
            version=infrastructure.metadata.resource_version if infrastructure else "",
        )


def _bare(namespace: Namespace) -> Namespace:
    return namespace.with_meta(labels={}, annotations={})
