"""For each seed a kind, and a run of writes to it with another program's in between."""

import asyncio
import base64
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from random import Random
from typing import Any

import windvane as wv
from soak.writes import oracle, shapes
from soak.writes.edits import Editor
from soak.writes.models import Models, crd
from soak.writes.shapes import Values
from windvane import pki, testing
from windvane.kinds.core_v1 import Secret
from windvane.kinds.meta_v1 import LabelSelector

_GROUP = "writes.example.com"
_MUTATE = {"mutate": "yes"}


class Broken(Exception):
    """The rule does not hold."""


class Subject:
    """A generated kind. By its seed it is another project's, or ours in one version, or ours in two."""

    def __init__(self, seed: int) -> None:
        random = Random(seed)
        self.seed, self.foreign, self.converted = seed, seed % 3 == 0, seed % 3 == 2
        self.shape = shapes.body(random)
        self.inline_status = random.random() < 0.3
        self.full, self.slim = Models(self.shape, slim=False), Models(self.shape, slim=True)
        self.kind = self._kind("v1")
        # A slim model that borrows a Kind learns the list keys from the full one.
        own = self._kind("v1") if self.foreign else self.kind
        self.models = {self.full: self.full.resource(self.kind), self.slim: self.slim.resource(own)}
        self.mutating = random.choice((self.full, self.slim, self.slim))
        self.mutations: dict[str, tuple[Editor, asyncio.Future[Any]]] = {}

    def _kind(self, version: str) -> wv.Kind:
        return wv.Kind(
            f"{_GROUP}/{version}",
            f"Seed{self.seed}",
            f"seed{self.seed}s",
            define=not self.foreign,
            storage=version == "v2",
            status_subresource=not self.inline_status,
            scale=[".spec.replicas", ".status.replicas"],
        )

    def declare(self, mgr: wv.Manager) -> None:
        v1 = self.models[self.full]
        mgr.api(v1, "get")
        path, selector = f"/seed{self.seed}", LabelSelector(match_labels=_MUTATE)

        @mgr.mutate(self.models[self.mutating], path, name=f"seed{self.seed}.{_GROUP}", object_selector=selector)
        async def mutate(review: wv.Review[Any]) -> Any:
            if review.name not in self.mutations:
                return None
            editor, wanted = self.mutations.pop(review.name)
            stored, spec = editor.edit(self.shape, review.raw["spec"], review.object.spec)
            wanted.set_result(stored)
            return wv.replace(review.object, spec=spec)

        if self.converted:
            v2 = self.full.resource(self._kind("v2"))
            for source, target in ((v1, v2), (v2, v1)):

                async def convert(old: Any, target: Any = target) -> Any:
                    return target(spec=old.spec, status=old.status)

                mgr.convert(source, target)(convert)


