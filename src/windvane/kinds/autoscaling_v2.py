"""The types of autoscaling/v2. Generated: do not edit."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated

from windvane._model.base import Model, field
from windvane._model.meta import Kind, Resource
from windvane._model.quantity import Quantity
from windvane._model.schema import Schema
from windvane._model.selectors import LabelSelector


class HPAScalingPolicy(Model):
    period_seconds: int = 0
    type: str = ""
    value: int = 0


class HPAScalingRules(Model):
    policies: tuple[HPAScalingPolicy, ...] = ()
    select_policy: str | None = None
    stabilization_window_seconds: int | None = None
    tolerance: Quantity | None = None


class HorizontalPodAutoscalerBehavior(Model):
    scale_down: HPAScalingRules | None = None
    scale_up: HPAScalingRules | None = None


class MetricTarget(Model):
    average_utilization: int | None = None
    average_value: Quantity | None = None
    type: str = ""
    value: Quantity | None = None


class ContainerResourceMetricSource(Model):
    container: str = ""
    name: str = ""
    target: MetricTarget = field(default_factory=MetricTarget)


class MetricIdentifier(Model):
    name: str = ""
    selector: LabelSelector | None = None


class ExternalMetricSource(Model):
    metric: MetricIdentifier = field(default_factory=MetricIdentifier)
    target: MetricTarget = field(default_factory=MetricTarget)


class CrossVersionObjectReference(Model):
    api_version: str | None = None
    kind: str = ""
    name: str = ""


class ObjectMetricSource(Model):
    described_object: CrossVersionObjectReference = field(default_factory=CrossVersionObjectReference)
    metric: MetricIdentifier = field(default_factory=MetricIdentifier)
    target: MetricTarget = field(default_factory=MetricTarget)


class PodsMetricSource(Model):
    metric: MetricIdentifier = field(default_factory=MetricIdentifier)
    target: MetricTarget = field(default_factory=MetricTarget)


class ResourceMetricSource(Model):
    name: str = ""
    target: MetricTarget = field(default_factory=MetricTarget)


class MetricSpec(Model):
    container_resource: ContainerResourceMetricSource | None = None
    external: ExternalMetricSource | None = None
    object: ObjectMetricSource | None = None
    pods: PodsMetricSource | None = None
    resource: ResourceMetricSource | None = None
    type: str = ""


class HorizontalPodAutoscalerSpec(Model):
    behavior: HorizontalPodAutoscalerBehavior | None = None
    max_replicas: int = 0
    metrics: tuple[MetricSpec, ...] = ()
    min_replicas: int | None = None
    scale_target_ref: CrossVersionObjectReference = field(default_factory=CrossVersionObjectReference)


class HorizontalPodAutoscalerCondition(Model):
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str = ""
    type: str = ""


class MetricValueStatus(Model):
    average_utilization: int | None = None
    average_value: Quantity | None = None
    value: Quantity | None = None


class ContainerResourceMetricStatus(Model):
    container: str = ""
    current: MetricValueStatus = field(default_factory=MetricValueStatus)
    name: str = ""


class ExternalMetricStatus(Model):
    current: MetricValueStatus = field(default_factory=MetricValueStatus)
    metric: MetricIdentifier = field(default_factory=MetricIdentifier)


class ObjectMetricStatus(Model):
    current: MetricValueStatus = field(default_factory=MetricValueStatus)
    described_object: CrossVersionObjectReference = field(default_factory=CrossVersionObjectReference)
    metric: MetricIdentifier = field(default_factory=MetricIdentifier)


class PodsMetricStatus(Model):
    current: MetricValueStatus = field(default_factory=MetricValueStatus)
    metric: MetricIdentifier = field(default_factory=MetricIdentifier)


class ResourceMetricStatus(Model):
    current: MetricValueStatus = field(default_factory=MetricValueStatus)
    name: str = ""


class MetricStatus(Model):
    container_resource: ContainerResourceMetricStatus | None = None
    external: ExternalMetricStatus | None = None
    object: ObjectMetricStatus | None = None
    pods: PodsMetricStatus | None = None
    resource: ResourceMetricStatus | None = None
    type: str = ""


class HorizontalPodAutoscalerStatus(Model):
    conditions: Annotated[tuple[HorizontalPodAutoscalerCondition, ...], Schema(keys=["type"])] = ()
    current_metrics: tuple[MetricStatus, ...] = ()
    current_replicas: int | None = None
    desired_replicas: int = 0
    last_scale_time: datetime | None = None
    observed_generation: int | None = None


class HorizontalPodAutoscaler(Resource):
    KIND = Kind("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
    spec: HorizontalPodAutoscalerSpec | None = None
    status: HorizontalPodAutoscalerStatus | None = None
