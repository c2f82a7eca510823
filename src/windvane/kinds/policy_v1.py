"""The types of policy/v1. Generated: do not edit."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated

from windvane._model.base import Model
from windvane._model.meta import Condition, Kind, Meta, Resource
from windvane._model.schema import Schema
from windvane._model.selectors import LabelSelector
from windvane.kinds import meta_v1


class Eviction(Model):
    api_version: str | None = None
    delete_options: meta_v1.DeleteOptions | None = None
    kind: str | None = None
    metadata: Meta | None = None


class PodDisruptionBudgetSpec(Model):
    max_unavailable: int | str | None = None
    min_available: int | str | None = None
    selector: LabelSelector | None = None
    unhealthy_pod_eviction_policy: str | None = None


class PodDisruptionBudgetStatus(Model):
    conditions: Annotated[tuple[Condition, ...], Schema(keys=["type"])] = ()
    current_healthy: int = 0
    desired_healthy: int = 0
    disrupted_pods: Mapping[str, datetime] = {}
    disruptions_allowed: int = 0
    expected_pods: int = 0
    observed_generation: int | None = None


class PodDisruptionBudget(Resource):
    KIND = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
    spec: PodDisruptionBudgetSpec | None = None
    status: PodDisruptionBudgetStatus | None = None
