"""What a `setup` function declared. The lifecycle runs it, and manifests are printed from it."""

import asyncio
import ssl
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from windvane._base.address import Address
from windvane._base.errors import Error
from windvane._base.metrics import Durations
from windvane._base.run import Fence
from windvane._cache.informer import Informer
from windvane._client.cluster import Cluster
from windvane._client.scope import Scope
from windvane._config.connection import Connection
from windvane._control.engine import Engine
from windvane._flags.common import Common
from windvane._inspect.watchdog import Watchdog
from windvane._lease.elector import Elector
from windvane._lease.shards import Shards
from windvane._manager.events import EventSender
from windvane._manager.tasks import Task
from windvane._model.meta import Resource
from windvane._plan.access import Rule
from windvane._plan.deployment import Deployment
from windvane._plan.election import Election
from windvane._plan.settings import Settings
from windvane._plan.webhooks import Conversion, Webhook

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

    from windvane._manager.mounts import Mount

On = Literal["leader", "all", "shards"]


class Used(NamedTuple):
    """A model that a handle or a webhook uses."""

    model: type[Resource]
    optional: bool = False


class Check(NamedTuple):
    name: str
    reason: Callable[[], str | None]
    live: bool


@dataclass
class Server:
    address: Address
    routes: Mapping[str, Callable[..., Awaitable[object]]]
    cert_dir: Path | None = None
    tls: Callable[[ssl.SSLContext], None] | None = None


@dataclass(eq=False)
class Plan:
    """One manager: the root, or a mounted child."""

    root: "Root"
    cluster: Cluster
    path: str = ""  # the names of the mounts that lead here, each followed by a slash
    connection: Connection | None = None  # set where this manager opened a cluster of its own
    fence: Fence | None = None  # set where it was mounted by leader work, which makes all of it leader work
    rules: list[Rule] = field(default_factory=list)
    models: list[Used] = field(default_factory=list)
    reconciled: list[Scope] = field(default_factory=list)
    caches: list[Informer[Any]] = field(default_factory=list)
    controllers: list[tuple[Engine[Any], On]] = field(default_factory=list)
    tasks: list[tuple[Task, On]] = field(default_factory=list)
    startups: list[Callable[[], Any]] = field(default_factory=list)
    events: list[EventSender] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    mounts: dict[str, "Mount"] = field(default_factory=dict)
    leaving: list["Mount"] = field(default_factory=list)
    state: Literal["declaring", "starting", "running", "stopping"] = "declaring"
    hurry: asyncio.Event = field(default_factory=asyncio.Event)  # ends the grace period of a stop

    @property
    def remote(self) -> bool:
        return self.cluster is not self.root.plan.cluster

    def walk(self, *, leaving: bool = False) -> Iterator["Plan"]:
        """This plan and those mounted under it, with those still `leaving` if asked. Any thread may call it."""
        yield self
        for mount in [*self.mounts.values(), *(self.leaving if leaving else ())]:
            yield from mount.plan.walk(leaving=leaving)


class Root:
    """What all of a process's managers share. Everything here may be replaced between `declare` and `run`."""

    def __init__(
        self,
        name: str,
        flags: Common,
        env: Mapping[str, str],
        *,
        namespace: str | None,
        connection: Connection | None,
        offline: bool,
    ) -> None:
        self.name = name
        self.flags = flags
        self.settings = Settings()
        self.plan = Plan(self, Cluster(None, field_manager=name))
        self.election: Election | None = None
        self.lock: dict[str, Any] = {"enabled": False}  # the arguments of Manager.elect
        self.webhooks: list[Webhook] = []
        self.conversions: list[Conversion] = []
        self.servers: list[Server] = []
        self.deployment: Deployment = {}
        self._env, self._namespace, self._offline = env, namespace, offline
        if connection is not None:
            self.connection = connection

        self.started = asyncio.Event()  # its ports are open and its caches have been started
        self.leading = asyncio.Event()
        self.stopping = asyncio.Event()
        self.reason = ""
        self.failure: Error | None = None
        self.elector: Elector | None = None
        self.shards: Shards | None = None
        self.owner: Callable[[Hashable], Fence | None] | None = None  # see Engine.owner
        self.watchdog: Watchdog | None = None
        self.addresses: dict[str, Address] = {}  # as bound: metrics, probes, debug, webhooks
        self.requests: Counter[tuple[str, str, int]] = Counter()
        self.admissions: Counter[tuple[str, int]] = Counter()
        self.admission_times: dict[str, Durations] = {}

    @cached_property
    def connection(self) -> Connection:
        return Connection.load(self.flags.kubeconfig, context=self.flags.context, env=self._env)

    @property
    def namespace(self) -> str:
        return self._namespace or self.settings.namespace or ("default" if self._offline else self.connection.namespace)

    @cached_property
    def registry(self) -> "CollectorRegistry":
        from windvane._manager.metrics import registry_for  # prometheus_client is slow to import

        return registry_for(self)

    def connect(self, cluster: Cluster, connection: Connection) -> None:
        host = connection.server.partition("//")[2].rpartition("@")[2].partition("/")[0]

        def count(method: str, status: int) -> None:
            self.requests[host, method, status] += 1

        settings = self.settings
        cluster.connect(connection, qps=settings.qps, burst=settings.burst, timeouts=settings.timeouts, observe=count)

    def electors(self) -> list[Elector]:
        return [*([self.elector] if self.elector else []), *(self.shards.electors if self.shards else [])]

    def stop(self, reason: str) -> None:
        """Asks for a graceful stop. Call it on the event loop."""
        if not self.stopping.is_set():
            self.reason = reason
            self.stopping.set()

    def fail(self, error: Error) -> None:
        """Stops, after which `run` raises `error`."""
        self.failure = self.failure or error
        self.stop(str(error))
