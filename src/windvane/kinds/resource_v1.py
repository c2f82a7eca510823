"""The types of resource.k8s.io/v1. Generated: do not edit."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any

from windvane._model.base import Model, field
from windvane._model.meta import Condition, Kind, Meta, Resource
from windvane._model.quantity import Quantity
from windvane._model.schema import Schema
from windvane.kinds import core_v1


class OpaqueDeviceConfiguration(Model):
    driver: str = ""
    parameters: Any = None


class DeviceClassConfiguration(Model):
    opaque: OpaqueDeviceConfiguration | None = None


class CELDeviceSelector(Model):
    expression: str = ""


class DeviceSelector(Model):
    cel: CELDeviceSelector | None = None


class DeviceClassSpec(Model):
    config: tuple[DeviceClassConfiguration, ...] = ()
    extended_resource_name: str | None = None
    selectors: tuple[DeviceSelector, ...] = ()


class DeviceClass(Resource):
    KIND = Kind("resource.k8s.io/v1", "DeviceClass", "deviceclasses", namespaced=False)
    spec: DeviceClassSpec = field(default_factory=DeviceClassSpec)


class DeviceClaimConfiguration(Model):
    opaque: OpaqueDeviceConfiguration | None = None
    requests: tuple[str, ...] = ()


class DeviceConstraint(Model):
    distinct_attribute: str | None = None
    match_attribute: str | None = None
    requests: tuple[str, ...] = ()


class CapacityRequirements(Model):
    requests: Mapping[str, Quantity] = {}


class DeviceToleration(Model):
    effect: str | None = None
    key: str | None = None
    operator: str | None = None
    toleration_seconds: int | None = None
    value: str | None = None


class ExactDeviceRequest(Model):
    admin_access: bool | None = None
    allocation_mode: str | None = None
    capacity: CapacityRequirements | None = None
    count: int | None = None
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    tolerations: tuple[DeviceToleration, ...] = ()


class DeviceSubRequest(Model):
    allocation_mode: str | None = None
    capacity: CapacityRequirements | None = None
    count: int | None = None
    device_class_name: str = ""
    name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    tolerations: tuple[DeviceToleration, ...] = ()


class DeviceRequest(Model):
    exactly: ExactDeviceRequest | None = None
    first_available: tuple[DeviceSubRequest, ...] = ()
    name: str = ""


class DeviceClaim(Model):
    config: tuple[DeviceClaimConfiguration, ...] = ()
    constraints: tuple[DeviceConstraint, ...] = ()
    requests: tuple[DeviceRequest, ...] = ()


class ResourceClaimSpec(Model):
    devices: DeviceClaim | None = None


class DeviceAllocationConfiguration(Model):
    opaque: OpaqueDeviceConfiguration | None = None
    requests: tuple[str, ...] = ()
    source: str = ""


class DeviceRequestAllocationResult(Model):
    admin_access: bool | None = None
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    consumed_capacity: Mapping[str, Quantity] = {}
    device: str = ""
    driver: str = ""
    pool: str = ""
    request: str = ""
    share_id: str | None = field(default=None, name="shareID")
    tolerations: tuple[DeviceToleration, ...] = ()


class DeviceAllocationResult(Model):
    config: tuple[DeviceAllocationConfiguration, ...] = ()
    results: tuple[DeviceRequestAllocationResult, ...] = ()


class AllocationResult(Model):
    allocation_timestamp: datetime | None = None
    devices: DeviceAllocationResult | None = None
    node_selector: core_v1.NodeSelector | None = None


class NetworkDeviceData(Model):
    hardware_address: str | None = None
    interface_name: str | None = None
    ips: tuple[str, ...] = ()


class AllocatedDeviceStatus(Model):
    conditions: Annotated[tuple[Condition, ...], Schema(keys=["type"])] = ()
    data: Any = None
    device: str = ""
    driver: str = ""
    network_data: NetworkDeviceData | None = None
    pool: str = ""
    share_id: str | None = field(default=None, name="shareID")


class ResourceClaimConsumerReference(Model):
    api_group: str | None = None
    name: str = ""
    resource: str = ""
    uid: str = ""


class ResourceClaimStatus(Model):
    allocation: AllocationResult | None = None
    devices: Annotated[tuple[AllocatedDeviceStatus, ...], Schema(keys=["driver", "device", "pool", "shareID"])] = ()
    reserved_for: Annotated[tuple[ResourceClaimConsumerReference, ...], Schema(keys=["uid"])] = ()


class ResourceClaim(Resource):
    KIND = Kind("resource.k8s.io/v1", "ResourceClaim", "resourceclaims")
    spec: ResourceClaimSpec = field(default_factory=ResourceClaimSpec)
    status: ResourceClaimStatus | None = None


class ResourceClaimTemplateSpec(Model):
    metadata: Meta | None = None
    spec: ResourceClaimSpec = field(default_factory=ResourceClaimSpec)


class ResourceClaimTemplate(Resource):
    KIND = Kind("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates")
    spec: ResourceClaimTemplateSpec = field(default_factory=ResourceClaimTemplateSpec)


class DeviceAttribute(Model):
    bool_: bool | None = field(default=None, name="bool")
    int_: int | None = field(default=None, name="int")
    string: str | None = None
    version: str | None = None


class CapacityRequestPolicyRange(Model):
    max: Quantity | None = None
    min: Quantity | None = None
    step: Quantity | None = None


class CapacityRequestPolicy(Model):
    default: Quantity | None = None
    valid_range: CapacityRequestPolicyRange | None = None
    valid_values: tuple[Quantity, ...] = ()


class DeviceCapacity(Model):
    request_policy: CapacityRequestPolicy | None = None
    value: Quantity | None = None


class Counter(Model):
    value: Quantity | None = None


class DeviceCounterConsumption(Model):
    counter_set: str = ""
    counters: Mapping[str, Counter] = {}


class DeviceTaint(Model):
    effect: str = ""
    key: str = ""
    time_added: datetime | None = None
    value: str | None = None


class Device(Model):
    all_nodes: bool | None = None
    allow_multiple_allocations: bool | None = None
    attributes: Mapping[str, DeviceAttribute] = {}
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    binds_to_node: bool | None = None
    capacity: Mapping[str, DeviceCapacity] = {}
    consumes_counters: tuple[DeviceCounterConsumption, ...] = ()
    name: str = ""
    node_name: str | None = None
    node_selector: core_v1.NodeSelector | None = None
    taints: tuple[DeviceTaint, ...] = ()


class ResourcePool(Model):
    generation: int = 0
    name: str = ""
    resource_slice_count: int = 0


class CounterSet(Model):
    counters: Mapping[str, Counter] = {}
    name: str = ""


class ResourceSliceSpec(Model):
    all_nodes: bool | None = None
    devices: tuple[Device, ...] = ()
    driver: str = ""
    node_name: str | None = None
    node_selector: core_v1.NodeSelector | None = None
    per_device_node_selection: bool | None = None
    pool: ResourcePool = field(default_factory=ResourcePool)
    shared_counters: tuple[CounterSet, ...] = ()


class ResourceSlice(Resource):
    KIND = Kind("resource.k8s.io/v1", "ResourceSlice", "resourceslices", namespaced=False)
    spec: ResourceSliceSpec = field(default_factory=ResourceSliceSpec)
