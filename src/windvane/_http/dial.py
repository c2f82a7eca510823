"""Opening a connection to a server: directly, or through an HTTP, HTTPS or SOCKS5 proxy."""

import asyncio
import os
import re
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from ipaddress import ip_address
from typing import cast

from windvane._http.endpoint import Endpoint
from windvane._http.headers import basic, header
from windvane._http.tls import client_context
from windvane._http.wire import Wire

# Not the loop's default executor, which the program's own blocking work can fill.
_resolvers = ThreadPoolExecutor(8, thread_name_prefix="resolver")

_SOCKS_REFUSALS = {
    2: "its rules forbid the connection",
    3: "the network is unreachable",
    4: "the host is unreachable",
    5: "the connection was refused",
}


class Dialer:
    """Opens connections to one server. A request is `METHOD {prefix}/path HTTP/1.1`, `headers`, then its own."""

    def __init__(self, server: Endpoint, proxy: Endpoint | None, server_name: str | None = None) -> None:
        self.server = server
        self._proxy = proxy
        self._server_name = server_name or server.host.partition("%")[0].removesuffix(".")
        self._login = b""
        if proxy is not None and proxy.login is not None:
            self._login = header("Proxy-Authorization", basic(*proxy.login), "the proxy's password")
        # Plain HTTP is handed to an HTTP proxy request by request; all else goes through a tunnel.
        self._forwarded = proxy is not None and proxy.scheme.startswith("http") and server.scheme == "http"
        self.prefix = server.origin if self._forwarded else ""
        self.headers = header("Host", server.authority, "the server") + (self._login if self._forwarded else b"")

    def __str__(self) -> str:
        return self.server.origin + (f" through the proxy {self._proxy.origin}" if self._proxy else "")

    async def open(self, tls: ssl.SSLContext | None, timeout: float) -> Wire:
        """Raises `OSError`. `tls` is None for a plain HTTP server."""
        deadline = asyncio.timeout(timeout)
        try:
            async with deadline:
                return await self._open(tls)
        except TimeoutError:
            if deadline.expired():
                raise TimeoutError(f"no connection within {timeout:.3g} s") from None
            raise

    async def _open(self, tls: ssl.SSLContext | None) -> Wire:
        loop, proxy = asyncio.get_running_loop(), self._proxy
        if proxy is None:
            sock = await _connect(self.server)
            name = self._server_name if tls else None
            return (await loop.create_connection(Wire, sock=sock, ssl=tls, server_hostname=name))[1]
        secure = proxy.scheme == "https"
        transport, talk = await loop.create_connection(
            _Handshake,
            sock=await _connect(proxy),
            ssl=(tls or self._system_tls) if secure else None,
            server_hostname=proxy.host if secure else None,
        )
        try:
            if proxy.scheme.startswith("socks"):
                await _socks(talk, self.server, proxy.login)
            elif not self._forwarded:
                await _tunnel(talk, self.server, self._login)
            if tls is not None:
                inner = await loop.start_tls(transport, talk, tls, server_hostname=self._server_name)
                transport = inner or transport
            if transport.is_closing():
                raise ConnectionResetError("the proxy closed the connection")
        except BaseException:
            transport.abort()
            raise
        wire = Wire()
        transport.set_protocol(wire)
        wire.connection_made(transport)
        return wire

    @cached_property
    def _system_tls(self) -> ssl.SSLContext:
        return client_context()


def explain(fault: OSError) -> str:
    """A network fault in a few words."""
    if isinstance(fault, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {fault.verify_message}"
    if isinstance(fault, ssl.SSLError):
        return "TLS failed: " + (getattr(fault, "reason", None) or "closed early").lower().replace("_", " ")
    if isinstance(fault, socket.gaierror):
        return f"the name does not resolve: {fault.strerror}"
    return os.strerror(fault.errno).lower() if fault.errno else str(fault) or "the connection was cut"


async def _connect(to: Endpoint) -> socket.socket:
    import aiohappyeyeballs

    resolve = partial(socket.getaddrinfo, to.host, to.port, type=socket.SOCK_STREAM)
    try:  # an address needs no resolver, and so no thread
        found = resolve(flags=socket.AI_NUMERICHOST)
    except socket.gaierror:
        found = await asyncio.get_running_loop().run_in_executor(_resolvers, resolve)
    # Of several addresses, one that swallows packets must not use up the whole timeout.
    sock = await aiohappyeyeballs.start_connection(found, happy_eyeballs_delay=0.25)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):  # keeps a quiet watch in the tables of NATs and load balancers
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30)
    return sock


class _Handshake(asyncio.Protocol):
    """The few words with a proxy before the connection is the server's."""

    def __init__(self) -> None:
        self.reader = asyncio.StreamReader()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.write = cast(asyncio.Transport, transport).write
        self.reader.set_transport(transport)

    def data_received(self, data: bytes) -> None:
        self.reader.feed_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.reader.feed_eof()

    async def read(self, until: int | bytes) -> bytes:
        try:
            return await (self.reader.readexactly(until) if isinstance(until, int) else self.reader.readuntil(until))
        except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            raise ConnectionError("the proxy gave no proper answer") from None


async def _tunnel(talk: _Handshake, server: Endpoint, login: bytes) -> None:
    talk.write(f"CONNECT {server.address} HTTP/1.1\r\nHost: {server.address}\r\n".encode() + login + b"\r\n")
    answer = re.match(rb"HTTP/1\.[01] (\d{3}[ -~]{0,80})", await talk.read(b"\r\n\r\n"))
    if answer is None or not answer[1].startswith(b"2"):
        raise ConnectionError(f"the proxy answered {answer[1].decode() if answer else 'with something not HTTP'}")


async def _socks(talk: _Handshake, server: Endpoint, login: tuple[str, str] | None) -> None:
    """RFC 1928 and 1929. As with kubectl, the proxy resolves the name."""

    def counted(text: str) -> bytes:
        data = text.encode(errors="replace")
        if len(data) > 255:
            raise ConnectionError("SOCKS5 takes no name or password longer than 255 bytes")
        return bytes([len(data)]) + data

    talk.write(b"\x05\x02\x00\x02" if login else b"\x05\x01\x00")
    method = await talk.read(2)
    if method == b"\x05\x02" and login:
        talk.write(b"\x01" + counted(login[0]) + counted(login[1]))
        if (await talk.read(2))[1]:
            raise ConnectionError("the proxy refused its user name and password")
    elif method != b"\x05\x00":
        raise ConnectionError("the proxy wants other credentials" if method[0] == 5 else "the proxy is not SOCKS5")
    try:
        address = ip_address(server.host)
        target = (b"\x01" if address.version == 4 else b"\x04") + address.packed
    except ValueError:
        target = b"\x03" + counted(server.host)
    talk.write(b"\x05\x01\x00" + target + server.port.to_bytes(2))
    _, refusal, _, form = await talk.read(4)
    if refusal:
        raise ConnectionError(f"the proxy says that {_SOCKS_REFUSALS.get(refusal, f'it failed (code {refusal})')}")
    await talk.read(2 + (4 if form == 1 else 16 if form == 4 else (await talk.read(1))[0]))
