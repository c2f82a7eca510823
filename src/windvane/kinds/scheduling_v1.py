"""The types of scheduling.k8s.io/v1. Generated: do not edit."""

from __future__ import annotations

from windvane._model.meta import Kind, Resource


class PriorityClass(Resource):
    KIND = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False)
    description: str | None = None
    global_default: bool | None = None
    preemption_policy: str | None = None
    value: int = 0
