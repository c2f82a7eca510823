"""Opening a connection to a server: directly, or through an HTTP, HTTPS or SOCKS5 proxy."""

import asyncio
import os
import socket
import ssl
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

from windvane._base import threads
from windvane._http.endpoint import Endpoint
from windvane._http.headers import basic, header
from windvane._http.tls import client_context
from windvane._http.wire import Malformed, Wire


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
        self._forwarded = proxy is not None and not proxy.socks and server.scheme == "http"
        self.prefix = server.origin if self._forwarded else ""
        self.headers = header("Host", server.authority, "the server") + (self._login if self._forwarded else b"")

    def __str__(self) -> str:
        return self.server.origin + (f" through the proxy {self._proxy.origin}" if self._proxy else "")

    async def open(self, tls: ssl.SSLContext | None, timeout: float) -> Wire:
        """Raises `OSError`. `tls` is None for a plain HTTP server."""
        deadline = asyncio.timeout(timeout)
        try:
            async with deadline:
                return await self._open(tls, timeout)
        except TimeoutError:
            if deadline.expired():
                raise TimeoutError(f"no connection within {timeout:.3g} s") from None
            raise

    async def _open(self, tls: ssl.SSLContext | None, timeout: float) -> Wire:
        proxy = self._proxy
        if proxy is None or proxy.socks:
            sock = await (_connect(self.server) if proxy is None else _socks(proxy, self.server, timeout))
            return await _wire(sock, tls, self._server_name)
        to_proxy = (tls or self._system_tls) if proxy.scheme == "https" else None
        wire = await _wire(await _connect(proxy), to_proxy, proxy.host)
        if tls is None:
            return wire
        try:
            address = self.server.address
            request = f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n".encode() + self._login + b"\r\n"
            await wire.exchange(request, timeout, stream=True)
            if wire.status >= 300:
                raise ConnectionError(f"the proxy answered {wire.status}")
            return await wire.start_tls(tls, self._server_name)
        except BaseException as fault:
            wire.close()
            if isinstance(fault, Malformed):  # the server has not been reached, so this is not its answer
                raise ConnectionError("the proxy gave no proper answer") from None
            if isinstance(fault, TypeError) and fault.__context__:  # before 3.11.8, asyncio trips on TLS within TLS
                raise fault.__context__ from None
            raise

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
        found = await threads.blocking(resolve)
    # Of several addresses, one that swallows packets must not use up the whole timeout.
    sock = await aiohappyeyeballs.start_connection(found, happy_eyeballs_delay=0.25)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # Keeps a quiet stream in the tables of NATs and load balancers. The second name is that of macOS.
    if idle := getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE", None):
        sock.setsockopt(socket.IPPROTO_TCP, idle, 30)
    return sock


async def _wire(sock: socket.socket, tls: ssl.SSLContext | None, name: str) -> Wire:
    loop = asyncio.get_running_loop()
    return (await loop.create_connection(Wire, sock=sock, ssl=tls, server_hostname=name if tls else None))[1]


async def _socks(proxy: Endpoint, server: Endpoint, timeout: float) -> socket.socket:
    """The proxy resolves the server's name."""
    from python_socks import ProxyError, ProxyType
    from python_socks.async_.asyncio import Proxy

    name, password = map(_Utf8, proxy.login) if proxy.login else (None, None)
    dial: Any = SimpleNamespace(connect=lambda **_: _connect(proxy))
    client = Proxy(ProxyType.SOCKS5, proxy.host, proxy.port, name, password, rdns=True, forward=dial)
    try:
        return await client.connect(server.host, server.port, timeout)
    except ProxyError as error:
        raise ConnectionError(f"the proxy refused: {error}") from None


class _Utf8(str):
    """A SOCKS name or password, which may be empty or not ASCII. python-socks would leave out or refuse those."""

    def encode(self, *_: object, **__: object) -> bytes:
        return super().encode()

    def __len__(self) -> int:
        return len(self.encode())

    def __bool__(self) -> bool:
        return True
