"""The types of coordination.k8s.io/v1. Generated: do not edit."""

from __future__ import annotations

from windvane._model.base import Model
from windvane._model.meta import Kind, MicroTime, Resource


class LeaseSpec(Model):
    acquire_time: MicroTime | None = None
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    lease_transitions: int | None = None
    preferred_holder: str | None = None
    renew_time: MicroTime | None = None
    strategy: str | None = None


class Lease(Resource):
    KIND = Kind("coordination.k8s.io/v1", "Lease", "leases")
    spec: LeaseSpec | None = None
