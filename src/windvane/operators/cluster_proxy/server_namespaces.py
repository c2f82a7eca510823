"""Watches each namespace that holds a proxy server, and no other."""

from dataclasses import dataclass

import windvane as wv
from windvane.kinds.apps_v1 import Deployment
from windvane.kinds.core_v1 import Namespace, Secret, Service, ServiceAccount
from windvane.kinds.rbac_v1 import Role, RoleBinding
from windvane.operators.cluster_proxy import names
from windvane.operators.cluster_proxy.configuration import Configuration
from windvane.operators.cluster_proxy.kinds import ManagedProxyConfiguration
from windvane.operators.cluster_proxy.server_objects import PORT_FORWARD
from windvane.typing import Verb

_WRITE: tuple[Verb, ...] = ("create", "patch")
_HELM_RELEASE = "helm.sh/release.v1"


@dataclass(frozen=True, kw_only=True)
class NamespaceCaches:
    namespaces: wv.Cache[Namespace]
    secrets: wv.Cache[Secret]
    services: wv.Cache[Service]
    deployments: wv.Cache[Deployment]
    accounts: wv.Cache[ServiceAccount]
    roles: wv.Cache[Role]
    bindings: wv.Cache[RoleBinding]


def _caches(mgr: wv.Manager, namespace: str | None) -> NamespaceCaches:
    return NamespaceCaches(
        namespaces=mgr.cache(Namespace, "get", "create", name=namespace, metadata_only=True),
        # This is usually Helm's namespace too, and its records are large.
        secrets=mgr.cache(Secret, *_WRITE, namespace=namespace, fields=f"type!={_HELM_RELEASE}"),
        services=mgr.cache(Service, *_WRITE, namespace=namespace),
        deployments=mgr.cache(Deployment, *_WRITE, namespace=namespace),
        accounts=mgr.cache(ServiceAccount, *_WRITE, namespace=namespace, name=names.ADDON),
        roles=mgr.cache(Role, *_WRITE, namespace=namespace, name=PORT_FORWARD),
        bindings=mgr.cache(RoleBinding, *_WRITE, namespace=namespace, name=PORT_FORWARD),
    )


def _namespace(source: ManagedProxyConfiguration) -> list[str]:
    namespace = Configuration.of(source).namespace
    return [namespace] if wv.is_dns_label(namespace) and not source.deleting else []


class ServerNamespaces:
    def __init__(self, mgr: wv.Manager, configurations: wv.Cache[ManagedProxyConfiguration]) -> None:
        mgr.permit_mount(_caches, None)  # any namespace may be named, so the role has to reach them all
        self._mgr = mgr
        self.residents = configurations.index(_namespace, skip_invalid=True)
        self.open: wv.Table[str, NamespaceCaches] = mgr.table("server-namespaces", initial={})
        mgr.controller(configurations.keys(_namespace), name="server-namespace")(self._follow)

    async def _follow(self, namespace: str) -> None:
        if await self.residents.get(namespace):
            await self._mgr.mount(f"server-{namespace}", self._watch, namespace)
        else:
            self.open.remove(namespace)
            await self._mgr.unmount(f"server-{namespace}")

    def _watch(self, mgr: wv.Manager, namespace: str) -> None:
        caches = _caches(mgr, namespace)

        @mgr.singleton()
        async def announce() -> None:
            self.open.put(namespace, caches)
