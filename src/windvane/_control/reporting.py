"""`condition=`: the outcome of each run, kept as one condition of the object's status."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

from windvane._base.errors import (
    ApiError,
    Conflict,
    Error,
    NotFound,
    Terminal,
    Undecodable,
    describe,
    encodable,
    waiting_in,
)
from windvane._cache.cache import Cache, informer_of
from windvane._client import patching
from windvane._client.api import handle_of
from windvane._control.failure import is_outage, is_race
from windvane._control.recording import MESSAGE_LIMIT, public_message
from windvane._control.run import this_run
from windvane._model import codec, edits
from windvane._model.base import replace
from windvane._model.meta import Condition, Meta, R, Resource

T = TypeVar("T")

_ATTEMPTS = 5


class _Verdict(NamedTuple):
    status: str
    reason: str
    message: str


class Reporter(Generic[R]):
    """A condition that cannot be written fails the run, so that the key never rests on a status that is out of date."""

    def __init__(self, cache: Cache[R], condition: str) -> None:
        self._cache, self._condition = cache, condition
        self._handle, self._informer = handle_of(cache), informer_of(cache)
        self._status: Any = next(iter(edits.status_types(self._handle.model)), None)
        if "conditions" not in getattr(self._status, "__struct_fields__", ()):
            raise Error(f"condition={condition!r} needs `status.conditions` in {self._handle.model.__name__}")
        self._handle.reported.add(condition)

    async def around(self, work: Awaitable[T], seen: Meta, *, unless_done: bool = False) -> T:
        """Awaits `work` on the object as it was `seen`, and reports how that ended."""
        try:
            result = await work
        except Exception as error:
            if (waiting := waiting_in(error)) is not None:
                reason, message = (encodable(each[:MESSAGE_LIMIT]) for each in (waiting.reason, waiting.message))
                await self._report(seen, _Verdict("False", reason, message))
            elif not is_race(error):
                reason = "Terminal" if isinstance(error, Terminal) else "Failed"
                unsaid = await self._try_to_report(seen, _Verdict("False", reason, public_message(error)))
                if unsaid is not None and isinstance(error, Terminal):  # any other error is retried as it is
                    raise _retried(error, unsaid) from None
            raise
        except asyncio.CancelledError:
            if this_run().overdue:
                await self._try_to_report(seen, _Verdict("False", "TimedOut", "the reconcile did not finish in time"))
            raise
        if not unless_done:
            await self._report(seen, _Verdict("True", "Reconciled", ""))
        return result

    async def misfit(self, seen: Meta, problem: str) -> None:
        await self._report(seen, _Verdict("False", "Invalid", f"the object {problem}"[:MESSAGE_LIMIT]))

    async def _try_to_report(self, seen: Meta, verdict: _Verdict) -> Error | None:
        """Returns what kept the condition from being written."""
        try:
            async with asyncio.timeout(self._handle.cluster.timeouts.request):
                await self._report(seen, verdict)
        except Error as error:
            return error
        except TimeoutError:
            return ApiError(f"the status of {seen.name} was not written in time")
        return None

    async def _report(self, seen: Meta, verdict: _Verdict) -> None:
        key, informer = Resource(metadata=seen).key, self._informer
        condition = Condition(type=self._condition, observed_generation=seen.generation or None, **verdict._asdict())
        if not informer.readable(key):
            await informer.wait(key)
        entry = informer.store.entry(key)  # the reconciler may have written the status too
        with suppress(NotFound):
            if isinstance(entry, bytes):
                with suppress(Conflict, Undecodable):
                    await self._write(informer.store.decode(entry), seen.uid, condition)
                    return
            if entry is not None:
                await self._write_live(seen, condition)

    async def _write(self, obj: R, uid: str, condition: Condition) -> None:
        if obj.metadata.uid == uid:
            before = codec.to_json(obj).get("status")
            if codec.convert(_with(before, condition), self._status) != getattr(obj, "status", None):
                status = _with(before, self._as_written(condition, obj.metadata))
                await self._cache.set_status(obj, codec.convert(status, self._status))  # type: ignore[misc]

    async def _write_live(self, seen: Meta, condition: Condition) -> None:
        """For an object that the cache is behind on, or that does not fit the model."""
        bare = self._handle.bare()
        for attempts_left in reversed(range(_ATTEMPTS)):
            stored = await bare.whole(Resource(metadata=seen).key)
            obj = codec.convert(stored, bare.model)
            if obj.metadata.uid != seen.uid:
                return
            before = stored.get("status")
            ours = [name for name in ("conditions", "observedGeneration") if name in self._fields]
            if isinstance(before, dict) and all(before.get(name) == _with(before, condition)[name] for name in ours):
                return
            after = _with(before, self._as_written(condition, obj.metadata))
            change = {name: after[name] for name in ours}
            patch = {"metadata": {"resourceVersion": obj.metadata.resource_version}, "status": change}
            try:
                await patching.patch(bare, obj, patch, subresource="status")
                return
            except Conflict:
                if not attempts_left:
                    raise

    def _as_written(self, condition: Condition, stored: Meta) -> Condition:
        """With no status subresource the write itself makes a new generation, which would call for another write."""
        if self._handle.scope.kind.status_subresource is False and condition.observed_generation == stored.generation:
            return replace(condition, observed_generation=stored.generation + 1)
        return condition

    @property
    def _fields(self) -> tuple[str, ...]:
        return tuple(self._status.__struct_encode_fields__)


def _with(status: object, condition: Condition) -> dict[str, Any]:
    """The JSON of a status with the condition set. Of an object that does not fit, it may have any shape."""
    document = status if isinstance(status, dict) else {}
    listed = document.get("conditions")
    entries = {each.get("type"): each for each in listed if isinstance(each, dict)} if isinstance(listed, list) else {}
    stored, old = entries.get(condition.type, {}), []
    with suppress(Error):
        old = [codec.convert(stored, Condition)]
    entries[condition.type] = {**stored, **codec.to_json(condition.set_in(old)[0])}
    return {**document, "conditions": [*entries.values()], "observedGeneration": condition.observed_generation}


def _retried(error: Terminal, unsaid: Error) -> Error:
    return unsaid if is_outage(unsaid) else Error(f"{describe(error)}; its condition was not written: {unsaid}")
