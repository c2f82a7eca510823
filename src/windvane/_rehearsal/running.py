"""One run of a scenario: the user's steps, the operator's lives, and the state at each rest."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from urllib.parse import urlencode

from windvane._base.errors import ApiError, Error, NotFound
from windvane._base.stacks import crash
from windvane._config.connection import Connection
from windvane._local.admin import Json
from windvane._local.installation import Installation
from windvane._manager.operator import Declared
from windvane._plan.plan import Plan
from windvane._rehearsal.documents import as_written
from windvane._rehearsal.faults import Crashed, Life, Tape
from windvane._rehearsal.objects import Ref, is_custom
from windvane._rehearsal.stage import Restless, Stopped, alone
from windvane._rehearsal.states import Difference, State, state_of
from windvane._rehearsal.world import World

_RESTARTS = 3
_ROUNDS = 40
_STEP_TIMEOUT = 30
_QUIET = 0.1  # without a request, before a lagging watch is let go
_APPLY = "application/apply-patch+yaml"
_AS_USER = urlencode({"fieldManager": "kubectl", "force": "true", "fieldValidation": "Strict"})


class Refused(Error):
    """A step could not be made."""


class Step(NamedTuple):
    title: str
    make: "Callable[[Run], Awaitable[object]]"
    removes: bool = False  # it is one of the last, which delete the user's objects


@dataclass(frozen=True)
class Setting:
    """What all the runs of one exploration share."""

    world: World
    declare: Callable[[], Declared]
    plan: Plan
    connection: Connection
    installation: Installation
    observe: Callable[[], Any] | None
    reset: Callable[[], Any] | None
    ignores: Callable[[Difference], bool]
    ran: dict[str, bool]  # whether each controller has run a key


class Run:
    """While a step is made the operator's writes wait, so whatever changes then is the user's."""

    def __init__(self, setting: Setting) -> None:
        self.world, self._setting = setting.world, setting
        self.tape = Tape()
        self.tape.writable.set()
        self.users: dict[Ref, Json] = {}  # each of the user's objects, as it was first made
        self._documents: Sequence[Json] = ()
        self._life: Life | None = None

    @classmethod
    @asynccontextmanager
    async def afresh(cls, setting: Setting) -> AsyncIterator["Run"]:
        await setting.world.reset()
        await _call(setting.reset)
        run = cls(setting)
        try:
            yield run
        finally:
            await run.stop()

    async def start(self, *, works: bool = True) -> None:
        """Starts it again if it exits, as a kubelet would. Raises `Stopped` if it keeps exiting."""
        setting = self._setting
        for attempt in range(_RESTARTS + 1):
            await self.stop()
            self._life = life = Life(self.tape)
            life.lets_work_run = works
            try:
                declared = setting.declare()
                # A webhook's handler reads through the manager that declared it, so each life serves its own.
                plan = replace(alone(declared.plan), settings=setting.plan.settings)
                await life.start(declared, plan, setting.connection)
                if setting.plan.webhook_address is not None:
                    await setting.installation.webhooks_in_effect()  # it may have put its own CA into them
                return
            except Stopped:
                if attempt == _RESTARTS:
                    raise

    async def stop(self) -> None:
        life, self._life = self._life, None
        if life is not None and life.began:
            for each in life.process.statistics().controllers:
                self._setting.ran[each.name] = self._setting.ran.get(each.name) or bool(each.outcomes)
            life.crash()
            await life.stop()
        if self.tape.in_flight:
            await asyncio.wait(self.tape.in_flight)

    @asynccontextmanager
    async def down(self) -> AsyncIterator[None]:
        """No controller runs. Its webhooks go on answering, as another replica's would."""
        await (self.start(works=False) if self._setting.plan.webhook_address else self.stop())
        yield
        await self.start()

    @asynccontextmanager
    async def lagging(self, resource: str) -> AsyncIterator[None]:
        """The watches of a resource, or with * all, show nothing until the operator has done what it can without."""
        tape = self.tape
        tape.lagging = resource
        tape.caught_up.clear()
        try:
            yield
            for _ in range(0 if resource == "*" else _ROUNDS):
                before = tape.requests
                await asyncio.sleep(_QUIET)
                if tape.requests == before and not tape.in_flight:
                    break
        finally:
            tape.lagging = ""
            tape.caught_up.set()

    async def make(self, step: Step) -> None:
        """Raises `Refused`."""
        self.tape.writable.clear()
        try:
            if self.tape.in_flight:
                await asyncio.wait(self.tape.in_flight)
            before = await self.world.objects()
            async with asyncio.timeout(_STEP_TIMEOUT) as limit:
                await step.make(self)
            after = await self.world.objects()
        except Exception as error:
            if isinstance(error, TimeoutError) and limit.expired():
                raise Refused(f"{step.title} did not return: a step must not wait for the operator") from None
            raise Refused(f"{step.title} could not be made: {crash(error)}") from error
        finally:
            self.tape.writable.set()
        self.users |= {ref: obj for ref, obj in after.items() if ref not in before}

    async def rest(self, linger: float = 0) -> State:
        """Lets the operator, its timers and the cluster's controllers work until nothing more changes.

        Tasks do not say when they are done, so where there are any, nothing may change for `linger` seconds.
        """
        exits, state = 0, None
        for _ in range(_ROUNDS):
            assert self._life is not None
            life = self._life
            try:
                await life.rest()
                if await self.world.play_controllers(set(self.users)):
                    continue
                now, writes = await self._state(life), life.writes
                if state is not None and now.objects == state.objects:
                    life.rested()
                    return now
                state = now
                if timed := await life.advance(tasks=True):
                    await life.rest()
                    await life.advance(tasks=False)  # some wait twice
                if lingers := linger > 0 and life.has_tasks:
                    await asyncio.sleep(linger)
                if not (timed or lingers or life.writes != writes):
                    life.rested()
                    return now
            except Stopped as stop:
                if not isinstance(stop, Crashed) and (exits := exits + 1) > _RESTARTS:
                    raise
                state = None
                await self.start()
        if life.writes:
            raise life.restless()
        raise Restless("the operator never settles: the outside system keeps changing")

    @property
    def started(self) -> bool:
        return self._life is not None

    @property
    def has_tasks(self) -> bool:
        return self._life is not None and self._life.has_tasks

    def idle(self) -> list[str]:
        return self._life.idle() if self._life else []

    async def _state(self, life: Life) -> State:
        objects, outside = await self.world.objects(), await _call(self._setting.observe)
        return state_of(objects, self.world.base, self.tape.generated, outside, life.troubles())

    async def become(self, documents: Sequence[Json]) -> None:
        """Applies these as kubectl would, and deletes what the step before had and this one lacks."""
        namespace, client = self._setting.plan.namespace, self.world.client
        targets = [await self.world.target(each, namespace) for each in documents]
        for target, document in zip(targets, documents, strict=True):
            await client.request("PATCH", f"{target.path}?{_AS_USER}", document, _APPLY)
            if "status" in document:
                status = {**document, "metadata": {"name": target.name}}
                with suppress(NotFound):  # it has no such subresource, and took the status with the rest
                    await client.request("PATCH", f"{target.path}/status?{_AS_USER}", status, _APPLY)
        for document in reversed(self._documents):
            if (target := await self.world.target(document, namespace)) not in targets:
                with suppress(NotFound):
                    await client.request("DELETE", target.path, {"propagationPolicy": "Background"})
        self._documents = documents

    async def remove(self, chosen: Callable[[Json], bool]) -> None:
        objects = await self.world.objects()
        for ref in reversed(self.users):
            if ref in objects and chosen(objects[ref]):
                await self.world.delete(objects[ref])

    async def make_again(self, ref: Ref) -> None:
        first = self.users[ref]
        document, target = as_written(first), await self.world.target(first)
        await self.world.client.request("POST", f"{target._replace(name='').path}?fieldManager=kubectl", document)
        if first.get("status"):
            with suppress(ApiError):
                await self.world.send("PATCH", first, {"status": first["status"]}, "status")


def last_steps(users: Sequence[Json], watched: set[str]) -> list[Step]:
    """Those with clean-ups go first, while what they refer to is still there. A namespace would take the evidence."""

    def phase(obj: Json) -> int:
        return 2 if obj["kind"] == "Namespace" else 0 if is_custom(obj) or obj["metadata"].get("finalizers") else 1

    def step(number: int, title: str) -> Step:
        return Step(title, lambda run: run.remove(lambda obj: phase(obj) <= number), removes=True)

    titles = ["deleting the user's objects", "deleting the user's other objects", "deleting the user's namespaces"]
    phases = {phase(each) for each in users} - (set() if "namespaces" in watched else {2})
    return [step(each, titles[each if index or each == 2 else 0]) for index, each in enumerate(sorted(phases))]


async def _call(hook: Callable[[], Any] | None) -> Any:
    result = None if hook is None else hook()
    return await result if inspect.isawaitable(result) else result
