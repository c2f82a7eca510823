"""The types of storage.k8s.io/v1. Generated: do not edit."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated

from windvane._model.base import Model, field
from windvane._model.meta import Kind, Resource
from windvane._model.quantity import Quantity
from windvane._model.schema import Schema
from windvane._model.selectors import LabelSelector
from windvane.kinds import core_v1


class TokenRequest(Model):
    audience: str = ""
    expiration_seconds: int | None = None


class CSIDriverSpec(Model):
    attach_required: bool | None = None
    fs_group_policy: str | None = None
    node_allocatable_update_period_seconds: int | None = None
    pod_info_on_mount: bool | None = None
    requires_republish: bool | None = None
    se_linux_mount: bool | None = None
    storage_capacity: bool | None = None
    token_requests: tuple[TokenRequest, ...] = ()
    volume_lifecycle_modes: tuple[str, ...] = ()


class CSIDriver(Resource):
    KIND = Kind("storage.k8s.io/v1", "CSIDriver", "csidrivers", namespaced=False)
    spec: CSIDriverSpec = field(default_factory=CSIDriverSpec)


class VolumeNodeResources(Model):
    count: int | None = None


class CSINodeDriver(Model):
    allocatable: VolumeNodeResources | None = None
    name: str = ""
    node_id: str = field(default="", name="nodeID")
    topology_keys: tuple[str, ...] = ()


class CSINodeSpec(Model):
    drivers: Annotated[tuple[CSINodeDriver, ...], Schema(keys=["name"])] = ()


class CSINode(Resource):
    KIND = Kind("storage.k8s.io/v1", "CSINode", "csinodes", namespaced=False)
    spec: CSINodeSpec = field(default_factory=CSINodeSpec)


class CSIStorageCapacity(Resource):
    KIND = Kind("storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities")
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None
    node_topology: LabelSelector | None = None
    storage_class_name: str = ""


class StorageClass(Resource):
    KIND = Kind("storage.k8s.io/v1", "StorageClass", "storageclasses", namespaced=False)
    allow_volume_expansion: bool | None = None
    allowed_topologies: tuple[core_v1.TopologySelectorTerm, ...] = ()
    mount_options: tuple[str, ...] = ()
    parameters: Mapping[str, str] = {}
    provisioner: str = ""
    reclaim_policy: str | None = None
    volume_binding_mode: str | None = None


class VolumeAttachmentSource(Model):
    inline_volume_spec: core_v1.PersistentVolumeSpec | None = None
    persistent_volume_name: str | None = None


class VolumeAttachmentSpec(Model):
    attacher: str = ""
    node_name: str = ""
    source: VolumeAttachmentSource = field(default_factory=VolumeAttachmentSource)


class VolumeError(Model):
    error_code: int | None = None
    message: str | None = None
    time: datetime | None = None


class VolumeAttachmentStatus(Model):
    attach_error: VolumeError | None = None
    attached: bool = False
    attachment_metadata: Mapping[str, str] = {}
    detach_error: VolumeError | None = None


class VolumeAttachment(Resource):
    KIND = Kind("storage.k8s.io/v1", "VolumeAttachment", "volumeattachments", namespaced=False)
    spec: VolumeAttachmentSpec = field(default_factory=VolumeAttachmentSpec)
    status: VolumeAttachmentStatus | None = None


class VolumeAttributesClass(Resource):
    KIND = Kind("storage.k8s.io/v1", "VolumeAttributesClass", "volumeattributesclasses", namespaced=False)
    driver_name: str = ""
    parameters: Mapping[str, str] = {}
