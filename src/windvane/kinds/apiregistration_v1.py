"""The types of apiregistration.k8s.io/v1. Generated: do not edit."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated

from windvane._model.base import Model, field
from windvane._model.meta import Kind, Resource
from windvane._model.schema import Schema


class ServiceReference(Model):
    name: str | None = None
    namespace: str | None = None
    port: int | None = None


class APIServiceSpec(Model):
    ca_bundle: bytes | None = None
    group: str | None = None
    group_priority_minimum: int = 0
    insecure_skip_tls_verify: bool | None = field(default=None, name="insecureSkipTLSVerify")
    service: ServiceReference | None = None
    version: str | None = None
    version_priority: int = 0


class APIServiceCondition(Model):
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str = ""
    type: str = ""


class APIServiceStatus(Model):
    conditions: Annotated[tuple[APIServiceCondition, ...], Schema(keys=["type"])] = ()


class APIService(Resource):
    KIND = Kind("apiregistration.k8s.io/v1", "APIService", "apiservices", namespaced=False)
    spec: APIServiceSpec | None = None
    status: APIServiceStatus | None = None
