"""Puts the operator together, and holds the order in which it starts."""

import logging
import os
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import windvane as wv
from windvane.operators.cloud_credentials import (
    annotator,
    cleanup,
    credreq,
    loglevel,
    names,
    pod_identity,
    status,
)
from windvane.operators.cloud_credentials.cluster import Cluster, Discovery, Found
from windvane.operators.cloud_credentials.labeller import Labeller
from windvane.operators.cloud_credentials.metrics import Metrics
from windvane.operators.cloud_credentials.options import Options
from windvane.operators.cloud_credentials.platforms import PLATFORMS
from windvane.operators.cloud_credentials.platforms.base import Platform
from windvane.operators.cloud_credentials.platforms.cloud import CloudHttp
from windvane.operators.cloud_credentials.tls_profile import TlsSettings
from windvane.operators.cloud_credentials.trust import Trust

log = logging.getLogger(__name__)


def setup(mgr: wv.Manager, options: Options) -> None:
    _declare_process(mgr, options)
    discovery, metrics = Discovery(mgr, options), Metrics(mgr)
    trust, tls = Trust(mgr, options), TlsSettings(mgr, options)

    def controllers(child: wv.Manager, found: Found, platform: Platform[Any] | None = None) -> None:
        _declare_controllers(child, Cluster(child, options, found, platform), metrics, tls)

    mgr.permit_mount(controllers, discovery.at_most())
    pod_identity.permit(mgr, options)
    _declare_secure_metrics(mgr, options, tls)

    # Before the election, so that a replica that could never work says so at once.
    @mgr.startup
    async def discover() -> AsyncIterator[None]:
        found = await discovery.run()
        log.info("the platform is %s", found.platform)
        http = CloudHttp(options, mgr.fence, discovery.authorities, trust.certificates)
        platform = PLATFORMS[found.platform](http) if found.platform in PLATFORMS else None
        await mgr.mount("cluster", partial(controllers, platform=platform), found)
        try:
            yield
        finally:
            await http.close()


def _declare_process(mgr: wv.Manager, options: Options) -> None:
    # OpenShift gives the pod 10 s to stop, and the lease must be released within them.
    mgr.configure(metrics=options.metrics, grace=5)
    try:
        mgr.configure(debug=options.pprof)
    except wv.Error:  # the runtime's message names its own flag
        expected = "write [host]:port, such as 127.0.0.1:6060, or 0"
        raise wv.Error(f"--pprof-bind-address: {options.pprof!r} is not an address to listen on: {expected}") from None
    mgr.elect(
        f"{names.OPERATOR}-leader",
        enabled=not options.skip_election,
        namespace=options.namespace,
        duration=360,
        renew_deadline=270,
        retry=90,
    )
    mgr.deploy(
        name=names.OPERATOR,
        namespace=options.chosen_namespace or names.DEFAULT_NAMESPACE,
        service_account=names.OPERATOR,
        labels={"control-plane": "controller-manager", "controller-tools.k8s.io": "1.0"},  # upstream's selector
        strategy="Recreate",
        node_selector={"kubernetes.io/os": "linux"},
    )


def _declare_secure_metrics(mgr: wv.Manager, options: Options, tls: TlsSettings) -> None:
    if "0" in (options.metrics, options.secure_metrics):
        return
    # Declared even without a certificate, since the pod may be given one that this machine lacks.
    certified = all(os.access(options.metrics_cert_dir / name, os.F_OK) for name in ("tls.crt", "tls.key"))
    try:
        mgr.serve_metrics(
            options.secure_metrics if certified else "0", cert_dir=options.metrics_cert_dir, tls=tls.restrict
        )
    except wv.Error as error:
        raise wv.Error(f"--secure-metrics-bind-address: {error}") from None


def _declare_controllers(mgr: wv.Manager, cluster: Cluster, metrics: Metrics, tls: TlsSettings) -> None:
    labeller = Labeller(mgr)
    annotator.declare(mgr, cluster, metrics)
    credreq.declare(mgr, cluster, labeller, metrics)
    status.declare(mgr, cluster, labeller, pod_identity.declare(mgr, cluster, metrics, tls.webhook_flags()), metrics)
    cleanup.declare(mgr, cluster, metrics)
    loglevel.declare(mgr, cluster, metrics)
    metrics.follow(mgr, cluster)


_operator = wv.Operator("cloud-credentials", setup, Options)
operator = {"": _operator, "operator": _operator}