class Trial:
    """The writes to one object."""

    def __init__(self, plane: testing.Plane, namespace: str, subject: Subject, number: int) -> None:
        self._plane, self._namespace, self._subject, self._shape = plane, namespace, subject, subject.shape
        self._random = Random(f"{subject.seed}/{number}")
        self._values = Values(self._random)
        self._name = f"seed{subject.seed}-{number}"
        self._models = subject.slim if number % 3 else subject.full
        self._model = subject.models[self._models]
        self._api = plane.api(self._model, namespace)
        self._editor = Editor(self._models, self._values)
        self.writes = 0

    async def run(self) -> str | None:
        """The first breach of the rule."""
        middle = [self._patch, self._patch, self._set_status, self._apply, self._mutate, self._mutate, self._scale]
        self._random.shuffle(middle)
        for step in (self._create, *middle, self._namesake, self._string_data):
            try:
                await step()
            except (Broken, wv.Error) as error:
                return f"{self._name}, {step.__name__[1:]}: {error}"
        return None

    def _path(self, version: str = "v1") -> str:
        return f"/apis/{_GROUP}/{version}/namespaces/{self._namespace}/{self._subject.kind.plural}/{self._name}"

    async def _stored(self) -> Any:
        return await self._plane.request("GET", self._path())

    async def _drift(self, part: str = "spec") -> tuple[Any, Any]:
        """Another program writes the part whole, in the other version if there is one."""
        path = self._path("v2" if self._subject.converted else "v1")
        path += "/status" if part == "status" and not self._subject.inline_status else ""
        value = self._values.of(self._shape)
        await self._plane.request("PATCH", path, [{"op": "add", "path": f"/{part}", "value": value}])
        stored = await self._stored()
        self._compare(value, stored[part], f"what was written as JSON, {part}")
        return stored, await self._api.get(self._name)

    def _compare(self, wanted: Any, found: Any, part: str, *, any_order: bool = False) -> None:
        pair = (oracle.meaning(self._shape, it, slim=self._models.slim, any_order=any_order) for it in (wanted, found))
        for difference in oracle.differences(next(pair), next(pair), part):
            raise Broken(difference)

    async def _expect(self, wanted: Any, *, any_order: bool = False) -> None:
        self.writes += 1
        stored = await self._stored()
        for part in ("spec", "status"):
            self._compare(wanted.get(part), stored.get(part), part, any_order=any_order)

    def _fresh(self) -> tuple[Any, Any]:
        value = self._values.of(self._shape, slim=self._models.slim)
        return value, self._model(metadata=wv.Meta(name=self._name), spec=self._models.build(self._shape, value))

    async def _create(self) -> None:
        value, obj = self._fresh()
        await self._api.create(obj)
        await self._expect({"spec": value})

    async def _patch(self) -> None:
        stored, old = await self._drift()
        value, spec = self._editor.edit(self._shape, stored["spec"], old.spec)
        new = await self._api.patch(old, wv.replace(old, spec=spec))
        await self._expect(stored | {"spec": value})
        if await self._api.patch(new, wv.replace(new, spec=self._editor.equal(self._shape, new.spec))) is not new:
            raise Broken("a patch between equal models was sent")

    async def _set_status(self) -> None:
        stored, old = await self._drift("status")
        value, status = self._editor.edit(self._shape, stored["status"], old.status)
        await self._api.set_status(old, status)
        await self._expect(stored | {"status": value})

    async def _apply(self) -> None:
        stored, _ = await self._drift()
        value, obj = self._fresh()
        for _ in range(2):  # the second one repairs drift
            await self._api.apply(obj, field_manager="applier")
            await self._expect(stored | {"spec": oracle.applied(self._shape, stored["spec"], value)}, any_order=True)
            stored, _ = await self._drift()

    async def _mutate(self) -> None:
        stored, _ = await self._drift()
        wanted = asyncio.get_running_loop().create_future()
        self._subject.mutations[self._name] = Editor(self._subject.mutating, self._values), wanted
        await self._plane.request("PATCH", self._path(), {"metadata": {"labels": _MUTATE}})
        if not wanted.done():
            raise Broken("the webhook was not called")
        ours, self._models = self._models, self._subject.mutating
        await self._expect(stored | {"spec": wanted.result()})
        self._models = ours
        await self._plane.request("PATCH", self._path(), {"metadata": {"labels": None}})

    async def _scale(self) -> None:
        stored, old = await self._drift()
        spec = wv.replace(old.spec, replicas=self._random.randint(0, 3))
        if (await self._api.patch(old, wv.replace(old, spec=spec), subresource="scale")).spec != spec:
            raise Broken("the answer is not the scaled object")
        await self._expect(stored | {"spec": stored["spec"] | {"replicas": spec.replicas}})

    async def _namesake(self) -> None:
        _, first = await self._drift()
        await self._api.delete(first)
        value, obj = self._fresh()
        await self._api.apply(obj)
        with suppress(wv.ApiError):
            await self._api.patch(first, {"status": value}, subresource="status")
        await self._expect({"spec": value})
        await self._api.delete(self._name)

    async def _string_data(self) -> None:
        secrets = self._plane.api(Secret, self._namespace)
        for keys in ("ab", "bc"):
            texts = {key: self._values.text() + "." for key in keys}
            await secrets.apply(Secret(metadata=wv.Meta(name=self._name), string_data=texts))
        stored = await self._plane.request("GET", f"/api/v1/namespaces/{self._namespace}/secrets/{self._name}")
        self.writes += 1
        found = {key: base64.b64decode(each).decode() for key, each in stored["data"].items()}
        for difference in oracle.differences(texts, found, "data"):
            raise Broken(difference)


@asynccontextmanager
async def served(plane: testing.Plane, seeds: Iterable[int]) -> AsyncIterator[list[Subject]]:
    """The seeds' kinds, with their CRDs installed and their webhooks running."""
    subjects = [Subject(seed) for seed in seeds]
    await asyncio.gather(*(plane.apply(crd(each.kind, each.shape)) for each in subjects if each.foreign))

    def setup(mgr: wv.Manager) -> None:
        pki.serve_self_signed(mgr, service="writes", crds=True)
        for each in subjects:
            each.declare(mgr)

    async with plane.run(wv.Operator("writes", setup)):
        yield subjects


async def run(plane: testing.Plane, subjects: Sequence[Subject], objects: int) -> tuple[int, list[str]]:
    """How many writes were checked, and each object's first breach of the rule."""
    namespace = await plane.namespace()
    trials = [Trial(plane, namespace, subject, number) for subject in subjects for number in range(objects)]
    breaches = await asyncio.gather(*(each.run() for each in trials))
    return sum(each.writes for each in trials), [each for each in breaches if each]
