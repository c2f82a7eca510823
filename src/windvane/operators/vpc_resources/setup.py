"""Puts the operator together, and shapes its process and its Deployment."""

import logging
import os
import traceback
from collections.abc import AsyncIterator
from contextlib import suppress

import windvane as wv
from windvane.operators.vpc_resources import cleaner, introspection, names, webhooks
from windvane.operators.vpc_resources.addresses import Addresses
from windvane.operators.vpc_resources.aws import Aws
from windvane.operators.vpc_resources.branches import Branches
from windvane.operators.vpc_resources.cninodes import CNINodes
from windvane.operators.vpc_resources.ec2 import Ec2
from windvane.operators.vpc_resources.health import Health
from windvane.operators.vpc_resources.metrics import Metrics
from windvane.operators.vpc_resources.nodes import Nodes
from windvane.operators.vpc_resources.options import SELF_SIGNED_VARIABLE, Options
from windvane.operators.vpc_resources.shared import Shared

# A Deployment named as the ServiceAccount is would pass for the old Windows controller, and turn Windows IPAM off.
_NAME = "windvane-vpc-resources"


def setup(mgr: wv.Manager, options: Options) -> None:
    _configure(mgr, options)
    _deploy(mgr, options)
    metrics, health = Metrics(mgr.metrics), Health(mgr, options)
    aws = Aws(options, metrics, mgr.fence)
    ec2 = Ec2(aws, options, metrics)
    metrics.controllers_enabled.set(not options.disable_controller)
    if options.disable_controller:
        cleaner.declare(mgr, options, metrics, ec2, health, None)
    else:
        shared = Shared(mgr, options, metrics, ec2, health)
        Nodes(mgr, shared)
        CNINodes(mgr, shared)
        Branches(mgr, shared)
        Addresses(mgr, shared)
        cleaner.declare(mgr, options, metrics, ec2, health, shared.in_use)
        webhooks.declare(mgr, shared)
        introspection.declare(mgr, shared)
    mgr.startup(aws.connect)


def _configure(mgr: wv.Manager, options: Options) -> None:
    mgr.configure(
        metrics=options.metrics_addr,
        probes=":61779",
        debug="localhost:6060" if options.enable_profiling else None,
        qps=options.apiserver_qps,
        burst=options.apiserver_burst,
        grace=4,  # upstream's Deployment allows ten seconds in all
        log_level="debug" if options.log_level == "debug" else "info",
        log_format="json",
        log_file=options.log_file,
        timeouts=wv.Timeouts(stuck=options.health_check_timeout),
    )
    mgr.elect(
        "cp-vpc-resource-controller",
        enabled=options.enable_leader_election,
        namespace="kube-system",
        duration=options.leader_lease_duration_seconds,
        renew_deadline=options.leader_lease_renew_deadline,
        retry=options.leader_lease_retry_period,
    )
    if options.enable_dev_logging:
        mgr.startup(_trace_warnings)


def _deploy(mgr: wv.Manager, options: Options) -> None:
    mgr.deploy(
        name=_NAME,
        namespace="kube-system",
        service_account=names.CONTROLLER,
        priority_class="system-cluster-critical",
        node_selector={names.OS_LABEL: "linux"},
    )
    if (limits := options.instance_limits_file) is not None and os.path.isfile(limits):  # noqa: PTH113
        with suppress(OSError):  # a run reports that at start-up
            mgr.deploy(files={limits: limits.read_bytes()})
    if options.disable_controller:
        return
    if options.self_signed_webhooks:
        from windvane import pki

        pki.serve_self_signed(mgr, service=_NAME)
    elif options.self_signed_webhooks is None:
        # A plain run expects a certificate, as upstream's does. Our own manifests must work without one.
        mgr.deploy(env={SELF_SIGNED_VARIABLE: "true"})
        configurations = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"]
        mgr.permit("list", "update", group="admissionregistration.k8s.io", resources=configurations)
    else:
        mgr.deploy(cert_secret=f"{_NAME}-tls")


async def _trace_warnings() -> AsyncIterator[None]:
    def add_stack(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            record.stack_info = record.stack_info or "".join(traceback.format_stack())
        return True

    handlers = logging.getLogger().handlers[:]
    for handler in handlers:
        handler.addFilter(add_stack)
    yield
    for handler in handlers:
        handler.removeFilter(add_stack)


operator = wv.Operator("vpc-resources", setup, Options, flags="go")
