"""What a ManagedProxyConfiguration asks for, with its defaults filled in, and whether that can be done."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import windvane as wv
from windvane.operators.cluster_proxy import kinds, names

CA_SECRET = "proxy-server-ca"
AGENT_CLIENT_SECRET = "agent-client"
USER_SERVER_SECRET = "cluster-proxy-user-serving-cert"


class Certificate(NamedTuple):
    secret: str
    usage: Literal["server", "client"]
    names: tuple[str, ...]


class Claim(NamedTuple):
    """A Secret or a Service that a configuration needs in its namespace."""

    kind: str
    name: str
    purpose: str


@dataclass(frozen=True, kw_only=True)
class Configuration:
    """The CRD fills in a default only where the parent object is present, so they are all applied here too."""

    source: kinds.ManagedProxyConfiguration
    server: kinds.ProxyServer
    agent: kinds.ProxyAgent
    entrypoint: kinds.Entrypoint
    namespace: str
    service: str
    load_balancer: kinds.LoadBalancer | None
    proxy_server_secret: str
    agent_server_secret: str
    proxy_client_secret: str
    extra_names: tuple[str, ...]
    user_server: kinds.ExtraNames | None

    @classmethod
    def of(cls, source: kinds.ManagedProxyConfiguration) -> "Configuration":
        spec = source.spec or kinds.ConfigurationSpec()
        server, usual = spec.proxy_server or kinds.ProxyServer(), kinds.SecretNames()
        authentication = spec.authentication or kinds.Authentication()
        secrets = (authentication.dump or kinds.Dump()).secrets or usual
        extra = (authentication.signer or kinds.SignerChoice()).self_signed or kinds.ExtraNames()
        entrypoint = server.entrypoint or kinds.Entrypoint()
        balancer = entrypoint.load_balancer_service or kinds.LoadBalancer()
        balancer = wv.replace(balancer, name=balancer.name or kinds.LoadBalancer().name)
        return cls(
            source=wv.replace(source.with_meta(resource_version=""), status=None),
            server=server,
            agent=spec.proxy_agent or kinds.ProxyAgent(),
            entrypoint=entrypoint,
            namespace=server.namespace or names.DEFAULT_NAMESPACE,
            service=server.in_cluster_service_name or kinds.ProxyServer().in_cluster_service_name,
            load_balancer=balancer if entrypoint.type == "LoadBalancerService" else None,
            proxy_server_secret=secrets.signing_proxy_server_secret_name or usual.signing_proxy_server_secret_name,
            agent_server_secret=secrets.signing_agent_server_secret_name or usual.signing_agent_server_secret_name,
            proxy_client_secret=secrets.signing_proxy_client_secret_name or usual.signing_proxy_client_secret_name,
            extra_names=extra.additional_sans,
            user_server=spec.user_server,
        )

    @property
    def name(self) -> str:
        return self.source.metadata.name

    @property
    def generation(self) -> int:
        return self.source.metadata.generation

    @property
    def fixed_address(self) -> str:
        """What agents dial, unless a load balancer decides."""
        if self.entrypoint.type == "Hostname":
            return (self.entrypoint.hostname or kinds.Hostname()).value
        return "127.0.0.1" if self.entrypoint.type == "PortForward" else f"{self.service}.{self.namespace}"

    def certificates(self, address: str, *, agent_client: bool) -> Iterator[Certificate]:
        local, service = ("127.0.0.1", "localhost"), f"{self.service}.{self.namespace}"
        shared = (*self.extra_names, *local, service, f"{service}.svc", *filter(None, [address]))
        yield Certificate(self.proxy_server_secret, "server", shared)
        yield Certificate(self.agent_server_secret, "server", shared)
        yield Certificate(self.proxy_client_secret, "client", shared)
        if agent_client:
            yield Certificate(AGENT_CLIENT_SECRET, "client", shared)
        if self.user_server is not None:
            scopes = ("", f".{self.namespace}", f".{self.namespace}.svc", f".{self.namespace}.svc.cluster.local")
            own = (names.USER_SERVER + scope for scope in scopes)
            yield Certificate(USER_SERVER_SECRET, "server", (*local, *own, *self.user_server.additional_sans))

    def claims(self, *, agent_client: bool) -> Iterator[Claim]:
        yield Claim("Secret", CA_SECRET, "the CA's certificate")
        for each in self.certificates("", agent_client=agent_client):
            yield Claim("Secret", each.secret, f"a {each.usage} certificate")
        yield Claim("Service", self.service, "the in-cluster Service")
        if self.load_balancer is not None:
            yield Claim("Service", self.load_balancer.name, "the load balancer")

    def problem(self, signer: wv.Key, elders: Sequence["Configuration"], *, agent_client: bool) -> str | None:
        """Why it cannot be carried out, if so. `elders` are the sound, older configurations of its namespace."""
        return next(self._field_problems(), None) or next(self._clashes(signer, elders, agent_client), None)

    def _field_problems(self) -> Iterator[str]:
        for field, part in (("proxyServer", self.server), ("proxyAgent", self.agent)):
            if not part.image.strip():
                yield f"spec.{field}.image is empty"
            if part.replicas < 0:
                yield f"spec.{field}.replicas is negative"
        if not wv.is_dns_label(self.namespace):
            yield f"spec.proxyServer.namespace {self.namespace!r} cannot name a namespace"
        if not 1 <= self.entrypoint.port <= 65535:
            yield f"spec.proxyServer.entrypoint.port {self.entrypoint.port} is not a port"
        if not self.fixed_address:
            yield "spec.proxyServer.entrypoint has the type Hostname, but no hostname.value"
        if self.entrypoint.type == "Hostname" and not names.is_host(self.fixed_address):
            yield f"spec.proxyServer.entrypoint.hostname.value {self.fixed_address!r} is not a bare host or address"
        for certificate in self.certificates(self.fixed_address, agent_client=False):
            for name in certificate.names:
                # A port in an extra name is of no use, but does no harm, and upstream lets it pass.
                if not (names.is_host(name) or names.is_host(re.sub(r"^\*\.|:[0-9]+$", "", name))):
                    yield f"{name!r} is neither a DNS name nor an IP address, so no certificate can be made for it"

    def _clashes(self, signer: wv.Key, elders: Sequence["Configuration"], agent_client: bool) -> Iterator[str]:
        taken = {claim[:2]: claim.purpose for each in elders for claim in each.claims(agent_client=agent_client)}
        if signer.namespace == self.namespace:
            taken["Secret", signer.name] = "the CA itself"
        for kind, name, purpose in self.claims(agent_client=agent_client):
            if not (wv.is_dns_label if kind == "Service" else wv.is_dns_subdomain)(name):
                yield f"{name!r} cannot name a {kind}"
            if (other := taken.setdefault((kind, name), purpose)) != purpose:
                yield f"{kind} {self.namespace}/{name} cannot be both {other} and {purpose}"
