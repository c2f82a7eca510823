"""Declares the controllers that are turned on, and says what rights they need."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Literal

import windvane as wv
from windvane.operators.calico import endpoints, host_endpoints, lifecycles, nodes, owned, policy_names, upkeep
from windvane.operators.calico.balancer import Balancer
from windvane.operators.calico.balancer_rules import OWNER
from windvane.operators.calico.collector import Collector
from windvane.operators.calico.configuration import Configuration
from windvane.operators.calico.crd_store import CrdStore
from windvane.operators.calico.gauges import Gauges
from windvane.operators.calico.kinds import (
    AddressedNode,
    AddressedPod,
    DaemonSet,
    Namespace,
    NetworkPolicy,
    Pod,
    Service,
    ServiceAccount,
    VirtualMachine,
    VirtualMachineInstance,
)
from windvane.operators.calico.mirror import Mirrors
from windvane.operators.calico.options import Options
from windvane.operators.calico.store import Store
from windvane.operators.calico.verdicts import Judge
from windvane.operators.calico.views import Views

_Verbs = tuple[Literal["get", "list", "watch", "status:update"], ...]
_READ: _Verbs = ("get", "list", "watch")
_FOLLOW: _Verbs = ("list", "watch")
_NEEDS: dict[str, dict[type[wv.Resource], _Verbs]] = {
    "policy": {NetworkPolicy: _FOLLOW},
    "profile": {Namespace: _FOLLOW},
    "serviceaccount": {ServiceAccount: _FOLLOW},
    "workloadendpoint": {Pod: _FOLLOW},
    "node": {AddressedNode: _READ, AddressedPod: _READ},
    "loadbalancer": {Service: (*_READ, "status:update"), Namespace: _FOLLOW},
}


def declare_rights(mgr: wv.Manager, options: Options, names: Collection[str]) -> None:
    """For controllers that are mounted later, or that only the printed Deployment turns on."""
    for name in names:
        for model, verbs in _NEEDS[name].items():
            mgr.api(model, *verbs)
    if options.kubernetes and "node" in names:
        for model in (VirtualMachine, VirtualMachineInstance):
            mgr.api(model, *_READ, optional=True)
    if options.does_all_of_upstreams:
        mgr.api(DaemonSet, *_FOLLOW, namespace=mgr.namespace, name=policy_names.AGENT, optional=True)


def declare(mgr: wv.Manager, store: Store, config: Configuration, mirrors: Callable[[wv.Manager], Mirrors]) -> None:
    """Only a change to the list of controllers starts them again. They follow every other setting as they run."""
    config.follow(mgr, store)
    chosen = partial(_declare_chosen, store, config, mirrors)
    if config.options.controllers is not None:
        chosen(mgr, config.current.controllers)
        return

    @mgr.singleton(name="controllers", on="all")
    async def choose() -> None:
        await mgr.mount("controllers", chosen, (await config.get()).controllers)


def _declare_chosen(
    store: Store,
    config: Configuration,
    mirrors: Callable[[wv.Manager], Mirrors],
    mgr: wv.Manager,
    names: tuple[str, ...],
) -> None:
    options = config.options
    views = Views(mgr, store, use_pod_cidr=options.use_pod_cidr == "true")
    if "policy" in names:
        owned.declare(mgr, mirrors(mgr), owned.POLICIES, options.policy_workers)
    if "profile" in names:
        owned.declare(mgr, mirrors(mgr), owned.NAMESPACES, options.profile_workers)
    if "serviceaccount" in names:
        owned.declare(mgr, mirrors(mgr), owned.ACCOUNTS, options.profile_workers)
    if "workloadendpoint" in names:
        endpoints.declare(mgr, mirrors(mgr), options.endpoint_workers)
    if "node" in names:
        if not options.kubernetes:
            nodes.declare(mgr, mirrors(mgr), views.hosts.nodes, config)
        judge, gauges = Judge(mgr, kubevirt=options.kubernetes), Gauges(mgr, views)
        Collector(mgr, views, judge, config, gauges)
        upkeep.declare(mgr, views, judge, config, gauges)
        host_endpoints.declare(mgr, views, config)
    if "loadbalancer" in names:
        Balancer(mgr, views, config)
        if isinstance(store, CrdStore):
            mgr.singleton(name="affinity-labels")(partial(store.label_affinities, OWNER))
    if store.flavour == "v3":  # these came after v3.32, so no policy in them has an old name
        lifecycles.declare_pools(mgr, views)
        lifecycles.declare_tiers(mgr)
    elif options.does_all_of_upstreams:
        policy_names.declare(mgr, views, config)
