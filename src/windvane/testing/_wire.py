"""Just enough HTTP/1.1 for the relay, which must control each byte and each connection as no server library lets it."""

import asyncio
import http.client
import json
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import Any, final
from urllib.parse import parse_qsl

LAST_CHUNK = b"0\r\n\r\n"


@final
@dataclass(kw_only=True, eq=False)
class Request:
    """A request that reached the relay."""

    method: str
    path: str
    """As sent, without the query."""
    query: Mapping[str, str]
    headers: Mapping[str, str] = field(repr=False)
    """By lower-case name."""
    body: bytes = field(repr=False)
    time: float = field(default_factory=time.monotonic, repr=False)
    """When it arrived, by `time.monotonic`."""
    status: int | None = None
    """What the API server, or a fault in its place, answered. None until then."""
    open: bool = True
    """Whether it is still being answered."""

    @property
    def watch(self) -> bool:
        """Whether it opens a watch."""
        return self.query.get("watch", "false").lower() not in ("false", "0")

    def json(self) -> Any:
        """The body, decoded."""
        return json.loads(self.body)


async def read_head(reader: asyncio.StreamReader) -> tuple[bytes, list[str], dict[str, str]]:
    """The head as it came, the words of its first line, and its headers."""
    head = await reader.readuntil(b"\r\n\r\n")
    first, *lines = head[:-4].decode("latin-1").split("\r\n")
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    return head, first.split(" ", 2), headers


def is_chunked(headers: Mapping[str, str]) -> bool:
    return "chunked" in headers.get("transfer-encoding", "").lower()


async def read_body(reader: asyncio.StreamReader, headers: Mapping[str, str]) -> AsyncIterator[bytes]:
    """The body in pieces, without framing. Raises `EOFError` if it is cut short."""
    if is_chunked(headers):
        while size := int((await reader.readuntil(b"\r\n")).split(b";")[0], 16):
            yield (await reader.readexactly(size + 2))[:-2]
        while await reader.readuntil(b"\r\n") != b"\r\n":
            pass
    elif size := int(headers.get("content-length", 0)):
        yield await reader.readexactly(size)


async def read_request(reader: asyncio.StreamReader) -> tuple[Request, bytes]:
    """The next request, and the bytes that pass it on."""
    head, (method, target, _), headers = await read_head(reader)
    body = b"".join([piece async for piece in read_body(reader, headers)])
    path, _, query = target.partition("?")
    parameters = dict(parse_qsl(query, keep_blank_values=True))
    request = Request(method=method, path=path, query=parameters, headers=headers, body=body)
    return request, head + (chunk(body) + LAST_CHUNK if is_chunked(headers) else body)


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data) if data else b""


def response(status: int, body: bytes, headers: Mapping[str, str]) -> bytes:
    fields = {"Content-Length": str(len(body))} | {name.title(): value for name, value in headers.items()}
    lines = [f"HTTP/1.1 {status} {http.client.responses.get(status, 'Status')}"]
    lines += [f"{name}: {value}" for name, value in fields.items()]
    return "\r\n".join([*lines, "", ""]).encode("latin-1") + body


def failure(code: int) -> dict[str, object]:
    """The Status object that an API server sends with this code."""
    phrase = http.client.responses.get(code, "Unknown")
    reason = {410: "Expired", 422: "Invalid", 500: "InternalError", 504: "Timeout"}.get(code, phrase.replace(" ", ""))
    status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
    return {**status, "message": f"{phrase.lower()} (from the test relay)", "reason": reason, "code": code}


EXPIRED_EVENT = json.dumps({"type": "ERROR", "object": failure(410)}).encode() + b"\n"
