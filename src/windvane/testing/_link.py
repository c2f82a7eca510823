"""One client connection through the relay, with its own connection to the API server."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from windvane._base.backoff import at_most
from windvane.testing import _wire
from windvane.testing._faults import Cut, Delay, DropResponse, Expire, Fault, Hold, Refuse
from windvane.testing._wire import Request

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
_BROKEN = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)


@dataclass
class _Exchange:
    request: Request
    faults: list[Fault]
    # Each piece of the body with the time it came; then True if the body ended, or False if the server went away.
    pieces: asyncio.Queue[tuple[float, bytes | bool]] = field(default_factory=asyncio.Queue)
    cut: Cut | None = None
    passed: int = 0  # bytes of the body delivered since `cut` was set
    ended_early: bool = False

    def put(self, piece: bytes | bool) -> None:
        self.pieces.put_nowait((time.monotonic(), piece))


class Link:
    def __init__(
        self, client: Streams, dial: Callable[[], Awaitable[Streams]], admit: Callable[[Request], list[Fault]]
    ) -> None:
        self.stalled = False
        self._reader, self._writer = client
        self._dial, self._admit = dial, admit
        self._server: Streams | None = None
        self._exchange: _Exchange | None = None

    def abort(self) -> None:
        self._writer.transport.abort()

    def strike(self, fault: Fault) -> None:
        """Applies a new fault to the watch that is open on this connection, if there is one."""
        exchange, effect = self._exchange, fault._effect
        if exchange is None or not exchange.request.watch or self.stalled:
            return
        if isinstance(effect, Delay | Hold | Cut) and fault._strikes(exchange.request):
            exchange.faults.append(fault)
            if isinstance(effect, Cut):
                exchange.cut, exchange.passed = effect, 0
        elif isinstance(effect, Expire) and fault._selects(exchange.request):
            if effect.event:  # otherwise the client meets the fault when it comes back
                fault.hits += 1
                exchange.put(_wire.EXPIRED_EVENT)
            exchange.ended_early = True
            exchange.put(True)

    async def run(self) -> None:
        # The next request is read while this one is answered: that is how a client's hanging up is noticed.
        answer: asyncio.Task[None] | None = None
        try:
            while True:
                request, raw = await _wire.read_request(self._reader)
                if answer is not None:
                    await answer
                answer = asyncio.create_task(self._answer(request, raw))
        except _BROKEN:
            pass
        finally:
            self.abort()
            if answer is not None:
                answer.cancel()
                await asyncio.wait([answer])
            self._hang_up_on_server()

    async def _answer(self, request: Request, raw: bytes) -> None:
        await self._unless_stalled()
        exchange = self._exchange = _Exchange(request, self._admit(request))
        try:
            try:
                keep = await self._relay(exchange, raw)
            except _BROKEN:
                keep = False
            if not keep:
                await self._unless_stalled()
                self._writer.close()
        finally:
            request.open, self._exchange = False, None

    async def _relay(self, exchange: _Exchange, raw: bytes) -> bool:
        """Answers one request. Returns whether the connection can carry another."""
        request, effects = exchange.request, [fault._effect for fault in exchange.faults]
        exchange.cut = next((each for each in effects if isinstance(each, Cut)), None)
        for fault in exchange.faults:
            if fault._effect == Hold(response=False):
                await fault._cleared.wait()
        await self._unless_stalled()
        if (refusal := next((each for each in effects if isinstance(each, Refuse | Expire)), None)) is not None:
            request.status, answer = _refusal(refusal, request)
            await self._deliver(exchange, time.monotonic(), answer)
            return True

        if self._server is None or self._server[0].at_eof() or self._server[1].is_closing():
            self._hang_up_on_server()
            self._server = await self._dial()
        reader, writer = self._server
        writer.write(raw)
        head, (_, status, *_), headers = await _wire.read_head(reader)
        request.status = int(status)
        if any(isinstance(each, DropResponse) for each in effects):
            return False
        pump = asyncio.create_task(_pump(reader, {} if request.method == "HEAD" else headers, exchange))
        try:
            await self._deliver(exchange, time.monotonic(), head)
            whole = await self._pass_body(exchange, chunked=_wire.is_chunked(headers))
        finally:
            pump.cancel()
        if exchange.ended_early:
            self._hang_up_on_server()
        return whole and headers.get("connection", "").lower() != "close"

    async def _pass_body(self, exchange: _Exchange, *, chunked: bool) -> bool:
        frame: Callable[[bytes], bytes] = _wire.chunk if chunked else bytes
        end = _wire.LAST_CHUNK if chunked else b""
        while True:
            if (cut := exchange.cut) is not None and exchange.passed >= cut.after:
                await self._deliver(exchange, 0, end if cut.clean else b"")
                return False
            arrived, piece = await exchange.pieces.get()
            if isinstance(piece, bool):
                await self._deliver(exchange, arrived, end if piece else b"")
                return piece
            if exchange.cut is not None:
                piece = piece[: exchange.cut.after - exchange.passed]
            exchange.passed += len(piece)
            await self._deliver(exchange, arrived, frame(piece))

    async def _deliver(self, exchange: _Exchange, arrived: float, data: bytes) -> None:
        for fault in exchange.faults:  # may grow while we wait
            if isinstance(fault._effect, Hold):
                await fault._cleared.wait()
            elif isinstance(fault._effect, Delay):
                await at_most(arrived + fault._effect.seconds - time.monotonic(), fault._cleared.wait())
        await self._unless_stalled()
        self._writer.write(data)
        await self._writer.drain()

    async def _unless_stalled(self) -> None:
        if self.stalled:
            await asyncio.Event().wait()

    def _hang_up_on_server(self) -> None:
        if self._server is not None:
            self._server[1].transport.abort()
            self._server = None


async def _pump(reader: asyncio.StreamReader, headers: dict[str, str], exchange: _Exchange) -> None:
    # A JSON watch is queued in whole lines, so that an injected event never lands inside another.
    lines = exchange.request.watch and "json" in headers.get("content-type", "") and "content-encoding" not in headers
    partial = bytearray()
    try:
        async for piece in _wire.read_body(reader, headers):
            partial += piece
            if not lines or piece.endswith(b"\n"):
                exchange.put(bytes(partial))
                partial.clear()
    except _BROKEN:
        ended = False
    else:
        ended = True
    if partial:
        exchange.put(bytes(partial))
    exchange.put(ended)


def _refusal(effect: Refuse | Expire, request: Request) -> tuple[int, bytes]:
    if isinstance(effect, Refuse):
        return effect.status, effect.answer
    headers = {"Content-Type": "application/json"}
    if effect.event and request.watch:
        return 200, _wire.response(200, _wire.EXPIRED_EVENT, headers)
    return 410, _wire.response(410, json.dumps(_wire.failure(410)).encode(), headers)
