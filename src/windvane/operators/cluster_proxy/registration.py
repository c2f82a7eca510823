"""Tells each cluster which certificates to ask for, and gives its agent its rights on the hub."""

import logging

import windvane as wv
from windvane.kinds.rbac_v1 import ClusterRole, ClusterRoleBinding, Role, RoleBinding
from windvane.operators.cluster_proxy import names, parts
from windvane.operators.cluster_proxy.addon_api import HUB_CLIENT, AddOn, ConfigKind
from windvane.operators.cluster_proxy.hub import Hub
from windvane.operators.cluster_proxy.merging import overlaid
from windvane.operators.cluster_proxy.server import Servers
from windvane.operators.cluster_proxy.signer import Signer, organization_unit
from windvane.typing import Verb

log = logging.getLogger(__name__)

APPLIED = "RegistrationApplied"
TOKEN_REVIEW = f"{names.AGENT_ROLE}-tokenreview"


def _condition(reason: str, message: str) -> wv.Condition:
    return wv.Condition(
        type=APPLIED, status="True" if reason == "SetPermissionApplied" else "False", reason=reason, message=message
    )


def _identity_only(addon: AddOn) -> AddOn:
    status = wv.replace(addon.status, conditions=(), config_references=(), supported_configs=(), namespace="")
    return wv.replace(addon, status=status.registered(None))


def _driver(addon: AddOn) -> list[str]:
    return ["token" if addon.status.token_subject else "csr"] if addon.adopted else []


def _refused(error: Exception) -> bool:
    """Whether the server said no, as opposed to not just now."""
    return isinstance(error, wv.ApiError) and error.code in (400, 403, 404, 422)


class Registration:
    def __init__(self, mgr: wv.Manager, hub: Hub, signer: Signer, servers: Servers) -> None:
        self._hub, self._signer, self._servers = hub, signer, servers
        self._roles = mgr.cache(Role, "create", "patch", name=names.AGENT_ROLE)
        self._bindings = mgr.cache(RoleBinding, "create", "patch", name=names.AGENT_ROLE)
        mgr.reconciler(hub.addons, name="registration")(self._register)

        # The shared bindings depend on every add-on. This view of them changes only when an identity does.
        identities = mgr.cache(hub.version.addon, name=names.ADDON, trim=_identity_only)
        self._by_driver = identities.index(_driver, skip_invalid=True)
        # One chart's role lets these be updated but not patched, and the other's does not let them be read.
        verbs: tuple[Verb, ...] = ("get", "create", "update")
        self._cluster_roles = mgr.cache(ClusterRole, *verbs, name=TOKEN_REVIEW, optional=True)
        self._cluster_bindings = mgr.cache(ClusterRoleBinding, *verbs, name=TOKEN_REVIEW, optional=True)
        self._refusals: wv.Table[str, str] = mgr.table("shared-permissions", initial={})
        mgr.singleton(name="shared-permissions")(self._share)

    async def _register(self, addon: AddOn) -> None:
        hub = self._hub
        if addon.deleting or not addon.adopted:
            return
        if await hub.clusters.get(addon.key.namespace) is None:
            return
        refusal = await self._refusals.get(TOKEN_REVIEW) if hub.options.enable_service_proxy else ""
        if refusal is None:
            return
        try:
            namespace = await hub.agent_namespace(addon)
        except wv.Terminal:  # the work's condition says why; the agent's Secrets stay where they are
            namespace = addon.status.namespace or hub.options.agent_install_namespace
        unit = None if self._servers.agent_client else organization_unit(await self._signer.current())
        supported = tuple(ConfigKind(group=group, resource=resource) for group, resource in hub.configs)
        status = wv.replace(addon.status.registered(unit), namespace=namespace, supported_configs=supported)

        async def report(condition: wv.Condition) -> None:
            await hub.addons.set_status(addon, wv.replace(status, conditions=condition.set_in(status.conditions)))

        async def failed(error: Exception, message: str) -> None:
            if _refused(error):
                await report(_condition("SetPermissionFailed", message))

        async with wv.on_failure(failed):
            granted = await self._grant(addon)
        if refusal:
            await report(_condition("SetPermissionFailed", refusal))
        elif not granted:
            await report(_condition("PermissionConfigPending", "The cluster has not yet named its token's subject"))
        else:
            await report(_condition("SetPermissionApplied", "Registration of the addon agent is configured"))

    async def _grant(self, addon: AddOn) -> bool:
        """Returns whether there was anybody to bind."""
        client = addon.status.token_subject or HUB_CLIENT
        subjects = parts.subjects(users=[client.user], groups=client.groups)
        owners = (addon.as_owner(controller=False),)
        meta = wv.Meta(namespace=addon.key.namespace, name=names.AGENT_ROLE, owner_references=owners)
        await self._roles.ensure(Role(metadata=meta, rules=(parts.LEASES,)), overlaid)
        if subjects or await self._bindings.get(wv.Key(meta.namespace, meta.name)):
            binding = RoleBinding(metadata=meta, role_ref=parts.role_ref("Role", meta.name), subjects=subjects)
            await self._bindings.ensure(binding, overlaid)
        return bool(subjects)

    async def _share(self) -> None:
        clients = [subject for each in await self._by_driver.get("token") if (subject := each.status.token_subject)]
        self._servers.token_users.put(names.ADDON, frozenset(each.user for each in clients if each.user))
        if await self._by_driver.count("csr"):
            clients.append(HUB_CLIENT)
        subjects = parts.subjects(
            users=(each.user for each in clients), groups=(group for each in clients for group in each.groups)
        )
        meta = wv.Meta(name=TOKEN_REVIEW)
        try:
            await self._cluster_roles.ensure(ClusterRole(metadata=meta, rules=(parts.TOKEN_REVIEWS,)), overlaid)
            binding = ClusterRoleBinding(
                metadata=meta, role_ref=parts.role_ref("ClusterRole", meta.name), subjects=subjects
            )
            await self._cluster_bindings.ensure(binding, overlaid)
        except wv.ApiError as error:
            if error.code == 403 and not self._hub.options.enable_service_proxy:
                log.debug("agents cannot review tokens, which only the service proxy needs: %s", error)
                return
            if _refused(error):
                self._refusals.put(TOKEN_REVIEW, str(error))
            raise
        self._refusals.put(TOKEN_REVIEW, "")
