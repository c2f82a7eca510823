"""The types of discovery.k8s.io/v1. Generated: do not edit."""

from __future__ import annotations

from collections.abc import Mapping

from windvane._model.base import Model
from windvane._model.meta import Kind, Resource
from windvane.kinds import core_v1


class EndpointConditions(Model):
    ready: bool | None = None
    serving: bool | None = None
    terminating: bool | None = None


class ForNode(Model):
    name: str = ""


class ForZone(Model):
    name: str = ""


class EndpointHints(Model):
    for_nodes: tuple[ForNode, ...] = ()
    for_zones: tuple[ForZone, ...] = ()


class Endpoint(Model):
    addresses: tuple[str, ...] = ()
    conditions: EndpointConditions | None = None
    deprecated_topology: Mapping[str, str] = {}
    hints: EndpointHints | None = None
    hostname: str | None = None
    node_name: str | None = None
    target_ref: core_v1.ObjectReference | None = None
    zone: str | None = None


class EndpointPort(Model):
    app_protocol: str | None = None
    name: str | None = None
    port: int | None = None
    protocol: str | None = None


class EndpointSlice(Resource):
    KIND = Kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")
    address_type: str = ""
    endpoints: tuple[Endpoint, ...] = ()
    ports: tuple[EndpointPort, ...] = ()
