"""An apply that a cache skips after a restart would have changed nothing. To tell, it is sent after all.

Each object is applied, then something happens to it or to what is wanted of it, and then an operator starts.
"""

import asyncio
import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import suppress
from random import Random
from typing import Any

import msgspec

import windvane as wv
from soak.writes import oracle
from soak.writes.shapes import Shape, Values
from soak.writes.trials import Subject
from windvane import testing

_OURS, _OTHER = "restarts/ours", "restarts/other"
# The server is asked about the first of its shape, so the undisturbed object comes first.
_STORIES = (
    *("first", "same", "changed", "dropped", "claimed", "emptied", "reordered", "drifted", "drifted-late"),
    *("default-given", "other-manager", "shared", "other-version", "first-status", "status", "status-as-spec"),
)


def _lesser(shape: Shape, value: Any) -> Iterator[Any]:
    """`value` with one part left out or emptied, in each way that its shape allows."""
    if value and shape.type in ("map", "list", "free"):
        yield type(value)()
    if value and shape.type == "list":
        yield value[1:]
        yield from ([each, *value[1:]] for each in _lesser(shape.item, value[0]))
    for field in shape.fields if value else ():
        if field.name in value:
            if field.absent != "required":
                yield {name: each for name, each in value.items() if name != field.name}
            yield from (value | {field.name: each} for each in _lesser(field, value[field.name]))


class Family:
    """The objects of one kind that begin from one value, and a cache of them: full, slim or trimmed."""

    def __init__(self, plane: testing.Plane, namespace: str, subject: Subject) -> None:
        self._plane, self._namespace, self._subject, self._shape = plane, namespace, subject, subject.shape
        self._random = Random(f"{subject.seed}/restart")
        self._values = Values(self._random)
        self._view = self._random.choice(("full", "slim", "trimmed"))
        self._models = subject.slim if self._view == "slim" else subject.full
        self._kind = dataclasses.replace(subject.kind, define=False, storage=False)
        self._model = self._models.resource(self._kind)
        self._api = plane.api(self._model, namespace)
        self._value = self._fresh()
        while len(self._value["ports"]) < 2:
            self._value = self._fresh()
        self._wanted: dict[str, tuple[Any, str | None]] = {}
        self.skipped: list[str] = []

    def _fresh(self) -> Any:
        return self._values.of(self._shape, slim=self._models.slim)

    def _object(self, name: str, value: Any, status: Any = None, model: Any = None) -> Any:
        """As it was decoded, so that no default in it counts as given: that is never skipped."""
        spec, status = (self._models.build(self._shape, each) for each in (value, status))
        obj = (model or self._model)(metadata=wv.Meta(name=name), spec=spec, status=status)
        return msgspec.json.decode(msgspec.json.encode(obj), type=type(obj))

    def _path(self, name: str) -> str:
        return f"/apis/{self._kind.api_version}/namespaces/{self._namespace}/{self._kind.plural}/{name}"

    async def _overwrite(self, name: str, spec: Any) -> None:
        await self._plane.request("PATCH", self._path(name), [{"op": "add", "path": "/spec", "value": spec}])

    async def prepare(self) -> None:
        for story in _STORIES:
            if not ("status" in story and self._subject.inline_status):
                self._wanted[story] = await self._tell(story)

    async def _tell(self, story: str) -> tuple[Any, str | None]:
        """Plays what came before the restart. Returns the next apply, and its subresource."""
        api, value = self._api, self._value
        whole, lesser = self._object(story, value), [*_lesser(self._shape, value)]
        less = self._object(story, self._random.choice(lesser))
        before, after = whole, whole
        match story:
            case "changed":
                after = self._object(story, self._fresh())
            case "dropped":
                after = less
            case "claimed":
                before = less
            case "emptied":
                emptied = (each for each in lesser if str(each).count("{}") > str(value).count("{}"))
                before = self._object(story, next(emptied, value))
            case "reordered":
                after = self._object(story, value | {"ports": value["ports"][::-1]})
            case "default-given":
                before = self._object(story, value | {"replicas": 0})
                after = wv.replace(before, spec=wv.replace(before.spec, replicas=0))
            case "other-version" if self._subject.converted:
                model = self._models.resource(dataclasses.replace(self._kind, api_version=f"{self._kind.group}/v2"))
                api, before = self._plane.api(model, self._namespace), self._object(story, value, model=model)
        await api.apply(before, field_manager=_OTHER if story == "other-manager" else _OURS)
        match story:
            case "claimed" | "emptied":
                await self._overwrite(story, value)
            case "drifted":
                await self._overwrite(story, self._values.of(self._shape))
            case "default-given":
                await self._plane.request("PATCH", self._path(story), {"spec": {"replicas": 2}})
            case "shared":
                await api.apply(self._object(story, self._fresh()), field_manager=_OTHER)
            case "first-status" | "status" | "status-as-spec":
                after = wv.replace(self._object(story, value, value), spec=msgspec.UNSET)
                await api.apply(after, field_manager=_OURS, subresource="status")
                return after, None if story == "status-as-spec" else "status"
        return after, None

    def declare(self, mgr: wv.Manager) -> None:
        blank = self._object("", self._value).spec
        trim = (lambda obj: wv.replace(obj, spec=blank, status=None)) if self._view == "trimmed" else None
        self._cache = mgr.cache(self._model, "apply", "status:apply", namespace=self._namespace, trim=trim)

    async def drift_late(self) -> None:
        await self._overwrite("drifted-late", self._values.of(self._shape))

    async def check(self, running: testing.Running) -> list[str]:
        breaches = []
        for story, (obj, subresource) in self._wanted.items():
            try:
                await self._cache.apply(obj, subresource=subresource, field_manager=_OURS)
            except (wv.ApiError, wv.Terminal):
                continue  # it was sent, and refused, or it left no spec
            if any(each.key.name == story and each.resource.startswith(str(self._kind)) for each in running.writes):
                continue
            self.skipped.append(story)
            stored, found = await self._plane.request("GET", self._path(story)), "a refusal"
            with suppress(wv.ApiError, wv.Terminal):
                await self._api.apply(obj, subresource=subresource, field_manager=_OURS)
                found = next(oracle.differences(stored, await self._plane.request("GET", self._path(story))), "")
            if found:
                breaches.append(f"seed{self._subject.seed}, {story}, {self._view}: a skipped apply hid {found}")
        return breaches


async def run(plane: testing.Plane, subjects: Sequence[Subject]) -> tuple[list[str], list[str]]:
    """The story of each apply that was skipped, and the breaches."""
    namespace = await plane.namespace()
    families = [Family(plane, namespace, subject) for subject in subjects]
    await asyncio.gather(*(each.prepare() for each in families))

    def setup(mgr: wv.Manager) -> None:
        for each in families:
            each.declare(mgr)

    async with plane.run(wv.Operator("restarts", setup), check_models=False) as running:
        await running.settle()
        await asyncio.gather(*(each.drift_late() for each in families))
        await running.settle()
        breaches = await asyncio.gather(*(each.check(running) for each in families))
    return [story for each in families for story in each.skipped], [each for found in breaches for each in found]
