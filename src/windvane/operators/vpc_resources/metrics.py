"""Upstream's metrics, under the names that existing dashboards use."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Metric, Summary

_REQUESTS = {
    "DescribeInstances": "describe_instances",
    "DescribeSubnets": "describe_subnets",
    "DescribeNetworkInterfaces": "describe_network_interface",
    "CreateNetworkInterface": "create_network_interface",
    "AttachNetworkInterface": "attach_network_interface",
    "DetachNetworkInterface": "detach_network_interface",
    "DeleteNetworkInterface": "delete_network_interface",
    "AssignPrivateIpAddresses": "assign_private_ip",
    "UnassignPrivateIpAddresses": "unassign_private_ip",
    "AssociateTrunkInterface": "associate_trunk_interface",
    "DisassociateTrunkInterface": "disassociate_trunk_interface",
}
_CALLS = {
    "ModifyNetworkInterfaceAttribute": "modify_network_interface_attribute",
    "CreateNetworkInterfacePermission": "create_network_interface_permission",
}


class _Count(Gauge):
    """A counter without the `_total` that the library would append to its name. It is exposed as untyped."""

    def collect(self) -> Iterable[Metric]:
        for metric in super().collect():
            metric.type = "unknown"
            yield metric


class Attempts:
    """Two counters: of tries, and of those that raised."""

    def __init__(self, tries: Gauge, errors: Gauge) -> None:
        self._counters = tries, errors

    @contextmanager
    def count(self, *labels: str) -> Iterator[None]:
        tries, errors = (each.labels(*labels) if labels else each for each in self._counters)
        tries.inc()
        try:
            yield
        except Exception:
            errors.inc()
            raise


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def count(name: str, what: str, *labels: str) -> Gauge:
            return _Count(name, what, labels, registry=registry)

        def gauge(name: str, what: str) -> Gauge:
            return Gauge(name, what, registry=registry)

        def attempts(stem: str, tries: str, what: str, *labels: str) -> Attempts:
            return Attempts(
                count(f"{stem}_{tries}_count", what, *labels),
                count(f"{stem}_err_count", f"{what} that failed", *labels),
            )

        self.windows_ipam = gauge("windows_ipam_enabled", "Whether Windows pods are given addresses")
        self.prefix_delegation = gauge("windows_prefix_delegation_enabled", "Whether Nitro nodes' pools hold prefixes")
        self.controllers_enabled = gauge("sgp_enabled", "0 with --disable-controller")
        self.ours_available = gauge("vpc_rc_created_available_eni_count", "Our unattached interfaces, last sweep")
        self.cni_available = gauge("vpc_cni_created_available_eni_count", "The CNI's unattached interfaces, last sweep")
        self.leaked = gauge("leaked_eni_count", "Interfaces that the last sweep could not delete")

        self.ec2 = attempts("ec2_api", "req", "EC2 calls")
        self.ec2_calls = {
            operation: attempts(f"ec2_{stem}_api", tries, f"{operation} calls")
            for stems, tries in ((_REQUESTS, "req"), (_CALLS, "call"))
            for operation, stem in stems.items()
        }
        self.searches = attempts("ec2_describe_network_interfaces_pages_api", "call", "Paged searches for interfaces")
        self.latency = Summary("aws_nw_call_latency", "Milliseconds in EC2 calls", ["api"], registry=registry)

        self.assigned = count("num_assigned_private_ip_address", "Addresses added to Windows pools")
        self.unassigned = count("num_unassigned_private_ip_address", "Addresses taken out of Windows pools")
        self.assigned_prefixes = count("num_assigned_ipv4_prefixes", "Prefixes added to Windows pools")
        self.unassigned_prefixes = count("num_unassigned_ipv4_prefixes", "Prefixes taken out of Windows pools")
        self.mismatched_trunks = count("unreconciled_trunk_network_interfaces", "Unlike their ENIConfig", "attribute")
        self.cleanup_failures = Counter(
            "node_termination_eni_cleanup_failures", "Failures to clear up after a node", registry=registry
        )
        # The spelling is upstream's, here and in the labels.
        self.branch_successes = count("branch_eni_opeartions_success_count", "Steps on branches", "operation")
        self.branch_failures = count("branch_eni_opeartions_failure_count", "Failed steps on branches", "operation")
        self.trunk_errors = count("trunk_eni_operations_err_count", "Failed steps on a trunk", "operation")
        self.branch_errors = count("branch_provider_operations_err_count", "Failures to serve a pod", "operation")
        self.branch_latency = Summary(
            "branch_provider_operation_latency",
            "Seconds to set up a trunk or a pod's branches",
            ["operation", "resource_count"],
            registry=registry,
        )

        self.annotate = attempts("annotate_pod_request", "call", "Patches of pods", "annotate_key")
        self.advertise = attempts("advertise_resource_request", "call", "Patches of capacity", "resource_name")
        self.get_pod = attempts("get_pod_from_api_server", "call", "Live reads of pods")
        self._jobs = Attempts(
            count("jobs_submitted_count", "Attempts to serve a pod", "resource"),
            count("jobs_failed_count", "Attempts to serve a pod that failed", "resource"),
        )
        self.jobs_not_found = count("jobs_resource_not_found_count", "Pods that went while being served", "resource")
        self._completed = count("jobs_completed_count", "Attempts to serve a pod that ended well", "resource")

    @contextmanager
    def job(self, resource: str) -> Iterator[None]:
        with self._jobs.count(resource):
            yield
        self._completed.labels(resource).inc()

    @staticmethod
    def api_label(operation: str) -> str:
        return _REQUESTS.get(operation) or _CALLS.get(operation) or operation
