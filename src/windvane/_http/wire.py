"""One HTTP/1.1 connection: bytes out, a parsed and bounded answer in.

llhttp (through httptools) does the parsing. A general HTTP client would cost about twice the CPU for each request, and
would not let a write leave in the same step of the event loop in which its fence let it pass.
"""

import asyncio
import contextvars
import zlib
from typing import cast

import httptools

MAX_HEADERS = 1 << 20
MAX_BODY = 1 << 30
MAX_LINE = 64 << 20
_BACKLOG = 1 << 20  # of a stream, before we stop reading and TCP slows the server


class Malformed(OSError):
    """The answer is not HTTP, or is beyond a limit: asking again would bring the same."""


class TooLarge(Malformed):
    pass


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
        self._chunks: list[bytes] = []
        self._size = 0
        self._limit = MAX_BODY
        self._head_size = 0
        self._complete = True
        self._streaming = False
        self._paused = False
        self._patience = self._due = self._timer_due = 0.0

    async def exchange(self, request: bytes, timeout: float, *, stream: bool = False, limit: int = 0) -> bytes:
        """Sends `request` before it first yields, and returns the body of the answer.

        With `stream`, an answer of 200 returns nothing as soon as its head has come: `read` gives the body.
        """
        if not self.open:
            raise ConnectionResetError("the connection was closed")
        self.status = self._size = self._head_size = 0
        self.headers = {}
        self._gzip = None
        self._complete = False
        self._streaming = stream
        self._limit = limit or MAX_BODY
        self._allow(timeout)
        try:
            self._transport.write(request)
            while not self._complete and not (self._streaming and self.status):
                await self._wait()
        except BaseException:
            self.close()
            raise
        return b"" if self._streaming else self._take()

    async def read(self, idle: float) -> bytes:
        """More of a streamed body, or nothing at its end. Raises `TimeoutError` after `idle` seconds of silence."""
        while not self._chunks and not self._complete:
            self._allow(idle)
            await self._wait()
        data = self._take()
        if self._paused and self.open:
            self._paused = False
            self._transport.resume_reading()
        return data

    def close(self, fault: OSError | None = None) -> None:
        if self.open:
            self.open = False
            self._fault = fault or ConnectionAbortedError("the connection was closed")
            self._parser = None  # it refers back to us
            if self._timer is not None:
                self._timer.cancel()
            self._transport.abort()  # a polite TLS close would wait for a peer that may be gone
            self._wake()

    def _take(self) -> bytes:
        data = b"".join(self._chunks)
        self._chunks.clear()
        self._size = 0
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

    def _allow(self, seconds: float) -> None:
        """Sets the deadline of the next wait. One timer serves many waits, since nearly all end long before it."""
        self._patience, self._due = seconds, self._loop.time() + seconds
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
        if self._waiter is None:  # time that the reader spends elsewhere is not the server's silence
            return
        if self._due > self._timer_due:
            self._set_timer()
        else:
            self.close(TimeoutError(f"no complete answer within {self._patience:.3g} s"))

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
            self._complete = self._gzip is None or self._gzip.eof
        self.close(exc if isinstance(exc, OSError) else ConnectionResetError("the connection was cut"))

    # Called by the parser.

    def on_message_begin(self) -> None:
        if self._complete:
            raise Malformed("a second answer came to one request")

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        self.headers[name] = self.headers[name] + b", " + value if name in self.headers else value

    def on_headers_complete(self) -> None:
        assert self._parser is not None
        status = self._parser.get_status_code()
        if status < 200:  # an interim answer
            self.headers = {}
            return
        if int(self.headers.get(b"content-length", 0)) > self._limit:
            raise _too_large("the answer", self._limit)
        if self.headers.get(b"content-encoding") == b"gzip":
            self._gzip = zlib.decompressobj(zlib.MAX_WBITS | 16)
        self.status = status
        self._streaming = self._streaming and status == 200
        if self._streaming:
            self._wake()

    def on_body(self, data: bytes) -> None:
        self._head_size = 0
        if self._gzip is not None:
            data = self._gzip.decompress(data, self._limit - self._size + 1)
        if not data:
            return
        self._size += len(data)
        if self._size > self._limit:
            self._chunks.clear()
            raise _too_large("the answer", self._limit)
        self._chunks.append(data)
        if self._streaming:
            self._wake()
            if self._size > _BACKLOG and not self._paused:
                self._paused = True
                self._transport.pause_reading()

    def on_message_complete(self) -> None:
        if not self.status:
            return
        if self._gzip is not None and self._size and not self._gzip.eof:
            raise Malformed("the compressed answer ends early")
        assert self._parser is not None
        self._complete = True
        self._wake()
        if not self._parser.should_keep_alive():
            self.close()


class Lines:
    """Cuts a stream into lines, at a cost that is linear in its size. Empty lines are left out."""

    def __init__(self) -> None:
        self._begun = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """The lines that `data` completes. Raises `Malformed` for one beyond the limit."""
        lines = data.split(b"\n")
        rest = lines.pop()
        if len(self._begun) + len(lines[0] if lines else rest) > MAX_LINE:
            raise _too_large("one event", MAX_LINE)
        if lines and self._begun:
            lines[0] = b"".join((self._begun, lines[0]))
            self._begun.clear()
        self._begun += rest
        return [line for line in lines if line and line != b"\r"]
