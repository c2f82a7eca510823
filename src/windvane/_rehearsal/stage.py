"""Runs an operator where each of its requests can be seen, held or broken, and tells when it has come to rest."""

import asyncio
import contextvars
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, NoReturn

import msgspec

from windvane._base.errors import Error, describe
from windvane._base.run import current_run
from windvane._client.transport import Transport
from windvane._config.connection import Connection
from windvane._local.admin import Json
from windvane._local.installation import on_free_ports
from windvane._manager.operator import Declared
from windvane._manager.process import Process
from windvane._manager.settle import busy, engines, settle
from windvane._manager.surroundings import Surroundings
from windvane._manager.tasks import Task
from windvane._plan.plan import Plan
from windvane._rehearsal.objects import Target

HORIZON = 600.0  # timers that are due within this many seconds are fired, and later ones are not waited for
_WRITING_RUNS = 100  # of one key, between two rests
_STUCK = 30.0

Lines = AbstractAsyncContextManager[AsyncIterator[list[bytes]]]


class Restless(Error):
    """The operator never settles."""


class Stopped(Error):
    """The operator's process has ended."""


@dataclass
class Call:
    """One request of the operator's."""

    method: str
    path: str
    options: dict[str, Any]
    connection: Connection

    @cached_property
    def target(self) -> Target | None:
        return Target.parse(self.path)

    @cached_property
    def body(self) -> Json:
        with suppress(msgspec.DecodeError):
            if isinstance(decoded := msgspec.json.decode(self.options.get("body") or b""), dict):
                return decoded
        return {}

    @property
    def query(self) -> Mapping[str, str]:
        return self.options.get("query") or {}

    @property
    def verb(self) -> str:
        applied = "apply-patch" in self.options.get("content_type", "")
        return "apply" if applied else {"POST": "create", "PUT": "update"}.get(self.method, self.method.lower())

    @cached_property
    def written(self) -> Target | None:
        """The object that it changes, if it changes a stored one. One with a generated name has none yet."""
        target = self.target
        if self.method == "GET" or target is None or "dryRun" in self.query or target.subresource == "token":
            return None
        if target.plural == "events" or target.group in ("authentication.k8s.io", "authorization.k8s.io"):
            return None
        return target._replace(name=target.name or (self.body.get("metadata") or {}).get("name", ""))


class Trouble(NamedTuple):
    """A key or a task that is failing or waiting."""

    who: str
    state: str  # failing, terminal or waiting
    why: str


def actor() -> str:
    """Whose code is running: a controller and its key, or a task."""
    if (run := current_run.get()) is not None:
        return f"{run.controller} {run.key}"
    with suppress(RuntimeError):
        if (task := asyncio.current_task()) is not None and not task.get_name().startswith("Task-"):
            return task.get_name()
    return "the operator"


def alone(plan: Plan) -> Plan:
    """With no election, no rate limit, and only the ports that it needs."""
    settings = replace(plan.settings, metrics=None, probes=None, debug=None, qps=0)
    return on_free_ports(replace(plan, election=None, settings=settings))


