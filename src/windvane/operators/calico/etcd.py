"""The etcd client: which member to ask, signing in, and the fence before each write."""

import asyncio
import importlib
import os
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import TYPE_CHECKING, Protocol, TypeVar

import windvane as wv
from windvane.operators.calico.access import Access, Endpoint
from windvane.operators.calico.records import Change, Entry, Swap, TokenRefused, Unavailable

if TYPE_CHECKING:
    from windvane.operators.calico.wire import Batch, Wire

T = TypeVar("T")

MAX_OPERATIONS = 128  # etcd's default limit for one transaction
_PAGE = 500
_REST = 0.25  # how long a member that just failed is spared, however many keys are waiting for it


class Fence(Protocol):
    async def __call__(self, description: str, *, leader_only: bool) -> None: ...


class Etcd:
    """Calico's datastore. Calls raise `EtcdError` once every member has been tried."""

    def __init__(self, access: Access, fence: Fence | None = None) -> None:
        """`fence` is awaited before each write."""
        self._access = access
        self._fence = fence
        self._endpoints = access.endpoints
        self._current = 0
        self._wires: dict[Endpoint, Wire] = {}
        self._resting: dict[Endpoint, tuple[float, str]] = {}

    async def open(self) -> None:
        """Checks the configuration and loads gRPC, without connecting. Raises `Error`."""
        self._access.check()
        if self._access.cipher_suites:
            os.environ["GRPC_SSL_CIPHER_SUITES"] = self._access.grpc_cipher_suites
        try:
            for module in ("wire", "discovery") if self._access.domain else ("wire",):
                await asyncio.to_thread(importlib.import_module, f"windvane.operators.calico.{module}")
        except ModuleNotFoundError as error:
            raise wv.Error(
                f"this needs the extra windvane[calico] (no module named {error.name!r}): "
                "pip install grpcio aetcd dnspython"
            ) from None

    async def discover(self) -> None:
        """Looks the members up, if a domain stands for them."""
        if self._access.domain:
            from windvane.operators.calico.discovery import members_of

            self._endpoints, self._current = await members_of(self._access.domain), 0

    async def close(self) -> None:
        while self._wires:
            await self._wires.popitem()[1].close()

    async def get(self, key: str) -> Entry:
        return (await self.get_many([key]))[key]

    async def get_many(self, keys: Iterable[str]) -> dict[str, Entry]:
        """An entry for each of `keys`, absent or not."""
        entries = {key: Entry(key, None, 0) for key in keys}
        for chunk in chunks(list(entries), MAX_OPERATIONS):
            _, found = await self._read(chunk)
            entries.update((entry.key, entry) for entry in found)
        return entries

    async def revision(self, key: str) -> int:
        """The store's current revision. `key` is any that we may read."""
        return (await self._read([key]))[0]

    async def scan(self, prefix: str) -> AsyncIterator["Batch"]:
        """Every key under `prefix` at one revision, as at least one page of (that revision, entries)."""
        after: str | None = None
        revision, more = 0, True
        while more:
            (revision, entries), more = await self._page(prefix, after, revision)
            yield revision, entries
            after = entries[-1].key if entries else after

    async def overtaken(self, prefix: str, after: int) -> list[str]:
        """The keys put since revision `after`, from a member that may report a watch's progress ahead of its events."""
        return await self._call(lambda wire: wire.overtaken(prefix, after))

    async def watch(self, prefix: str, after: int, nudge: asyncio.Event) -> AsyncGenerator["Batch", None]:
        """The changes under `prefix` since revision `after`, until the first fault. Call it straight after `scan`."""
        async with (
            self._using(self._endpoints[self._current]) as wire,
            aclosing(wire.watch(prefix, after, nudge)) as batches,
        ):
            async for batch in batches:
                yield batch

    async def commit(self, changes: Sequence[Change], *, leader_only: bool = True) -> bool:
        """Makes all the changes or, if any key has changed since it was read, none and returns `False`."""
        steps = ", ".join(f"{'delete' if each.value is None else 'put'} {each.key}" for each in changes)
        return await self._call(lambda wire: wire.commit(changes), f"{steps} in etcd", leader_only)

    async def update(self, key: str, edit: Callable[[bytes | None], bytes | None]) -> bool:
        """Replaces the value with `edit(value)`, where `None` is absence. Returns whether that took a write."""
        while True:
            entry = await self.get(key)
            value = edit(entry.value)
            if value == entry.value:
                return False
            if await self.commit([entry.becomes(value)]):
                return True

    async def swap(self, key: str, version: int, value: bytes) -> Swap:
        return await self._call(lambda wire: wire.swap(key, version, value), f"put {key} in etcd")

    async def compact(self, revision: int) -> None:
        await self._call(lambda wire: wire.compact(revision), "compact etcd's history")

    async def _read(self, keys: Sequence[str]) -> "Batch":
        return await self._call(lambda wire: wire.get(keys))

    async def _page(self, prefix: str, after: str | None, revision: int) -> "tuple[Batch, bool]":
        return await self._call(lambda wire: wire.page(prefix, after, revision, _PAGE))

    async def _call(self, call: Callable[["Wire"], Awaitable[T]], write: str = "", leader_only: bool = True) -> T:
        # Every write is conditional, so one that may have landed is safe to repeat on the next member.
        async def attempt(wire: "Wire") -> T:
            if write and self._fence is not None:
                # Last, after connecting and signing in, which can take seconds.
                await self._fence(write, leader_only=leader_only)
            return await call(wire)

        endpoints, faults = self._endpoints, []
        for endpoint in endpoints[self._current :] + endpoints[: self._current]:
            try:
                async with self._using(endpoint) as wire:
                    token = wire.token
                    try:
                        return await attempt(wire)
                    except TokenRefused:
                        if token is None:
                            raise
                        await self._sign_in(wire, instead_of=token)
                        return await attempt(wire)
            except Unavailable as error:
                faults.append(str(error))
        raise Unavailable("; ".join(faults))

    @asynccontextmanager
    async def _using(self, endpoint: Endpoint) -> AsyncIterator["Wire"]:
        """A connected, signed-in wire. One that fails is replaced, so each connection reads the TLS files again."""
        from windvane.operators.calico.wire import Wire

        until, fault = self._resting.get(endpoint, (0.0, ""))
        if time.monotonic() < until:
            raise Unavailable(fault)
        old = wire = self._wires.get(endpoint)
        if wire is None or wire.dropped:
            try:
                wire = self._wires[endpoint] = Wire(endpoint, self._access.tls_for(endpoint))
            except wv.Error as error:  # as when a certificate has been replaced and its key not yet
                raise Unavailable(str(error)) from None
        wire.users += 1
        try:
            if old is not None and old is not wire and not old.users:
                await old.close()
            await wire.connect()
            if wire.token is None:
                await self._sign_in(wire, instead_of=None)
            yield wire
        except Unavailable as error:
            if self._wires.get(endpoint) is wire:
                del self._wires[endpoint]
                self._resting[endpoint] = time.monotonic() + _REST, str(error)
            # Moved on here, so that a caller who gives up before the next member answers still starts there next time.
            if self._endpoints[self._current] == endpoint:
                self._current = (self._current + 1) % len(self._endpoints)
            raise
        finally:
            wire.users -= 1
            # Closing a channel cancels the tasks that are waiting on it, so that is left to its last user.
            if not wire.users and self._wires.get(endpoint) is not wire:
                await wire.close()

    async def _sign_in(self, wire: "Wire", *, instead_of: str | None) -> None:
        if self._access.username and self._access.password:
            async with wire.signing_in:
                if wire.token == instead_of:
                    await wire.authenticate(self._access.username, self._access.password)


def chunks(items: Sequence[T], size: int) -> Iterable[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
