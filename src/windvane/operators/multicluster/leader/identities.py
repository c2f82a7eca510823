"""Gives each exported set of Pod labels a number that is the same in every member."""

import asyncio
import heapq
from collections import Counter

import windvane as wv
from windvane.operators.multicluster import wire
from windvane.operators.multicluster.kinds import ImportSpec, ResourceExport, ResourceImport
from windvane.operators.multicluster.payloads import NumberedLabel

HIGHEST = 2**24 - 2  # a tunnel header has 24 bits for it, and all ones means unknown


class Numbers:
    """Which name holds which number."""

    def __init__(self) -> None:
        self._held: dict[str, int] = {}
        self._holders: Counter[int] = Counter()
        self._next = 1
        self._freed: list[int] = []  # a heap with every free number below _next, and some that have been taken since

    def hold(self, name: str, number: int) -> None:
        if self._held.get(name) != number:
            self.release(name)
            self._held[name] = number
            self._holders[number] += 1

    def release(self, name: str) -> None:
        if (number := self._held.pop(name, None)) is not None:
            self._holders[number] -= 1
            if not self._holders[number]:
                del self._holders[number]
                if number < self._next:
                    heapq.heappush(self._freed, number)

    def take(self, name: str) -> int:
        """The number that the name holds, else the lowest free one. Raises `Error` if there is none."""
        while name not in self._held:
            if self._freed:
                number = heapq.heappop(self._freed)
            elif self._next <= HIGHEST:
                number, self._next = self._next, self._next + 1
            else:
                raise wv.Error(f"all {HIGHEST} label identities are in use")
            if number not in self._holders:
                self.hold(name, number)
        return self._held[name]


def declare(mgr: wv.Manager, exports: wv.Cache[ResourceExport], imports: wv.Cache[ResourceImport]) -> None:
    by_hash = exports.index(_hashes)
    numbers, loading, loaded = Numbers(), asyncio.Lock(), False

    async def load() -> None:
        nonlocal loaded
        async with loading:
            if not loaded:
                for each in await imports.live.list():
                    if number := _number(each):
                        numbers.hold(each.key.name, number)
                loaded = True

    @mgr.controller(
        exports.keys(_hashes),
        imports.keys(lambda each: [each.key.name] if each.spec.kind == wire.LABEL_IDENTITY else []),
        workers=10,
    )
    async def label_identity(name: str) -> None:
        await load()
        sources, current = await by_hash.get(name), await imports.get(name)
        if current is not None and current.spec.kind != wire.LABEL_IDENTITY:
            raise wv.Terminal(f"the name of the label identity {name} is held by a {current.spec.kind} import")
        if current is not None and (number := _number(current)):
            numbers.hold(name, number)
        exported = sources[0].spec.label_identity if sources else None
        if exported is None:
            if current is None:
                numbers.release(name)
            else:
                await imports.delete(current)  # its number is free once we have seen it go
            return
        identity = NumberedLabel(label=exported.normalized_label, id=numbers.take(name))
        spec = ImportSpec(kind=wire.LABEL_IDENTITY, label_identity=identity)
        if current is None:
            await imports.create(ResourceImport(metadata=wv.Meta(name=name), spec=spec))
        else:
            await imports.patch(current, wv.replace(current, spec=spec))


def _hashes(export: ResourceExport) -> list[str]:
    exported = export.spec.label_identity
    if export.spec.kind != wire.LABEL_IDENTITY or exported is None or export.deleting:
        return []
    return [wire.label_hash(exported.normalized_label)]


def _number(found: ResourceImport) -> int | None:
    identity = found.spec.label_identity if found.spec.kind == wire.LABEL_IDENTITY else None
    return identity.id if identity is not None and 1 <= identity.id <= HIGHEST else None
