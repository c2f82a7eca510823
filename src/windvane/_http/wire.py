"""One HTTP/1.1 connection: bytes out, a parsed and bounded answer in.

llhttp (through httptools) does the parsing. We write the request ourselves so that it leaves in the very step of the
event loop in which its caller decided to send it, which a general HTTP client does not promise.

The parser's callbacks only buffer. A compressed or streamed body is taken from the buffer by its reader, a slice in
each step of the loop, and the socket is not read while the reader is behind.
"""

import asyncio
import contextvars
import io
import ssl
import zlib
from typing import cast

import httptools

MAX_HEADERS = 1 << 20
MAX_BODY = 64 << 20
MAX_ERROR = 4 << 20
_MAX_REPEATED = 64 << 10  # the values of one name, which are copied each time that another is joined to them
_BACKLOG = 1 << 20  # what may wait for the reader before we stop reading, and TCP slows the server
_SLICE = 256 << 10


class Malformed(OSError):
    """The answer is not HTTP, or is beyond a limit: asking again would bring the same."""


class TooLarge(Malformed):
    """The answer is beyond a limit."""


def _too_large(what: str, limit: int) -> Malformed:
    return TooLarge(f"{what} is larger than the limit of {limit / (1 << 20):g} MiB")


class Wire(asyncio.Protocol):
    """Carries one exchange at a time. Every fault is an `OSError`, and closes the connection."""

    def __init__(self) -> None:
        self.open = True
        self.status = 0
        """0 until the head of the answer has come."""
        self.headers: dict[bytes, bytes] = {}
        """Names are in lower case; the values of a repeated name are joined with commas."""
        self._loop = asyncio.get_running_loop()
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._transport: asyncio.Transport
        self._waiter: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._fault: OSError | None = None
        self._gzip: zlib._Decompress | None = None
        self._inflating = False  # zlib has more to give for the input that it already has
        self._body = bytearray()  # as it came, so still compressed
        self._limit = MAX_BODY
        self._head_size = 0
        self._complete = True
        self._streaming = False
        self._sliced = False  # the body is streamed or compressed
        self._received = False  # some of a sliced body
        self._paused = False
        self._allowed = self._due = self._timer_due = 0.0

    async def exchange(self, request: bytes, timeout: float, *, stream: bool = False, limit: int = 0) -> bytes:
        """Sends `request` before it first yields, and returns the body of the answer.

        With `stream`, an answer of 2xx returns nothing as soon as its head has come: `read` gives the body.
        Any other body may have `limit` bytes once inflated. An error's is left out if it is too large.
        """
        if not self.open:
            raise ConnectionResetError("the connection was closed")
        self.status = self._head_size = 0
        self.headers = {}
        self._gzip = None
        self._complete = self._sliced = self._received = False
        self._streaming = stream
        self._limit = limit if 0 < limit < MAX_BODY else MAX_BODY
        self._set_deadline(timeout)
        try:
            self._transport.write(request)
            while not self._complete and not self._sliced:
                await self._wait()
            if self._streaming:
                return b""
            if self._sliced:
                return await self._inflate()
            body = bytes(self._body)
            self._body.clear()
            return body
        except BaseException as fault:
            self.close()
            self._body.clear()
            if isinstance(fault, TooLarge) and self.status >= 300:
                return b""
            raise

    async def read(self, idle: float | None) -> bytes:
        """The next slice of the body, or nothing at its end. It never returns a slice without yielding first.

        Raises `TimeoutError` after `idle` seconds of silence or, without `idle`, at the deadline of the exchange.
        """
        while True:
            if self._body or self._inflating:
                await asyncio.sleep(0)
            elif self._complete:
                if self._gzip is not None and not self._gzip.eof and self._received:
                    raise Malformed("the compressed answer ends early")
                return b""
            else:
                if idle is not None:
                    self._set_deadline(idle)
                await self._wait()
            if data := self._slice():
                return data

    async def start_tls(self, tls: ssl.SSLContext, server_name: str) -> "Wire":
        """The connection inside the tunnel that this one has opened. It takes over the socket."""
        inner = Wire()
        inner._transport = self._transport  # a failed handshake is reported to `inner`, which then closes it
        if not self.open or not (
            secured := await self._loop.start_tls(self._transport, inner, tls, server_hostname=server_name)
        ):
            raise ConnectionResetError("the proxy closed the connection")
        inner._transport = secured
        return inner

    def release(self) -> asyncio.Transport:
        """The connection, for another protocol to take over. `close` still cuts it."""
        return self._transport

    def close(self, fault: OSError | None = None) -> None:
        if self.open:
            self.open = False
            self._fault = fault or ConnectionAbortedError("the connection was closed")
            self._parser = None  # it refers back to us
            if self._timer is not None:
                self._timer.cancel()
            self._transport.abort()  # a polite TLS close would wait for a peer that may be gone
            self._wake()

    async def _inflate(self) -> bytes:
        slices: list[bytes] = []
        room = self._limit
        try:
            while data := await self.read(None):
                if (room := room - len(data)) < 0:
                    raise _too_large("the answer", self._limit)
                slices.append(data)
            return b"".join(slices)
        finally:
            slices.clear()  # an error that is kept keeps this frame too

    def _slice(self) -> bytes:
        gzip = self._gzip
        if gzip is not None and self._inflating:
            data = gzip.unconsumed_tail
        else:
            data = bytes(self._body[:_SLICE])
            del self._body[:_SLICE]
            if self._paused and self.open and not self._body:
                self._paused = False
                self._transport.resume_reading()
        if gzip is None:
            return data
        try:
            data = b"" if gzip.eof else gzip.decompress(data, _SLICE)
        except zlib.error:
            raise Malformed("the answer is not valid HTTP: its compression is damaged") from None
        self._inflating = len(data) == _SLICE
        return data

    def _wait(self) -> asyncio.Future[None]:
        if self._fault is not None:
            raise self._fault
        self._waiter = self._loop.create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)
        self._waiter = None

    def _set_deadline(self, seconds: float) -> None:
        """Sets the deadline of the next wait. One timer serves many waits, since nearly all end long before it."""
        self._allowed, self._due = seconds, self._loop.time() + seconds
        if self.open and (self._timer is None or self._due < self._timer_due):
            self._set_timer()

    def _set_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        # It outlives the caller, whose context it must not keep alive.
        self._timer = self._loop.call_at(self._due, self._check_deadline, context=contextvars.Context())
        self._timer_due = self._due

    def _check_deadline(self) -> None:
        self._timer = None
        # Time that the reader of a stream spends elsewhere is not the server's silence.
        if self._complete or (self._streaming and self.status and self._waiter is None):
            return
        if self._due > self._timer_due:
            self._set_timer()
        else:
            self.close(TimeoutError(f"no complete answer within {self._allowed:.3g} s"))

    # Called by the event loop.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        parser = self._parser
        if parser is None or self._complete:  # nobody asked, as with a 408 before an idle connection is closed
            self.close()
            return
        self._head_size += len(data)
        try:
            parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            cause = error.__context__
            self.close(cause if isinstance(cause, Malformed) else Malformed("the answer is not valid HTTP"))
        if self._head_size > MAX_HEADERS:
            self.close(_too_large("the head of the answer", MAX_HEADERS))

    def connection_lost(self, exc: Exception | None) -> None:
        framed = b"content-length" in self.headers or b"transfer-encoding" in self.headers
        if self.open and self.status and not framed and exc is None:
            self._complete = True
        self.close(exc if isinstance(exc, OSError) else ConnectionResetError("the connection was cut"))

    # Called by the parser.

    def on_message_begin(self) -> None:
        if self._complete:
            raise Malformed("a second answer came to one request")

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name in self.headers:
            value = self.headers[name] + b", " + value
            if len(value) > _MAX_REPEATED:
                raise _too_large("a repeated header", _MAX_REPEATED)
        self.headers[name] = value

    def on_headers_complete(self) -> None:
        assert self._parser is not None
        status = self._parser.get_status_code()
        if status < 200:  # an interim answer
            self.headers = {}
            return
        self.status = status
        if status >= 300:
            self._limit = min(self._limit, MAX_ERROR)
        self._streaming = self._streaming and status < 300
        if int(self.headers.get(b"content-length", 0)) > self._limit:
            raise _too_large("the answer", self._limit)
        if self.headers.get(b"content-encoding") == b"gzip":
            self._gzip = zlib.decompressobj(zlib.MAX_WBITS | 16)
        if self._streaming or self._gzip is not None:
            self._sliced = True
            self._wake()

    def on_body(self, data: bytes) -> None:
        self._head_size = 0
        self._body += data
        if self._sliced:
            self._received = True
            self._wake()
            if len(self._body) > _BACKLOG and not self._paused:
                self._paused = True
                self._transport.pause_reading()
        elif len(self._body) > self._limit:
            raise _too_large("the answer", self._limit)

    def on_message_complete(self) -> None:
        if not self.status:
            return
        assert self._parser is not None
        self._complete = True
        self._wake()
        if not self._streaming and not self._parser.should_keep_alive():  # a stream is closed by its reader
            self.close()


class Lines:
    """Cuts a stream into lines, at a cost that is linear in its size. Empty lines are left out."""

    def __init__(self, limit: int = MAX_BODY) -> None:
        self._limit = limit
        self._begun = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """The lines that `data` completes. Raises `Malformed` for one beyond the limit."""
        lines = io.BytesIO(data).readlines()  # ten times as quick as `split`
        rest = lines.pop() if lines and data[-1:] != b"\n" else b""
        if len(self._begun) + (len(lines[0]) - 1 if lines else len(rest)) > self._limit:
            self._begun.clear()
            raise _too_large("one event", self._limit)
        if lines and self._begun:
            lines[0] = b"".join((self._begun, lines[0]))
            self._begun.clear()
        self._begun += rest
        return [line[:-1] for line in lines if line not in (b"\n", b"\r\n")]
