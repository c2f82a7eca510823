"""The types of rbac.authorization.k8s.io/v1. Generated: do not edit."""

from __future__ import annotations

from windvane._model.base import Model, field
from windvane._model.meta import Kind, Resource
from windvane._model.selectors import LabelSelector


class AggregationRule(Model):
    cluster_role_selectors: tuple[LabelSelector, ...] = ()


class PolicyRule(Model):
    api_groups: tuple[str, ...] = ()
    non_resource_urls: tuple[str, ...] = field(default=(), name="nonResourceURLs")
    resource_names: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    verbs: tuple[str, ...] = ()


class ClusterRole(Resource):
    KIND = Kind("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", namespaced=False)
    aggregation_rule: AggregationRule | None = None
    rules: tuple[PolicyRule, ...] = ()


class RoleRef(Model):
    api_group: str = ""
    kind: str = ""
    name: str = ""


class Subject(Model):
    api_group: str | None = None
    kind: str = ""
    name: str = ""
    namespace: str | None = None


class ClusterRoleBinding(Resource):
    KIND = Kind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", namespaced=False)
    role_ref: RoleRef = field(default_factory=RoleRef)
    subjects: tuple[Subject, ...] = ()


class Role(Resource):
    KIND = Kind("rbac.authorization.k8s.io/v1", "Role", "roles")
    rules: tuple[PolicyRule, ...] = ()


class RoleBinding(Resource):
    KIND = Kind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings")
    role_ref: RoleRef = field(default_factory=RoleRef)
    subjects: tuple[Subject, ...] = ()
