"""The types of admissionregistration.k8s.io/v1. Generated: do not edit."""

from __future__ import annotations

from typing import Annotated

from windvane._model.base import Model, field
from windvane._model.meta import Condition, Kind, Resource
from windvane._model.schema import Schema
from windvane._model.selectors import LabelSelector


class ServiceReference(Model):
    name: str = ""
    namespace: str = ""
    path: str | None = None
    port: int | None = None


class WebhookClientConfig(Model):
    ca_bundle: bytes | None = None
    service: ServiceReference | None = None
    url: str | None = None


class MatchCondition(Model):
    expression: str = ""
    name: str = ""


class RuleWithOperations(Model):
    api_groups: tuple[str, ...] = ()
    api_versions: tuple[str, ...] = ()
    operations: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    scope: str | None = None


class MutatingWebhook(Model):
    admission_review_versions: tuple[str, ...] = ()
    client_config: WebhookClientConfig = field(default_factory=WebhookClientConfig)
    failure_policy: str | None = None
    match_conditions: Annotated[tuple[MatchCondition, ...], Schema(keys=["name"])] = ()
    match_policy: str | None = None
    name: str = ""
    namespace_selector: LabelSelector | None = None
    object_selector: LabelSelector | None = None
    reinvocation_policy: str | None = None
    rules: tuple[RuleWithOperations, ...] = ()
    side_effects: str | None = None
    timeout_seconds: int | None = None


class MutatingWebhookConfiguration(Resource):
    KIND = Kind(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
        namespaced=False,
    )
    webhooks: Annotated[tuple[MutatingWebhook, ...], Schema(keys=["name"])] = ()


class AuditAnnotation(Model):
    key: str = ""
    value_expression: str = ""


class NamedRuleWithOperations(Model):
    api_groups: tuple[str, ...] = ()
    api_versions: tuple[str, ...] = ()
    operations: tuple[str, ...] = ()
    resource_names: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    scope: str | None = None


class MatchResources(Model):
    exclude_resource_rules: tuple[NamedRuleWithOperations, ...] = ()
    match_policy: str | None = None
    namespace_selector: LabelSelector | None = None
    object_selector: LabelSelector | None = None
    resource_rules: tuple[NamedRuleWithOperations, ...] = ()


class ParamKind(Model):
    api_version: str | None = None
    kind: str | None = None


class Validation(Model):
    expression: str = ""
    message: str | None = None
    message_expression: str | None = None
    reason: str | None = None


class Variable(Model):
    expression: str = ""
    name: str = ""


class ValidatingAdmissionPolicySpec(Model):
    audit_annotations: tuple[AuditAnnotation, ...] = ()
    failure_policy: str | None = None
    match_conditions: Annotated[tuple[MatchCondition, ...], Schema(keys=["name"])] = ()
    match_constraints: MatchResources | None = None
    param_kind: ParamKind | None = None
    validations: tuple[Validation, ...] = ()
    variables: Annotated[tuple[Variable, ...], Schema(keys=["name"])] = ()


class ExpressionWarning(Model):
    field_ref: str = ""
    warning: str = ""


class TypeChecking(Model):
    expression_warnings: tuple[ExpressionWarning, ...] = ()


class ValidatingAdmissionPolicyStatus(Model):
    conditions: Annotated[tuple[Condition, ...], Schema(keys=["type"])] = ()
    observed_generation: int | None = None
    type_checking: TypeChecking | None = None


class ValidatingAdmissionPolicy(Resource):
    KIND = Kind(
        "admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies", namespaced=False
    )
    spec: ValidatingAdmissionPolicySpec | None = None
    status: ValidatingAdmissionPolicyStatus | None = None


class ParamRef(Model):
    name: str | None = None
    namespace: str | None = None
    parameter_not_found_action: str | None = None
    selector: LabelSelector | None = None


class ValidatingAdmissionPolicyBindingSpec(Model):
    match_resources: MatchResources | None = None
    param_ref: ParamRef | None = None
    policy_name: str | None = None
    validation_actions: tuple[str, ...] = ()


class ValidatingAdmissionPolicyBinding(Resource):
    KIND = Kind(
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicyBinding",
        "validatingadmissionpolicybindings",
        namespaced=False,
    )
    spec: ValidatingAdmissionPolicyBindingSpec | None = None


class ValidatingWebhook(Model):
    admission_review_versions: tuple[str, ...] = ()
    client_config: WebhookClientConfig = field(default_factory=WebhookClientConfig)
    failure_policy: str | None = None
    match_conditions: Annotated[tuple[MatchCondition, ...], Schema(keys=["name"])] = ()
    match_policy: str | None = None
    name: str = ""
    namespace_selector: LabelSelector | None = None
    object_selector: LabelSelector | None = None
    rules: tuple[RuleWithOperations, ...] = ()
    side_effects: str | None = None
    timeout_seconds: int | None = None


class ValidatingWebhookConfiguration(Resource):
    KIND = Kind(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "validatingwebhookconfigurations",
        namespaced=False,
    )
    webhooks: Annotated[tuple[ValidatingWebhook, ...], Schema(keys=["name"])] = ()
