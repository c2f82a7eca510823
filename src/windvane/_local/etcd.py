"""A real etcd on loopback."""

import asyncio
import contextlib
import shutil
import socket
from collections.abc import Sequence
from typing import Self, final

from windvane._base.errors import Error
from windvane._local.binaries import binary
from windvane._local.host import Port, Server, scratch


@final
class Etcd:
    """One etcd member with empty data, running for the length of a `with` or `async with` block.

    `flags` are added to its command line. With `--cert-file` among them it serves TLS, and `url` says `https`.
    """

    port: int

    def __init__(self, *, flags: Sequence[str] = ()) -> None:
        self._flags = tuple(flags)
        self._cleanup = contextlib.ExitStack()

    @property
    def address(self) -> str:
        """`127.0.0.1:port`."""
        return f"127.0.0.1:{self.port}"

    @property
    def url(self) -> str:
        """Its client URL."""
        secure = any(flag.partition("=")[0] == "--cert-file" for flag in self._flags)
        return f"{'https' if secure else 'http'}://{self.address}"

    @property
    def pid(self) -> int:
        """Its process id. Raises `Error` while it is stopped."""
        return self._server.pid

    @property
    def output(self) -> str:
        """All that it has logged."""
        return self._server.output()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as cleanup:
            self._folder = scratch("etcd")
            cleanup.callback(shutil.rmtree, self._folder, ignore_errors=True)
            client, peer = Port(), Port()
            cleanup.callback(client.release)
            cleanup.callback(peer.release)
            self.port, self._peer = client.number, f"http://127.0.0.1:{peer.number}"
            self._server = Server("etcd", self._folder)
            cleanup.callback(self._server.stop)
            self._start()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        self._cleanup.close()

    async def stop(self, *, wipe: bool = False) -> None:
        """Kills it. Its port is kept, and so is its data unless `wipe` is set."""
        await asyncio.to_thread(self._server.stop)
        if wipe:
            shutil.rmtree(self._folder / "data", ignore_errors=True)

    async def start(self) -> None:
        """Starts it again after `stop`, and returns once it serves. Raises `Error` if it cannot."""
        await asyncio.to_thread(self._start)

    def _start(self) -> None:
        logged = len(self.output)
        flags = [
            f"--data-dir={self._folder / 'data'}",
            *(f"--{name}-client-urls={self.url}" for name in ("listen", "advertise")),
            *(f"--{name}-peer-urls={self._peer}" for name in ("listen", "initial-advertise")),
            f"--initial-cluster=default={self._peer}",
            # A lone member still sits out an election timeout when it restarts.
            "--heartbeat-interval=50",
            "--election-timeout=250",
        ]
        self._server.start([binary("etcd"), *flags, *self._flags])
        try:
            self._server.wait(lambda: self._serving(logged))
        except Error:
            self._server.stop()
            raise

    def _serving(self, logged: int) -> bool:
        if "ready to serve client requests" in self.output[logged:]:
            return True
        # With its log turned down or elsewhere: it listens early, but answers nothing, not even this, until it serves.
        try:
            with socket.create_connection(("127.0.0.1", self.port), timeout=0.2) as probe:
                probe.sendall(b"GET /health HTTP/1.1\r\nHost: etcd\r\n\r\n")
                probe.recv(1)
        except OSError:
            return False
        return self._server.running
