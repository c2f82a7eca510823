"""`windvane diff`: runs an operator on a copy of a cluster until it settles, and collects what it changed."""

import asyncio
import contextvars
import weakref
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn, TypeVar

import msgspec

from windvane._base.certificates import Authority
from windvane._base.errors import ApiError, NotFound, Rehearsed
from windvane._base.run import current_run
from windvane._config.connection import Connection
from windvane._local.admin import Json
from windvane._local.host import scratch
from windvane._local.provisions import webhook_endpoint
from windvane._manager.operator import Declared
from windvane._manifests.webhooks import crds
from windvane._plan.plan import Plan
from windvane._rehearsal import documents
from windvane._rehearsal.copying import CRDS, Copy, Unreadable
from windvane._rehearsal.guard import Guard, trusted
from windvane._rehearsal.masking import Mask
from windvane._rehearsal.objects import Target, without_bookkeeping
from windvane._rehearsal.stage import Call, Lines, Stage, Trouble, actor, alone

T = TypeVar("T")

_CLUSTERS = 4  # each costs a control plane
_ROUNDS = 20
_LINGER = 1.0  # without a write, before tasks count as done
_THROUGH_A_NODE = ("log", "proxy", "exec", "attach", "portforward")


class Change(NamedTuple):
    before: Json | None
    after: Json | None
    by: list[str]
    cluster: str  # empty at home


@dataclass
class Preview:
    changes: list[Change] = field(default_factory=list)
    outside: dict[tuple[str, str], None] = field(default_factory=dict)  # who would write, and what
    troubles: list[Trouble] = field(default_factory=list)
    unseen: dict[str, None] = field(default_factory=dict)  # why the rehearsal is incomplete
    caveats: list[str] = field(default_factory=list)
    copied: int = 0

    @property
    def status(self) -> int:
        if self.changes or self.outside:
            return 1
        return 2 if self.unseen or any(each.state == "failing" for each in self.troubles) else 0


