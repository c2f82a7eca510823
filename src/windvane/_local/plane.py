"""etcd and kube-apiserver on loopback, and an administrator's hands on them. The test kit and the commands share it."""

import contextlib
import dataclasses
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from windvane._base.certificates import Authority
from windvane._base.errors import Conflict
from windvane._local import servers
from windvane._local.accounts import Account, in_effect
from windvane._local.admin import Admin, Json
from windvane._local.admission import CONFIGURATIONS, webhooks_in_effect
from windvane._local.etcd import Etcd
from windvane._local.host import Port, Server, scratch
from windvane._local.names import Schemas


class LocalPlane:
    """Making one starts the servers, and blocks until they are ready; closing `cleanup` ends them. Raises `Error`."""

    def __init__(
        self,
        cleanup: contextlib.ExitStack,
        *,
        version: str | None = None,
        flags: Sequence[str] = (),
        controllers: Sequence[str] = (),
    ) -> None:
        folder, port = scratch("plane"), Port()
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        cleanup.callback(port.release)
        self.port, self.authority = port.number, Authority()
        ca, token = self.authority.cert, servers.write_credentials(folder, self.authority)
        server = f"https://127.0.0.1:{self.port}"
        self.account = Account(user="admin", namespace="default", server=server, ca=ca, token=token, _folder=folder)
        self.admin = Admin(self.port, ca, token)
        cleanup.callback(self.admin.disconnect)
        self.schemas = Schemas(self.admin)
        self.candidates: Counter[str | None] = Counter()  # operators' processes, by the path of their Lease
        self.etcd = cleanup.enter_context(Etcd())
        self._command = servers.apiserver(version, folder, self.port, self.etcd.url, flags)
        self.apiserver = Server("kube-apiserver", folder)
        cleanup.callback(self.apiserver.stop)
        self.start_apiserver()
        if controllers:
            manager = Server("kube-controller-manager", folder)
            cleanup.callback(manager.stop)
            manager.start(servers.controller_manager(version, folder, self.account.kubeconfig, controllers))
            # With no port open, its log is the only sign that it has got past its flags to the controllers.
            manager.wait(lambda: "aches to sync" in manager.output() or "aches are synced" in manager.output())

    def start_apiserver(self) -> None:
        self.apiserver.start(self._command)
        needed = ("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system")
        self.apiserver.wait(lambda: all(map(self.admin.answers, needed)))

    async def apply(
        self,
        manifests: Iterable[Mapping[str, Any]],
        namespace: str = "default",
        *,
        strict: bool = False,
        dry_run: bool = False,
    ) -> list[Json]:
        """Creates or replaces each in order. Returns once CRDs are served, and bindings and webhooks are in effect."""
        stored: list[Json] = []
        pending: list[Json] = []
        for manifest in manifests:
            is_crd = manifest.get("kind") == "CustomResourceDefinition"
            while pending and not is_crd:
                await self.admin.established(pending.pop())
            stored.append(await self.admin.apply(manifest, namespace, strict=strict, dry_run=dry_run))
            if is_crd and not dry_run:
                pending.append(stored[-1])
        if not dry_run:
            for crd in pending:
                await self.admin.established(crd)
            for each in stored:
                if each["kind"] in ("RoleBinding", "ClusterRoleBinding") and "roleRef" in each:
                    await in_effect(self.admin, each)
            await webhooks_in_effect(self.admin, {each["kind"] for each in stored}.intersection(CONFIGURATIONS))
        return stored

    async def service_account(self, namespace: str, name: str) -> Account:
        """A new token for it. It is made, with its namespace, if it is missing."""
        await self.admin.make_namespace(namespace)
        accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
        with contextlib.suppress(Conflict):
            await self.admin.request("POST", accounts, {"metadata": {"name": name}})
        user, token = f"system:serviceaccount:{namespace}:{name}", await self.admin.token(f"{accounts}/{name}")
        return dataclasses.replace(self.account, user=user, namespace=namespace, token=token)
