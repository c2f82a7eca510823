"""Calico's datastore in etcd."""

import builtins
import ipaddress
from collections.abc import Awaitable, Callable, Hashable, Iterable
from typing import Any, Generic, Literal

import windvane as wv
from windvane.operators.calico import store
from windvane.operators.calico.etcd import Etcd
from windvane.operators.calico.mirror import Mirrors
from windvane.operators.calico.records import Change, Entry
from windvane.operators.calico.store import Edit, K, Kind, Record, T, Watch, attempts
from windvane.operators.calico.values import IPAM, RESOURCES, Json, compose, encode, parse, section

_PREFIXES = {
    store.BLOCK: f"{IPAM}/assignment/",
    store.AFFINITY: f"{IPAM}/host/",  # the load balancer's are never listed
    store.HANDLE: f"{IPAM}/handle/",
}


class EtcdStore:
    flavour: Literal["etcd"] = "etcd"

    def __init__(self, etcd: Etcd, mirrors: Callable[[wv.Manager], Mirrors] | None = None) -> None:
        """`mirrors` gives a manager's own. Without it nothing can be watched."""
        self._etcd = etcd
        self._mirrors = mirrors

    async def read(self, kind: Kind, name: str) -> Record:
        for _ in attempts(f"{kind.name} {name}"):
            entry = await self._etcd.get(key_of(kind, name))
            record = Record(kind, name) if entry.value is None else _record(kind, name, entry, parse(entry.value))
            if not record.marked:
                break
            await self.write(record.deleted())
        return record

    async def list(self, kind: Kind) -> builtins.list[Record]:
        return [
            _record(kind, name, entry, parse(entry.value))
            async for _, page in self._etcd.scan(_prefix(kind))
            for entry in page
            if (name := name_of(kind, entry.key))
        ]

    async def write(self, *edits: Edit, leader_only: bool = True) -> int:
        changes = [Change(key_of(old.kind, old.name), _value(new), int(old.version or 0)) for old, new in edits]
        return len(edits) if edits and await self._etcd.commit(changes, leader_only=leader_only) else 0

    def watch(self, mgr: wv.Manager, kind: Kind, summarise: Callable[[Record], T]) -> Watch[T]:
        assert self._mirrors is not None
        watch = _Watch(mgr, kind, summarise)
        # Every replica needs the configuration, and can do without it where the etcd user may not read it.
        self._mirrors(mgr).follow_prefix(_prefix(kind), watch, background=kind is store.CONFIGURATION)
        return watch


def key_of(kind: Kind, name: str) -> str:
    if kind is store.IPAM_CONFIG:
        return f"{IPAM}/config"
    if kind is store.BLOCK:
        return f"{IPAM}/assignment/{_block_path(name)}"
    if kind is store.AFFINITY:
        owner, _, cidr = name.partition("/")
        return f"{IPAM}/{owner.replace(':', '/', 1)}/{_block_path(cidr)}"
    return _prefix(kind) + name


def name_of(kind: Kind, key: str) -> str:
    """The inverse of `key_of`, or `""` for a key that no object has."""
    name = key.removeprefix(_prefix(kind))
    if kind in (store.BLOCK, store.AFFINITY):
        cidr = name.rpartition("/")[2].replace("-", "/")
        try:
            ipaddress.ip_network(cidr)
        except ValueError:
            return ""
        name = cidr if kind is store.BLOCK else f"host:{name.partition('/')[0]}/{cidr}"
    return name if key_of(kind, name) == key else ""


def _prefix(kind: Kind) -> str:
    return _PREFIXES.get(kind) or f"{RESOURCES}/{kind.plural}/"


def _block_path(cidr: str) -> str:
    return f"ipv{6 if ':' in cidr else 4}/block/{cidr.replace('/', '-')}"


def _record(kind: Kind, name: str, entry: Entry, document: Json | None) -> Record:
    version = str(entry.revision)
    if document is None or not (kind.ipam or isinstance(document.get("spec") or {}, dict)):
        return Record(kind, name, version, sound=False)
    if kind.ipam:
        return Record(kind, name, version, document)
    labels, annotations = (section(document, "metadata", part) for part in ("labels", "annotations"))
    spec, status = section(document, "spec"), section(document, "status")
    return Record(kind, name, version, spec, labels, annotations, status, stored=document)