class Rehearsal:
    """The copies of each cluster that the operator reaches, and what was done to them."""

    def __init__(self, cleanup: AsyncExitStack, home: Connection, guard: Guard, mask: Mask) -> None:
        self.preview, self.mask = Preview(), mask
        self.home = Copy(home, mask)
        self.cut_short: set[str] = set()  # who was stopped at a fence or by the guard
        self.stopped_runs: weakref.WeakSet[asyncio.Task[Any]] = weakref.WeakSet()
        self._cleanup, self._guard = cleanup, guard
        self._copies: dict[str, Copy] = {home.server: self.home}
        self._opening: dict[str, asyncio.Task[None]] = {}
        self._writers: defaultdict[tuple[Copy, Target], dict[str, None]] = defaultdict(dict)
        self._context = contextvars.Context()
        self._context.run(trusted.set, True)
        guard.on_refusal = self.refused

    def also_home(self, server: str) -> None:
        """A mount on this address is one on the operator's own cluster."""
        self._copies[server] = self.home

    async def run(self, declare: Callable[[], Declared], edits: Sequence[Json], on_open: Callable[[], None]) -> None:
        """`declare` runs the operator's `setup`. Raises `Error` if nothing can be told."""
        declared = declare()
        plan = alone(declared.plan)
        plan = replace(plan, settings=plan.settings.updated(cert_dir=scratch("certificates")))
        url, ca = webhook_endpoint(plan, Authority())
        definitions = crds(plan, url=url, ca=ca)
        await self.home.open(self._cleanup, definitions)
        self.also_home(self.home.plane.account.server)
        self._guard.ports.add(self.home.plane.port)
        on_open()
        if edits:
            async with self._staged(declared, plan, works=False):
                for document in edits:
                    self.wrote(self.home, await documents.apply(self.home, document, plan), "--with")
            declared = declare()
        async with self._staged(declared, plan, works=True) as stage:
            await _settled(stage)
            troubles = (each for each in stage.troubles() if each.who not in self.cut_short)
            self.preview.troubles = sorted(troubles, key=lambda each: each.state)  # the failing first
            self.preview.caveats += stage.still_to_come()
            self.preview.unseen |= dict.fromkeys(f"Never started: {each}" for each in stage.idle())
            self.preview.unseen |= dict.fromkeys(stage.misfits())
            # While it still runs, since reading may need its conversion webhook. Its CRDs here are not the real ones.
            own = {CRDS._replace(name=each["metadata"]["name"]) for each in definitions if "conversion" in each["spec"]}
            await self._collect(own)

    @asynccontextmanager
    async def _staged(self, declared: Declared, plan: Plan, *, works: bool) -> AsyncIterator[Stage]:
        stage = _OnCopies(self)
        stage.lets_work_run = works
        try:
            await stage.start(declared, plan, self.home.plane.account.connection)
            yield stage
        finally:
            await stage.stop()

    @property
    def copied(self) -> int:
        return sum(each.count for each in set(self._copies.values()))

    def as_ourselves(self, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
        """Outside the guard, and to its end even if the operator's run is cancelled."""
        task = asyncio.create_task(work, context=self._context.copy())
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return asyncio.shield(task)

    async def copy_of(self, connection: Connection) -> Copy:
        server = connection.server
        if server not in self._copies:
            if len(self._opening) + 1 >= _CLUSTERS:
                self.preview.unseen[f"The cluster at {server} was skipped: only {_CLUSTERS} are copied."] = None
                raise Rehearsed(f"the cluster at {server} is not part of the rehearsal")
            self._copies[server] = copy = Copy(connection, self.mask)
            self._opening[server] = asyncio.create_task(copy.open(self._cleanup), context=self._context.copy())
        if server in self._opening:
            await asyncio.shield(self._opening[server])
            self._guard.ports.add(self._copies[server].plane.port)
        return self._copies[server]

    def wrote(self, copy: Copy, target: Target, who: str) -> None:
        self._writers[copy, target._replace(subresource="")][who] = None

    def stop_run(self) -> None:
        """What a run would write after an outside call that was not made is no prediction, so it writes no more."""
        self.cut_short.add(actor())
        if (task := getattr(current_run.get(), "task", None)) is not None:
            self.stopped_runs.add(task)

    def refused(self, act: str) -> None:
        self.preview.unseen[f"{actor()} tried to {act}, and was stopped."] = None
        self.stop_run()

    async def _collect(self, left_out: set[Target]) -> None:
        async def change(copy: Copy, target: Target) -> Change:
            before, after = copy.original(target), await copy.local.find(target.path)
            cluster = "" if copy is self.home else copy.source.transport.connection.server
            shown = (each and without_bookkeeping(each) for each in (before, after))
            return Change(*shown, list(self._writers[copy, target]), cluster)  # type: ignore[call-arg,arg-type]

        written = sorted((each for each in self._writers if each[1] not in left_out), key=lambda each: each[1])
        for start in range(0, len(written), 16):
            found = await asyncio.gather(*(change(*each) for each in written[start : start + 16]))
            self.preview.changes += [each for each in found if each.before != each.after]
        self.preview.caveats += [caveat for copy in dict.fromkeys(self._copies.values()) for caveat in copy.caveats]
        self.preview.copied = self.copied


async def _settled(stage: Stage) -> None:
    await stage.rest()
    for _ in range(_ROUNDS):
        before = stage.writes
        if await stage.advance(tasks=False):
            await stage.rest()
        if stage.has_tasks:
            await asyncio.sleep(_LINGER)
            await stage.rest()
        if stage.writes == before:
            return
    raise stage.restless()


class _OnCopies(Stage):
    """Sends each request to the copy of the cluster that it was meant for."""

    def __init__(self, rehearsal: Rehearsal) -> None:
        super().__init__()
        self._rehearsal = rehearsal
        self._versions: dict[Target, object] = {}
        self._copying = 0

    @property
    def working(self) -> bool:
        return self._copying > 0

    async def before_outside_write(self, description: str) -> None:
        entry = actor(), description or "a write that it does not describe"
        if entry[0] not in self._rehearsal.cut_short:
            self.count(entry[1])
        self._rehearsal.preview.outside[entry] = None
        self._rehearsal.stop_run()
        raise Rehearsed("this is a rehearsal, so nothing is written outside it")

    async def request(self, call: Call, send: Callable[[], Awaitable[bytes]]) -> bytes:
        rehearsal, target, written = self._rehearsal, call.target, call.written
        if target is not None and target.subresource.partition("/")[0] in _THROUGH_A_NODE:
            self.through_a_node(call)
        if written is not None and getattr(current_run.get(), "task", None) in rehearsal.stopped_runs:
            raise Rehearsed("this run was stopped at a call to an outside system")
        copy = await self._copied(call)
        if call.method == "GET" and target is None:
            return await rehearsal.as_ourselves(copy.source.transport.request("GET", call.path, **call.options))
        if target is not None and not target.plural:
            if (listing := await rehearsal.as_ourselves(copy.discovery(target))) is None:
                raise NotFound(f"GET {call.path}: the server does not serve it", code=404)
            return msgspec.json.encode(listing)
        if written is None:
            return await copy.local.transport.request(call.method, call.path, **call.options)
        rehearsal.mask.learn(call.body)
        answer = await copy.local.transport.request(call.method, call.path, **call.options)
        self._note(copy, written, call, msgspec.json.decode(answer))
        return answer

    def through_a_node(self, call: Call) -> NoReturn:
        """The copy's API server would call the real node."""
        self._rehearsal.refused(f"reach a node for {call.path}")
        raise Rehearsed("a rehearsal has no nodes")

    def _note(self, copy: Copy, written: Target, call: Call, answer: Json) -> None:
        self._rehearsal.mask.learn(answer)
        if not written.name:
            copy.made(written := written._replace(name=answer["metadata"]["name"]))
        whole, version = written._replace(subresource=""), answer.get("metadata", {}).get("resourceVersion")
        if call.method != "DELETE" and version is not None:
            if whole in self._versions:
                unchanged = self._versions[whole] == version
            else:
                original = copy.original(whole)
                unchanged = original is not None and without_bookkeeping(original) == without_bookkeeping(answer)
            self._versions[whole] = version
            if unchanged:
                return
        self.count(f"{written.resource} {written.name}")
        self._rehearsal.wrote(copy, written, actor())

    @asynccontextmanager
    async def stream(self, call: Call, open_it: Callable[[], Lines]) -> AsyncIterator[AsyncIterator[list[bytes]]]:
        if call.target is None or call.target.subresource:
            self.through_a_node(call)
        async with (await self._copied(call)).local.transport.stream(call.path, **call.options) as lines:
            yield lines

    async def _copied(self, call: Call) -> Copy:
        """The copy for this request, once it holds all that the request could see or meet."""

        async def fill(copy: Copy, target: Target) -> None:
            if call.method != "GET":
                await copy.need_namespace(target.namespace)
            if call.method == "GET" or target.name:
                await copy.need(target, call.query)
            elif call.written is not None:  # its name will be generated, so only its kind is needed
                await copy.need(target._replace(name="-"))

        self._copying += 1
        try:
            copy = await self._rehearsal.copy_of(call.connection)
            if (target := call.written or call.target) is not None and target.plural:
                await self._rehearsal.as_ourselves(fill(copy, target))
        except Unreadable as error:
            self.fail(error)
            raise ApiError(str(error), code=403) from None
        finally:
            self._copying -= 1
        return copy
