"""The types of node.k8s.io/v1. Generated: do not edit."""

from __future__ import annotations

from collections.abc import Mapping

from windvane._model.base import Model
from windvane._model.meta import Kind, Resource
from windvane._model.quantity import Quantity
from windvane.kinds import core_v1


class Overhead(Model):
    pod_fixed: Mapping[str, Quantity] = {}


class Scheduling(Model):
    node_selector: Mapping[str, str] = {}
    tolerations: tuple[core_v1.Toleration, ...] = ()


class RuntimeClass(Resource):
    KIND = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", namespaced=False)
    handler: str = ""
    overhead: Overhead | None = None
    scheduling: Scheduling | None = None
