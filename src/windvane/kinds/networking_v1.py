"""The types of networking.k8s.io/v1. Generated: do not edit."""

from __future__ import annotations

from typing import Annotated

from windvane._model.base import Model, field
from windvane._model.meta import Condition, Kind, Resource
from windvane._model.schema import Schema
from windvane._model.selectors import LabelSelector
from windvane.kinds import core_v1


class ParentReference(Model):
    group: str | None = None
    name: str | None = None
    namespace: str | None = None
    resource: str | None = None


class IPAddressSpec(Model):
    parent_ref: ParentReference | None = None


class IPAddress(Resource):
    KIND = Kind("networking.k8s.io/v1", "IPAddress", "ipaddresses", namespaced=False)
    spec: IPAddressSpec | None = None


class ServiceBackendPort(Model):
    name: str | None = None
    number: int | None = None


class IngressServiceBackend(Model):
    name: str = ""
    port: ServiceBackendPort | None = None


class IngressBackend(Model):
    resource: core_v1.TypedLocalObjectReference | None = None
    service: IngressServiceBackend | None = None


class HTTPIngressPath(Model):
    backend: IngressBackend = field(default_factory=IngressBackend)
    path: str | None = None
    path_type: str | None = None


class HTTPIngressRuleValue(Model):
    paths: tuple[HTTPIngressPath, ...] = ()


class IngressRule(Model):
    host: str | None = None
    http: HTTPIngressRuleValue | None = None


class IngressTLS(Model):
    hosts: tuple[str, ...] = ()
    secret_name: str | None = None


class IngressSpec(Model):
    default_backend: IngressBackend | None = None
    ingress_class_name: str | None = None
    rules: tuple[IngressRule, ...] = ()
    tls: tuple[IngressTLS, ...] = ()


class IngressPortStatus(Model):
    error: str | None = None
    port: int = 0
    protocol: str = ""


class IngressLoadBalancerIngress(Model):
    hostname: str | None = None
    ip: str | None = None
    ports: tuple[IngressPortStatus, ...] = ()


class IngressLoadBalancerStatus(Model):
    ingress: tuple[IngressLoadBalancerIngress, ...] = ()


class IngressStatus(Model):
    load_balancer: IngressLoadBalancerStatus | None = None


class Ingress(Resource):
    KIND = Kind("networking.k8s.io/v1", "Ingress", "ingresses")
    spec: IngressSpec | None = None
    status: IngressStatus | None = None


class IngressClassParametersReference(Model):
    api_group: str | None = None
    kind: str = ""
    name: str = ""
    namespace: str | None = None
    scope: str | None = None


class IngressClassSpec(Model):
    controller: str | None = None
    parameters: IngressClassParametersReference | None = None


class IngressClass(Resource):
    KIND = Kind("networking.k8s.io/v1", "IngressClass", "ingressclasses", namespaced=False)
    spec: IngressClassSpec | None = None


class NetworkPolicyPort(Model):
    end_port: int | None = None
    port: int | str | None = None
    protocol: str | None = None


class IPBlock(Model):
    cidr: str = ""
    except_: tuple[str, ...] = field(default=(), name="except")


class NetworkPolicyPeer(Model):
    ip_block: IPBlock | None = None
    namespace_selector: LabelSelector | None = None
    pod_selector: LabelSelector | None = None


class NetworkPolicyEgressRule(Model):
    ports: tuple[NetworkPolicyPort, ...] = ()
    to: tuple[NetworkPolicyPeer, ...] = ()


class NetworkPolicyIngressRule(Model):
    from_: tuple[NetworkPolicyPeer, ...] = field(default=(), name="from")
    ports: tuple[NetworkPolicyPort, ...] = ()


class NetworkPolicySpec(Model):
    egress: tuple[NetworkPolicyEgressRule, ...] = ()
    ingress: tuple[NetworkPolicyIngressRule, ...] = ()
    pod_selector: LabelSelector | None = None
    policy_types: tuple[str, ...] = ()


class NetworkPolicy(Resource):
    KIND = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
    spec: NetworkPolicySpec | None = None


class ServiceCIDRSpec(Model):
    cidrs: tuple[str, ...] = ()


class ServiceCIDRStatus(Model):
    conditions: Annotated[tuple[Condition, ...], Schema(keys=["type"])] = ()


class ServiceCIDR(Resource):
    KIND = Kind("networking.k8s.io/v1", "ServiceCIDR", "servicecidrs", namespaced=False)
    spec: ServiceCIDRSpec | None = None
    status: ServiceCIDRStatus | None = None
