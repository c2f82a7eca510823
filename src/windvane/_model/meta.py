"""What every Kubernetes object has: a kind, a key and metadata."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Self, TypeAlias, TypeVar, final

from msgspec import structs

from windvane._model.base import Model, field, replace
from windvane._model.conditions import set_condition


@final
class Key(NamedTuple):
    """Names one object of a kind. The namespace of a cluster-scoped object is `""`."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


as_key: Callable[[tuple[str, str]], Key] = partial(tuple.__new__, Key)
"""For what happens at every event or write: `Key(...)` is a call in Python, and this is none."""


@final
@dataclass(frozen=True)
class Kind:
    """Where a kind is served: `Kind("apps/v1", "Deployment", "deployments")`.

    With `define=True` the model that holds it is the whole definition, and manifests include a CRD made from it.
    Leave that off for a slim model or another project's kind: its CRD would prune the fields it leaves out.

    The other options shape that CRD. `columns` maps kubectl's headings to JSON paths. `scale` holds the paths of the
    wanted replicas, the actual replicas and optionally the selector. `status_subresource` defaults to whether there is
    a `status` field. Of several versions, one has `storage=True`; `deprecated` is a warning to clients.
    """

    api_version: str
    name: str
    plural: str
    _: KW_ONLY
    namespaced: bool = True
    define: bool = False
    short_names: Sequence[str] = dataclasses.field(default=(), compare=False, repr=False)
    categories: Sequence[str] = dataclasses.field(default=(), compare=False, repr=False)
    columns: Mapping[str, str] = dataclasses.field(default_factory=dict, compare=False, repr=False)
    scale: Sequence[str] = dataclasses.field(default=(), compare=False, repr=False)
    status_subresource: bool | None = dataclasses.field(default=None, compare=False, repr=False)
    storage: bool = dataclasses.field(default=False, compare=False, repr=False)
    deprecated: str = dataclasses.field(default="", compare=False, repr=False)
    _model: "type[Resource] | None" = dataclasses.field(default=None, init=False, compare=False, repr=False)

    def __set_name__(self, model: "type[Resource]", name: str) -> None:
        # The first model to hold a Kind defines it. One that borrows it (`KIND = Widget.KIND`) is a slim view.
        if self._model is None:
            object.__setattr__(self, "_model", model)

    @property
    def group(self) -> str:
        """The API group, which is empty for the core kinds."""
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        """The last part of `api_version`, such as `v1`."""
        return self.api_version.rpartition("/")[2]

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural


class MicroTime(datetime):
    """A time that is always written with six decimals, as Leases and Events require."""


class OwnerReference(Model):
    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool | None = None
    block_owner_deletion: bool | None = None


# Copying it costs a third as much as a call of the class, which notes the fields that were given.
_BLOCKING = OwnerReference(api_version="", kind="", name="", uid="", block_owner_deletion=True)


class Meta(Model):
    """An object's metadata, less managedFields."""

    # First, as `metadata` is in Resource: the cache finds the version at a fixed offset in an encoded object.
    resource_version: str = ""
    name: str = ""
    namespace: str = ""
    generate_name: str = ""
    uid: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()


class Resource(Model):
    """A model of a whole object. A subclass sets `KIND` and declares the other fields that it needs."""

    KIND: ClassVar[Kind]
    metadata: Meta = field(default_factory=Meta)

    @property
    def key(self) -> Key:
        """Its namespace and name."""
        return as_key((self.metadata.namespace, self.metadata.name))

    @property
    def deleting(self) -> bool:
        """Whether it has been deleted, and lingers only for its finalizers or its grace period."""
        return self.metadata.deletion_timestamp is not None

    def with_meta(self, **changes: object) -> Self:
        """A copy with these fields of its metadata replaced, such as `labels` or `finalizers`."""
        return replace(self, metadata=replace(self.metadata, **changes))

    def as_owner(self, *, controller: bool = True) -> OwnerReference:
        """A reference to this object, for a dependant's `owner_references`."""
        return structs.replace(
            _BLOCKING,
            api_version=self.KIND.api_version,
            kind=self.KIND.name,
            name=self.metadata.name,
            uid=self.metadata.uid,
            controller=controller or None,
        )


R = TypeVar("R", bound=Resource)


def holder(kind: Kind) -> type[Resource] | None:
    """The first model to have had it as its `KIND`."""
    return kind._model


def definer(model: type[Resource]) -> type[Resource]:
    """The model whose `KIND` this one borrows, or else itself."""
    return holder(model.KIND) or model


if TYPE_CHECKING:
    ConditionStatus: TypeAlias = Literal["True", "False", "Unknown"]
else:
    ConditionStatus = str  # whatever is stored must stay readable, and CRDs must stay as they are


class Condition(Model):
    """One entry of `status.conditions`. `status` is `"True"`, `"False"` or `"Unknown"`."""

    type: str
    status: ConditionStatus
    # None is left out when writing. Most CRDs require both, and accept an empty message.
    reason: str | None = None
    message: str | None = None
    observed_generation: int | None = None
    last_transition_time: datetime | None = None

    def set_in(self: "C", conditions: "Iterable[C]") -> "tuple[C, ...]":
        """`conditions` with this one in place of the one of its type, or at the end.

        `last_transition_time` moves only when `status` does, so setting the same condition again changes nothing.
        """
        return set_condition(conditions, self)


C = TypeVar("C", bound=Condition)
