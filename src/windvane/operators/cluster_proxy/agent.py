"""The values that one cluster's agent is made from: the configuration, the flags and the cluster's settings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import windvane as wv
from windvane import pki
from windvane.kinds import core_v1 as core
from windvane.operators.cluster_proxy import cluster_settings, names, oidc
from windvane.operators.cluster_proxy.kinds import ServiceReference
from windvane.operators.cluster_proxy.ocm import DeploymentSettings, ManagedCluster, ProxyConfig
from windvane.operators.cluster_proxy.options import Options, boolean
from windvane.operators.cluster_proxy.server import Server

DEPLOYMENT = "cluster-proxy-proxy-agent"
VARIABLES = oidc.VARIABLES | frozenset(
    (
        *("serviceDomain", "replicas", "serviceEntryPoint", "serviceEntryPointPort", "proxyAgentImage"),
        *("registry", "image", "tag", "agentDeploymentName", "enableImpersonation"),
    )
)


@dataclass(frozen=True, kw_only=True)
class Agent:
    """Its properties raise `Terminal` for a setting that cannot be used."""

    managed: ManagedCluster
    namespace: str
    options: Options
    server: Server
    settings: DeploymentSettings
    ca: pki.Certificate
    exposed: Mapping[str, ServiceReference]
    service_proxy: pki.Pair | None
    """The service proxy's serving certificate, if it is on."""

    @property
    def cluster(self) -> str:
        return self.managed.key.name

    @property
    def variables(self) -> Mapping[str, str]:
        return {each.name: each.value for each in self.settings.customized_variables}

    def _variable(self, name: str, default: str = "") -> str:
        return self.variables.get(name) or default

    def _number(self, name: str, default: int, least: int, most: int) -> int:
        text = self._variable(name, str(default)).strip()
        if not (re.fullmatch(r"[0-9]{1,10}", text) and least <= int(text) <= most):
            raise wv.Terminal(f"the variable {name} must be a whole number from {least} to {most}")
        return int(text)

    def _name(self, name: str, default: str, *, ending: str = "") -> str:
        if not wv.is_dns_subdomain((text := self._variable(name, default)).removesuffix(ending)):
            raise wv.Terminal(f"the variable {name} must be a DNS name in lower case")
        return text

    @property
    def name(self) -> str:
        return self._name("agentDeploymentName", DEPLOYMENT)

    @property
    def domain(self) -> str:
        return self._name("serviceDomain", "svc.cluster.local", ending=".")

    @property
    def replicas(self) -> int:
        return self._number("replicas", self.server.config.agent.replicas, 0, 2**31 - 1)

    @property
    def host(self) -> str:
        if not names.is_host(host := self._variable("serviceEntryPoint", self.server.address)):
            raise wv.Terminal("the variable serviceEntryPoint must be a bare host or address")
        return host

    @property
    def port(self) -> int:
        return self._number("serviceEntryPointPort", self.server.config.entrypoint.port, 1, 65535)

    @property
    def impersonates(self) -> bool:
        """Whether the service proxy acts as the hub's users."""
        if list(oidc.values_of("--enable-impersonation", self.server.config.agent.additional_service_proxy_args)):
            # The flag would get ahead of the role, which follows the variable.
            raise wv.Terminal(
                "additionalServiceProxyArgs has --enable-impersonation: set the variable enableImpersonation"
            )
        if (chosen := boolean(self._variable("enableImpersonation", "true"))) is None:
            raise wv.Terminal("the variable enableImpersonation must be true or false")
        return chosen

    @property
    def may_impersonate(self) -> bool:
        """It acts as an OIDC issuer's users too, whatever `impersonates` says."""
        if self.service_proxy is None:
            return False
        issuer = oidc.issuer(self.variables, self.server.config.agent.additional_service_proxy_args)
        return self.impersonates or bool(issuer)

    @property
    def node_selector(self) -> Mapping[str, str]:
        placement = self.settings.node_placement
        return {**cluster_settings.node_selector(self.managed), **(placement.node_selector if placement else {})}

    @property
    def tunnel_image(self) -> str:
        return self._variable(
            "proxyAgentImage", cluster_settings.mirrored(self.managed, self.server.config.agent.image)
        )

    @property
    def sidecar_image(self) -> str:
        """The parts that no variable replaces stay as they were given, a digest included."""
        given = self.options.agent_image_name or self.server.config.agent.image
        reference, at, digest = cluster_settings.mirrored(self.managed, given).partition("@")
        registry, _, rest = reference.rpartition("/")
        image, colon, old_tag = rest.partition(":")
        version = colon + old_tag + at + digest
        if tag := self._variable("tag"):
            version = f"@{tag}" if tag.startswith("sha256:") else f":{tag}"
        path = (self._variable("registry", registry).rstrip("/"), self._variable("image", image))
        return "/".join(filter(None, path)) + version

    @property
    def hosts(self) -> list[str]:
        """The names for which the proxy server routes to this agent."""
        api = [self.cluster, f"{self.cluster}.{self.namespace}"] if self.options.enable_kube_api_proxy else []
        return [names.cluster_alias(self.cluster), *api, *self.exposed]

    @property
    def trusted(self) -> bytes:
        """The agent has one CA file, for an HTTPS proxy in between as well as for the proxy server."""
        proxy: ProxyConfig = self.settings.proxy_config
        if not (proxy.https_proxy.startswith("https") and proxy.ca_bundle):
            return self.ca.pem
        try:
            bundle = pki.certificates(proxy.ca_bundle)
        except wv.Error as error:
            raise wv.Terminal(f"proxyConfig.caBundle cannot be used: {error}") from None
        return b"".join(dict.fromkeys(each.pem for each in (*bundle, self.ca)))

    def resources(self, container: str) -> core.ResourceRequirements | None:
        for each in reversed(self.settings.resource_requirements):
            kind, name, target, *_ = (*each.container_id.split(":", 2), "", "")
            if kind in ("deployments", "*") and name in (DEPLOYMENT, self.name, "*") and target in (container, "*"):
                return core.ResourceRequirements(
                    claims=each.resources.claims,
                    limits={key: str(value) for key, value in each.resources.limits.items()},
                    requests={key: str(value) for key, value in each.resources.requests.items()},
                )
        return None
