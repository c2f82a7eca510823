"""The two roles, and what they have in common as processes."""

from pathlib import Path

import windvane as wv
from windvane.kinds.core_v1 import ResourceRequirements
from windvane.operators.multicluster import clusterset, webhooks
from windvane.operators.multicluster.kinds import Announce, ResourceExport, ResourceImport
from windvane.operators.multicluster.leader import admission, identities, imports, members
from windvane.operators.multicluster.member import home, joining
from windvane.operators.multicluster.options import Config, Options, load
from windvane.operators.multicluster.wire import CONTROLLER


def leader(mgr: wv.Manager, options: Options) -> None:
    config = _process(mgr, options, "leader")
    sets = clusterset.declare(mgr)
    announces = mgr.cache(Announce, "patch", "delete", namespace=mgr.namespace)
    exports = mgr.cache(ResourceExport, "patch", "delete", "status", namespace=mgr.namespace)
    merged = mgr.cache(ResourceImport, "create", "patch", "delete", "status", namespace=mgr.namespace)
    webhooks.guard_cluster_sets(mgr, "leader", sets.live, announces.live)
    admission.declare(mgr, sets.live)
    members.declare(mgr, sets, announces, exports)
    imports.declare(mgr, exports, merged)
    if config.stretched:
        identities.declare(mgr, exports, merged)


def member(mgr: wv.Manager, options: Options) -> None:
    config = _process(mgr, options, "member")
    sets = clusterset.declare(mgr)
    webhooks.guard_cluster_sets(mgr, "member", sets.live, None)
    webhooks.guard_gateways(mgr)
    joining.declare(mgr, sets, home.Home(mgr, config))


def _process(mgr: wv.Manager, options: Options, role: str) -> Config:
    config = load(options.config)
    mgr.configure(
        namespace=options.namespace,
        probes=config.probes,
        metrics=config.metrics,
        webhooks=config.webhooks,
        cert_dir=Path(
            f"/var/run/antrea/multicluster-controller-{'self-signed' if options.self_signed_cert else 'tls'}"
        ),
        qps=100,
        burst=200,
        grace=5,  # Antrea's Deployment allows 10 s in all
    )
    mgr.elect(
        config.lock_name,
        enabled=config.elect,
        namespace=config.lock_namespace,
        duration=config.lease_duration,
        renew_deadline=config.renew_deadline,
        retry=config.retry_period,
    )
    webhooks.certificate(mgr, role, self_signed=options.self_signed_cert)
    mgr.deploy(
        name=CONTROLLER,
        namespace="antrea-multicluster" if role == "leader" else "kube-system",
        service=webhooks.SERVICE,
        labels={"app": "antrea", "component": CONTROLLER},
        host_network=True,
        resources=ResourceRequirements(requests={"cpu": "200m", "memory": "64Mi"}),
    )
    if options.config is not None:
        mgr.deploy(files={options.config: config.content})
    if not options.self_signed_cert:
        mgr.deploy(cert_secret="antrea-mc-controller-tls")
    return config


operator = {
    "leader": wv.Operator(CONTROLLER, leader, Options),
    "member": wv.Operator(CONTROLLER, member, Options),
}
