"""Requests and streams to one API server: credentials, rate limit, fence, retries and typed errors.

Three kinds of request never wait for one another: lease renewals (`urgent`), those of a webhook that is deciding, and
all the rest. Every answer is bounded, and only the API server's own refusal can mean "absent" or "changed".
"""

import asyncio
import os
import ssl
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping, MutableMapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode, urljoin, urlsplit

from windvane._base.backoff import backoff
from windvane._base.errors import ApiError, Error, GatewayRefusal, Unreachable
from windvane._base.once import LogOnce
from windvane._base.run import Fence, admitting, filling_cache
from windvane._base.timeouts import Timeouts
from windvane._client.status import error_from_status, is_status, log, log_warnings, parse_retry_after
from windvane._config.auth import Credentials
from windvane._config.connection import Connection, user_of
from windvane._http.dial import Dialer, explain
from windvane._http.endpoint import parse_proxy, parse_server
from windvane._http.headers import header
from windvane._http.pool import Pool
from windvane._http.proxy import proxy_from_env
from windvane._http.ratelimit import RateLimiter
from windvane._http.slots import Slots
from windvane._http.wire import MAX_BODY, Lines, Malformed, TooLarge, Wire
from windvane._model.surrogates import mended

if TYPE_CHECKING:
    from windvane._http.websocket import Socket

MAX_OBJECT = 20 << 20  # the server takes 3 MiB, and may escape each byte as six
MAX_LIST = MAX_BODY  # from a server that does not page
BATCH = 64  # objects that are decoded in one step of the event loop

_LEAST_BATCH = 4
_MAX_IN_FLIGHT = 64
_CACHE_LISTS = 64
_WATCH_DIALS = 8  # hundreds of TLS handshakes at once would make one long step of the event loop
_MAX_REDIRECTS = 5
_FAULT_ATTEMPTS = 3
_THROTTLED_ATTEMPTS = 10
_LONGEST_WAIT = 60  # a longer Retry-After is left to the caller, who can read it from the error
_ABOUT_THE_OBJECT = (403, 404, 409, 410)  # callers conclude from these what exists, or at which version
_FOR_EVER = 1e8
_DEFAULT_TIMEOUTS = Timeouts()


class _Unusable(ApiError):
    """The server answered, but not with HTTP or not within the limits."""


class Oversize(_Unusable):
    """The answer is larger than its limit."""


