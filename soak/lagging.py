"""A second API server on the same etcd, whose news from etcd comes late, as on a loaded control plane."""

import asyncio
import copy
import random
import time
from contextlib import AsyncExitStack, suppress
from functools import partial

from windvane import testing
from windvane._local import servers
from windvane._local.admin import Admin
from windvane._local.host import Port, Server
from windvane._local.plane import LocalPlane

USUAL_LAG = 0.02


class SecondServer:
    """`lag` is the seconds by which all that etcd sends it is delayed. It lives on while the first server restarts."""

    def __init__(self, plane: testing.Plane, seed: int) -> None:
        self.lag = 0.0
        self.connections = 0  # that relays have made to it
        self._first = plane._local
        self._chance = random.Random(f"{seed} servers")
        self._port = Port()

    async def start(self, stack: AsyncExitStack) -> None:
        stack.callback(self._port.release)
        listener = await asyncio.start_server(self._forward, "127.0.0.1", 0)
        stack.callback(listener.close)
        account, etcd = self._first.account, f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        server, admin = Server("second-apiserver", account._folder), Admin(self._port.number, account.ca, account.token)
        stack.callback(server.stop)
        stack.callback(admin.disconnect)
        server.start(servers.apiserver(None, account._folder, self._port.number, etcd, ()))
        await asyncio.to_thread(server.wait, partial(admin.answers, "/readyz"))
        self.lag = USUAL_LAG

    def relay(self) -> testing.Relay:
        """One that takes each new connection to either server, as a load balancer does."""
        plane = copy.copy(self._first)
        plane.__class__ = type("Balanced", (LocalPlane,), {"port": property(lambda _: self._choose())})
        return testing.Relay(plane)

    def _choose(self) -> int:
        second = self._chance.random() < 0.5
        self.connections += second
        return self._port.number if second else self._first.port

    async def _forward(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, asking = await asyncio.open_connection("127.0.0.1", self._first.etcd.port)
        with suppress(asyncio.CancelledError):  # at the end of the run, when asyncio would log it
            await asyncio.gather(self._pass(reader, asking, late=False), self._pass(answers, writer, late=True))

    async def _pass(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, late: bool) -> None:
        held: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def deliver() -> None:
            while True:
                due, data = await held.get()
                await asyncio.sleep(due - time.monotonic())
                writer.write(data)

        delivery = asyncio.create_task(deliver())
        try:
            with suppress(OSError):
                while data := await reader.read(1 << 16):
                    held.put_nowait((time.monotonic() + self.lag * late, data))
        finally:
            delivery.cancel()
            writer.close()
