"""The proxy server's objects on the hub, as pure functions of its configuration."""

from collections.abc import Iterable, Mapping

import windvane as wv
from windvane.kinds import apps_v1 as apps
from windvane.kinds import core_v1 as core
from windvane.kinds import rbac_v1 as rbac
from windvane.kinds.meta_v1 import LabelSelector
from windvane.operators.cluster_proxy import kinds, names, parts, tls_profile
from windvane.operators.cluster_proxy.configuration import CA_SECRET, Configuration
from windvane.operators.cluster_proxy.merging import overlaid

PORT_FORWARD = f"{names.AGENT_ROLE}:portforward"

# The proxy server reads its certificates only once, so a renewal has to restart it.
_CERTIFICATES = f"{names.PROXY_GROUP}/certificates-hash"
# Which of the load balancer's annotations came from the configuration, so that they can leave with it. It is there
# even when empty, as it also marks the Service as ours.
_COPIED = f"{names.PROXY_GROUP}/copied-annotations"
_PODS = {names.COMPONENT: "proxy-server"}
_PORTS = tuple(
    core.ServicePort(name=name, port=port, target_port=port, protocol="TCP")
    for name, port in (("proxy-server", 8090), ("agent-server", 8091))
)
_ARGUMENTS = (
    "--proxy-strategies=destHost",
    "--server-ca-cert=/etc/server-ca-pki/ca.crt",
    "--server-cert=/etc/server-pki/tls.crt",
    "--server-key=/etc/server-pki/tls.key",
    "--cluster-ca-cert=/etc/server-ca-pki/ca.crt",
    "--cluster-cert=/etc/agent-pki/tls.crt",
    "--cluster-key=/etc/agent-pki/tls.key",
)


def metadata(config: Configuration, name: str, steward: Configuration | None = None) -> wv.Meta:
    """Each configuration that needs the object owns it. The oldest, its `steward`, lends it its generation."""
    return wv.Meta(
        namespace=config.namespace,
        name=name,
        owner_references=(config.source.as_owner(controller=False),),
        annotations={} if steward is None else {names.GENERATION: str(steward.generation)},
    )


def service(meta: wv.Meta) -> core.Service:
    return core.Service(metadata=meta, spec=core.ServiceSpec(type="ClusterIP", selector=_PODS, ports=_PORTS))


def is_foreign(have: core.Service) -> bool:
    """Whether it neither bears a mark of ours nor leads to the proxy server."""
    owned = any(each.kind == kinds.ManagedProxyConfiguration.KIND.name for each in have.metadata.owner_references)
    selector = (have.spec or core.ServiceSpec()).selector
    return not (owned or _COPIED in have.metadata.annotations or _PODS.items() <= selector.items())


def load_balancer(namespace: str, wanted: kinds.LoadBalancer) -> core.Service:
    """It has no owner: its address is in certificates and in DNS, and would not come back."""
    annotations = {each.key: each.value for each in wanted.annotations if each.key}
    annotations[_COPIED] = ",".join(sorted(annotations))
    return core.Service(
        metadata=wv.Meta(namespace=namespace, name=wanted.name, annotations=annotations),
        spec=core.ServiceSpec(type="LoadBalancer", selector=_PODS, ports=_PORTS),
    )


def merged_load_balancer(have: core.Service, want: core.Service) -> core.Service:
    """Other ports stay: an administrator adds one to serve an `entrypoint.port` of their choice.

    Somebody else's Service, such as a gateway's, only lends its address.
    """
    if is_foreign(have):
        return have
    copied = {_COPIED, *have.metadata.annotations.get(_COPIED, "").split(",")}
    annotations = {key: value for key, value in have.metadata.annotations.items() if key not in copied}
    added = [
        port
        for port in (have.spec or core.ServiceSpec()).ports
        if port.name and all(port.name != own.name and port.port != own.port for own in _PORTS)
    ]
    return overlaid(
        have.with_meta(annotations=annotations),
        wv.replace(want, spec=wv.replace(want.spec or core.ServiceSpec(), ports=(*_PORTS, *added))),
    )


def address_of(balancer: core.Service | None) -> str:
    status = balancer.status.load_balancer if balancer and balancer.status else None
    return (status.ingress[0].ip or status.ingress[0].hostname or "") if status and status.ingress else ""


def role(meta: wv.Meta) -> rbac.Role:
    return rbac.Role(metadata=meta, rules=parts.PORT_FORWARDING)


def binding(meta: wv.Meta, users: Iterable[str]) -> rbac.RoleBinding:
    subjects = parts.subjects(groups=[names.AGENTS], users=users)
    return rbac.RoleBinding(metadata=meta, role_ref=parts.role_ref("Role", PORT_FORWARD), subjects=subjects)


def deployment(
    config: Configuration, pull_policy: str, tls: tls_profile.Profile | None, certificates_hash: str | None
) -> apps.Deployment:
    server, placement = config.server, config.server.node_placement or kinds.NodePlacement()
    mounted = (
        ("proxy-server-ca-certs", CA_SECRET, "/etc/server-ca-pki/"),
        ("proxy-server-certs", config.proxy_server_secret, "/etc/server-pki/"),
        ("proxy-agent-certs", config.agent_server_secret, "/etc/agent-pki/"),
    )
    container = core.Container(
        name="proxy-server",
        image=server.image,
        image_pull_policy=pull_policy,
        command=("/proxy-server",),
        args=(
            f"--server-count={server.replicas}",
            *_ARGUMENTS,
            *server.additional_args,
            *(tls.arguments if tls else ()),
        ),
        security_context=parts.HARDENED,
        volume_mounts=tuple(parts.mount(volume, path) for volume, _, path in mounted),
    )
    pod = core.PodSpec(
        service_account_name=names.ADDON,
        node_selector=placement.node_selector,
        tolerations=parts.tolerations(placement.tolerations),
        security_context=parts.POD_SECURITY,
        containers=(container,),
        volumes=tuple(parts.secret_volume(volume, secret, mode=0o644) for volume, secret, _ in mounted),
    )
    annotations: Mapping[str, str] = {_CERTIFICATES: certificates_hash} if certificates_hash else {}
    meta = metadata(config, config.name, config)
    return apps.Deployment(
        metadata=wv.replace(
            meta,
            labels=meta.annotations,
            annotations={**meta.annotations, **({tls_profile.HASH: tls.hash} if tls else {})},
        ),
        spec=apps.DeploymentSpec(
            replicas=server.replicas,
            strategy=apps.DeploymentStrategy(type="Recreate"),
            selector=LabelSelector(match_labels=_PODS),
            template=core.PodTemplateSpec(metadata=wv.Meta(labels=_PODS, annotations=annotations), spec=pod),
        ),
    )


def merged_deployment(have: apps.Deployment, want: apps.Deployment) -> apps.Deployment:
    """The hash of a TLS profile goes with its flags."""
    annotations = {key: value for key, value in have.metadata.annotations.items() if key != tls_profile.HASH}
    return overlaid(have.with_meta(annotations=annotations), want)