class Transport:
    """Talks to one API server. Making one does no I/O and needs no event loop.

    A `qps` of 0 means no rate limit. Transports that are given the same `counters` share one for each host.
    """

    def __init__(
        self,
        connection: Connection,
        *,
        qps: float = 0,
        burst: int = 0,
        user_agent: str = "windvane",
        timeouts: Timeouts = _DEFAULT_TIMEOUTS,
        counters: MutableMapping[str, Counter[tuple[str, int]]] | None = None,
    ) -> None:
        self.connection = connection
        self.timeouts = timeouts
        self.verbatim = False
        """Whether errors keep the values that a refusal quotes. It is for a test's own requests."""
        server = parse_server(connection.server)
        self.host = server.authority
        self.attempts = ({} if counters is None else counters).setdefault(self.host, Counter())
        """By method and status, which is 0 if none came."""
        proxy = parse_proxy(connection.proxy) if connection.proxy else proxy_from_env(server, os.environ)
        self._dialer = Dialer(server, proxy, connection.server_name)
        self._headers = (
            self._dialer.headers
            + header("User-Agent", user_agent, "the user agent")
            + user_of(connection).impersonation
        )
        self._gzip = "Accept-Encoding: gzip\r\n" if connection.compress else ""
        self._credentials = Credentials(connection, timeouts, self._drop_pooled)
        self._limiter = RateLimiter(qps, burst or int(qps)) if qps > 0 else None
        self._slots = Slots(_MAX_IN_FLIGHT)
        self._watch_dials = asyncio.Semaphore(_WATCH_DIALS)
        self._cache_slots = Slots(_CACHE_LISTS)
        # A webhook's write may itself be waiting for a webhook, which reads.
        self._webhook_reads = Slots(_MAX_IN_FLIGHT)
        self._webhook_writes = Slots(_MAX_IN_FLIGHT)
        self._pool, self._urgent_pool = Pool(), Pool()
        self._busy: set[Wire] = set()
        self._warnings = LogOnce(log)
        self.closed = False

    async def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: bytes | None = None,
        content_type: str = "application/json",
        accept: str = "application/json",
        fence: Fence | None = None,
        timeout: float | None = None,
        urgent: bool = False,
        retry: bool = True,
        limit: int = 0,
    ) -> bytes:
        """Returns the body of a successful answer, or raises `ApiError`. `path` is already percent-encoded.

        `timeout` is for each attempt. `fence` is awaited last of all before each attempt, which then leaves without
        yielding to the event loop. An `urgent` request has connections of its own and waits for no other request.
        Without `retry`, only a 401 is tried again, and only with other credentials. The answer is one object of
        at most `MAX_OBJECT` bytes, whose text is made decodable, unless `limit` gives the size of some other answer.
        """
        target = self._target(path, query)
        if body is not None:
            described = f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n"
        else:
            body, described = b"", "" if method == "GET" else "Content-Length: 0\r\n"
        rest = f"Accept: {accept}\r\n{self._gzip}{described}\r\n".encode() + body
        pool = self._urgent_pool if urgent else self._pool
        timeout = self.timeouts.request if timeout is None else timeout
        slots, attempt = None if urgent else self._slots_for(method), 0
        while True:
            attempt += 1
            try:
                if self._limiter is not None and not urgent:
                    await self._pace()
                if slots is not None and not slots.take():
                    await slots.wait()
                try:
                    _, answer = await self._ask(method, path, target, rest, pool, fence, timeout, limit or MAX_OBJECT)
                finally:
                    if slots is not None:
                        slots.release()
                return answer if limit or accept == "*/*" else mended(answer)
            except _Fenced as stopped:
                raise stopped.error from stopped.error.__cause__
            except ApiError as error:
                pause = _pause(method, error, attempt) if retry and not self.closed else None
                if pause is None:
                    raise
            await asyncio.sleep(pause)

    @asynccontextmanager
    async def stream(
        self, path: str, *, query: Mapping[str, str], accept: str = "application/json"
    ) -> AsyncIterator[AsyncIterator[list[bytes]]]:
        """Opens a long GET on a connection of its own, and gives its body as whole lines, a batch in each step.

        Entering raises as `request` does without `retry`. The batches end when the server ends them or has been silent
        for `Timeouts.watch_idle`; a cut raises `Unreachable`. With `accept="*/*"` it is text such as a log: it comes
        in pieces as they arrive, and may be silent for any time.
        """
        rest = f"Accept: {accept}\r\n\r\n".encode()
        wire, _ = await self._ask("GET", path, self._target(path, query), rest, None, None, self.timeouts.request)
        self._busy.add(wire)
        try:
            idle, cut = (_FOR_EVER, _uncut) if accept == "*/*" else (self.timeouts.watch_idle, Lines(MAX_OBJECT).feed)
            yield _Batches(wire, f"GET {path}", idle, self._drop_pooled, cut)
        finally:
            self._busy.discard(wire)
            wire.close()

    @asynccontextmanager
    async def websocket(
        self, path: str, *, query: str, protocols: Sequence[str], fence: Fence | None = None
    ) -> AsyncIterator["Socket"]:
        """Opens a WebSocket on a connection of its own. `query` is already encoded, and no error quotes it.

        Entering raises as `request` does without `retry`. `fence` is awaited once the connection is open.
        """
        from windvane._http.websocket import Refused, upgrade  # aiohttp is slow to import

        url = f"{self._dialer.server.origin}{self._target(path, None)}?{query}"
        credentials, timeouts, renewed = self._credentials, self.timeouts, False
        while True:
            async with AsyncExitStack() as stack:
                await self._pace()
                identity = credentials.fresh() or await credentials.renew()
                try:
                    wire = await self._dialer.open(identity.tls, timeouts.connect)
                except OSError as fault:
                    raise self._failed("GET", path, fault, False) from fault
                self._busy.add(wire)
                stack.callback(self._busy.discard, wire)
                stack.callback(wire.close)
                if fence is not None:
                    await fence()
                if self.closed:
                    raise Unreachable(f"GET {path}: the client is closed", sent=False)
                headers, forwarded = self._headers + identity.authorization, bool(self._dialer.prefix)
                try:
                    socket = await stack.enter_async_context(
                        upgrade(wire.release(), url, headers, protocols, timeouts.request, forwarded=forwarded)
                    )
                except OSError as fault:
                    raise self._failed("GET", path, fault, True) from None
                except Refused as no:
                    self.attempts["GET", no.status] += 1
                    if no.status != 401 or renewed or not await credentials.replace(identity):
                        raise _refusal(f"GET {path}", no.status, no.headers, no.body, b"", True) from None
                    renewed = True
                    continue
                self.attempts["GET", 101] += 1
                yield socket
                return

    async def close(self) -> None:
        """Closes every connection. Requests under way, and any made later, raise `Unreachable`."""
        self.closed = True
        self._drop_pooled()
        for wire in self._busy:
            wire.close()
        await self._credentials.close()
        await asyncio.sleep(0)  # the loop closes the sockets in its next step

    async def _pace(self) -> None:
        if self._limiter is not None and not admitting.get():
            await self._limiter.wait()

    def _slots_for(self, method: str) -> Slots:
        if admitting.get():
            return self._webhook_reads if method == "GET" else self._webhook_writes
        return self._cache_slots if filling_cache.get() else self._slots

    def _target(self, path: str, query: Mapping[str, str] | None) -> str:
        if not (path.startswith("/") and path.isascii() and path.isprintable()) or " " in path:
            raise Error(f"{path!r} is not a percent-encoded path that starts with a slash")
        target = self._dialer.server.path + path
        return f"{target}{'&' if '?' in path else '?'}{_encoded(*query.items())}" if query else target

    def _drop_pooled(self) -> None:
        self._pool.drop()
        self._urgent_pool.drop()

    async def _ask(
        self,
        method: str,
        path: str,
        target: str,
        rest: bytes,
        pool: Pool | None,
        fence: Fence | None,
        timeout: float,
        limit: int = 0,
    ) -> tuple[Wire, bytes]:
        """One attempt, with its second try after a 401 and its redirects. Without a `pool` it opens a stream."""
        credentials, renewed, redirects = self._credentials, False, 0
        while True:
            if self.closed:
                raise Unreachable(f"{method} {path}: the client is closed", sent=False)
            identity = credentials.fresh() or await credentials.renew()
            line = f"{method} {self._dialer.prefix}{target} HTTP/1.1\r\n".encode()
            message = b"".join((line, self._headers, identity.authorization, rest))
            wire, body = await self._send(method, path, message, identity.tls, pool, fence, timeout, limit)
            status, headers = wire.status, wire.headers
            if b"warning" in headers:
                log_warnings(self._warnings, headers[b"warning"], _body(rest))
            if status == 200 or (200 < status < 300 and pool is not None):
                return wire, body
            if status == 401 and not renewed and await credentials.replace(identity):
                renewed = True
            elif b"location" in headers and (status in (307, 308) or (status in (301, 302, 303) and method == "GET")):
                redirects += 1
                target = self._follow(f"{method} {path}", target, status, headers[b"location"], redirects)
            else:
                verbatim = self.verbatim or (method == "GET" and path.endswith("/log"))  # that names only containers
                raise _refusal(f"{method} {path}", status, headers, body, _body(rest), verbatim)

    async def _send(
        self,
        method: str,
        path: str,
        message: bytes,
        tls: ssl.SSLContext | None,
        pool: Pool | None,
        fence: Fence | None,
        timeout: float,
        limit: int,
    ) -> tuple[Wire, bytes]:
        wire, epoch = (pool.take(), pool.epoch) if pool is not None else (None, 0)
        sent = False
        try:
            if wire is None:
                loop = asyncio.get_running_loop()
                async with self._watch_dials if pool is None else nullcontext():
                    began = loop.time()
                    wire = await self._dialer.open(tls, min(timeout, self.timeouts.connect))
                timeout -= loop.time() - began
            self._busy.add(wire)
            if fence is not None:
                try:
                    await fence()
                except (ApiError, OSError) as error:
                    raise _Fenced(error) from None
            if self.closed:
                wire.close()
            sent = wire.open
            body = await wire.exchange(message, timeout, stream=pool is None, limit=limit)
        except BaseException as fault:
            if wire is not None:
                wire.close()
            if isinstance(fault, OSError):
                raise self._failed(method, path, fault, sent) from fault
            if sent and pool is not None:  # given up by a caller with less patience: the others may be as dead
                pool.drop()
            raise
        finally:
            self._busy.discard(wire)
        if pool is not None:
            pool.give(wire, epoch)
        elif wire.status != 200:
            wire.close()
        self.attempts[method, wire.status] += 1
        return wire, body

    def _failed(self, method: str, path: str, fault: OSError, sent: bool) -> ApiError:
        self.attempts[method, 0] += 1
        if self.closed:
            return Unreachable(f"{method} {path}: the client is closed", sent=sent)
        if isinstance(fault, Malformed):
            return (Oversize if isinstance(fault, TooLarge) else _Unusable)(f"{method} {path}: {fault}")
        # What took one connection has most likely taken its neighbours, and each would cost a timeout to find out.
        self._drop_pooled()
        if isinstance(fault, ssl.SSLError):
            self._credentials.invalidate()
        problem = "no answer from" if sent else "cannot reach"
        return Unreachable(f"{method} {path}: {problem} {self._dialer}: {explain(fault)}", sent=sent)

    def _follow(self, what: str, target: str, status: int, location: bytes, redirects: int) -> str:
        """The target of a redirect. Credentials go with it, so it must stay on this server."""
        origin = self._dialer.server.origin
        try:
            url = urlsplit(urljoin(origin + target, quote(location, safe="/%:@!$&'()*+,;=?#[]")))
            elsewhere = parse_server(f"{url.scheme}://{url.netloc}").origin
        except (ValueError, Error):
            elsewhere = "an invalid URL"
        if elsewhere != origin:
            raise ApiError(f"{what}: redirected to {elsewhere}, which is not the configured server", code=status)
        if redirects > _MAX_REDIRECTS:
            raise ApiError(f"{what}: redirected more than {_MAX_REDIRECTS} times", code=status)
        return (url.path or "/") + (f"?{url.query}" if url.query else "")


