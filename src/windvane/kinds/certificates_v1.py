"""The types of certificates.k8s.io/v1. Generated: do not edit."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated

from windvane._model.base import Model, field
from windvane._model.meta import Kind, Resource
from windvane._model.schema import Schema


class CertificateSigningRequestSpec(Model):
    expiration_seconds: int | None = None
    extra: Mapping[str, tuple[str, ...]] = {}
    groups: tuple[str, ...] = ()
    request: bytes | None = None
    signer_name: str = ""
    uid: str | None = None
    usages: tuple[str, ...] = ()
    username: str | None = None


class CertificateSigningRequestCondition(Model):
    last_transition_time: datetime | None = None
    last_update_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str = ""
    type: str = ""


class CertificateSigningRequestStatus(Model):
    certificate: bytes | None = None
    conditions: Annotated[tuple[CertificateSigningRequestCondition, ...], Schema(keys=["type"])] = ()


class CertificateSigningRequest(Resource):
    KIND = Kind("certificates.k8s.io/v1", "CertificateSigningRequest", "certificatesigningrequests", namespaced=False)
    spec: CertificateSigningRequestSpec = field(default_factory=CertificateSigningRequestSpec)
    status: CertificateSigningRequestStatus | None = None
