"""`Api.port_forward`: a port on loopback, with a WebSocket to the pod for each connection to it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

from windvane._base.address import listen
from windvane._base.errors import ApiError, Error, describe
from windvane._base.run import current_fence
from windvane._base.text import one_line
from windvane._client.executing import pod_path
from windvane._client.handle import Handle
from windvane._model.meta import Key

if TYPE_CHECKING:
    from windvane._http.websocket import Socket

log = logging.getLogger("windvane.client")

_DATA = b"\0"  # the other channel carries an error
_CHUNK = 32 << 10
# The protocol cannot close one direction. So after the client's end, the answer is awaited until it is this silent.
_AFTER_THE_END = 5.0


@asynccontextmanager
async def forward(handle: Handle[Any], key: Key | str, port: int) -> AsyncIterator[int]:
    key, path = pod_path(handle, key, "portforward", "create")
    if not (isinstance(port, int) and 1 <= port <= 65535):
        raise Error(f"{port!r} is not the number of a port")
    transport, fence = handle.cluster.transport, current_fence.get()
    # With no upgrade, the server checks the pod and our rights, and nothing connects to the pod's port.
    try:
        await transport.request("GET", path, query={"ports": str(port)}, accept="*/*")
    except ApiError as error:
        if error.code != 400 or "upgrade" not in str(error).lower():
            raise
    tasks: set[asyncio.Task[None]] = set()
    problems: list[str] = []

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            opening = transport.websocket(path, query=f"ports={port}", protocols=["v4.channel.k8s.io"], fence=fence)
            async with opening as socket:
                await _carry(socket, reader, writer)
        except Error as error:
            problems[:] = [f"port {port} of pod {key}: {describe(error)}"]
            log.warning("%s", problems[0])
        except OSError:
            pass  # one end has gone, and the other learns of it as its connection closes
        finally:
            writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.add(task := asyncio.create_task(carry(reader, writer), name=f"port-forward {key}"))
        task.add_done_callback(tasks.discard)
        task.add_done_callback(lambda _: writer.close())

    listener = listen(("127.0.0.1", 0))
    server = await asyncio.start_server(accept, sock=listener)
    try:
        yield listener.getsockname()[1]
    except Exception as error:
        for problem in problems:
            error.add_note(problem)
        raise
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _carry(socket: "Socket", reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    loop, ended = asyncio.get_running_loop(), False

    async def send(silence: asyncio.Timeout) -> None:
        nonlocal ended
        with suppress(OSError):
            while data := await reader.read(_CHUNK):
                await socket.send(_DATA + data)
        ended = True
        if not silence.expired():
            silence.reschedule(loop.time() + _AFTER_THE_END)

    begun: set[bytes] = set()
    async with asyncio.timeout(None) as silence:
        sending = asyncio.create_task(send(silence))
        try:
            while (message := await socket.receive()) is not None:
                channel = message[:1]
                data = message[1:] if channel in begun else message[3:]  # each channel starts with the port's number
                begun.add(channel)
                if data and channel != _DATA:
                    raise Error(one_line(data.decode(errors="replace")))
                silence.reschedule(None)
                writer.write(data)
                await writer.drain()
                if ended:
                    silence.reschedule(loop.time() + _AFTER_THE_END)
        finally:
            sending.cancel()
