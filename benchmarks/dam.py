"""Holds back what the real API server sends to one program, and then lets it all go at once."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import urlsplit

from windvane import testing


class Dam:
    """A TCP relay. TLS passes through it unread, and it always takes what the server sends.

    While closed, it holds the connections on which the program has been silent since: those of its open watches.
    """

    kubeconfig: Path

    def __init__(self, port: int) -> None:
        self.held = 0  # bytes, since `close`
        self.asked: set[asyncio.StreamWriter] = set()  # the connections on which the program has sent since `close`
        self._port = port
        self._waiting: list[tuple[asyncio.StreamWriter, bytes]] | None = None

    def close(self) -> None:
        self._waiting, self.held, self.asked = [], 0, set()

    async def fills(self) -> None:
        """Waits until the server has no more to send."""
        before = -1
        while before != self.held:
            before = self.held
            await asyncio.sleep(0.3)

    def open(self) -> None:
        waiting, self._waiting = self._waiting or [], None
        for program in {program for program, _ in waiting if not program.is_closing()}:
            # In one piece, which the transport then sends as fast as the program reads.
            program.write(b"".join(data for each, data in waiting if each is program))

    async def relay(self, requests: asyncio.StreamReader, program: asyncio.StreamWriter) -> None:
        answers, server = await asyncio.open_connection("127.0.0.1", self._port)

        async def up() -> None:
            with contextlib.closing(server):
                while data := await requests.read(1 << 20):
                    self.asked.add(program)
                    server.write(data)

        async def down() -> None:
            with contextlib.closing(program):
                while data := await answers.read(1 << 20):
                    if self._waiting is None or program in self.asked:
                        program.write(data)
                    else:
                        self.held += len(data)
                        self._waiting.append((program, data))

        with contextlib.suppress(asyncio.CancelledError):  # Python 3.11 logs a cancelled handler as a failure
            await asyncio.gather(up(), down(), return_exceptions=True)


@contextlib.asynccontextmanager
async def dam(plane: testing.Plane) -> AsyncIterator[Dam]:
    built = Dam(urlsplit(plane.admin.server).port or 443)
    with contextlib.closing(await asyncio.start_server(built.relay, "127.0.0.1", 0)) as listener:
        address = f"https://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        built.kubeconfig = dataclasses.replace(plane.admin, server=address).kubeconfig
        yield built
