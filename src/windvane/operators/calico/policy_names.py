"""Moves the policies that releases before v3.32 stored as `default.NAME` to their true names."""

import logging
import re
from dataclasses import replace

import windvane as wv
from windvane.operators.calico.configuration import Configuration
from windvane.operators.calico.kinds import DaemonSet
from windvane.operators.calico.patience import BACKOFF, Agenda
from windvane.operators.calico.store import METADATA, POLICIES, Edit, Record, Store
from windvane.operators.calico.values import fingerprint, parse, text
from windvane.operators.calico.views import Views, synced

log = logging.getLogger(__name__)

AGENT = "calico-node"

_FIRST_READER = (3, 32)  # an older Felix would not know a policy by its true name
_RESYNC = 600


def declare(mgr: wv.Manager, views: Views, config: Configuration) -> None:
    agents = mgr.cache(DaemonSet, namespace=mgr.namespace, name=AGENT, optional=True)
    store, once = views.store, wv.LogOnce(log)

    @mgr.controller(
        wv.Keys.of("policies"), *synced(views.cluster), name="policy-names", resync=_RESYNC, backoff=BACKOFF
    )
    async def migrate(_: str) -> wv.Requeue | None:
        cluster, agent = await views.cluster.get("default"), await agents.get(AGENT)
        if not ((await config.get()).renames_policies and cluster and cluster.ready and agent and agent.rolled_out):
            return None
        version = re.match(r"v?(\d{1,9})\.(\d{1,9})", cluster.version)
        if version is None or (int(version[1]), int(version[2])) < _FIRST_READER:
            return None
        agenda = Agenda(once)
        for kind in POLICIES:
            with agenda.step():
                for policy in await store.list(kind):
                    if (name := _true_name(policy, store)) != policy.name:
                        with agenda.step():
                            await _rename(store, policy, name, once)
        return agenda.outcome()


def _true_name(policy: Record, store: Store) -> str:
    namespace, slash, stored = policy.name.rpartition("/")
    if not policy.sound or policy.deleting or not stored.startswith("default."):
        return policy.name
    if text(policy.spec, "tier") not in ("", "default") or (
        store.flavour == "v1" and METADATA not in policy.annotations
    ):
        return policy.name
    name = text(parse(text(policy.annotations, METADATA).encode()), "name") or stored.removeprefix("default.")
    return f"{namespace}{slash}{name}" if wv.is_dns_subdomain(name) else policy.name


async def _rename(store: Store, policy: Record, name: str, once: wv.LogOnce) -> None:
    target = await store.read(policy.kind, name)
    if target.exists and fingerprint(spec=target.spec) != fingerprint(spec=policy.spec):
        once.log(logging.WARNING, "not renaming %s: %s exists and differs from it", policy, name)
        return
    edits = [*([] if target.exists else [Edit(target, replace(policy, name=name))]), policy.deleted()]
    if await store.write(*edits) < len(edits):
        raise wv.Error(f"{policy} changed while it was being renamed")
    log.info("renamed %s to %s", policy, name)
