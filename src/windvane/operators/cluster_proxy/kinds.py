"""The two kinds that cluster-proxy defines, in full."""

from collections.abc import Mapping
from typing import Annotated

import windvane as wv
from windvane.kinds.core_v1 import Toleration
from windvane.operators.cluster_proxy import names

_VERSION = f"{names.PROXY_GROUP}/v1alpha1"
# The server demands these, while the model reads an object that lacks them and leaves the verdict to validation.
_REQUIRED = wv.Schema(required=True)
_Int32 = Annotated[int, wv.Schema(format="int32")]


class SecretNames(wv.Model):
    signing_proxy_server_secret_name: str = "proxy-server"
    signing_agent_server_secret_name: str = "agent-server"
    signing_proxy_client_secret_name: str = "proxy-client"


class Dump(wv.Model):
    secrets: SecretNames | None = None
    """The Secrets that hold the certificates, in the proxy server's namespace."""


class ExtraNames(wv.Model):
    additional_sans: tuple[str, ...] = wv.field(default=(), name="additionalSANs")
    """More DNS names and addresses for the certificate."""


class SignerChoice(wv.Model):
    type: Annotated[str, wv.Schema(enum=["SelfSigned", "Provided", "CertManager"])] = "SelfSigned"
    """Has no effect: the CA is always the one in the manager's Secret."""
    self_signed: ExtraNames | None = None


class Authentication(wv.Model):
    dump: Dump | None = None
    signer: SignerChoice | None = None


class Ports(wv.Model):
    proxy_server: _Int32 = 8090
    agent_server: _Int32 = 8091
    health_server: _Int32 = 8092
    admin_server: _Int32 = 8095


class Deploy(wv.Model):
    """Has no effect."""

    ports: Annotated[Ports | None, _REQUIRED] = None


class Hostname(wv.Model):
    value: Annotated[str, _REQUIRED] = ""


class Annotation(wv.Model):
    key: Annotated[str, _REQUIRED] = ""
    value: str = ""


class LoadBalancer(wv.Model):
    name: str = "proxy-agent-entrypoint"
    annotations: tuple[Annotation, ...] = ()


class Entrypoint(wv.Model):
    """How agents reach the proxy server."""

    type: Annotated[str, wv.Schema(required=True, enum=["Hostname", "LoadBalancerService", "PortForward"])] = ""
    hostname: Hostname | None = None
    load_balancer_service: LoadBalancer | None = None
    port: Annotated[int, wv.Schema(format="int32", minimum=1)] = 8091


class NodePlacement(wv.Model):
    node_selector: Mapping[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class ProxyServer(wv.Model):
    image: Annotated[str, _REQUIRED] = ""
    replicas: _Int32 = 3
    namespace: str = names.DEFAULT_NAMESPACE
    in_cluster_service_name: str = "proxy-entrypoint"
    entrypoint: Entrypoint | None = None
    node_placement: NodePlacement | None = None
    additional_args: tuple[str, ...] = ()


class ProxyAgent(wv.Model):
    image: Annotated[str, _REQUIRED] = ""
    replicas: _Int32 = 3
    image_pull_secrets: tuple[str, ...] = ()
    additional_args: tuple[str, ...] = ()
    additional_service_proxy_args: tuple[str, ...] = ()
    additional_service_ca_config_map: str = wv.field(default="", name="additionalServiceCAConfigMap")


class ConfigurationSpec(wv.Model):
    authentication: Annotated[Authentication | None, _REQUIRED] = None
    proxy_server: Annotated[ProxyServer | None, _REQUIRED] = None
    proxy_agent: Annotated[ProxyAgent | None, _REQUIRED] = None
    deploy: Deploy | None = None
    user_server: ExtraNames | None = None
    """If present, a certificate is kept for the user server."""


class ConfigurationStatus(wv.Model):
    conditions: tuple[wv.Condition, ...] = ()
    last_observed_generation: int | None = None


class ManagedProxyConfiguration(wv.Resource):
    """A proxy server on the hub, and the agents that dial it."""

    KIND = wv.Kind(_VERSION, "ManagedProxyConfiguration", "managedproxyconfigurations", namespaced=False, define=True)
    spec: ConfigurationSpec | None = None
    status: ConfigurationStatus | None = None


class SetReference(wv.Model):
    name: Annotated[str, _REQUIRED] = ""


class ClusterChoice(wv.Model):
    type: Annotated[str, wv.Schema(enum=["ManagedClusterSet"])] = "ManagedClusterSet"
    managed_cluster_set: SetReference | None = None


class ServiceReference(wv.Model):
    namespace: Annotated[str, _REQUIRED] = ""
    name: Annotated[str, _REQUIRED] = ""


class ServiceChoice(wv.Model):
    type: Annotated[str, wv.Schema(enum=["ServiceRef"])] = "ServiceRef"
    service_ref: ServiceReference | None = None


class ResolverSpec(wv.Model):
    managed_cluster_selector: Annotated[ClusterChoice | None, _REQUIRED] = None
    service_selector: Annotated[ServiceChoice | None, _REQUIRED] = None


class ResolverStatus(wv.Model):
    conditions: Annotated[tuple[wv.Condition, ...], _REQUIRED] = ()


class ManagedProxyServiceResolver(wv.Resource):
    """Exposes one Service of every cluster in a set through the proxy."""

    KIND = wv.Kind(
        _VERSION, "ManagedProxyServiceResolver", "managedproxyserviceresolvers", namespaced=False, define=True
    )
    spec: ResolverSpec | None = None
    status: ResolverStatus | None = None
