"""One gRPC channel to one etcd member. Only this module knows gRPC, which is slow to import and so imported late."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from typing import Any

# Read once, when gRPC loads. Its own log would repeat each fault that we report, outside our log's format,
# and its fork handlers would run for every credential plugin that we start.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

import grpc
from aetcd import rpc  # type: ignore[import-untyped]

from windvane.operators.calico.access import Endpoint, Tls
from windvane.operators.calico.records import (
    Change,
    Compacted,
    Entry,
    EtcdError,
    Forbidden,
    Swap,
    TokenRefused,
    Unavailable,
)

DEADLINE = 10

_OPTIONS = (
    ("grpc.max_receive_message_length", -1),  # pages are bounded by their number of keys
    ("grpc.use_local_subchannel_pool", 1),  # or a new channel would inherit the old one's connection and back-off
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),  # a repeat that gRPC made by itself would not pass the fence
    ("grpc.service_config_disable_resolution", 1),
    # A quiet watch cannot tell a dead connection by itself. etcd tolerates a ping every 5 s.
    ("grpc.keepalive_time_ms", 15_000),
    ("grpc.keepalive_timeout_ms", DEADLINE * 1000),
    ("grpc.http2.ping_timeout_ms", DEADLINE * 1000),
    ("grpc.http2.max_pings_without_data", 0),
)
_UNAVAILABLE = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)
# Their codes differ between releases, and another member may well answer.
_THIS_MEMBER = ("rpc not supported for learner", "too many requests")
_KEY_TYPES = " (TLS could not be agreed: etcd's certificate needs an RSA, P-256 or P-384 key, and TLS_* must suit it)"
_STALE_TOKEN = ("invalid auth token", "user name is empty", "revision of auth store is old", "revision in header")

Batch = tuple[int, Sequence[Entry]]


class Wire:
    """The calls that the operator needs, each tried once. All raise `EtcdError`."""

    def __init__(self, endpoint: Endpoint, tls: Tls | None) -> None:
        self.endpoint = endpoint
        self.token: str | None = None  # "" once the member has said that it wants none
        self.signing_in = asyncio.Lock()
        self.users = 0
        target = f"dns:///{endpoint.address}"
        if tls is None:
            self._channel = grpc.aio.insecure_channel(target, _OPTIONS)
        else:
            credentials = grpc.ssl_channel_credentials(tls.ca, tls.key, tls.cert)
            self._channel = grpc.aio.secure_channel(target, credentials, _OPTIONS)
        self._channel.get_state(try_to_connect=True)
        self._kv = rpc.KVStub(self._channel)
        self._has_connected = False
        self._orders_progress: bool | None = None

    @property
    def dropped(self) -> bool:
        """Whether the next call would have to connect again."""
        return self._has_connected and self._channel.get_state() != grpc.ChannelConnectivity.READY

    async def connect(self) -> None:
        """Waits until a call would leave, or fail, at once."""
        waiting = (grpc.ChannelConnectivity.IDLE, grpc.ChannelConnectivity.CONNECTING)
        try:
            async with asyncio.timeout(DEADLINE):
                # Polled: a cancelled wait_for_state_change() stays behind in gRPC, and holds up the process's exit.
                while self._channel.get_state(try_to_connect=True) in waiting:
                    await asyncio.sleep(0.005)
        except TimeoutError:
            raise Unavailable(f"etcd at {self.endpoint}: no connection within {DEADLINE} s") from None
        self._has_connected = True

    async def close(self) -> None:
        await self._channel.close(None)

    async def authenticate(self, name: str, password: str) -> None:
        request = rpc.AuthenticateRequest(name=name, password=password)
        try:
            self.token = (await rpc.AuthStub(self._channel).Authenticate(request, timeout=DEADLINE)).token
        except grpc.aio.AioRpcError as error:
            if error.code() != grpc.StatusCode.FAILED_PRECONDITION:  # which says that authentication is off
                raise self._explain(error, f"sign in as {name!r}") from None
            self.token = ""

    async def get(self, keys: Sequence[str]) -> Batch:
        """The current revision, and those of `keys` that exist."""
        reads = [rpc.RequestOp(request_range=rpc.RangeRequest(key=_bytes(key))) for key in keys]
        reply = await self._call(self._kv.Txn, rpc.TxnRequest(success=reads), f"read {_some(keys)}")
        return reply.header.revision, [_entry(kv) for each in reply.responses for kv in each.response_range.kvs]

    async def page(self, prefix: str, after: str | None, revision: int, limit: int) -> tuple[Batch, bool]:
        """The keys under `prefix` that follow `after`, at `revision` (0 is now), and whether there are more."""
        start = _bytes(prefix) if after is None else _bytes(after) + b"\0"
        request = rpc.RangeRequest(key=start, range_end=_end(prefix), revision=revision, limit=limit)
        reply = await self._call(self._kv.Range, request, f"list {prefix}")
        return (revision or reply.header.revision, [_entry(kv) for kv in reply.kvs]), reply.more

    async def overtaken(self, prefix: str, after: int) -> list[str]:
        if self._orders_progress is None:
            try:
                status = await self._call(
                    rpc.MaintenanceStub(self._channel).Status, rpc.StatusRequest(), "ask its version"
                )
                version = tuple(map(int, re.findall(r"\d+", status.version)[:3]))
                self._orders_progress = version >= (3, 5, 8) or (3, 4, 25) <= version < (3, 5)
            except Forbidden:  # only later releases keep their status from some users
                self._orders_progress = True
        if self._orders_progress:
            return []
        request = rpc.RangeRequest(
            key=_bytes(prefix), range_end=_end(prefix), keys_only=True, min_mod_revision=after + 1
        )
        return [_entry(kv).key for kv in (await self._call(self._kv.Range, request, f"list {prefix}")).kvs]

    async def commit(self, changes: Sequence[Change]) -> bool:
        request = rpc.TxnRequest()
        for change in changes:
            key = _bytes(change.key)
            if change.revision:
                request.compare.add(key=key, target=rpc.Compare.MOD, mod_revision=change.revision)
            else:
                request.compare.add(key=key, target=rpc.Compare.VERSION, version=0)
            if change.value is None:
                request.success.add(request_delete_range=rpc.DeleteRangeRequest(key=key))
            else:
                request.success.add(request_put=rpc.PutRequest(key=key, value=change.value))
        reply = await self._call(self._kv.Txn, request, f"write {_some([each.key for each in changes])}")
        return bool(reply.succeeded)

    async def swap(self, key: str, version: int, value: bytes) -> Swap:
        request = rpc.TxnRequest()
        request.compare.add(key=_bytes(key), target=rpc.Compare.VERSION, version=version)
        request.success.add(request_put=rpc.PutRequest(key=_bytes(key), value=value))
        request.failure.add(request_range=rpc.RangeRequest(key=_bytes(key)))
        reply = await self._call(self._kv.Txn, request, f"write {key}")
        if reply.succeeded:
            return Swap(True, version + 1, reply.header.revision)
        found = reply.responses[0].response_range.kvs
        return Swap(False, found[0].version if found else 0, reply.header.revision)

    async def compact(self, revision: int) -> None:
        await self._call(self._kv.Compact, rpc.CompactionRequest(revision=revision), f"compact to {revision}")

    async def watch(self, prefix: str, after: int, nudge: asyncio.Event) -> AsyncGenerator[Batch, None]:
        """Yields the revision reached and the changes up to it, for ever. Setting `nudge` asks for a batch now."""
        doing = f"watch {prefix}"
        start = rpc.WatchCreateRequest(key=_bytes(prefix), range_end=_end(prefix), start_revision=after + 1)
        call = rpc.WatchStub(self._channel).Watch(metadata=self._metadata())

        async def ask() -> None:
            try:
                await call.write(rpc.WatchRequest(create_request=start))
                while await nudge.wait():
                    nudge.clear()
                    await call.write(rpc.WatchRequest(progress_request=rpc.WatchProgressRequest()))
            except (grpc.aio.AioRpcError, asyncio.InvalidStateError):
                return  # the stream has ended, and the reader below reports why

        asking = asyncio.create_task(ask())
        try:
            while (reply := await call.read()) is not grpc.aio.EOF:
                if reply.canceled or reply.compact_revision:
                    reason = reply.cancel_reason or "its history has been compacted"
                    raise EtcdError(f"etcd at {self.endpoint}: cannot {doing}: {reason}")
                if reply.events:
                    entries = [_entry(event.kv, deleted=event.type == rpc.Event.DELETE) for event in reply.events]
                    yield entries[-1].revision, entries
                elif not reply.created:
                    yield reply.header.revision, ()
            raise Unavailable(f"etcd at {self.endpoint}: cannot {doing}: the member closed the stream")
        except grpc.aio.AioRpcError as error:
            raise self._explain(error, doing) from None
        finally:
            asking.cancel()
            call.cancel()

    async def _call(self, method: Callable[..., Awaitable[Any]], request: object, doing: str) -> Any:
        try:
            return await method(request, timeout=DEADLINE, metadata=self._metadata())
        except grpc.aio.AioRpcError as error:
            raise self._explain(error, doing) from None

    def _metadata(self) -> Iterable[tuple[str, str]]:
        # With "hasleader", a member that is cut off from its cluster refuses at once instead of going quiet.
        return (("hasleader", "true"), ("token", self.token)) if self.token else (("hasleader", "true"),)

    def _explain(self, error: grpc.aio.AioRpcError, doing: str) -> EtcdError:
        details = " ".join((error.details() or error.code().name).split())
        kind = EtcdError
        # A stale token and a compacted revision share their codes with other faults: only etcd's fixed words differ.
        if error.code() == grpc.StatusCode.UNAUTHENTICATED or any(text in details for text in _STALE_TOKEN):
            kind = TokenRefused
        elif error.code() in _UNAVAILABLE or any(text in details for text in _THIS_MEMBER):
            kind = Unavailable
            details += _KEY_TYPES if "HANDSHAKE_FAILURE" in details else ""
        elif error.code() == grpc.StatusCode.PERMISSION_DENIED:
            kind = Forbidden
        elif "has been compacted" in details:
            kind = Compacted
        return kind(f"etcd at {self.endpoint}: cannot {doing}: {details}")


def _bytes(key: str) -> bytes:
    return key.encode("utf-8", "surrogateescape")


def _end(prefix: str) -> bytes:
    start = _bytes(prefix)
    return start[:-1] + bytes([start[-1] + 1])


def _entry(kv: Any, *, deleted: bool = False) -> Entry:
    return Entry(kv.key.decode("utf-8", "surrogateescape"), None if deleted else kv.value, kv.mod_revision)


def _some(keys: Sequence[str]) -> str:
    return keys[0] if len(keys) == 1 else f"{keys[0]} and {len(keys) - 1} more"
