"""`Api.exec`. Each WebSocket message starts with its channel: stdin, stdout, stderr, or the final Status."""

import asyncio
import inspect
from collections.abc import AsyncIterable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, final
from urllib.parse import quote, urlencode

from windvane._base.errors import ApiError, Error, Unreachable, check_seconds
from windvane._base.run import current_fence, current_run
from windvane._base.text import one_line
from windvane._client.handle import Handle
from windvane._client.status import Status
from windvane._model.meta import Key

if TYPE_CHECKING:
    from windvane._http.websocket import Socket

MAX_OUTPUT = 16 << 20
Sink = Callable[[bytes], object]
Input = str | bytes | AsyncIterable[bytes]

_STDIN, _STDOUT, _STDERR, _STATUS = b"\0", b"\1", b"\2", b"\3"
_END_OF_STDIN = b"\xff\0"
_V5, _V4 = "v5.channel.k8s.io", "v4.channel.k8s.io"  # only v5, of Kubernetes 1.30, can end stdin
_CHUNK = 32 << 10
_MAX_COMMAND = 512 << 10  # it travels in the URL, and the server reads 1 MiB of a request's head


@final
@dataclass(frozen=True, kw_only=True)
class Completed:
    """What `Api.exec` gives: the exit status, and the output that was not streamed, read as UTF-8."""

    status: int
    stdout: str = field(repr=False)
    stderr: str = field(repr=False)


class _Outcome(Status):
    status: str = ""


def pod_path(handle: Handle[Any], key: Key | str, subresource: str, verb: str) -> tuple[Key, str]:
    if handle.resource != "pods":
        raise Error(f"only pods have {subresource}, and this handle is on {handle.resource}")
    handle.need(verb, subresource)
    key = handle.scope.key(key)
    return key, handle.scope.path(*key, subresource)


async def execute(
    handle: Handle[Any],
    key: Key | str,
    command: Sequence[str],
    container: str | None,
    stdin: Input | None,
    sinks: tuple[Sink | None, Sink | None],
    timeout: float | None,
) -> Completed:
    key, path = pod_path(handle, key, "exec", "create")
    what = f"exec in pod {key}"
    listed = isinstance(command, Sequence) and not isinstance(command, str | bytes)
    if not listed or not command or not all(isinstance(each, str) for each in command):
        raise Error(f'{what}: the command is a list of strings, such as ["ls", "-l"], which no shell reads')
    if not isinstance(stdin, str | bytes | AsyncIterable | None):
        raise Error(f"{what}: stdin is text, bytes or an async iterator of bytes, not a {type(stdin).__name__}")
    for name, sink in zip(("stdout", "stderr"), sinks, strict=True):
        if not (sink is None or callable(sink)):
            raise Error(f"{what}: {name} is a function, such as file.write, not a {type(sink).__name__}")
    if timeout is not None:
        check_seconds("timeout", timeout)
    query = [*(("command", each) for each in command), ("stdout", "true"), ("stderr", "true")]
    query += [("container", container)] if container else []
    query += [("stdin", "true")] if stdin is not None else []
    if len(encoded := urlencode(query, quote_via=quote)) > _MAX_COMMAND:
        raise Error(f"{what}: the command is longer than {_MAX_COMMAND >> 10} KiB: send the data as stdin")
    if (run := current_run.get()) is not None:
        run.wrote("exec", "pods/exec", key)
    protocols = [_V5, _V4] if stdin is None else [_V5]
    opening = handle.cluster.transport.websocket(path, query=encoded, protocols=protocols, fence=current_fence.get())
    try:
        async with asyncio.timeout(timeout) as limit, opening as socket:
            reading = asyncio.create_task(_read(handle, socket, sinks, what))
            feeding = asyncio.create_task(_feed(socket, stdin))
            tasks = [reading, feeding]
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                if feeding.done():
                    feeding.result()
                return await reading
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
    except TimeoutError:
        if limit.expired():
            raise TimeoutError(f"{what}: it has not ended after {timeout:g} s, and may still be running") from None
        raise


async def _feed(socket: "Socket", stdin: Input | None) -> None:
    async def send(data: bytes) -> bool:
        """A command may end before it has read everything. The reader learns how it ended."""
        with suppress(OSError):
            for start in range(0, len(data), _CHUNK):
                await socket.send(_STDIN + data[start : start + _CHUNK])
            return True
        return False

    if stdin is None:
        return
    if isinstance(stdin, str | bytes):
        await send(stdin.encode() if isinstance(stdin, str) else stdin)
    else:
        async for data in stdin:
            if not await send(data):
                return
    with suppress(OSError):
        await socket.send(_END_OF_STDIN)


async def _read(handle: Handle[Any], socket: "Socket", sinks: tuple[Sink | None, Sink | None], what: str) -> Completed:
    kept = {_STDOUT: bytearray(), _STDERR: bytearray(), _STATUS: bytearray()}
    sink_of = {_STDOUT: sinks[0], _STDERR: sinks[1]}
    while (message := await _next(socket)) is not None:
        channel, data = message[:1], message[1:]
        if data and (sink := sink_of.get(channel)) is not None:
            if inspect.isawaitable(result := sink(data)):
                await result
        elif channel in kept:
            kept[channel] += data
            if sum(map(len, kept.values())) > MAX_OUTPUT:
                raise Error(f"{what}: it wrote more than {MAX_OUTPUT >> 20} MiB: stream that, with stdout= or stderr=")
    if not kept[_STATUS]:
        raise Unreachable(f"{what}: the connection ended before the command's exit status came", sent=True)
    status = handle.answer(bytes(kept[_STATUS]), _Outcome)
    causes = (status.details and status.details.causes) or ()
    codes = [each.message or "" for each in causes if each.reason == "ExitCode"]
    if status.status != "Success" and not (codes and codes[0].isdecimal()):
        raise ApiError(f"{what}: {one_line(status.message)}", code=500)
    out, err = (kept[each].decode(errors="replace") for each in (_STDOUT, _STDERR))
    return Completed(status=int(codes[0]) if codes else 0, stdout=out, stderr=err)


async def _next(socket: "Socket") -> bytes | None:
    """A cut is told by the Status that never came."""
    try:
        return await socket.receive()
    except OSError:
        return None