class Stage(Surroundings, ABC):
    """One life of an operator. A subclass decides what becomes of each request."""

    def __init__(self) -> None:
        self.began = False
        self.writes = 0  # to the API and outside it
        self._writing_runs: Counter[str] = Counter()
        self._last_run: dict[str, object] = {}
        self._last_written = ""
        self._failure: Error | None = None
        self.process: Process
        self._task: asyncio.Task[None]

    @abstractmethod
    async def request(self, call: Call, send: Callable[[], Awaitable[bytes]]) -> bytes: ...

    @abstractmethod
    def stream(self, call: Call, open_it: Callable[[], Lines]) -> Lines: ...

    def through_a_node(self, call: Call) -> NoReturn:
        """For exec, a forwarded port, and whatever else a kubelet would answer."""
        raise Error(f"{call.path} needs a node, and a rehearsal has none")

    def transport(self, connection: Connection, **options: Any) -> Transport:
        return _Staged(self, connection, options)

    def count(self, what: str) -> None:
        """Notes a write. Too many runs of one key that each write end the wait for a rest."""
        self.writes += 1
        who, self._last_written = actor(), f"{actor()} keeps writing {what}"
        if (run := current_run.get()) is not None and self._last_run.get(who) is not run:
            self._last_run[who] = run
            self._writing_runs[who] += 1
            if self._writing_runs[who] > _WRITING_RUNS:
                self.fail(self.restless())

    def restless(self) -> Restless:
        return Restless(f"the operator never settles: {self._last_written}")

    def fail(self, error: Error) -> None:
        """Ends the process, and makes `start` or `rest` raise."""
        self._failure = self._failure or error
        self.process.shutdown.skip_grace.set()
        self.process.shutdown.stop("the rehearsal ended it")

    async def start(self, declared: Declared, plan: Plan, connection: Connection) -> None:
        self.process = process = declared.process(plan, connection, self)
        self._task = asyncio.create_task(process.run(), name="startup", context=contextvars.Context())
        self.began = True
        await self._while_running(process.started.wait())

    async def stop(self) -> None:
        if not self.began:
            return
        self.process.shutdown.skip_grace.set()
        self.process.shutdown.stop("the rehearsal ended it")
        await asyncio.wait([self._task])
        if not self._task.cancelled():
            self._task.exception()

    @property
    def _tasks(self) -> list[Task]:
        return [task for work in self.process.work.walk() for task, _ in work.parts.tasks]

    @property
    def has_tasks(self) -> bool:
        """Whether anything runs whose end `rest` cannot see."""
        return any(task.unfinished() for task in self._tasks) or bool(self.process.statistics().waiting)

    def rested(self) -> None:
        self._writing_runs.clear()
        self._last_run.clear()

    async def rest(self) -> None:
        """Returns once its caches have caught up and no key or periodic task runs. Raises `Restless` or `Stopped`."""

        async def quiet() -> None:
            while True:
                await settle(self.process, allow_failing=True)
                if not (rounds := [each for task in self._tasks if task.periodic for each in task.unfinished()]):
                    return
                await asyncio.wait(rounds)

        await self._while_running(quiet())

    async def advance(self, *, tasks: bool) -> bool:
        """Does now what timers, resyncs and perhaps periodic tasks would do soon. False if there is none."""
        due = False
        for engine in engines(self.process):
            due |= bool(engine.timers or engine.tuning.resync)
            await engine.advance(HORIZON)
        for task in (chosen := [each for each in self._tasks if each.problem or (tasks and each.periodic)]):
            task.advance(HORIZON)
        return due or bool(chosen)

    def troubles(self) -> list[Trouble]:
        found = []
        for engine in engines(self.process):
            for key in [key for key, state in engine.states.items() if state.failures or state.waiting]:
                record = engine.explain(key)
                last = next((run for run in record.runs if run.outcome != "running"), None)
                state = "terminal" if last and last.outcome == "terminal" else "failing"
                how = (state, last.error if last else "") if record.failures else ("waiting", record.note)
                found.append(Trouble(f"{engine.name} {key}", *how))
        return found + [Trouble(task.name, "failing", task.problem) for task in self._tasks if task.problem]

    def misfits(self) -> list[str]:
        """A sentence for each cached object that does not fit its model. A reconciler passes over those in silence."""
        caches = (cache for work in self.process.work.walk() for cache in work.parts.caches)
        found = (f"{cache.scope}: {key} {each.problem}" for cache in caches for key, each in cache.store.broken.items())
        return sorted(found)

    def still_to_come(self) -> list[str]:
        """Sentences about the work that goes on after a rest."""
        later = asyncio.get_running_loop().time() + HORIZON
        tasks = {task.name for task in self._tasks if task.unfinished() and not task.periodic}
        timed = {each.name for each in engines(self.process) if any(it.when() > later for it in each.timers.values())}
        said = ("These tasks had not finished", tasks), ("These controllers have timers beyond ten minutes", timed)
        return [f"{what}, and may do more later: {', '.join(sorted(names))}." for what, names in said if names]

    def idle(self) -> list[str]:
        """The parts that never got to run, each with its reason."""
        now = self.process.statistics()
        mounts = [f"the mount {each.name}: {each.problem}" for it in now.managers for each in it.mounts if each.problem]
        return [*(f"the controller {name}: {why}" for name, why in now.waiting.items()), *mounts]

    async def _while_running(self, wait: Awaitable[object]) -> None:
        waiting, progress, since = asyncio.ensure_future(wait), None, 0.0
        try:
            while not waiting.done() and not self._task.done():
                await asyncio.wait([waiting, self._task], timeout=1, return_when=asyncio.FIRST_COMPLETED)
                if waiting.done():
                    break
                now = self.process.statistics()
                figures = len(self._writing_runs), sum(each.queued for each in now.controllers) // 50
                if figures != progress or self.working:
                    progress, since = figures, time.monotonic()
                elif time.monotonic() - since > _STUCK and not self.process.shutdown.begun.is_set():
                    reason = await busy(self.process) or "its keys keep running"
                    self.fail(Restless(f"the operator never settles: after {_STUCK:g} s, {reason}"))
            if not self.process.shutdown.begun.is_set() and not self._task.done():
                waiting.result()
                return
        finally:
            waiting.cancel()
            if waiting.done() and not waiting.cancelled():
                waiting.exception()
        await self.stop()
        error = None if self._task.cancelled() else self._task.exception()
        reason = describe(error) if error else self.process.shutdown.reason
        raise self._failure or Stopped(f"the operator exited: {reason}")

    @property
    def working(self) -> bool:
        """Whether the operator is waiting for the stage, and so is not stuck."""
        return False


class _Staged(Transport):
    def __init__(self, stage: Stage, connection: Connection, options: dict[str, Any]) -> None:
        super().__init__(connection, **options)
        self._stage = stage

    async def request(self, method: str, path: str, **options: Any) -> bytes:
        send = partial(super().request, method, path, **options)
        return await self._stage.request(Call(method, path, options, self.connection), send)

    def stream(self, path: str, **options: Any) -> Lines:  # type: ignore[override]
        open_it = partial(super().stream, path, **options)
        return self._stage.stream(Call("GET", path, options, self.connection), open_it)

    def websocket(self, path: str, **options: Any) -> Any:
        self._stage.through_a_node(Call("GET", path, options, self.connection))
