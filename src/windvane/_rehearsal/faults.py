"""One life of an operator under `explore`: its writes are numbered, and one of them may be made to go wrong."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec

from windvane._base.errors import ApiError, Deposed, Error, Unreachable
from windvane._base.run import admitting
from windvane._local.admin import Json
from windvane._rehearsal.objects import Target
from windvane._rehearsal.stage import Call, Lines, Stage, Stopped, actor
from windvane._rehearsal.states import MADE_UP

Mishap = Literal["crash", "crash-before", "refused", "lost"]
OUTSIDE = "outside"
_OUTSIDE_ID = re.compile(r"\b[0-9a-f]{9,}\b")  # a key may be a cloud's id, which is another after each reset


class Point(NamedTuple):
    """A write, named so that another run can find the same one."""

    verb: str
    resource: str
    name: str
    number: int = 1  # among its like in one step

    def __str__(self) -> str:
        again = f" (number {self.number})" if self.number > 1 else ""
        if self.verb == OUTSIDE:
            return f"an outside write by {self.name}{again}"
        return f"{self.verb} {self.resource} {self.name}{again}"


class Crashed(Stopped):
    pass


@dataclass
class Tape:
    """What outlives a crash: the record of a run, and what is planned for it."""

    generated: dict[str, str] = field(default_factory=dict)  # each generated name's prefix
    points: list[Point] = field(default_factory=list)  # of this step
    counts: Counter[Point] = field(default_factory=Counter)
    applied: dict[str, Json] = field(default_factory=dict)  # the last body, by uid
    patched: set[str] = field(default_factory=set)  # uids
    planned: tuple[Mishap, Point] | None = None
    lagging: str = ""  # the resource whose watches deliver nothing, or * for all
    caught_up: asyncio.Event = field(default_factory=asyncio.Event)
    writable: asyncio.Event = field(default_factory=asyncio.Event)  # cleared while the user makes a step
    in_flight: set[asyncio.Future[bytes]] = field(default_factory=set)
    watched: set[str] = field(default_factory=set)  # resources
    requests: int = 0

    def next_step(self) -> None:
        self.points, self.counts = [], Counter()

    def strikes(self, point: Point, *mishaps: Mishap) -> Mishap | None:
        numbered = point._replace(number=self.counts[point] + 1)
        if self.planned is None or self.planned[0] not in mishaps or self.planned[1] != numbered:
            return None
        (mishap, _), self.planned = self.planned, None
        return mishap

    def record(self, point: Point) -> None:
        self.counts[point] += 1
        self.points.append(point._replace(number=self.counts[point]))

    def stable(self, text: str) -> str:
        for name, start in self.generated.items():
            text = text.replace(name, f"{start}*")
        return MADE_UP.sub("*", text)


class Life(Stage):
    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self._tape, self._dead = tape, False

    def crash(self) -> None:
        self._dead = True
        self.fail(Crashed("it was crashed"))

    async def _unless_dead(self) -> None:
        """A dead process runs no handler. So a write waits to be cancelled, and fails only if nothing cancels it."""
        if self._dead:
            if not (task := asyncio.current_task()) or not task.cancelling():
                await asyncio.sleep(1)
            raise Deposed("the operator has been crashed")

    async def _before(self, point: Point) -> None:
        if not admitting.get():
            await self._tape.writable.wait()
        await self._unless_dead()
        mishap = self._tape.strikes(point, "crash-before", "refused")
        if mishap == "refused":
            refusal = f"{point}: refused once, as a trial"
            raise Error(refusal) if point.verb == OUTSIDE else ApiError(refusal, code=500, reason="InternalError")
        if mishap is not None:
            self.crash()
            await self._unless_dead()

    async def before_outside_write(self, description: str) -> None:
        point = Point(OUTSIDE, "", _OUTSIDE_ID.sub("*", self._tape.stable(actor())))
        await self._before(point)
        self._tape.record(point)
        self.count(description or "to an outside system")

    async def request(self, call: Call, send: Callable[[], Awaitable[bytes]]) -> bytes:
        tape = self._tape
        tape.requests += 1
        if (target := call.written) is None:
            return await send()
        point = self._point(call, target)
        await self._before(point)
        # A write that has left is carried out even if its sender dies, and must not land in the next run.
        tape.in_flight.add(sending := asyncio.ensure_future(send()))
        sending.add_done_callback(tape.in_flight.discard)
        sending.add_done_callback(lambda done: done.cancelled() or done.exception())
        answer = await asyncio.shield(sending)
        self._note(call, target, msgspec.json.decode(answer).get("metadata", {}))
        mishap = tape.strikes(point, "crash", "lost")
        tape.record(point)
        self.count(f"{point.resource} {point.name}")
        if mishap == "lost":
            raise Unreachable(f"{point}: the answer was lost, as a trial", sent=True)
        if mishap is not None:
            self.crash()
        await self._unless_dead()
        return answer

    def _point(self, call: Call, target: Target) -> Point:
        name = self._tape.stable(target.name) or f"{call.body.get('metadata', {}).get('generateName', '')}*"
        resource = f"{target.plural}/{target.subresource}".rstrip("/")
        return Point(call.verb, resource, f"{target.namespace}/{name}".lstrip("/"))

    def _note(self, call: Call, target: Target, meta: Json) -> None:
        if not target.name and "generateName" in meta:
            self._tape.generated[meta["name"]] = meta["generateName"]
        if not target.subresource and call.verb == "apply":
            self._tape.applied[meta["uid"]] = call.body
        elif not target.subresource and call.verb in ("patch", "update"):
            self._tape.patched.add(meta["uid"])

    @asynccontextmanager
    async def stream(self, call: Call, open_it: Callable[[], Lines]) -> AsyncIterator[AsyncIterator[list[bytes]]]:
        resource = call.target.resource if call.target else ""
        self._tape.watched.add(resource)
        async with open_it() as lines:
            yield _Lagging(lines, resource, self._tape)


class _Lagging:
    def __init__(self, lines: AsyncIterator[list[bytes]], resource: str, tape: Tape) -> None:
        self._lines, self._resource, self._tape = lines, resource, tape

    def __aiter__(self) -> "_Lagging":
        return self

    async def __anext__(self) -> list[bytes]:
        batch = await anext(self._lines)
        if self._tape.lagging in (self._resource, "*"):
            await self._tape.caught_up.wait()
        return batch
