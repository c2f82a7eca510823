"""Listeners that let nothing through, and tell `windvane diff` of the clients that its guard cannot see."""

import asyncio
import os
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from windvane._config.connection import Connection
from windvane._local.accounts import kubeconfig_for
from windvane._local.host import scratch
from windvane._rehearsal.guard import Guard
from windvane._rehearsal.preview import Rehearsal

_OWN_CLIENT = "reach the cluster with a client of its own"


async def catch_grpc(cleanup: AsyncExitStack, rehearsal: Rehearsal) -> None:
    """gRPC connects from C, but it obeys a proxy."""
    port = await _listen(cleanup, lambda address: rehearsal.refused(f"connect to {address}"))
    os.environ |= {"grpc_proxy": f"http://127.0.0.1:{port}", "no_grpc_proxy": "none.invalid"}


async def kubeconfig(cleanup: AsyncExitStack, rehearsal: Rehearsal, guard: Guard, namespace: str) -> Path:
    """For kubectl, `wv.connect` and the like. In the copy they would miss what is not copied yet, and write unseen."""
    port = await _listen(cleanup, lambda _: rehearsal.refused(_OWN_CLIENT))
    guard.names[port] = _OWN_CLIENT
    rehearsal.also_home(server := f"http://127.0.0.1:{port}")
    (file := scratch("decoy") / "kubeconfig").write_bytes(kubeconfig_for(Connection(server), "", namespace))
    return file


async def _listen(cleanup: AsyncExitStack, heard: Callable[[str], None]) -> int:
    """`heard` is given the target of each HTTP request."""

    async def refuse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, ValueError, IndexError):
            heard((await reader.readline()).decode().split()[1])
            writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        writer.close()

    server = await asyncio.start_server(refuse, "127.0.0.1", 0)
    cleanup.callback(server.close)
    return int(server.sockets[0].getsockname()[1])
