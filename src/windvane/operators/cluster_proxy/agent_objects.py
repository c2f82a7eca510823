"""The manifests of one cluster's agent, as pure functions."""

from collections.abc import Iterator, Sequence

import windvane as wv
from windvane import pki
from windvane.kinds import apps_v1 as apps
from windvane.kinds import core_v1 as core
from windvane.kinds import networking_v1 as networking
from windvane.kinds import rbac_v1 as rbac
from windvane.kinds.meta_v1 import LabelSelector
from windvane.operators.cluster_proxy import names, oidc, parts
from windvane.operators.cluster_proxy.agent import DEPLOYMENT, Agent
from windvane.operators.cluster_proxy.kinds import NodePlacement

_PODS = {"open-cluster-management.io/addon": names.ADDON, names.COMPONENT: "proxy-agent"}
_IMPERSONATOR = f"{names.AGENT_ROLE}-impersonator"
_SHARED_NAMESPACE = "open-cluster-management-agent-addon"

_CA_SECRET = "cluster-proxy-ca"
_SERVING_SECRET = "cluster-proxy-service-proxy-server-certificates"
# The cluster's own agent writes these two, under names that it derives from the registrations.
_HUB_SECRET = f"{names.ADDON}-hub-kubeconfig"
_TUNNEL_SECRET = f"{names.ADDON}-{names.TUNNEL_SIGNER.replace('/', '-')}-client-cert"

_HUB_KUBECONFIG = "--hub-kubeconfig=/etc/kubeconfig/kubeconfig"
_TUNNEL_MOUNT = parts.mount("hub", "/etc/tls")
_SIDECAR_MOUNTS = (parts.mount("hub-kubeconfig", "/etc/kubeconfig/"), _TUNNEL_MOUNT)
_POD_NAMESPACE = core.EnvVar(
    name="POD_NAMESPACE",
    value_from=core.EnvVarSource(field_ref=core.ObjectFieldSelector(field_path="metadata.namespace")),
)
_USUAL_PLACEMENT = NodePlacement(
    tolerations=(
        core.Toleration(key="dedicated", operator="Equal", value="infra", effect="NoSchedule"),
        core.Toleration(key="node-role.kubernetes.io/infra", operator="Exists", effect="NoSchedule"),
    )
)


def manifests(agent: Agent) -> Iterator[wv.Resource]:
    """In an order in which they can be applied. Raises `Terminal` for a setting that cannot be used."""
    orphan = {f"{names.ADDON_GROUP}/deletion-orphan": ""}
    yield core.Namespace(metadata=wv.Meta(name=agent.namespace, annotations=orphan))
    yield from _rights(agent)
    yield core.Secret(metadata=_meta(agent, _CA_SECRET), data={"ca.crt": agent.trusted})
    if agent.server.agent_client is not None:
        yield _key_pair(agent, _TUNNEL_SECRET, agent.server.agent_client)
    if agent.service_proxy is not None:
        yield _key_pair(agent, _SERVING_SECRET, agent.service_proxy)
    if agent.options.enable_kube_api_proxy:
        yield _alias(agent, agent.cluster, "kubernetes.default")
    for host, service in agent.exposed.items():
        yield _alias(agent, host, f"{service.name}.{service.namespace}")
    if agent.options.enable_network_policies:
        yield _network_policy(agent)
    yield _deployment(agent)


def _meta(agent: Agent, name: str) -> wv.Meta:
    return wv.Meta(namespace=agent.namespace, name=name)


def _key_pair(agent: Agent, name: str, pair: pki.Pair) -> core.Secret:
    return core.Secret(metadata=_meta(agent, name), data={"tls.crt": pair.cert, "tls.key": pair.key})


def _alias(agent: Agent, name: str, target: str) -> core.Service:
    spec = core.ServiceSpec(type="ExternalName", external_name=f"{target}.{agent.domain}")
    return core.Service(metadata=_meta(agent, name), spec=spec)


