"""Waits, by looking and never by guessing, until a process has nothing left to do. For tests."""

import asyncio
from collections import Counter
from typing import Any

from windvane._base.errors import Conflict, Error, Terminal
from windvane._control.engine import Engine
from windvane._manager.plan import Root

_POLL = 0.002
_RETRIES = 2
_CONFLICT_RETRIES = 10


async def settle(root: Root, advance: float = 0, *, allow_failing: bool = False) -> None:
    """Returns after a whole round in which every cache had caught up and no key ran.

    Timers and resyncs due within `advance` seconds fire once. A failing key is retried at once, a few times; if it
    still fails its exception is raised, unless `allow_failing` is set. It has no time limit of its own.
    """
    await _quiet(root)
    if advance > 0:
        for engine in _engines(root):
            await engine.advance(advance)
        await _quiet(root)
    retried: Counter[tuple[int, Any]] = Counter()
    while True:
        failing = [(engine, *failure) for engine in _engines(root) for failure in engine.failures()]
        due = [
            (engine, key)
            for engine, key, error, retrying in failing
            if retrying
            and not isinstance(error, Terminal)
            and retried[id(engine), key] < (_CONFLICT_RETRIES if isinstance(error, Conflict) else _RETRIES)
        ]
        if not due:
            break
        for engine, key in due:
            retried[id(engine), key] += 1
            engine.fire(key)
        await _quiet(root)
    if failing and not allow_failing:
        engine, key, error, _ = failing[0]
        error.add_note(f"in controller {engine.name}, key {key}")
        raise error


def _engines(root: Root) -> list[Engine[Any]]:
    return [engine for plan in root.plan.walk() for engine, _ in plan.controllers]


async def _quiet(root: Root) -> None:
    while True:
        while busy(root):
            await asyncio.sleep(_POLL)
        before = _activity(root)
        caches = [cache for plan in root.plan.walk() for cache in plan.caches if cache.reflector.problem() is None]
        for cache in caches:
            cache.invalidate()
        results = await asyncio.gather(*(cache.wait(None) for cache in caches), return_exceptions=True)
        for result in results:
            if result is not None and not isinstance(result, Error):
                raise result
        if any(results):
            await asyncio.sleep(25 * _POLL)
        elif not busy(root) and _activity(root) == before:
            return


def _activity(root: Root) -> list[tuple[int, int]]:
    """Runs that failed again in the same way are no news, or a key in a short back-off would never let us rest."""
    figures = {id(engine): engine.statistics() for engine in _engines(root)}
    return [(n, sum(each.wakes.values()) + each.count("success", "requeue")) for n, each in figures.items()]


def busy(root: Root) -> str | None:
    """What is under way, in words. Raises `Error` if the manager has stopped."""
    if root.stopping.is_set():
        raise root.failure or Error(f"the operator has stopped: {root.reason}")
    if not root.started.is_set():
        return "the manager is starting"
    standby = root.elector is not None and root.elector.holder not in ("", root.elector.identity)
    if not root.leading.is_set() and not standby:
        return "the election is not decided"
    if root.shards is not None and not root.shards.balanced:
        return "the shards are being shared out"
    for plan in root.plan.walk():
        if plan.leaving or any(m.plan.state != "running" and m.problem is None for m in plan.mounts.values()):
            return f"a mount under {plan.path or 'the root'} is starting or stopping"
        if plan.state != "running":
            continue
        for cache in plan.caches:
            if not cache.reflector.tried():
                return f"the cache of {cache.scope} is listing"
        for engine, on in plan.controllers:
            now = engine.statistics()
            if now.busy:
                return f"controller {now.name} has {now.queued} keys queued and {len(now.running)} running"
            if not now.active and not now.unsynced and (on != "leader" or root.leading.is_set()):
                return f"controller {engine.name} is starting"
        if not all(events.idle.is_set() for events in plan.events):
            return "Events are being sent"
    return None
