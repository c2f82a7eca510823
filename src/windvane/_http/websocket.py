"""aiohttp's WebSocket client, on a connection that our own dialer has opened."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

import aiohttp
from yarl import URL

from windvane._base.backoff import at_most
from windvane._http.wire import Malformed

_MAX_MESSAGE = 4 << 20
_MAX_REFUSAL = 1 << 20
_TO_CLOSE = 1.0


class Refused(Exception):
    """The server answered, and did not upgrade."""

    def __init__(self, status: int, headers: Mapping[bytes, bytes], body: bytes) -> None:
        self.status, self.headers, self.body = status, headers, body


class Socket:
    """Binary messages both ways. Every fault is an `OSError`."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket

    async def send(self, message: bytes) -> None:
        await self._socket.send_bytes(message)

    async def receive(self) -> bytes | None:
        """None once the server has closed it."""
        message = await self._socket.receive()
        if message.type is aiohttp.WSMsgType.ERROR:
            raise ConnectionError(f"the stream broke off: {message.data}")
        return message.data if message.type is aiohttp.WSMsgType.BINARY else None


class _Connected(aiohttp.BaseConnector):
    def __init__(self, transport: asyncio.Transport) -> None:
        super().__init__(force_close=True)
        self._transport = transport

    async def _create_connection(self, req: Any, traces: Any, timeout: Any) -> Any:
        if self._transport.is_closing():
            raise ConnectionResetError("the connection was closed")
        protocol = self._factory()
        self._transport.set_protocol(protocol)
        protocol.connection_made(self._transport)
        return protocol


async def _only_upgrades(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp would drop the body, which says why, and would follow a redirect."""
    response = await send(request)
    if response.status == 101:
        return response
    body = b""
    async with response:
        while len(body) < _MAX_REFUSAL and (data := await response.content.readany()):
            body += data
    raise Refused(response.status, {name.lower(): value for name, value in response.raw_headers}, body)


@contextlib.asynccontextmanager
async def upgrade(
    transport: asyncio.Transport, url: str, headers: bytes, protocols: Sequence[str], timeout: float, *, forwarded: bool
) -> AsyncIterator[Socket]:
    """Entering raises `Refused` or `OSError`. A `forwarded` request goes to an HTTP proxy, with its whole URL."""
    pairs = [
        (name, value) for line in headers.decode().split("\r\n") if line for name, _, value in [line.partition(": ")]
    ]
    try:
        async with aiohttp.ClientSession(connector=_Connected(transport), middlewares=[_only_upgrades]) as session:
            try:
                async with asyncio.timeout(timeout):
                    socket = await session.ws_connect(
                        address := URL(url, encoded=True),
                        headers=pairs,
                        protocols=protocols,
                        proxy=address.origin() if forwarded else None,
                        max_msg_size=_MAX_MESSAGE,
                    )
            except aiohttp.ClientError as error:  # its words may quote the URL, and so a command's arguments
                raise Malformed(f"the WebSocket handshake failed ({type(error).__name__})") from None
            try:
                yield Socket(socket)
            finally:
                await at_most(_TO_CLOSE, socket.close())
    finally:
        transport.abort()
