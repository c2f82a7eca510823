"""A fault injector between a client and the real API server."""

import asyncio
import dataclasses
import json
import shutil
import ssl
import threading
from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack, final

from windvane._config.connection import Connection
from windvane._local.accounts import Account
from windvane._local.host import Port, scratch
from windvane._local.plane import LocalPlane
from windvane.testing import _wire
from windvane.testing._faults import Cut, Delay, DropResponse, Effect, Expire, Fault, Hold, Partition, Refuse, Selection
from windvane.testing._link import Link, Streams
from windvane.testing._wire import Request

T = TypeVar("T")


@final
class Relay:
    """Passes requests, under their senders' own credentials, to a plane's API server, and breaks them on demand.

    It serves for the length of a `with` or `async with` block, from a thread of its own, so a blocked event loop in
    the test does not hold it up. A fault is in force when the method that adds it returns.

    Most faults take keywords that select requests: `method`, `path` (a substring), `watch`, `where` (a function of
    the `Request`, called in the relay's thread), and `times`, the number of requests to affect. Without them, a
    fault strikes every request until it is cleared.
    """

    requests: list[Request]
    """Every request seen, oldest first. A test may clear it."""
    admin: Account
    """The plane's administrator, by way of the relay."""

    def __init__(self, plane: LocalPlane) -> None:
        self.requests = []
        self._plane = plane
        self._faults: list[Fault] = []
        self._links: set[Link] = set()
        self._listener: asyncio.Server | None = None
        self._upstream_tls: dict[object, ssl.SSLContext] = {}
        self._mistakes: list[Exception] = []

    def __enter__(self) -> Self:
        self._port, self._folder = Port(), scratch("relay")
        self._plane.authority.serve(self._folder)
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self._folder / "ca.crt")
        self._tls.load_cert_chain(self._folder / "tls.crt", self._folder / "tls.key")
        self._tls.verify_mode = ssl.CERT_OPTIONAL
        self.admin = self.route(self._plane.account)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="windvane-relay", daemon=True)
        self._thread.start()
        self._call(self._listen())
        return self

    def __exit__(self, *_: object) -> None:
        self._call(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._port.release()
        shutil.rmtree(self._folder, ignore_errors=True)
        if self._mistakes:  # raised by a `where` function
            raise self._mistakes[0]

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def route(self, account: Account) -> Account:
        """The same account, with a connection and a kubeconfig that lead through the relay."""
        return dataclasses.replace(account, server=f"https://127.0.0.1:{self._port.number}")

    @property
    def connection(self) -> Connection:
        """The administrator's connection through the relay."""
        return self.admin.connection

    @property
    def kubeconfig(self) -> Path:
        """The administrator's kubeconfig file through the relay."""
        return self.admin.kubeconfig

    def delay(self, seconds: float, **select: Unpack[Selection]) -> Fault:
        """Each answer, and each event of a watch, arrives this much later. Open watches are included."""
        return self._add(Delay(seconds), select)

    def hold(self, *, response: bool = False, **select: Unpack[Selection]) -> Fault:
        """Requests wait in the relay, and open watches deliver nothing, until the fault is cleared.

        A request whose sender gives up is never passed on. With `response`, it is carried out and its answer waits.
        """
        return self._add(Hold(response), select)

    def cut(self, after: int = 0, *, clean: bool = False, **select: Unpack[Selection]) -> Fault:
        """Closes the connection once `after` bytes of the answer's body have passed; on an open watch, that many more.

        With `clean`, a stream is given its proper ending first, even in the middle of an event.
        """
        return self._add(Cut(after, clean), select)

    def refuse(
        self,
        status: int,
        *,
        body: bytes | str | Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
        **select: Unpack[Selection],
    ) -> Fault:
        """Answers new requests in the server's place. The body is, by default, a Status object for this code."""
        body = _wire.failure(status) if body is None else body
        content_type = "application/json" if isinstance(body, Mapping) else "text/plain"
        text = json.dumps(dict(body)) if isinstance(body, Mapping) else body
        data = text.encode() if isinstance(text, str) else text
        answer = _wire.response(status, data, {"Content-Type": content_type, **(headers or {})})
        return self._add(Refuse(status, answer), select)

    def expire(self, *, event: bool = False, **select: Unpack[Selection]) -> Fault:
        """Every resourceVersion is too old: open watches end, and new ones and further pages of a list get 410.

        That lasts, for each collection, until it is listed afresh; or for `times` requests, if that is given. With
        `event`, a watch gets the 410 as an ERROR event inside a 200 answer.
        """
        return self._add(Expire(event), select)

    def drop_response(self, **select: Unpack[Selection]) -> Fault:
        """The server carries out the request, and then the connection closes with no answer."""
        return self._add(DropResponse(), select)

    def partition(self) -> Fault:
        """Closes every connection and refuses new ones, until the fault is cleared."""
        return self._add(Partition(), {})

    def stall(self) -> None:
        """The connections that are open now go silent for good, without closing. New ones work."""
        self._call(self._each_link(lambda link: setattr(link, "stalled", True)))

    def disconnect(self) -> None:
        """Closes the connections that are open now. New ones work."""
        self._call(self._each_link(Link.abort))

    def clear(self) -> None:
        """Clears every fault."""
        self._clear(*self._faults)

    def _add(self, effect: Effect, selection: Selection) -> Fault:
        async def add() -> None:
            self._faults.append(fault)
            await self._listen()
            await self._each_link(Link.abort if isinstance(effect, Partition) else lambda link: link.strike(fault))

        fault = Fault(effect, selection, self._clear)
        self._call(add())
        return fault

    def _clear(self, *faults: Fault) -> None:
        async def clear() -> None:
            self._faults = [fault for fault in self._faults if fault not in faults]
            for fault in faults:
                fault._cleared.set()
            await self._listen()

        if not self._loop.is_closed():
            self._call(clear())

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        if threading.current_thread() is self._thread:
            work.close()
            raise RuntimeError("a `where` function may not add or clear faults")
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    # All that follows runs in the relay's thread.

    async def _each_link(self, action: Callable[[Link], None]) -> None:
        for link in self._links:
            action(link)

    async def _listen(self) -> None:
        wanted = not any(isinstance(fault._effect, Partition) for fault in self._faults)
        if wanted and self._listener is None:
            port = self._port.number
            self._listener = await asyncio.start_server(self._accept, "127.0.0.1", port, ssl=self._tls, backlog=1024)
        elif not wanted and self._listener is not None:
            self._listener.close()
            self._listener = None

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._listener is None:  # it was still shaking hands when the partition began
            writer.transport.abort()
            return
        subject = (writer.get_extra_info("peercert") or {}).get("subject", ())
        link = Link((reader, writer), partial(self._dial, subject), self._admit)
        self._links.add(link)
        try:
            await link.run()
        finally:
            self._links.discard(link)

    def _admit(self, request: Request) -> list[Fault]:
        self.requests.append(request)
        struck: list[Fault] = []
        for fault in self._faults:
            # Only one fault can answer. The others keep their count, so refusals added in turn strike in turn.
            answers = isinstance(fault._effect, Refuse | Expire | DropResponse | Cut)
            if answers and not all(isinstance(each._effect, Delay | Hold) for each in struck):
                continue
            try:
                if fault._strikes(request):
                    struck.append(fault)
            except Exception as mistake:
                self._mistakes.append(mistake)
        return struck

    async def _dial(self, subject: tuple[tuple[tuple[str, str], ...], ...]) -> Streams:
        if subject not in self._upstream_tls:
            tls = self._upstream_tls[subject] = ssl.create_default_context(cafile=self._folder / "ca.crt")
            if parts := [part for name in subject for part in name]:  # stand in with a certificate of the same name
                groups = [value for name, value in parts if name == "organizationName"]
                pair = self._folder / "client.pem"
                pair.write_bytes(b"".join(self._plane.authority.client(dict(parts)["commonName"], groups)))
                tls.load_cert_chain(pair)
        return await asyncio.open_connection("127.0.0.1", self._plane.port, ssl=self._upstream_tls[subject])

    async def _close(self) -> None:
        self._faults = [Fault(Partition(), {}, self._clear)]
        await self._listen()
        await self._each_link(Link.abort)
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            _, stuck = await asyncio.wait(others, timeout=0.2)
            for task in stuck:
                task.cancel()
