"""The types of meta.k8s.io/v1. Generated: do not edit."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from windvane._model.base import Model, field
from windvane._model.meta import Condition as Condition
from windvane._model.meta import Meta as Meta
from windvane._model.meta import MicroTime as MicroTime
from windvane._model.meta import OwnerReference as OwnerReference
from windvane._model.selectors import LabelSelector as LabelSelector
from windvane._model.selectors import LabelSelectorRequirement as LabelSelectorRequirement


class FieldSelectorRequirement(Model):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class Preconditions(Model):
    resource_version: str | None = None
    uid: str | None = None


class DeleteOptions(Model):
    api_version: str | None = None
    dry_run: tuple[str, ...] = ()
    grace_period_seconds: int | None = None
    ignore_store_read_error_with_cluster_breaking_potential: bool | None = None
    kind: str | None = None
    orphan_dependents: bool | None = None
    preconditions: Preconditions | None = None
    propagation_policy: str | None = None


class APIResource(Model):
    categories: tuple[str, ...] = ()
    group: str | None = None
    kind: str = ""
    name: str = ""
    namespaced: bool = False
    short_names: tuple[str, ...] = ()
    singular_name: str = ""
    storage_version_hash: str | None = None
    verbs: tuple[str, ...] = ()
    version: str | None = None


class APIResourceList(Model):
    api_version: str | None = None
    group_version: str = ""
    kind: str | None = None
    resources: tuple[APIResource, ...] = ()


class ListMeta(Model):
    continue_: str | None = field(default=None, name="continue")
    remaining_item_count: int | None = None
    resource_version: str | None = None
    self_link: str | None = None


class ManagedFieldsEntry(Model):
    api_version: str | None = None
    fields_type: str | None = None
    fields_v1: Any = None
    manager: str | None = None
    operation: str | None = None
    subresource: str | None = None
    time: datetime | None = None


class StatusCause(Model):
    field_: str | None = field(default=None, name="field")
    message: str | None = None
    reason: str | None = None


class StatusDetails(Model):
    causes: tuple[StatusCause, ...] = ()
    group: str | None = None
    kind: str | None = None
    name: str | None = None
    retry_after_seconds: int | None = None
    uid: str | None = None


class Status(Model):
    api_version: str | None = None
    code: int | None = None
    details: StatusDetails | None = None
    kind: str | None = None
    message: str | None = None
    metadata: ListMeta | None = None
    reason: str | None = None
    status: str | None = None


class WatchEvent(Model):
    object: Any = None
    type: str = ""
