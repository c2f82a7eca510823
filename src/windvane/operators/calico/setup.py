"""Puts the operator together, and holds the order in which it starts."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from weakref import WeakValueDictionary

import windvane as wv
from windvane.operators.calico import controllers, deployment
from windvane.operators.calico.compaction import Compactor
from windvane.operators.calico.configuration import Configuration
from windvane.operators.calico.crd_store import CrdStore
from windvane.operators.calico.datastore import Datastore
from windvane.operators.calico.etcd import Etcd
from windvane.operators.calico.etcd_store import EtcdStore
from windvane.operators.calico.health import API_SERVER, DATASTORE, STARTUP, Health, attempt
from windvane.operators.calico.mirror import Mirrors
from windvane.operators.calico.options import LEVELS, Options
from windvane.operators.calico.records import EtcdError
from windvane.operators.calico.store import Store

log = logging.getLogger(__name__)

_STARTUP_PATIENCE = 60

_Step = Callable[[], Awaitable[object]]


def setup(mgr: wv.Manager, options: Options) -> None:
    # Every step is safe to cut short, so a stop need not wait long for one.
    mgr.configure(log_level=LEVELS.get(options.log_level.lower(), "info"), grace=2)
    mgr.elect(deployment.NAME, enabled=False)
    deployment.declare(mgr, options)
    controllers.declare_rights(
        mgr, options, options.possible if options.controllers is None else deployment.runs(options)
    )
    config, etcd = Configuration(mgr, options), Etcd(options.access, mgr.fence)
    health = Health(mgr, status_file=options.status_file, port=options.health_port, probing=config.current.health)
    mirrors = partial(_mirrors_of, WeakValueDictionary(), etcd, config)

    store: Store
    if options.kubernetes:
        store = CrdStore(mgr, options.api_group)
        _declare_start(mgr, store, store.discover, config, health)

        @mgr.startup
        async def mount() -> None:  # which kinds to watch is known only now
            await mgr.mount(store.flavour, lambda child: controllers.declare(child, store, config, mirrors))

        mgr.task(name="datastore-migrations", every=600)(store.warn_of_migrations)
    else:
        store = EtcdStore(etcd, mirrors)

        @mgr.startup
        async def connect() -> AsyncIterator[None]:
            await etcd.open()
            try:
                yield
            finally:
                await etcd.close()

        _declare_start(mgr, store, etcd.discover, config, health)
        controllers.declare(mgr, store, config, mirrors)
        mgr.task(name="compaction")(partial(Compactor(etcd).run, partial(config.pause, lambda now: now.compaction)))


def _mirrors_of(made: WeakValueDictionary[int, Mirrors], etcd: Etcd, config: Configuration, mgr: wv.Manager) -> Mirrors:
    """A manager's controllers share their mirrors, and a mount's go with it."""

    def pause(controller: str) -> Awaitable[None]:
        return config.pause(lambda now: now.periods[controller])

    return made.setdefault(id(mgr), Mirrors(mgr, etcd, pause))


def _declare_start(mgr: wv.Manager, store: Store, discover: _Step, config: Configuration, health: Health) -> None:
    datastore, deadline = Datastore(store), 0.0

    @mgr.startup
    async def begin() -> None:
        nonlocal deadline
        for warning in config.options.warnings:
            log.warning("%s", warning)
        health.publish()
        deadline = time.monotonic() + _STARTUP_PATIENCE

    async def patiently(step: _Step) -> None:
        said = ""
        while reason := await attempt(step, deadline - time.monotonic(), (EtcdError, wv.ApiError)):
            if deadline - time.monotonic() <= 1:
                raise wv.Error(f"cannot initialise Calico's datastore within {_STARTUP_PATIENCE} s: {said or reason}")
            if reason != said:
                log.warning("waiting for Calico's datastore: %s", reason)
            health.set(STARTUP, said := reason)
            await asyncio.sleep(1)

    # These come before the election, and any number of replicas arrive at the same result.
    async def introduce() -> None:
        await discover()
        await datastore.complete_cluster_information(leader_only=False)

    # Each is a startup function of its own, since `windvane diff` ends one at its first write to etcd.
    for step in (introduce, partial(datastore.create_tier, leader_only=False), partial(config.load, store)):
        mgr.startup(partial(patiently, step))

    @mgr.startup
    async def started() -> None:
        health.set_probing(config.current.health)
        health.set(STARTUP, "")

    _declare_probes(mgr, datastore, config, health)


def _declare_probes(mgr: wv.Manager, datastore: Datastore, config: Configuration, health: Health) -> None:
    leading = asyncio.Event()

    @mgr.task()
    async def lead() -> None:
        leading.set()

    async def probe_datastore() -> None:
        # A standby only reads: from the election on, every write is the leader's.
        await (datastore.initialise() if leading.is_set() else datastore.read())

    @mgr.singleton(name="health-checks", on="all")
    async def switch() -> None:
        health.set_probing((await config.get()).health)

    mgr.task(name="probe-datastore", on="all")(partial(health.watch, DATASTORE, probe_datastore))
    mgr.task(name="probe-api", on="all")(partial(health.watch, API_SERVER, partial(mgr.get_path, "/healthz")))


operator = wv.Operator("calico", setup, Options, flags="go")
