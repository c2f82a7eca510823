"""The types of apps/v1. Generated: do not edit."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Any

from windvane._model.base import Model, field
from windvane._model.meta import Kind, Resource
from windvane._model.schema import Schema
from windvane._model.selectors import LabelSelector
from windvane.kinds import core_v1


class ControllerRevision(Resource):
    KIND = Kind("apps/v1", "ControllerRevision", "controllerrevisions")
    data: Any = None
    revision: int = 0


class RollingUpdateDaemonSet(Model):
    max_surge: int | str | None = None
    max_unavailable: int | str | None = None


class DaemonSetUpdateStrategy(Model):
    rolling_update: RollingUpdateDaemonSet | None = None
    type: str | None = None


class DaemonSetSpec(Model):
    min_ready_seconds: int | None = None
    revision_history_limit: int | None = None
    selector: LabelSelector | None = None
    template: core_v1.PodTemplateSpec = field(default_factory=core_v1.PodTemplateSpec)
    update_strategy: DaemonSetUpdateStrategy | None = None


class DaemonSetCondition(Model):
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str = ""
    type: str = ""


class DaemonSetStatus(Model):
    collision_count: int | None = None
    conditions: Annotated[tuple[DaemonSetCondition, ...], Schema(keys=["type"])] = ()
    current_number_scheduled: int = 0
    desired_number_scheduled: int = 0
    number_available: int | None = None
    number_misscheduled: int = 0
    number_ready: int = 0
    number_unavailable: int | None = None
    observed_generation: int | None = None
    updated_number_scheduled: int | None = None


class DaemonSet(Resource):
    KIND = Kind("apps/v1", "DaemonSet", "daemonsets")
    spec: DaemonSetSpec | None = None
    status: DaemonSetStatus | None = None


class RollingUpdateDeployment(Model):
    max_surge: int | str | None = None
    max_unavailable: int | str | None = None


class DeploymentStrategy(Model):
    rolling_update: RollingUpdateDeployment | None = None
    type: str | None = None


class DeploymentSpec(Model):
    min_ready_seconds: int | None = None
    paused: bool | None = None
    progress_deadline_seconds: int | None = None
    replicas: int | None = None
    revision_history_limit: int | None = None
    selector: LabelSelector | None = None
    strategy: DeploymentStrategy | None = None
    template: core_v1.PodTemplateSpec = field(default_factory=core_v1.PodTemplateSpec)


class DeploymentCondition(Model):
    last_transition_time: datetime | None = None
    last_update_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str = ""
    type: str = ""


class DeploymentStatus(Model):
    available_replicas: int | None = None
    collision_count: int | None = None
    conditions: Annotated[tuple[DeploymentCondition, ...], Schema(keys=["type"])] = ()
    observed_generation: int | None = None
    ready_replicas: int | None = None
    replicas: int | None = None
    terminating_replicas: int | None = None
    unavailable_replicas: int | None = None
    updated_replicas: int | None = None


class Deployment(Resource):
    KIND = Kind("apps/v1", "Deployment", "deployments")
    spec: DeploymentSpec | None = None
    status: DeploymentStatus | None = None


class ReplicaSetSpec(Model):
    min_ready_seconds: int | None = None
    replicas: int | None = None
    selector: LabelSelector | None = None
    template: core_v1.PodTemplateSpec | None = None


class ReplicaSetCondition(Model):
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str = ""
    type: str = ""


class ReplicaSetStatus(Model):
    available_replicas: int | None = None
    conditions: Annotated[tuple[ReplicaSetCondition, ...], Schema(keys=["type"])] = ()
    fully_labeled_replicas: int | None = None
    observed_generation: int | None = None
    ready_replicas: int | None = None
    replicas: int = 0
    terminating_replicas: int | None = None


class ReplicaSet(Resource):
    KIND = Kind("apps/v1", "ReplicaSet", "replicasets")
    spec: ReplicaSetSpec | None = None
    status: ReplicaSetStatus | None = None


class StatefulSetOrdinals(Model):
    start: int | None = None


class StatefulSetPersistentVolumeClaimRetentionPolicy(Model):
    when_deleted: str | None = None
    when_scaled: str | None = None


class RollingUpdateStatefulSetStrategy(Model):
    max_unavailable: int | str | None = None
    partition: int | None = None


class StatefulSetUpdateStrategy(Model):
    rolling_update: RollingUpdateStatefulSetStrategy | None = None
    type: str | None = None


class StatefulSetSpec(Model):
    min_ready_seconds: int | None = None
    ordinals: StatefulSetOrdinals | None = None
    persistent_volume_claim_retention_policy: StatefulSetPersistentVolumeClaimRetentionPolicy | None = None
    pod_management_policy: str | None = None
    replicas: int | None = None
    revision_history_limit: int | None = None
    selector: LabelSelector | None = None
    service_name: str | None = None
    template: core_v1.PodTemplateSpec = field(default_factory=core_v1.PodTemplateSpec)
    update_strategy: StatefulSetUpdateStrategy | None = None
    volume_claim_templates: tuple[core_v1.PersistentVolumeClaim, ...] = ()


class StatefulSetCondition(Model):
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str = ""
    type: str = ""


class StatefulSetStatus(Model):
    available_replicas: int | None = None
    collision_count: int | None = None
    conditions: Annotated[tuple[StatefulSetCondition, ...], Schema(keys=["type"])] = ()
    current_replicas: int | None = None
    current_revision: str | None = None
    observed_generation: int | None = None
    ready_replicas: int | None = None
    replicas: int = 0
    update_revision: str | None = None
    updated_replicas: int | None = None


class StatefulSet(Resource):
    KIND = Kind("apps/v1", "StatefulSet", "statefulsets")
    spec: StatefulSetSpec | None = None
    status: StatefulSetStatus | None = None
