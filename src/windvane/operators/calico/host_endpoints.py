"""Keeps each node's automatic host endpoints, and never touches one that somebody else made."""

import logging
from dataclasses import replace
from typing import NamedTuple

import windvane as wv
from windvane.operators.calico.configuration import Configuration
from windvane.operators.calico.host_endpoint_spec import OURS, Endpoint, Wanted, wanted_for
from windvane.operators.calico.patience import BACKOFF, Agenda
from windvane.operators.calico.store import HOST_ENDPOINT, METADATA, Edit, Record, attempts
from windvane.operators.calico.values import fingerprint, text
from windvane.operators.calico.views import Views

log = logging.getLogger(__name__)

_RESYNC = 300


class _Found(NamedTuple):
    name: str
    node: str | None  # None if it is not ours
    fingerprint: bytes

    @classmethod
    def of(cls, record: Record) -> "_Found":
        ours = OURS.items() <= record.labels.items()
        annotations = {name: value for name, value in record.annotations.items() if name != METADATA}
        shown = _fingerprint(Endpoint(record.spec, record.labels, annotations))
        return cls(record.name, text(record.spec, "node") if ours else None, shown)


def declare(mgr: wv.Manager, views: Views, config: Configuration) -> None:
    store, hosts, once = views.store, views.hosts, wv.LogOnce(log)
    stored = store.watch(mgr, HOST_ENDPOINT, _Found.of)
    ours_on = stored.index(_node)

    def is_taken(found: _Found, node: str) -> bool:
        if found.node != node:
            once.log(
                logging.WARNING, "HostEndpoint %s is not an automatic one of the node %s: leaving it", found.name, node
            )
        return found.node != node

    async def converge(node: str, name: str, wanted: Endpoint | None) -> None:
        for _ in attempts(f"HostEndpoint {name}"):
            old = await store.read(HOST_ENDPOINT, name)
            found = _Found.of(old)
            if old.exists and (is_taken(found, node) or (wanted and found.fingerprint == _fingerprint(wanted))):
                return
            new = wanted and replace(old, spec=wanted.spec, labels=wanted.labels, annotations=wanted.annotations)
            if not (old.exists or new):
                return
            if await store.write(Edit(old, new)):
                log.info("%s %s", "wrote" if new else "deleted", old)
                return

    keys, workers = (hosts.keys(), stored.keys(_node)), config.options.node_workers

    @mgr.controller(*keys, name="hostendpoint", workers=workers, resync=_RESYNC, backoff=BACKOFF)
    async def keep(node: str) -> wv.Requeue | None:
        settings, agenda = (await config.get()).host_endpoints, Agenda(once)
        host = await hosts.get(node) if settings.enabled and node else None
        if settings.unknown or (host is not None and not host.sound):
            return None
        wanted = Wanted() if host is None else wanted_for(host, settings)
        for problem in wanted.problems:
            once.log(logging.WARNING, "%s", problem)
        for name, endpoint in wanted.endpoints.items():
            found = await stored.get(name)
            if found is None or not (is_taken(found, node) or found.fingerprint == _fingerprint(endpoint)):
                with agenda.step():
                    await converge(node, name, endpoint)
        for found in await ours_on(node):
            if found.name not in wanted.endpoints and not wanted.spares(found.name):
                with agenda.step():
                    await converge(node, found.name, None)
        return agenda.outcome()


def _node(found: _Found) -> list[str]:
    return [] if found.node is None else [found.node]


def _fingerprint(endpoint: Endpoint) -> bytes:
    return fingerprint(**endpoint._asdict())
