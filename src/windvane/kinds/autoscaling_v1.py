"""The types of autoscaling/v1. Generated: do not edit."""

from __future__ import annotations

from datetime import datetime

from windvane._model.base import Model, field
from windvane._model.meta import Kind, Meta, Resource


class CrossVersionObjectReference(Model):
    api_version: str | None = None
    kind: str = ""
    name: str = ""


class HorizontalPodAutoscalerSpec(Model):
    max_replicas: int = 0
    min_replicas: int | None = None
    scale_target_ref: CrossVersionObjectReference = field(default_factory=CrossVersionObjectReference)
    target_cpu_utilization_percentage: int | None = field(default=None, name="targetCPUUtilizationPercentage")


class HorizontalPodAutoscalerStatus(Model):
    current_cpu_utilization_percentage: int | None = field(default=None, name="currentCPUUtilizationPercentage")
    current_replicas: int = 0
    desired_replicas: int = 0
    last_scale_time: datetime | None = None
    observed_generation: int | None = None


class HorizontalPodAutoscaler(Resource):
    KIND = Kind("autoscaling/v1", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
    spec: HorizontalPodAutoscalerSpec | None = None
    status: HorizontalPodAutoscalerStatus | None = None


class ScaleSpec(Model):
    replicas: int | None = None


class ScaleStatus(Model):
    replicas: int = 0
    selector: str | None = None


class Scale(Model):
    api_version: str | None = None
    kind: str | None = None
    metadata: Meta | None = None
    spec: ScaleSpec | None = None
    status: ScaleStatus | None = None
