"""How Calico's custom resources differ from what etcd stores. No I/O."""

import base64
import hashlib
import types
from collections.abc import Mapping
from functools import cache
from typing import Any

import windvane as wv
from windvane.operators.calico import store
from windvane.operators.calico.store import METADATA, Kind, Record
from windvane.operators.calico.values import Json, encode, now, parse, section, strings, text

V1, V3 = "crd.projectcalico.org/v1", "projectcalico.org/v3"

_RENAMED = {
    store.BLOCK: {"affinityClaimTime": "affinity_claim_time"},
    store.IPAM_CONFIG: {"strictAffinity": "strict_affinity", "autoAllocateBlocks": "auto_allocate_blocks"},
}
_NAME_LIMIT = 253


class Custom(wv.Resource):
    """Any of Calico's kinds, whole, so that a write keeps the fields that we do not know."""

    spec: Mapping[str, Any] | None = None


class WithStatus(Custom):
    status: Mapping[str, Any] | None = None


@cache
def model(api_version: str, kind: Kind, *, inline_status: bool = False) -> type[Custom]:
    name, plural = kind.name, kind.plural
    if kind is store.IPAM_CONFIG and api_version == V3:
        name, plural = "IPAMConfiguration", "ipamconfigurations"
    served = wv.Kind(
        api_version, name, plural, namespaced=kind.namespaced, status_subresource=False if inline_status else None
    )
    base = WithStatus if kind in (store.POOL, store.CONFIGURATION) else Custom
    return types.new_class(name, (base,), exec_body=lambda body: body.update(KIND=served, __module__=__name__))


def key_of(kind: Kind, name: str) -> wv.Key:
    if kind is store.BLOCK:
        return wv.Key("", _dashed(name))
    if kind is store.HANDLE:
        return wv.Key("", name.lower())
    if kind is store.AFFINITY:
        _, node, cidr = _affinity(name)
        block = _dashed(cidr)
        if len(whole := f"{node}-{block}") < _NAME_LIMIT:
            return wv.Key("", whole)
        digest = hashlib.sha256(f"{node}+{block}".encode()).hexdigest()
        return wv.Key("", f"{node[: 239 - len(block)]}-{block}-{digest[:11]}")
    namespace, _, name = name.rpartition("/")
    return wv.Key(namespace, name)


def record_of(kind: Kind, found: Custom) -> Record:
    meta, renamed = found.metadata, _RENAMED.get(kind, {})
    spec = {renamed.get(field, field): value for field, value in (found.spec or {}).items()}
    labels, annotations = dict(meta.labels), dict(meta.annotations)
    name = f"{meta.namespace}/{meta.name}" if kind.namespaced else meta.name
    if kind is store.BLOCK:
        name = text(spec, "cidr")
    elif kind is store.HANDLE:
        name = text(spec, "handleID") or name
    elif kind is store.AFFINITY:
        name = f"{text(spec, 'type') or 'host'}:{text(spec, 'node')}/{text(spec, 'cidr')}"
        spec["deleted"] = spec.get("deleted") in (True, "true")
    elif found.KIND.api_version == V1:
        inner = _inner(found)
        labels |= strings(inner.get("labels"))
        annotations |= strings(inner.get("annotations"))
    sound = key_of(kind, name) == found.key
    if not sound and kind is store.BLOCK:  # it is in the way of the block that its name stands for
        address, _, length = meta.name.rpartition("-")
        dotted = address.count("-") == 3 and address.replace("-", "").isdigit() and "--" not in address
        name = f"{address.replace('-', '.' if dotted else ':')}/{length}"
    status = dict(found.status or {}) if isinstance(found, WithStatus) else {}
    return Record(kind, name, meta.resource_version, spec, labels, annotations, status, found.deleting, sound, found)


def object_of(api_version: str, record: Record) -> Custom:
    """What to store for `record`: an edit of the object that it was read from, or a copy if the name differs."""
    kind, key = record.kind, key_of(record.kind, record.name)
    old = record.stored if isinstance(record.stored, Custom) else None
    new = old or model(api_version, kind)(metadata=wv.Meta(namespace=key.namespace, name=key.name))
    if new.key != key:
        meta = new.metadata
        kept = {"labels": meta.labels, "annotations": meta.annotations, "owner_references": meta.owner_references}
        new = type(new)(metadata=wv.replace(wv.Meta(namespace=key.namespace, name=key.name), **kept))
    if kind is store.AFFINITY:
        new = new.with_meta(labels={**new.metadata.labels, **affinity_labels(record.name)})
    elif not kind.ipam:
        shown = None if old is None else record_of(kind, old)
        if shown is None or (shown.labels, shown.annotations) != (record.labels, record.annotations):
            new = _with_metadata(new, record)
    return wv.replace(new, spec=_spec(api_version, record))


def affinity_labels(name: str) -> dict[str, str]:
    """Those by which Calico's readers find an affinity."""
    sort, node, cidr = _affinity(name)
    digest = base64.b32encode(hashlib.sha3_256(node.encode()).digest()).decode().rstrip("=")
    return {
        "projectcalico.org/affinity-type": sort,
        "projectcalico.org/hostname-hash": digest,
        "projectcalico.org/ip-version": "6" if ":" in cidr else "4",
    }


def _spec(api_version: str, record: Record) -> Json:
    renamed = {ours: theirs for theirs, ours in _RENAMED.get(record.kind, {}).items()}
    spec = {renamed.get(field, field): value for field, value in record.spec.items() if value is not None}
    if record.kind is store.BLOCK:
        spec.setdefault("strictAffinity", False)
    elif record.kind is store.HANDLE:
        spec.setdefault("handleID", record.name)
    elif record.kind is store.AFFINITY:
        sort, node, cidr = _affinity(record.name)
        deleted = record.marked if api_version == V3 else str(record.marked).lower()
        spec |= {"type": sort, "node": node, "cidr": cidr, "deleted": deleted}
    return spec


def _with_metadata(found: Custom, record: Record) -> Custom:
    if found.KIND.api_version == V3:
        return found.with_meta(labels=record.labels, annotations=record.annotations)
    annotations = {name: value for name, value in record.annotations.items() if name != METADATA}
    inner = {"creationTimestamp": now()} | _inner(found) | {"labels": record.labels, "annotations": annotations}
    packed = encode({field: value for field, value in inner.items() if value}).decode()
    return found.with_meta(labels=_visible(record.labels), annotations=_visible(annotations) | {METADATA: packed})


def _inner(found: Custom) -> Json:
    return section(parse(found.metadata.annotations.get(METADATA, "").encode()))


def _visible(pairs: Json) -> Json:
    return {key: value for key, value in pairs.items() if "projectcalico.org/" in key or "operator.tigera.io/" in key}


def _affinity(name: str) -> tuple[str, str, str]:
    owner, _, cidr = name.partition("/")
    sort, _, node = owner.partition(":")
    return sort, node, cidr


def _dashed(cidr: str) -> str:
    return cidr.replace(".", "-").replace(":", "-").replace("/", "-")
