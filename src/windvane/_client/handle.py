"""What stands behind an `Api`: its cluster, model, scope and verbs. Other packages are handed this, not the facade."""

import dataclasses
from collections.abc import AsyncIterator
from functools import cache
from typing import Any, Generic, TypeVar

import msgspec

from windvane._base import nesting
from windvane._base.errors import ApiError, Error, NotFound, Undecodable
from windvane._client import watch
from windvane._client.cluster import Cluster, Stamp
from windvane._client.scope import Scope
from windvane._model import codec
from windvane._model.meta import Key, Kind, R, Resource
from windvane._model.values import is_native

T = TypeVar("T")


class Answer(msgspec.Struct, gc=False):
    """Whatever a write returns: the object, a subresource's own kind, or a Status."""

    kind: str
    metadata: Stamp = Stamp()


def kind_of(model: type[Resource]) -> Kind:
    """Raises `Error` for a class that cannot serve as a model."""
    if not (isinstance(model, type) and issubclass(model, Resource)):
        raise Error(f"{model!r} is not a model of an object: subclass windvane.Resource")
    kind = getattr(model, "KIND", None)
    if not isinstance(kind, Kind):
        raise Error(f'{model.__name__} has no KIND: add KIND = windvane.Kind("group/v1", "Name", "plural")')
    try:
        codec.strict_decoder(model)
    except (TypeError, NameError) as error:
        raise Error(f"{model.__name__} cannot be read from JSON: {error}") from None
    return kind


def check_object(what: str, obj: object) -> None:
    if not isinstance(obj, Resource):
        raise Error(f"{what} takes an object as a typed handle returned it, not a {type(obj).__name__}")


@cache
def bare_model(kind: Kind) -> type[Resource]:
    class Bare(Resource):
        KIND = dataclasses.replace(kind)  # a copy, since a Kind remembers the first model that holds it

    return Bare


class Handle(Generic[R]):
    def __init__(
        self,
        cluster: Cluster,
        model: type[R],
        scope: Scope,
        verbs: set[str] | None,
        *,
        metadata_only: bool = False,
        page_size: int = 500,
    ) -> None:
        """`verbs` is None for all of them. The set grows while `setup` runs, as options such as `finalizer=` ask."""
        self.cluster = cluster
        self.model = model
        self.scope = scope
        self.verbs = verbs
        self.metadata_only = metadata_only
        self.page_size = page_size
        self.field_manager = cluster.field_manager  # of every write but an apply
        self.observers = cluster.observers(scope.kind)
        self.resource = str(scope.kind)
        self.native = is_native(scope.kind)
        self.reported: set[str] = set()  # the types of the conditions that `condition=` keeps on these objects

    def unfiltered(self) -> "Handle[R]":
        """The same kind, namespace and verbs, with no selector."""
        return self._with(dataclasses.replace(self.scope, labels=(), fields=()))

    def within(self, namespace: str) -> "Handle[R]":
        return self._with(dataclasses.replace(self.scope, namespace=namespace, watched=None))

    def _with(self, scope: Scope) -> "Handle[R]":
        other = Handle(
            self.cluster, self.model, scope, self.verbs, metadata_only=self.metadata_only, page_size=self.page_size
        )
        other.reported = self.reported
        return other

    def bare(self) -> "Handle[Resource]":
        """The same objects and verbs, through a model that has only metadata, and so fits them all."""
        return Handle(self.cluster, bare_model(self.scope.kind), self.scope, self.verbs, page_size=self.page_size)

    def allowed(self, verb: str, subresource: str | None = None) -> bool:
        return self.verbs is None or (verb if subresource is None else f"{subresource}:{verb}") in self.verbs

    def need(self, verb: str, subresource: str | None = None) -> None:
        if not self.allowed(verb, subresource):
            word = verb if subresource is None else f"{subresource}:{verb}".replace("status:patch", "status")
            raise Error(
                f'"{word}" is not declared for {self.scope}: '
                f"add it to the verbs in mgr.api({self.model.__name__}, ...) or mgr.cache({self.model.__name__}, ...)"
            )

    def pages(self, scope: Scope, *, metadata_only: bool | None = None) -> AsyncIterator[watch.Page]:
        metadata_only = self.metadata_only if metadata_only is None else metadata_only
        return watch.pages(self.cluster.transport, scope, size=self.page_size, metadata_only=metadata_only)

    def items(self, scope: Scope, *, metadata_only: bool | None = None) -> AsyncIterator[msgspec.Raw]:
        return (item async for page in self.pages(scope, metadata_only=metadata_only) for item in page.items or ())

    async def read(self, key: Key) -> R:
        """As the model shows it, with whichever verb is allowed. Raises `NotFound`."""
        return self.decode(codec.encode(await self.whole(key)))

    async def whole(self, key: Key) -> dict[str, Any]:
        """The object with all its fields, known or not."""
        kind, transport = self.scope.kind, self.cluster.transport
        if self.allowed("get"):
            found = [await transport.request("GET", self.scope.path(*key))]
            self.answer(found[0], Answer)
        else:
            scope = Scope(kind, key.namespace or None, key.name)
            found = [bytes(item) async for item in self.items(scope, metadata_only=False)]
        if not found:
            raise NotFound(f"{self.resource} {key} does not exist", code=404, reason="NotFound")
        return {"apiVersion": kind.api_version, "kind": kind.name, **self.document(found[0], key)}

    def decode(self, raw: bytes | msgspec.Raw) -> R:
        try:
            return codec.decode(raw, self.model)
        except Undecodable as error:
            if not (key := self.answer(raw, Resource).key).name:
                raise self.garbled() from None
            raise Undecodable(f"{self.resource} {key} {error}") from None

    def answer(self, raw: bytes | msgspec.Raw, envelope: type[T]) -> T:
        try:
            return codec.decode(raw, envelope)
        except Undecodable:
            raise self.garbled() from None

    def garbled(self) -> ApiError:
        """A proxy's error page, say. Unlike an object that does not fit its model, it may be gone at the next try."""
        return ApiError(f"{self.resource}: the answer is not a Kubernetes object")

    def document(self, raw: bytes, key: Key | str) -> dict[str, Any]:
        if nesting.too_deep(raw):
            raise Undecodable(f"{self.resource} {key} {nesting.TOO_DEEP}")
        document: dict[str, Any] = codec.loads(raw)
        return document
