"""Keeps Calico's nodes labelled as Kubernetes's are, and notices those whose Node has gone."""

import logging
from collections.abc import Mapping
from functools import partial

import windvane as wv
from windvane.operators.calico.configuration import Configuration
from windvane.operators.calico.hosts import kubernetes_name
from windvane.operators.calico.kinds import AddressedNode, Node
from windvane.operators.calico.mirror import RETRY, Mirrors, View
from windvane.operators.calico.removal import Remover
from windvane.operators.calico.values import Json, encode, fingerprint, parse, section, text

log = logging.getLogger(__name__)

_RECORD = "projectcalico.org/kube-labels"


def declare(mgr: wv.Manager, mirrors: Mirrors, nodes: wv.Cache[AddressedNode], config: Configuration) -> None:
    workers = config.options.node_workers
    stored = View(mgr.table("etcd nodes/"), _summarise)
    mirrors.follow("nodes/", stored)
    remover = Remover(mirrors)

    async def remove(owner: wv.Key, key: str) -> None:
        while True:
            entry = await mirrors.etcd.get(key)
            if _owner(parse(entry.value)) != owner:
                return
            belongings = await remover.survey(entry)
            # A cache can be behind, and a mistake here takes a working node off the network: ask the server.
            # Ask last, since a kubelet may register the Node again while the survey waits.
            if await nodes.live.get(owner) is not None:
                return
            if await remover.remove(belongings):
                log.info("removed %s with its endpoints and addresses, since the Node %s is gone", key, owner)
                return

    @mgr.controller(nodes.keys(), stored.table.keys(), name="node", workers=workers, backoff=RETRY)
    async def follow(owner: wv.Key) -> None:
        node = await nodes.get(owner)
        for key, found in await stored.get(owner):
            if node is None:
                await stored.invalidate(owner, key)
                await remove(owner, key)
            elif (await config.get()).sync_labels and found != _wanted(node.metadata.labels):
                await stored.invalidate(owner, key)
                if await mirrors.etcd.update(key, partial(_edit, node)):
                    log.info("labelled %s", key)


def _owner(document: Json | None) -> wv.Key | None:
    name = kubernetes_name(section(document, "spec"))
    return wv.Key("", name) if name else None


def _record(document: Json | None) -> Json | None:
    """The labels that were copied last time, or `None` if the record cannot be read."""
    record = text(document, "metadata", "annotations", _RECORD)
    return {} if record in ("", "null") else parse(record.encode())


def _found(document: Json | None) -> bytes:
    record, labels = _record(document), section(document, "metadata", "labels")
    if record is None:
        return fingerprint(record="unreadable")
    return fingerprint(record=record, copied={name: labels.get(name) for name in record})


def _wanted(labels: Mapping[str, str]) -> bytes:
    return fingerprint(record=dict(labels), copied=dict(labels))


def _summarise(_: str, document: Json | None) -> tuple[wv.Key, bytes] | None:
    owner = _owner(document)
    return None if owner is None else (owner, _found(document))


def _edit(node: Node, value: bytes | None) -> bytes | None:
    document, labels = parse(value), node.metadata.labels
    if document is None or _owner(document) != node.key or _found(document) == _wanted(labels):
        return value
    metadata, copied = section(document, "metadata"), _record(document) or {}
    others = {name: label for name, label in section(metadata, "labels").items() if name not in copied}
    record = encode(dict(sorted(labels.items()))).decode()
    metadata |= {"labels": {**others, **labels}, "annotations": section(metadata, "annotations") | {_RECORD: record}}
    if not metadata["labels"]:
        del metadata["labels"]
    return encode(document | {"metadata": metadata})
