"""The types of authentication.k8s.io/v1. Generated: do not edit."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime

from windvane._model.base import Model, field
from windvane._model.meta import Kind, Meta, Resource


class UserInfo(Model):
    extra: Mapping[str, tuple[str, ...]] = {}
    groups: tuple[str, ...] = ()
    uid: str | None = None
    username: str | None = None


class SelfSubjectReviewStatus(Model):
    user_info: UserInfo | None = None


class SelfSubjectReview(Resource):
    KIND = Kind("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", namespaced=False)
    status: SelfSubjectReviewStatus | None = None


class BoundObjectReference(Model):
    api_version: str | None = None
    kind: str | None = None
    name: str | None = None
    uid: str | None = None


class TokenRequestSpec(Model):
    audiences: tuple[str, ...] = ()
    bound_object_ref: BoundObjectReference | None = None
    expiration_seconds: int | None = None


class TokenRequestStatus(Model):
    expiration_timestamp: datetime | None = None
    token: str = ""


class TokenRequest(Model):
    api_version: str | None = None
    kind: str | None = None
    metadata: Meta | None = None
    spec: TokenRequestSpec = field(default_factory=TokenRequestSpec)
    status: TokenRequestStatus | None = None


class TokenReviewSpec(Model):
    audiences: tuple[str, ...] = ()
    token: str | None = None


class TokenReviewStatus(Model):
    audiences: tuple[str, ...] = ()
    authenticated: bool | None = None
    error: str | None = None
    user: UserInfo | None = None


class TokenReview(Resource):
    KIND = Kind("authentication.k8s.io/v1", "TokenReview", "tokenreviews", namespaced=False)
    spec: TokenReviewSpec = field(default_factory=TokenReviewSpec)
    status: TokenReviewStatus | None = None
