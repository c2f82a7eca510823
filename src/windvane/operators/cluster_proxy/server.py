"""The controller of ManagedProxyConfigurations: entry point, certificates, the proxy server, and status."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256

import windvane as wv
from windvane import pki
from windvane.kinds.apps_v1 import Deployment, DeploymentStatus
from windvane.kinds.core_v1 import Namespace, Secret, ServiceAccount
from windvane.operators.cluster_proxy import names, server_objects
from windvane.operators.cluster_proxy.configuration import (
    AGENT_CLIENT_SECRET,
    CA_SECRET,
    USER_SERVER_SECRET,
    Configuration,
)
from windvane.operators.cluster_proxy.kinds import ConfigurationStatus, ManagedProxyConfiguration
from windvane.operators.cluster_proxy.merging import overlaid
from windvane.operators.cluster_proxy.options import Options
from windvane.operators.cluster_proxy.server_namespaces import NamespaceCaches, ServerNamespaces
from windvane.operators.cluster_proxy.server_objects import PORT_FORWARD, merged_deployment, metadata
from windvane.operators.cluster_proxy.signer import Signer
from windvane.operators.cluster_proxy.tls_profile import Profiles

_DEPLOYED = "ProxyServerDeployed"
_USER_SERVER_SIGNED = "UserServerSecretSigned"


@dataclass(frozen=True, kw_only=True)
class Server:
    """What agents need to know of a proxy server. While it has a `problem`, their works stay as they are."""

    config: Configuration
    address: str = ""
    agent_client: pki.Pair | None = None
    problem: str = ""


class _Invalid(wv.Terminal):
    """The configuration cannot be carried out as it stands."""


class Servers:
    def __init__(self, mgr: wv.Manager, options: Options, signer: Signer) -> None:
        self._options, self._signer = options, signer
        self._configurations = mgr.cache(ManagedProxyConfiguration, "status")
        self._namespaces = ServerNamespaces(mgr, self._configurations)
        self._tls = Profiles(mgr, options.pod_namespace or mgr.namespace)
        self.agent_client = False
        """Whether agents share one certificate, as the hub can sign none for them. Set before any work starts."""
        self.published: wv.Table[str, Server] = mgr.table("servers", initial={})
        self.token_users: wv.Table[str, frozenset[str]] = mgr.table("token-users", initial={})
        """Under the add-on's name, once the add-ons are known: who may port-forward, besides the agents' group."""
        mgr.controller(self._configurations.keys(), name="managedproxyconfiguration")(self._reconcile)

    async def secret(self, key: wv.Key) -> Secret | None:
        """One in the namespace of a proxy server. The running key is woken when it changes."""
        caches = await self._namespaces.open.get(key.namespace)
        return None if caches is None else await caches.secrets.get(key)

    async def _reconcile(self, key: wv.Key) -> wv.Requeue | None:
        source = await self._configurations.get(key)
        if source is None:
            self.published.remove(key.name)
            return None
        config = Configuration.of(source)
        if source.deleting:
            self.published.put(key.name, Server(config=config, problem="it is being deleted"))
            return None

        async def failed(error: Exception, message: str) -> None:
            if isinstance(error, _Invalid):
                self.published.put(key.name, Server(config=config, problem=message))
                refusal = wv.Condition(type=_DEPLOYED, status="False", reason="InvalidConfiguration", message=message)
                await self._set_status(source, [refusal])
            elif caches is not None:
                await self._report(caches, source, config)

        caches: NamespaceCaches | None = None  # until the configuration is known to be valid
        async with wv.on_failure(failed):
            peers = await self._peers(config)
            if (caches := await self._namespaces.open.get(config.namespace)) is None:
                raise wv.Waiting("NotYetWatched", f"the watches of the namespace {config.namespace} are starting")
            renew_in = await self._deploy(caches, config, peers)
        await self._report(caches, source, config)
        return None if renew_in is None else wv.Requeue(after=max(renew_in, 1))

    async def _peers(self, config: Configuration) -> list[Configuration]:
        """The sound configurations that share its namespace, and so some of its objects: oldest first, with itself."""
        others = [
            each for each in await self._namespaces.residents.get(config.namespace) if each.key.name != config.name
        ]
        peers: list[Configuration] = []
        for each in sorted([config, *map(Configuration.of, others)], key=_age):
            if (problem := each.problem(self._options.signer, peers, agent_client=self.agent_client)) is None:
                peers.append(each)
            elif each is config:
                raise _Invalid(problem)
        return peers

    async def _deploy(
        self, caches: NamespaceCaches, config: Configuration, peers: Sequence[Configuration]
    ) -> float | None:
        """Returns the seconds until the next renewal, or None while the load balancer has no address."""
        policy = self._options.image_pull_policy
        tls = await self._tls.current(await caches.deployments.get(config.name))
        await self._refuse_what_is_taken(caches, config)
        if await caches.namespaces.get(config.namespace) is None:
            await caches.namespaces.create(Namespace(metadata=wv.Meta(name=config.namespace)))
        try:
            # The API server knows best what a Deployment may hold, and is asked before anything is changed.
            trial = server_objects.deployment(config, policy, tls, None)
            await caches.deployments.ensure(trial, merged_deployment, dry_run=True)
            if (own := config.load_balancer) is not None:
                first = next(b for each in peers if (b := each.load_balancer) and b.name == own.name)
                balancer = server_objects.load_balancer(config.namespace, first)
                await caches.services.ensure(balancer, server_objects.merged_load_balancer)
        except wv.ApiError as error:
            if error.code == 422:
                raise _Invalid(str(error)) from None
            raise
        if not await _address(caches, config):
            return None
        ca = await self._signer.current()
        pairs, renew_in = await self._certify(caches, config, peers, ca)

        def shared(name: str) -> wv.Meta:
            return metadata(config, name, peers[0])

        steward = next(each for each in peers if each.service == config.service)
        await caches.accounts.ensure(ServiceAccount(metadata=shared(names.ADDON)), overlaid)
        await caches.services.ensure(server_objects.service(metadata(config, config.service, steward)), overlaid)
        await caches.secrets.ensure(Secret(metadata=shared(CA_SECRET), data={"ca.crt": ca.certificate.pem}), overlaid)
        await caches.roles.ensure(server_objects.role(shared(PORT_FORWARD)), overlaid)
        await caches.bindings.ensure(
            server_objects.binding(shared(PORT_FORWARD), await self._forwarders(caches)), overlaid
        )
        mounted = ca.certificate.pem + pairs[config.proxy_server_secret].cert + pairs[config.agent_server_secret].cert
        await caches.deployments.ensure(
            server_objects.deployment(config, policy, tls, sha256(mounted).hexdigest()), merged_deployment
        )
        return renew_in

    async def _refuse_what_is_taken(self, caches: NamespaceCaches, config: Configuration) -> None:
        """A name in the configuration must not cost anybody their Service or their CA."""
        if (service := await caches.services.get(config.service)) and server_objects.is_foreign(service):
            raise _Invalid(f"Service {service.key} belongs to something else: choose another inClusterServiceName")
        for kind, name, purpose in config.claims(agent_client=self.agent_client):
            if kind == "Secret" and (secret := await caches.secrets.get(name)) and _holds_a_ca(secret):
                raise _Invalid(f"Secret {secret.key} holds the key of a CA, so it will not be used for {purpose}")

    async def _certify(
        self, caches: NamespaceCaches, config: Configuration, peers: Sequence[Configuration], ca: pki.Authority
    ) -> tuple[dict[str, pki.Pair], float]:
        """A Secret that several configurations name serves the names of them all."""
        hosts: dict[str, set[str]] = {}
        for peer in peers:
            for wanted in peer.certificates(await _address(caches, peer), agent_client=self.agent_client):
                hosts.setdefault(wanted.secret, set()).update(wanted.names)
        pairs, due = {}, []
        for name, usage, _ in config.certificates("", agent_client=self.agent_client):
            have = await caches.secrets.get(name)
            pair = _pair(have)
            if pair is None or not ca.renew_in(pair, hosts[name], usage=usage):
                pair = await ca.issue(hosts[name], usage=usage, addresses_as_dns=True)
            want = Secret(
                metadata=metadata(config, name),
                type=have.type if have else "kubernetes.io/tls",  # a Secret's type cannot be changed
                data={**(have.data if have else {}), "tls.crt": pair.cert, "tls.key": pair.key},
            )
            # Written against what was read before the slow key generation, so that one of two racing pairs loses.
            await (caches.secrets.patch(have, overlaid(have, want)) if have else caches.secrets.create(want))
            pairs[name] = pair
            due.append(ca.renew_in(pair, hosts[name], usage=usage))
        return pairs, min(due)

    async def _forwarders(self, caches: NamespaceCaches) -> frozenset[str]:
        if (users := await self.token_users.get(names.ADDON)) is not None:
            return users
        binding = await caches.bindings.get(PORT_FORWARD)  # until the add-ons are known, nobody loses access
        return frozenset(each.name for each in (binding.subjects if binding else ()) if each.kind == "User")

    async def _report(self, caches: NamespaceCaches, source: ManagedProxyConfiguration, config: Configuration) -> None:
        """Tells the works and the status how things stand, whether or not this run got as far as it meant to."""
        address = await _address(caches, config)
        pair = _pair(await caches.secrets.get(AGENT_CLIENT_SECRET)) if self.agent_client else None
        problem = ""
        if not address:
            problem = "its load balancer has no address yet"
        elif self.agent_client and pair is None:
            problem = f"Secret {config.namespace}/{AGENT_CLIENT_SECRET} has not been issued yet"
        self.published.put(config.name, Server(config=config, address=address, agent_client=pair, problem=problem))

        deployment = await caches.deployments.get(config.name)
        conditions = [
            wv.Condition(
                type=_DEPLOYED,
                status="True" if deployment is not None else "False",
                reason="SuccessfullyDeployed" if deployment else "NotYetDeployed",
                message=_replicas(deployment),
            ),
            _signed("ProxyServerSecretSigned", await caches.secrets.get(config.proxy_server_secret)),
            _signed("AgentServerSecretSigned", await caches.secrets.get(config.agent_server_secret)),
        ]
        if config.user_server is not None:
            conditions.append(_signed(_USER_SERVER_SIGNED, await caches.secrets.get(USER_SERVER_SECRET)))
        await self._set_status(source, conditions, drop=None if config.user_server else _USER_SERVER_SIGNED)

    async def _set_status(
        self, source: ManagedProxyConfiguration, ours: Sequence[wv.Condition], *, drop: str | None = None
    ) -> None:
        conditions = tuple(each for each in (source.status or ConfigurationStatus()).conditions if each.type != drop)
        for each in ours:
            conditions = each.set_in(conditions)
        status = ConfigurationStatus(conditions=conditions, last_observed_generation=source.metadata.generation)
        await self._configurations.set_status(source, status)


def _age(config: Configuration) -> tuple[str, str]:
    return str(config.source.metadata.creation_timestamp), config.name


async def _address(caches: NamespaceCaches, config: Configuration) -> str:
    if config.load_balancer is None:
        return config.fixed_address
    return server_objects.address_of(await caches.services.get(config.load_balancer.name))


def _replicas(deployment: Deployment | None) -> str:
    """The condition is true once the Deployment exists, so its message has to tell of pods that do not serve."""
    status = (deployment.status if deployment else None) or DeploymentStatus()
    total, available = status.replicas or 0, status.available_replicas or 0
    return f"Replicas: {total}" + (f", available: {available}" if available < total else "")


def _pair(secret: Secret | None) -> pki.Pair | None:
    if secret is None or not (secret.data.get("tls.crt") and secret.data.get("tls.key")):
        return None
    return pki.Pair(secret.data["tls.crt"], secret.data["tls.key"])


def _holds_a_ca(secret: Secret) -> bool:
    with suppress(wv.Error):
        if pair := _pair(secret):
            pki.Authority(pair.cert, pair.key)
            return True
    return "ca.key" in secret.data


def _signed(name: str, secret: Secret | None) -> wv.Condition:
    with suppress(wv.Error):
        if (pair := _pair(secret)) and (end := pki.certificates(pair.cert)[0].not_after) > datetime.now(UTC):
            message = f"Expiry:{end:%Y-%m-%d %H:%M:%S} +0000 UTC"
            return wv.Condition(type=name, status="True", reason="SuccessfullySigned", message=message)
    return wv.Condition(type=name, status="False", reason="NotYetSigned", message="")