def _value(record: Record | None) -> bytes | None:
    if record is None:
        return None
    if record.kind.ipam:
        return encode(record.spec)
    old = section(record.stored)
    metadata = section(old, "metadata") | {"labels": record.labels, "annotations": record.annotations}
    document = old | {"metadata": metadata} | ({"status": record.status} if record.status else {})
    namespace, _, name = record.name.rpartition("/")
    return compose(record.kind.name, name, namespace, record.spec, old=document)


class _Watch(Generic[T]):
    """A mirror's subscriber. A sweep is shown only once it is complete."""

    def __init__(self, mgr: wv.Manager, kind: Kind, summarise: Callable[[Record], T]) -> None:
        self._mgr, self._kind, self._summarise = mgr, kind, summarise
        self._table: wv.Table[str, T] = mgr.table(f"etcd {kind.plural}")
        self._rows: dict[str, T] = {}
        self._swept: dict[str, T] | None = None
        self._indexes: builtins.list[_Index[T]] = []

    async def get(self, name: str) -> T | None:
        return await self._table.get(name)

    async def list(self) -> builtins.list[T]:
        return await self._table.list()

    def keys(self, function: Callable[[T], Iterable[K]]) -> wv.Keys[K]:
        return self._table.keys(lambda _, row: function(row))

    def index(self, function: Callable[[T], Iterable[K]]) -> Callable[[K], Awaitable[builtins.list[T]]]:
        index = _Index(self._mgr.table(f"etcd {self._kind.plural}, index {len(self._indexes)}"), function)
        self._indexes.append(index)

        async def find(term: K) -> builtins.list[T]:
            rows = [await self._table.get(name) for name in await index.table.get(term) or ()]
            return [row for row in rows if row is not None]

        return find

    def begin(self) -> None:
        self._swept = {}

    def put(self, entry: Entry, document: Json | None) -> None:
        if name := name_of(self._kind, entry.key):
            old, new = self._rows.get(name), self._summarise(_record(self._kind, name, entry, document))
            if self._swept is not None:
                self._swept[name] = old if old is not None and old == new else new  # so that a sweep doubles nothing
                return
            self._rows[name] = new
            self._table.put(name, new)
            for index in self._indexes:
                index.move(name, old, new)

    def remove(self, key: str) -> None:
        name = name_of(self._kind, key)
        old = self._rows.pop(name, None)
        self._table.remove(name)
        for index in self._indexes:
            index.move(name, old, None)

    def finish(self) -> None:
        before, self._rows, self._swept = self._rows, self._swept or {}, None
        if not before:
            self._table.reset(self._rows)
            for index in self._indexes:
                index.fill(self._rows)
            return
        for name in before.keys() | self._rows.keys():
            if (old := before.get(name)) is not (new := self._rows.get(name)):
                if new is None:
                    self._table.remove(name)
                else:
                    self._table.put(name, new)
                for index in self._indexes:
                    index.move(name, old, new)


class _Index(Generic[T]):
    def __init__(self, table: wv.Table[Any, tuple[str, ...]], function: Callable[[T], Iterable[Hashable]]) -> None:
        self.table = table
        self._function = function
        self._names: dict[Hashable, tuple[str, ...]] = {}

    def fill(self, rows: dict[str, T]) -> None:
        self._names = {}
        for name, row in rows.items():
            for term in set(self._function(row)):
                self._names[term] = (*self._names.get(term, ()), name)
        self.table.reset(self._names)

    def move(self, name: str, old: T | None, new: T | None) -> None:
        before, after = (set(() if row is None else self._function(row)) for row in (old, new))
        for term in before ^ after:
            others = tuple(each for each in self._names.pop(term, ()) if each != name)
            if names := (*others, name) if term in after else others:
                self._names[term] = names
                self.table.put(term, names)
            else:
                self.table.remove(term)
