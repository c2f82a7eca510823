"""The names that Open Cluster Management, the agents and the proxy's clients expect."""

import ipaddress
import re
from hashlib import sha256

ADDON = "cluster-proxy"
MANAGER = "cluster-proxy-addon-manager"

PROXY_GROUP = "proxy.open-cluster-management.io"
ADDON_GROUP = "addon.open-cluster-management.io"

ADDON_LABEL = "open-cluster-management.io/addon-name"
CLUSTER_LABEL = "open-cluster-management.io/cluster-name"
COMPONENT = f"{PROXY_GROUP}/component-name"
GENERATION = f"{PROXY_GROUP}/configuration-generation"

AGENTS = "open-cluster-management:cluster-proxy"
HUB_USER = f"{AGENTS}:addon-agent"
TUNNEL_USER = f"{AGENTS}:proxy-agent"
HUB_SIGNER = "kubernetes.io/kube-apiserver-client"
TUNNEL_SIGNER = "open-cluster-management.io/proxy-agent-signer"
# What Kubernetes 1.18 writes into a request that names no signer.
UNNAMED_SIGNER = "kubernetes.io/legacy-unknown"

USER_SERVER = "cluster-proxy-addon-user"
AGENT_ROLE = "cluster-proxy-addon-agent"
DEFAULT_NAMESPACE = "open-cluster-management-cluster-proxy"


def is_host(text: str) -> bool:
    """Whether it can be dialled: an IP address or a DNS name, without a scheme or a port."""
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return len(text) <= 253 and re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]*", text) is not None
    return True


def cluster_alias(cluster: str) -> str:
    return f"cluster-{sha256(cluster.encode()).hexdigest()[:48]}.open-cluster-management.proxy"


def service_host(cluster: str, namespace: str, service: str) -> str:
    """Clients work out the same name for themselves."""
    return ("cluster-proxy-" + sha256(f"{cluster} {namespace} {service}".encode()).hexdigest())[:63]
