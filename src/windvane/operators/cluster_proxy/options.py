"""The flags of upstream's add-on manager, old and new."""

from typing import Annotated, Literal

import windvane as wv
from windvane.operators.cluster_proxy import names

_BOOLEANS = dict.fromkeys(("1", "t", "true"), True) | dict.fromkeys(("0", "f", "false"), False)


def boolean(text: str) -> bool | None:
    """What Go reads as a boolean, else None."""
    return _BOOLEANS.get(text.strip().lower())


def _namespace(text: str) -> str:
    if not wv.is_dns_label(text):
        raise ValueError("expected the name of a namespace")
    return text


def _name(text: str) -> str:
    if not wv.is_dns_subdomain(text):
        raise ValueError("expected the name of a Secret")
    return text


def _gates(text: str) -> str:
    for gate in filter(str.strip, text.split(",")):
        name, _, value = gate.partition("=")
        if name.strip() != "ClusterProfile" or boolean(value) is None:
            raise ValueError("the only gate is ClusterProfile, as in ClusterProfile=true")
    return text


class Options(wv.Model):
    signer_secret_namespace: Annotated[str, wv.Flag(help="where the CA is kept", parse=_namespace)] = "default"
    signer_secret_name: Annotated[str, wv.Flag(help="the CA's Secret", parse=_name)] = "cluster-proxy-signer"
    agent_image_name: Annotated[
        str, wv.Flag(help="the image of the agent's side-cars (default: the configuration's proxyAgent.image)")
    ] = ""
    agent_install_namespace: Annotated[
        str, wv.Flag(help="the agent's namespace, unless its add-on says otherwise", parse=_namespace)
    ] = names.DEFAULT_NAMESPACE
    agent_install_all: Annotated[bool, wv.Flag(help="install the add-on on every managed cluster")] = False
    enable_kube_api_proxy: Annotated[bool, wv.Flag(help="route each cluster's name to its API server")] = True
    enable_service_proxy: Annotated[bool, wv.Flag(help="add the service proxy to each agent")] = False
    enable_network_policies: Annotated[bool, wv.Flag(help="ship a NetworkPolicy with each agent")] = False
    image_pull_policy: Annotated[Literal["Always", "IfNotPresent", "Never"], wv.Flag(help="of the proxy server")] = (
        "IfNotPresent"
    )
    feature_gates: Annotated[
        str, wv.Flag(help="ClusterProfile=true publishes access in ClusterProfiles", parse=_gates)
    ] = ""
    pod_namespace: Annotated[
        str, wv.Flag(env="POD_NAMESPACE", help="holds the leader's Lease and the TLS profile", parse=_namespace)
    ] = ""

    @property
    def cluster_profiles(self) -> bool:
        """There is one gate, so the last value is its own."""
        return bool(boolean(self.feature_gates.rpartition("=")[2].partition(",")[0]))

    @property
    def signer(self) -> wv.Key:
        return wv.Key(self.signer_secret_namespace, self.signer_secret_name)