def _rights(agent: Agent) -> Iterator[wv.Resource]:
    account = (rbac.Subject(kind="ServiceAccount", name=names.ADDON, namespace=agent.namespace),)
    yield core.ServiceAccount(metadata=_meta(agent, names.ADDON))
    meta = _meta(agent, names.AGENT_ROLE)
    yield rbac.Role(metadata=meta, rules=(parts.LEASES, parts.rule("", ["configmaps"], "get", "list", "watch")))
    yield rbac.RoleBinding(metadata=meta, role_ref=parts.role_ref("Role", meta.name), subjects=account)
    impersonation = [parts.rule("", ["users", "groups"], "impersonate")] if agent.may_impersonate else []
    yield rbac.ClusterRole(metadata=wv.Meta(name=_IMPERSONATOR), rules=(*impersonation, parts.TOKEN_REVIEWS))
    suffix = "" if agent.namespace == _SHARED_NAMESPACE else f":{agent.namespace}"
    yield rbac.ClusterRoleBinding(
        metadata=wv.Meta(name=_IMPERSONATOR + suffix),
        role_ref=parts.role_ref("ClusterRole", _IMPERSONATOR),
        subjects=account,
    )


def _network_policy(agent: Agent) -> networking.NetworkPolicy:
    def ports(protocol: str, *numbers: int) -> tuple[networking.NetworkPolicyPort, ...]:
        return tuple(networking.NetworkPolicyPort(protocol=protocol, port=each) for each in dict.fromkeys(numbers))

    # The service proxy may be asked for any Service. A rule without ports allows them all.
    outgoing = () if agent.service_proxy else ports("UDP", 53, 5353) + ports("TCP", 53, 5353, 443, 6443, agent.port)
    return networking.NetworkPolicy(
        metadata=_meta(agent, f"{DEPLOYMENT}-network-policy"),
        spec=networking.NetworkPolicySpec(
            pod_selector=LabelSelector(match_labels=_PODS),
            policy_types=("Ingress", "Egress"),
            ingress=(networking.NetworkPolicyIngressRule(ports=ports("TCP", 8000, 7443)),),
            egress=(networking.NetworkPolicyEgressRule(ports=outgoing),),
        ),
    )


def _deployment(agent: Agent) -> apps.Deployment:
    config, placement = agent.server.config, agent.settings.node_placement or _USUAL_PLACEMENT
    containers = [_tunnel(agent), _sidecar(agent)]
    volumes = [
        parts.secret_volume("ca", _CA_SECRET),
        parts.secret_volume("hub", _TUNNEL_SECRET),
        parts.secret_volume("hub-kubeconfig", _HUB_SECRET),
    ]
    if agent.service_proxy is not None:
        containers.append(_service_proxy(agent))
        volumes.append(parts.secret_volume("service-proxy-server-cert", _SERVING_SECRET))
        if config_map := config.agent.additional_service_ca_config_map:
            source = core.ConfigMapVolumeSource(name=config_map, optional=True)
            volumes.append(core.Volume(name="additional-service-ca", config_map=source))
    pod = core.PodSpec(
        service_account=names.ADDON,  # the older spelling, as upstream's works have it
        termination_grace_period_seconds=40,
        security_context=parts.POD_SECURITY,
        image_pull_secrets=tuple(core.LocalObjectReference(name=each) for each in config.agent.image_pull_secrets),
        node_selector=agent.node_selector,
        tolerations=parts.tolerations(placement.tolerations),
        host_aliases=(core.HostAlias(ip="127.0.0.1", hostnames=(names.cluster_alias(agent.cluster),)),),
        containers=tuple(containers),
        volumes=tuple(volumes),
    )
    generation = {names.GENERATION: str(config.generation)}
    annotations = generation | {"target.workload.openshift.io/management": '{"effect": "PreferredDuringScheduling"}'}
    return apps.Deployment(
        metadata=wv.replace(_meta(agent, agent.name), annotations=generation),
        spec=apps.DeploymentSpec(
            replicas=agent.replicas,
            selector=LabelSelector(match_labels=_PODS),
            template=core.PodTemplateSpec(metadata=wv.Meta(labels=_PODS, annotations=annotations), spec=pod),
        ),
    )


