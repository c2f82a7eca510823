"""Puts into a plane what an operator's manifests would: CRDs, an account with its roles, webhook configurations."""

import contextlib
import dataclasses
import hashlib
import json
import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from windvane._base.address import Address
from windvane._base.errors import NotFound
from windvane._local.accounts import Account
from windvane._local.admin import Json
from windvane._local.admission import webhooks_in_effect
from windvane._local.host import free_port, is_lent, scratch
from windvane._local.names import CRDS
from windvane._local.plane import LocalPlane
from windvane._local.provisions import stand_ins, webhook_endpoint
from windvane._manifests.names import Names
from windvane._manifests.rbac import rbac
from windvane._manifests.webhooks import crds, webhook_configurations
from windvane._plan.plan import Plan

# On the CRDs that we installed, a digest of each. Any other CRD is the test's own, and is left as it is.
_MARK = "testing.windvane/digest"


class Router(Protocol):
    def route(self, account: Account) -> Account: ...


class Installation:
    """One run's objects. Roles and webhook configurations have names of their own, so that replicas can overlap."""

    def __init__(
        self,
        plane: LocalPlane,
        cleanup: contextlib.AsyncExitStack,
        *,
        namespace: str | None = None,
        service_account: Account | None = None,
        via: Router | None = None,
        crds: bool = True,
        webhooks: bool = True,
        check_models: bool = True,
    ) -> None:
        self._plane, self._cleanup, self._given, self._via = plane, cleanup, service_account, via
        self._crds, self._webhooks, self._check_models = crds, webhooks, check_models
        self._suffix = f".{secrets.token_hex(3)}"
        self._registered: set[str] = set()
        self.namespace = namespace or (service_account.namespace if service_account else "default")
        self.folder = scratch("operator")
        cleanup.callback(shutil.rmtree, self.folder, ignore_errors=True)

    def cert_dir(self, plan: Plan) -> Path | None:
        """A private folder for the webhooks' certificate, unless the test chose one or the operator's holds one."""
        own = plan.settings.cert_dir
        if plan.flags.cert_dir is not None or (own is not None and (own / "tls.crt").exists()):
            return None
        (folder := self.folder / "certificates").mkdir()
        return folder

    async def install(self, plan: Plan) -> Account:
        """Returns the operator's way in. Call it once the operator's ports and certificate folder are settled."""
        url, ca = webhook_endpoint(plan, self._plane.authority) if self._webhooks else (None, None)
        for namespace in plan.namespaces:
            await self._plane.admin.make_namespace(namespace)
        if self._crds:
            await self._define(crds(plan, url=url, ca=ca))
            await self._define(await stand_ins(self._plane.admin, plan))
        if self._check_models:
            for model in plan.models:
                await self._plane.schemas.check(model)
        account = self._given or await self._account(plan)
        if url is not None:
            configurations = webhook_configurations(plan, url=url, ca=ca)
            self._registered = {each["kind"] for each in configurations}
            self._cleanup.push_async_callback(self.webhooks_in_effect)
            await self._lend(configurations)
        return self.route(account)

    def route(self, account: Account) -> Account:
        return dataclasses.replace(self._via.route(account) if self._via else account, namespace=self.namespace)

    async def stranger(self) -> Account:
        """For a process that is expected to refuse its command line."""
        return self.route(self._given or await self._plane.service_account(self.namespace, "no-permissions"))

    async def webhooks_in_effect(self) -> None:
        if self._plane.apiserver.running:
            await webhooks_in_effect(self._plane.admin, self._registered)

    async def _define(self, definitions: Sequence[Json]) -> None:
        wanted = []
        for crd in definitions:
            digest = hashlib.sha256(json.dumps(crd, sort_keys=True).encode()).hexdigest()[:16]
            crd["metadata"]["annotations"] = {**crd["metadata"].get("annotations", {}), _MARK: digest}
            stored = await self._plane.admin.find(f"{CRDS}/{crd['metadata']['name']}")
            if stored is None or stored["metadata"].get("annotations", {}).get(_MARK, digest) != digest:
                wanted.append(crd)
        await self._plane.apply(wanted)

    async def _account(self, plan: Plan) -> Account:
        roles = [each for each in rbac(plan) if each["kind"] != "ServiceAccount"]
        for each in roles:
            if "roleRef" in each:
                each["roleRef"]["name"] += self._suffix
        await self._lend(roles)
        return await self._plane.service_account(self.namespace, Names.of(plan).account)

    async def _lend(self, manifests: Sequence[Json]) -> None:
        """Applies objects that last only as long as the run."""
        for each in manifests:
            each["metadata"]["name"] += self._suffix
            self._cleanup.push_async_callback(self.remove, await self._plane.admin.path(each, self.namespace))
        await self._plane.apply(manifests)

    async def remove(self, path: str) -> None:
        if self._plane.apiserver.running:
            with contextlib.suppress(NotFound):
                await self._plane.admin.request("DELETE", path)


def on_free_ports(plan: Plan) -> Plan:
    def moved(address: Address) -> Address:
        return "127.0.0.1", address[1] if is_lent(address[1]) else free_port()

    old = plan.settings
    ports = {"metrics": old.metrics, "probes": old.probes, "debug": old.debug, "webhooks": old.webhooks}
    return dataclasses.replace(
        plan,
        place=moved,
        settings=old.updated(**{name: address and moved(address) for name, address in ports.items()}),
        servers=tuple(dataclasses.replace(server, address=moved(server.address)) for server in plan.servers),
    )
