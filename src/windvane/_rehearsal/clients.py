"""Raw JSON to an API server, and to the etcd under a local one."""

import asyncio
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Mapping
from typing import Any
from urllib.parse import urlencode

import msgspec

from windvane._client.transport import MAX_LIST, Transport
from windvane._config.connection import Connection
from windvane._local.admin import Json, RawClient, media_type
from windvane._model.surrogates import mended
from windvane._rehearsal.objects import Target

_OPERATIONS, _BYTES = 128, 1 << 20  # etcd's limits on a transaction are 128 and 1.5 MiB
_ELSEWHERE = {
    "services": "services/specs",
    "endpoints": "services/endpoints",
    "nodes": "minions",
    "replicationcontrollers": "controllers",
    "ingresses.networking.k8s.io": "ingress",
}


class Client(RawClient):
    """Whoever it writes as, `user_agent` is its field manager."""

    def __init__(self, connection: Connection, user_agent: str = "windvane") -> None:
        super().__init__()
        self.transport = Transport(connection, user_agent=user_agent)

    async def request(self, method: str, path: str, body: object = None, content_type: str | None = None) -> Any:
        data, media = None if body is None else msgspec.json.encode(body), content_type or media_type(method, body)
        answer = await self.transport.request(method, path, body=data, content_type=media, limit=MAX_LIST)
        return msgspec.json.decode(mended(answer))

    async def pages(self, target: Target, kind: str, selectors: Mapping[str, str] = {}) -> AsyncIterator[list[Json]]:
        query = {**selectors, "limit": "250"}
        while True:
            page = await self.request("GET", f"{target.path}?{urlencode(query)}")
            yield [{"apiVersion": target.api_version, "kind": kind, **each} for each in page["items"] or ()]
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    async def aclose(self) -> None:
        await self.transport.close()


class Store:
    """etcd, through its JSON gateway. What is put here keeps its uid and status, as nothing sent to the API would."""

    def __init__(self, url: str) -> None:
        self._client = Client(Connection(url))

    async def revisions(self, prefix: str) -> dict[str, str]:
        found = await self._client.request("POST", "/v3/kv/range", _under(prefix) | {"keys_only": True})
        return {b64decode(each["key"]).decode(): each["mod_revision"] for each in found.get("kvs", ())}

    async def values(self, prefix: str, since: int = 0) -> tuple[int, int, dict[str, bytes]]:
        """The revision now, the number of keys, and the values that have changed after the revision `since`."""
        found = await self._client.request("POST", "/v3/kv/range", _under(prefix) | {"min_mod_revision": since + 1})
        values = {b64decode(each["key"]).decode(): b64decode(each.get("value", "")) for each in found.get("kvs", ())}
        return int(found["header"]["revision"]), int(found.get("count", 0)), values

    async def revision(self) -> int:
        return int((await self._client.request("POST", "/v3/kv/range", {"key": _text("/")}))["header"]["revision"])

    async def write(self, values: Mapping[str, bytes | None]) -> None:
        """None deletes a key."""
        batches: list[list[Json]] = []
        size = _BYTES
        for key, value in values.items():
            if size + len(value or b"") >= _BYTES or len(batches[-1]) == _OPERATIONS:
                batches.append([])
                size = 0
            size += len(value or b"")
            put = {} if value is None else {"value": b64encode(value).decode()}
            batches[-1].append({"request_put" if put else "request_delete_range": {"key": _text(key), **put}})
        await asyncio.gather(*(self._client.request("POST", "/v3/kv/txn", {"success": each}) for each in batches))

    async def aclose(self) -> None:
        await self._client.aclose()


def folder_of(target: Target, *, custom: bool) -> str:
    """Where the API server keeps a resource's objects."""
    grouped = custom or target.group in ("apiextensions.k8s.io", "apiregistration.k8s.io")
    folder = f"{target.group}/{target.plural}" if grouped else _ELSEWHERE.get(target.resource, target.plural)
    return f"/registry/{folder}/"


def type_of(value: bytes) -> tuple[str, str] | None:
    """The apiVersion and kind of a stored object. In protobuf they come first, as two short strings."""
    if value.startswith(b"{"):
        stored = msgspec.json.decode(mended(value))
        return stored["apiVersion"], stored["kind"]
    if not value.startswith(b"k8s\0"):
        return None
    end = 8 + value[7]
    return value[8:end].decode(), value[end + 2 : end + 2 + value[end + 1]].decode()


def _text(key: str) -> str:
    return b64encode(key.encode()).decode()


def _under(prefix: str) -> Json:
    return {"key": _text(prefix), "range_end": _text(prefix[:-1] + chr(ord(prefix[-1]) + 1))}
