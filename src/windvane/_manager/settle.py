"""Waits, by looking and never by guessing, until a process has nothing left to do. For tests."""

import asyncio
from collections import Counter
from typing import Any

from windvane._base.errors import Conflict, Error, Terminal
from windvane._base.slices import in_slices, working
from windvane._control.engine import Engine
from windvane._manager.process import Process
from windvane._manager.work import Work

_POLL = 0.002
_RETRIES = 2
_CONFLICT_RETRIES = 10


async def settle(process: Process, advance: float = 0, *, allow_failing: bool = False) -> None:
    """Returns after a whole round in which every cache had caught up and no key ran.

    Timers and resyncs due within `advance` seconds fire once. A failing key is retried at once, a few times; if it
    still fails its exception is raised, unless `allow_failing` is set. It has no time limit of its own.
    """
    await _quiet(process)
    if advance > 0:
        process.clock.advance(advance)
        async for engine in in_slices(engines(process)):
            # An operator that goes by the clock needs its later timers to keep step with it.
            await engine.advance(advance, elapse=process.clock.read)
        await _quiet(process)
    retried: Counter[tuple[int, Any]] = Counter()
    while True:
        failing = [(engine, *failure) for engine in engines(process) for failure in engine.failures()]
        before = retried.total()
        async for engine, key, error, retrying in in_slices(failing):
            limit = _CONFLICT_RETRIES if isinstance(error, Conflict) else _RETRIES
            if retrying and not isinstance(error, Terminal) and retried[id(engine), key] < limit:
                retried[id(engine), key] += 1
                engine.fire(key)
        if retried.total() == before:
            break
        await _quiet(process)
    if failing and not allow_failing:
        engine, key, error, _ = failing[0]
        error.add_note(f"in controller {engine.name}, key {key}")
        raise error


def engines(process: Process) -> list[Engine[Any]]:
    return [engine for work in process.work.walk() for engine, _ in work.parts.controllers]


async def _quiet(process: Process) -> None:
    """The loop runs on during each look. But counts only grow, so equal ones before and after prove that all rested."""
    while True:
        while await busy(process):
            async for engine in in_slices(engines(process)):
                engine.release()
            await asyncio.sleep(_POLL)
        before = await _activity(process)
        caches = [each for work in process.work.walk() for each in work.parts.caches if not each.statistics().problem]
        for cache in caches:
            cache.invalidate()
        results = await asyncio.gather(*(cache.wait(None) for cache in caches), return_exceptions=True)
        for result in results:
            if result is not None and not isinstance(result, Error):
                raise result
        if any(results):
            await asyncio.sleep(25 * _POLL)
        elif not await busy(process) and await _activity(process) == before:
            return


async def _activity(process: Process) -> list[tuple[int, int]]:
    """Runs that failed again in the same way are no news, or a key in a short back-off would never let us rest."""
    figures = {id(engine): engine.statistics() async for engine in in_slices(engines(process))}
    return [(n, sum(each.wakes.values()) + each.count("success", "requeue")) for n, each in figures.items()]


async def busy(process: Process) -> str | None:
    """What is under way, in words. Raises `Error` if the manager has stopped."""
    if process.shutdown.begun.is_set():
        raise process.shutdown.failure or Error(f"the operator has stopped: {process.shutdown.reason}")
    if not process.started.is_set():
        return "the manager is starting"
    if undecided := process.leadership.undecided():
        return undecided
    async for work in in_slices(list(process.work.walk())):
        if reason := _busy(work, leading=process.leadership.leading.is_set()):
            return reason
    return "changes are being delivered" if working() else None


def _busy(work: Work, *, leading: bool) -> str | None:
    mounts, parts = work.mounts, work.parts
    if mounts.leaving or any(each.child.state != "running" and not each.problem for each in mounts.current.values()):
        return f"a mount under {parts.path or 'the root'} is starting or stopping"
    if work.state != "running":
        return None
    for cache in parts.caches:
        if not cache.statistics().tried:
            return f"the cache of {cache.scope} is listing"
    for engine, on in parts.controllers:
        now = engine.statistics()
        if now.busy:
            return f"controller {now.name} has {now.queued} keys queued and {len(now.running)} running"
        if not now.active and not now.unsynced and (on != "leader" or leading):
            return f"controller {now.name} is starting"
    return None if all(events.idle.is_set() for events in parts.events) else "Events are being sent"