class _Fenced(Exception):
    """Carries a fence's own error past the handlers that would take it for the request's."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class _Batches:
    """The lines of a stream. Not a generator, which would need closing when its reader leaves early.

    A batch should take its reader as long as the rest of the loop took since the last one. Quick reconcilers then keep
    up with a burst, so that no backlog forms, and slow work cannot make a watch lag.
    """

    def __init__(
        self, wire: Wire, what: str, idle: float, on_silence: Callable[[], None], cut: Callable[[bytes], list[bytes]]
    ) -> None:
        self._wire = wire
        self._what = what
        self._idle = idle
        self._on_silence = on_silence
        self._cut = cut
        self._ready: list[bytes] = []
        self._given, self._given_at = 0, 0.0

    def __aiter__(self) -> "_Batches":
        return self

    async def __anext__(self) -> list[bytes]:
        asked = time.monotonic()
        if self._ready:
            await asyncio.sleep(0)
        try:
            while not self._ready and (data := await self._wire.read(self._idle)):
                self._ready = self._cut(data)
        except TimeoutError:
            self._on_silence()
        except Malformed as fault:
            raise _Unusable(f"{self._what}: {fault}") from None
        except OSError as fault:
            raise Unreachable(f"{self._what}: the stream broke off: {explain(fault)}", sent=True) from fault
        if not self._ready:
            raise StopAsyncIteration
        now = time.monotonic()
        if len(self._ready) <= _LEAST_BATCH:
            batch, self._ready = self._ready, []
        else:
            fair = int(self._given * (now - asked) / (asked - self._given_at + 1e-9))
            batch = self._ready[: min(max(fair, _LEAST_BATCH), BATCH)]
            del self._ready[: len(batch)]
        self._given, self._given_at = len(batch), now
        return batch


def _uncut(data: bytes) -> list[bytes]:
    return [data]


def _body(request: bytes) -> bytes:
    return request.partition(b"\r\n\r\n")[2]


def _refusal(
    what: str, status: int, headers: Mapping[bytes, bytes], body: bytes, sent: bytes, verbatim: bool
) -> ApiError:
    retry_after = parse_retry_after(headers.get(b"retry-after"))
    error = error_from_status(status, body, what=what, retry_after=retry_after, sent=sent, verbatim=verbatim)
    # For a group that it does not serve, the API server answers in plain text. Its Audit-Id is on every answer,
    # except in old releases such as 1.18, which are known by their Cache-Control.
    old_server = (headers.get(b"cache-control"), body) == (b"no-cache, private", b"404 page not found\n")
    if status not in _ABOUT_THE_OBJECT or b"audit-id" in headers or old_server or is_status(body):
        return error
    message = f"{error} (from a gateway, not from the API server)"
    return GatewayRefusal(message, code=502, retry_after=error.retry_after)


@lru_cache(maxsize=64)
def _encoded(*pairs: tuple[str, str]) -> str:
    """Remembered, as all of a controller's writes have the same query."""
    return urlencode(pairs, quote_via=quote)


def _pause(method: str, error: ApiError, attempt: int) -> float | None:
    """How long to wait before the next attempt, or None if there must be none."""
    code, asked = error.code, error.retry_after
    # After other 5xx a create may have been carried out, and with generateName a second would succeed too.
    if asked is not None and (code in (429, 503) or (code >= 500 and method != "POST")):
        attempts = _THROTTLED_ATTEMPTS if code == 429 else _FAULT_ATTEMPTS
        return asked if attempt < attempts and asked <= _LONGEST_WAIT else None
    if isinstance(error, Unreachable):
        # Without a network fault behind it the credentials failed, and a plugin is not run three times over.
        safe = error.__cause__ is not None and (method == "GET" or not error.sent)
    else:
        safe = code == 429 or (code in (500, 502, 503, 504) and method == "GET")
    return backoff(attempt, 0.1, 1) if safe and attempt < _FAULT_ATTEMPTS else None
