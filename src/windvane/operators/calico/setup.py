"""Puts the operator together, and holds the order in which it starts."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from functools import partial

import windvane as wv
from windvane.operators.calico import deployment, endpoints, nodes, owned
from windvane.operators.calico.compaction import Compactor
from windvane.operators.calico.datastore import Datastore
from windvane.operators.calico.etcd import Etcd
from windvane.operators.calico.health import API_SERVER, DATASTORE, STARTUP, Health, attempt
from windvane.operators.calico.mirror import Mirrors
from windvane.operators.calico.options import Options

log = logging.getLogger(__name__)

_STARTUP_PATIENCE = 60


def setup(mgr: wv.Manager, options: Options) -> None:
    # Every step is safe to cut short, so a stop need not wait long for one.
    mgr.configure(log_level=options.log_level, grace=2)
    mgr.elect(deployment.NAME, enabled=False)
    deployment.declare(mgr, options)
    etcd = Etcd(options.access, mgr.fence)
    datastore = Datastore(etcd)
    health = Health(mgr, status_file=options.status_file, port=options.health_port, probing=options.health_enabled)

    @mgr.startup
    async def connect() -> AsyncIterator[None]:
        await etcd.open()
        try:
            for name in options.ignored:
                log.warning("%s is not supported, and is ignored", name)
            health.publish()
            await _initialise(datastore, health)
            yield
        finally:
            await etcd.close()

    _declare_controllers(mgr, Mirrors(mgr, etcd, options.sweep_period.total_seconds()), options)
    if options.compaction_period:
        mgr.task(name="compaction")(partial(Compactor(etcd).run, options.compaction_period.total_seconds()))
    if options.health_enabled:
        _declare_probes(mgr, datastore, health)


async def _initialise(datastore: Datastore, health: Health) -> None:
    # Not fenced: it comes before the election, and any number of replicas arrive at the same result.
    initialise = partial(datastore.initialise, fenced=False)
    deadline, said = time.monotonic() + _STARTUP_PATIENCE, ""
    while reason := await attempt(initialise, deadline - time.monotonic()):
        if deadline - time.monotonic() <= 1:
            raise wv.Error(f"cannot initialise Calico's datastore within {_STARTUP_PATIENCE} s: {said or reason}")
        if reason != said:
            log.warning("waiting for Calico's datastore: %s", reason)
        health.set(STARTUP, said := reason)
        await asyncio.sleep(1)
    health.set(STARTUP, "")


def _declare_controllers(mgr: wv.Manager, mirrors: Mirrors, options: Options) -> None:
    if "policy" in options.controllers:
        owned.declare(mgr, mirrors, owned.POLICIES, options.policy_workers)
    if "profile" in options.controllers:
        owned.declare(mgr, mirrors, owned.NAMESPACES, options.profile_workers)
    if "serviceaccount" in options.controllers:
        owned.declare(mgr, mirrors, owned.ACCOUNTS, options.profile_workers)
    if "workloadendpoint" in options.controllers:
        endpoints.declare(mgr, mirrors, options.endpoint_workers)
    if "node" in options.controllers:
        nodes.declare(mgr, mirrors, options.node_workers, sync_labels=options.sync_node_labels)


def _declare_probes(mgr: wv.Manager, datastore: Datastore, health: Health) -> None:
    leading = asyncio.Event()

    @mgr.task()
    async def lead() -> None:
        leading.set()

    async def probe_datastore() -> None:
        # A standby only reads: from the election on, every write is the leader's.
        await (datastore.initialise(fenced=True) if leading.is_set() else datastore.read())

    mgr.task(name="probe-etcd", on="all")(partial(health.watch, DATASTORE, probe_datastore))
    mgr.task(name="probe-api", on="all")(partial(health.watch, API_SERVER, partial(mgr.get_path, "/healthz")))


operator = wv.Operator("calico", setup, Options, flags="go")