def _container(agent: Agent, name: str, image: str, command: str, args: Sequence[str]) -> core.Container:
    return core.Container(
        name=name,
        image=image,
        image_pull_policy="IfNotPresent",
        command=(command,),
        args=tuple(args),
        env=(_POD_NAMESPACE,),
        volume_mounts=_SIDECAR_MOUNTS,
        resources=agent.resources(name),
        security_context=parts.HARDENED,
    )


def _tunnel(agent: Agent) -> core.Container:
    args = (
        f"--proxy-server-host={agent.host}",
        f"--proxy-server-port={agent.port}",
        "--agent-identifiers=" + "&".join(f"host={host}" for host in agent.hosts),
        "--ca-cert=/etc/ca/ca.crt",
        "--agent-cert=/etc/tls/tls.crt",
        "--agent-key=/etc/tls/tls.key",
        *agent.server.config.agent.additional_args,
    )
    proxy = agent.settings.proxy_config
    env = {
        "ROOT_CA_CERT": "/etc/ca/ca.crt",
        "HTTP_PROXY": proxy.http_proxy,
        "HTTPS_PROXY": proxy.https_proxy,
        "NO_PROXY": proxy.no_proxy,
    }
    # The side-car answers this, and fails it once the certificate has changed: the tunnel reads it only at start.
    health = core.HTTPGetAction(path="/healthz", port=8888, scheme="HTTP")
    return wv.replace(
        _container(agent, "proxy-agent", agent.tunnel_image, "/proxy-agent", args),
        env=tuple(core.EnvVar(name=name, value=value) for name, value in env.items() if value),
        volume_mounts=(parts.mount("ca", "/etc/ca"), _TUNNEL_MOUNT),
        liveness_probe=core.Probe(http_get=health, initial_delay_seconds=10, period_seconds=10, failure_threshold=1),
    )


def _sidecar(agent: Agent) -> core.Container:
    config = agent.server.config
    args = ["--v=2", _HUB_KUBECONFIG, f"--cluster-name={agent.cluster}", f"--proxy-server-namespace={config.namespace}"]
    if config.entrypoint.type == "PortForward":
        args.append("--enable-port-forward-proxy=true")
    return _container(agent, "addon-agent", agent.sidecar_image, "/agent", args)


def _service_proxy(agent: Agent) -> core.Container:
    wanted = agent.server.config.agent
    args = [
        "service-proxy",
        f"--enable-impersonation={str(agent.impersonates).lower()}",
        "--cert=/server-cert/tls.crt",
        "--key=/server-cert/tls.key",
        _HUB_KUBECONFIG,
        *oidc.arguments(agent.variables),
    ]
    mounts = [*_SIDECAR_MOUNTS, parts.mount("service-proxy-server-cert", "/server-cert")]
    if wanted.additional_service_ca_config_map:
        args.append("--additional-service-ca=/additional-service-ca/service-ca.crt")
        mounts.append(parts.mount("additional-service-ca", "/additional-service-ca"))
    args += wanted.additional_service_proxy_args
    return wv.replace(
        _container(agent, "service-proxy", agent.sidecar_image, "/cluster-proxy", args),
        volume_mounts=tuple(mounts),
        liveness_probe=core.Probe(
            http_get=core.HTTPGetAction(path="/healthz", port=8000), initial_delay_seconds=2, period_seconds=10
        ),
        readiness_probe=core.Probe(http_get=core.HTTPGetAction(path="/readyz", port=8000), period_seconds=2),
    )
