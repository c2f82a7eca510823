"""The things that run, as one manager's `setup` made them."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct, field

from windvane._base.run import Fence
from windvane._cache.share import Share
from windvane._cache.spread import AnyInformer
from windvane._client.cluster import Cluster
from windvane._control.engine import Engine
from windvane._inspect.statistics import Check
from windvane._manager.events import EventSender
from windvane._manager.tasks import Task

On = Literal["leader", "all", "shards"]


class Parts(Struct, frozen=True, eq=False):
    """The lists grow while `setup` runs, and afterwards only `caches` does, for `Documents`."""

    cluster: Cluster
    path: str = ""  # the names of the mounts that lead here, each followed by a slash
    fence: Fence | None = None  # set if it was mounted by leader work, which makes all of it leader work
    share: Share = field(default_factory=Share)  # the root's serves the sharded caches of its mounts too
    caches: list[AnyInformer[Any]] = field(default_factory=list)
    controllers: list[tuple[Engine[Any], On]] = field(default_factory=list)
    tasks: list[tuple[Task, On]] = field(default_factory=list)
    startups: list[Callable[[], Any]] = field(default_factory=list)
    events: list[EventSender] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
