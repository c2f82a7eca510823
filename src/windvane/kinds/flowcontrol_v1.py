"""The types of flowcontrol.apiserver.k8s.io/v1. Generated: do not edit."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated

from windvane._model.base import Model, field
from windvane._model.meta import Kind, Resource
from windvane._model.schema import Schema


class FlowDistinguisherMethod(Model):
    type: str = ""


class PriorityLevelConfigurationReference(Model):
    name: str = ""


class NonResourcePolicyRule(Model):
    non_resource_urls: tuple[str, ...] = field(default=(), name="nonResourceURLs")
    verbs: tuple[str, ...] = ()


class ResourcePolicyRule(Model):
    api_groups: tuple[str, ...] = ()
    cluster_scope: bool | None = None
    namespaces: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    verbs: tuple[str, ...] = ()


class GroupSubject(Model):
    name: str = ""


class ServiceAccountSubject(Model):
    name: str = ""
    namespace: str = ""


class UserSubject(Model):
    name: str = ""


class Subject(Model):
    group: GroupSubject | None = None
    kind: str = ""
    service_account: ServiceAccountSubject | None = None
    user: UserSubject | None = None


class PolicyRulesWithSubjects(Model):
    non_resource_rules: tuple[NonResourcePolicyRule, ...] = ()
    resource_rules: tuple[ResourcePolicyRule, ...] = ()
    subjects: tuple[Subject, ...] = ()


class FlowSchemaSpec(Model):
    distinguisher_method: FlowDistinguisherMethod | None = None
    matching_precedence: int | None = None
    priority_level_configuration: PriorityLevelConfigurationReference = field(
        default_factory=PriorityLevelConfigurationReference
    )
    rules: tuple[PolicyRulesWithSubjects, ...] = ()


class FlowSchemaCondition(Model):
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str | None = None
    type: str | None = None


class FlowSchemaStatus(Model):
    conditions: Annotated[tuple[FlowSchemaCondition, ...], Schema(keys=["type"])] = ()


class FlowSchema(Resource):
    KIND = Kind("flowcontrol.apiserver.k8s.io/v1", "FlowSchema", "flowschemas", namespaced=False)
    spec: FlowSchemaSpec | None = None
    status: FlowSchemaStatus | None = None


class ExemptPriorityLevelConfiguration(Model):
    lendable_percent: int | None = None
    nominal_concurrency_shares: int | None = None


class QueuingConfiguration(Model):
    hand_size: int | None = None
    queue_length_limit: int | None = None
    queues: int | None = None


class LimitResponse(Model):
    queuing: QueuingConfiguration | None = None
    type: str = ""


class LimitedPriorityLevelConfiguration(Model):
    borrowing_limit_percent: int | None = None
    lendable_percent: int | None = None
    limit_response: LimitResponse | None = None
    nominal_concurrency_shares: int | None = None


class PriorityLevelConfigurationSpec(Model):
    exempt: ExemptPriorityLevelConfiguration | None = None
    limited: LimitedPriorityLevelConfiguration | None = None
    type: str = ""


class PriorityLevelConfigurationCondition(Model):
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str | None = None
    type: str | None = None


class PriorityLevelConfigurationStatus(Model):
    conditions: Annotated[tuple[PriorityLevelConfigurationCondition, ...], Schema(keys=["type"])] = ()


class PriorityLevelConfiguration(Resource):
    KIND = Kind(
        "flowcontrol.apiserver.k8s.io/v1", "PriorityLevelConfiguration", "prioritylevelconfigurations", namespaced=False
    )
    spec: PriorityLevelConfigurationSpec | None = None
    status: PriorityLevelConfigurationStatus | None = None
