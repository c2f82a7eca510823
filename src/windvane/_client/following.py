"""`Api.watch` and `Api.wait`: a live stream of changes that outlasts cut connections, for code with no cache."""

import asyncio
import inspect
import logging
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from typing import Literal, cast

from windvane._base.backoff import backoff
from windvane._base.errors import ApiError, Error, check_seconds
from windvane._base.once import LogOnce
from windvane._base.text import one_line
from windvane._client import watch
from windvane._client.handle import Handle
from windvane._client.scope import Scope
from windvane._model import codec
from windvane._model.base import Model
from windvane._model.meta import Key, Meta, R, Resource

log = logging.getLogger("windvane.client")

EventType = Literal["ADDED", "MODIFIED", "DELETED"]
_Known = dict[Key, tuple[Meta, bytes]]
_SYNCED = b""  # in place of an object: a list has been given whole
_HEALTHY_AFTER = 1.0


class _Condition(Model):
    type: str = ""
    status: str = ""
    reason: str = ""
    observed_generation: int | None = None


class _Status(Model):
    conditions: tuple[_Condition, ...] = ()
    observed_generation: int | None = None


class _Conditioned(Resource):
    status: _Status = _Status()


async def changes(handle: Handle[R], scope: Scope) -> AsyncGenerator[tuple[EventType, R], None]:
    async with aclosing(_follow(handle, scope)) as events:
        async for event, raw in events:
            if raw != _SYNCED:
                yield event, handle.decode(raw)


async def wait(handle: Handle[R], key: Key, until: str | Callable[[R], object] | None, timeout: float) -> R | None:
    if not (isinstance(until, str | None) or callable(until)):
        raise Error(f'wait takes a condition such as "Ready", a function or None, not a {type(until).__name__}')
    if timeout is not None:
        check_seconds("timeout", timeout)
    scope = replace(handle.scope, namespace=key.namespace or None, name=key.name, labels=(), fields=())
    uid, seen = "", "the server has not answered yet"
    try:
        async with asyncio.timeout(timeout) as limit, aclosing(_follow(handle, scope)) as events:
            async for event, raw in events:
                if raw == _SYNCED and uid:
                    continue
                if raw == _SYNCED or event == "DELETED":
                    if until is None:
                        return None
                    uid, seen = "", "it does not exist"
                    continue
                uid, seen = handle.answer(raw, Resource).metadata.uid, "it exists"
                if isinstance(until, str):
                    if not (seen := _unmet(raw, until)):
                        return handle.decode(raw)
                elif until is not None:
                    answer = until(obj := handle.decode(raw))
                    if await answer if inspect.isawaitable(answer) else answer:
                        return obj
    except TimeoutError:
        if not limit.expired():
            raise
    wanted = "gone" if until is None else until if isinstance(until, str) else "as wanted"
    raise TimeoutError(f"{handle.resource} {key} is not {wanted} after {timeout:g} s: {seen}")


def _unmet(raw: bytes, wanted: str) -> str:
    """Why the condition does not hold, or nothing if it does. One that speaks of an earlier generation does not."""
    obj = codec.decode(raw, _Conditioned)
    generation, types = obj.metadata.generation, ", ".join(each.type for each in obj.status.conditions)
    problem = f"its conditions are {types}" if types else "it has no conditions"
    for each in obj.status.conditions:
        if each.type != wanted:
            continue
        if each.status != "True":
            problem = f"the condition is {each.status}" + (f" ({each.reason})" if each.reason else "")
        elif (observed := each.observed_generation or obj.status.observed_generation or generation) < generation:
            problem = f"the condition is about generation {observed}, not {generation}"
        else:
            return ""
    return one_line(problem)


async def _follow(handle: Handle[R], scope: Scope) -> AsyncGenerator[tuple[EventType, bytes], None]:
    """Keeps each object's last state, so that a new list can be told as the changes since the old one."""
    handle.need("list")
    handle.need("watch")
    if scope.watched is not None and scope.namespace is None:
        raise Error(f"under {scope.watched.flag}, a watch on {scope.kind} needs a namespace: or use mgr.cache")
    known: _Known = {}
    transport, once = handle.cluster.transport, LogOnce(log)
    version, failures, reached = "", 0, False
    while True:
        began = time.monotonic()
        try:
            if not version:
                listed, version = await _list(handle, scope)
                for event in _differences(known, listed):
                    yield event
                known, reached = listed, True
                yield "MODIFIED", _SYNCED
            async with watch.watch(transport, scope, version, metadata_only=handle.metadata_only) as batches:
                async for lines in batches:
                    for line in lines:
                        told = watch.read_event(line, scope)
                        obj, raw = handle.answer(told.object, Resource), bytes(told.object)
                        version = obj.metadata.resource_version or version
                        if told.type in ("ADDED", "MODIFIED", "DELETED"):
                            known[obj.key] = obj.metadata, raw
                            if told.type == "DELETED":
                                del known[obj.key]
                            yield cast(EventType, told.type), raw
        except ApiError as error:
            if error.code == 410 or "ResourceVersionTooLarge" in error.causes:
                version = ""
            elif not reached or transport.closed or (400 <= error.code < 500 and error.code not in (408, 429)):
                raise
            else:
                once.log(logging.WARNING, "%s; trying again", error, topic=error.code)
        failures = failures + 1 if time.monotonic() - began < _HEALTHY_AFTER else 0
        if failures:
            await asyncio.sleep(backoff(failures, 0.1, handle.cluster.timeouts.retry_cap))


async def _list(handle: Handle[R], scope: Scope) -> tuple[_Known, str]:
    listed, version = {}, ""
    async for page in handle.pages(scope):
        version = page.metadata.resource_version
        for item in page.items or ():
            obj = handle.answer(item, Resource)
            listed[obj.key] = obj.metadata, bytes(item)
    return listed, version


def _differences(old: _Known, new: _Known) -> list[tuple[EventType, bytes]]:
    kept = {key for key in old.keys() & new.keys() if old[key][0].uid == new[key][0].uid}
    events: list[tuple[EventType, bytes]] = [("DELETED", raw) for key, (_, raw) in old.items() if key not in kept]
    for key, (meta, raw) in new.items():
        if key not in kept:
            events.append(("ADDED", raw))
        elif meta.resource_version != old[key][0].resource_version:
            events.append(("MODIFIED", raw))
    return events
