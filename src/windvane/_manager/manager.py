"""What an operator's `setup` talks to. It checks each declaration and records it in a `Draft`."""

import asyncio
import inspect
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Unpack, final, overload

from windvane._base.address import parse_address
from windvane._base.errors import Error
from windvane._base.files import MissingFile, read_file
from windvane._base.run import Fence, current_fence
from windvane._base.timeouts import Timeouts
from windvane._cache.cache import Cache, informer_of
from windvane._cache.documents import Documents
from windvane._cache.pruning import Prune, Pruner
from windvane._cache.share import Share
from windvane._cache.table import Table, V
from windvane._cache.tracking import Change, K, Keys, parts_of
from windvane._client.api import Api, handle_of
from windvane._client.transport import MAX_LIST
from windvane._config.connection import Connection
from windvane._control.controller import Controller
from windvane._control.engine import Engine, Tuning
from windvane._control.reconciler import Handler, Reconciler
from windvane._control.run import Requeue
from windvane._inspect.statistics import Check
from windvane._manager import secure_metrics, shelving
from windvane._manager.draft import NO_SHARDS, NO_SHARDS_TO_CACHE, Draft, RootDraft, rules_for
from windvane._manager.events import EVENT, Events, EventSender
from windvane._manager.parts import On
from windvane._manager.tasks import Task
from windvane._manager.work import Work
from windvane._model.meta import Key, Kind, R, Resource
from windvane._model.selectors import Fields, Labels, parse_fields, parse_labels
from windvane._plan.access import Rule, Verb
from windvane._plan.deployment import Deployment, amended
from windvane._plan.plan import Server, Use
from windvane._plan.settings import Candidacy
from windvane._plan.webhooks import CONVERSION_PATH, Conversion, Registration, Webhook
from windvane._serve.admission import Review

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

T = TypeVar("T")
Target = TypeVar("Target", bound=Resource)
Job = TypeVar("Job", bound=Callable[[], Awaitable[object]])
Startup = TypeVar("Startup", bound=Callable[[], Awaitable[object] | AsyncIterator[object]])

_NOTHING: Any = object()


@final
class Manager:
    """Declares what an operator reads, writes, runs and serves.

    `mount`, `unmount`, `reconfigure`, `fence`, `get_path`, `now` and `stop` are for a running operator. The rest
    belong in `setup`.
    """

    def __init__(self, draft: Draft) -> None:
        self._draft = draft

    @property
    def namespace(self) -> str:
        """The operator's own: the one given to `windvane manifests`, else the pod's, else the context's."""
        return self._draft.root.namespace

    @property
    def cert_dir(self) -> Path:
        """Where the webhook server reads `tls.crt` and `tls.key`."""
        root = self._draft.root
        return (root.work.shared.plan.settings if root.work else root.settings).certificates()

    @property
    def metrics(self) -> "CollectorRegistry":
        """The registry behind `/metrics`, shared with mounted children. Collectors run off the event loop."""
        return self._draft.root.registry

    def api(
        self,
        model: type[R],
        *verbs: Verb,
        namespace: str | None = None,
        name: str | None = None,
        labels: Labels | None = None,
        fields: Fields | None = None,
        metadata_only: bool = False,
        optional: bool = False,
        page_size: int = 500,
    ) -> Api[R]:
        """A live handle, which may use these verbs and no others. They are also its RBAC.

        Verbs are `get list watch create apply patch update delete status`, and `SUBRESOURCE:VERB`. With `update` in
        place of `patch`, a patch is made by reading the whole object and putting it back. `optional` marks a kind
        that a cluster may lack.
        """
        use = Use(model, "api", optional, namespace, name, parse_labels(labels), parse_fields(fields))
        return Api(self._declaring("api").add_handle(use, verbs, metadata_only=metadata_only, page_size=page_size))

    def cache(
        self,
        model: type[R],
        *verbs: Verb,
        namespace: str | None = None,
        name: str | None = None,
        labels: Labels | None = None,
        fields: Fields | None = None,
        metadata_only: bool = False,
        optional: bool | Literal["unserved"] = False,
        trim: Callable[[R], R] | None = None,
        page_size: int = 500,
        sharded: bool = False,
    ) -> Cache[R]:
        """As `api`, with `list` and `watch`, and read from memory. Each call makes one watch.

        An `optional` kind that is not served, or is forbidden, reads as empty until it appears. With
        `optional="unserved"` a forbidden one raises instead: choose that where missing an object is unsafe. `trim`
        edits each object before it is stored; a change to what it drops wakes nobody.

        A `sharded` cache holds only the objects of this replica's shards, for a reconciler with `on="shards"`. Reading
        any other object raises `Error`, as do `list` and `index`.
        """
        draft = self._declaring("cache")
        if sharded and draft.root.closed and not draft.root.candidacy.shards:
            raise Error(NO_SHARDS_TO_CACHE)
        use = Use(model, "cache", bool(optional), namespace, name, parse_labels(labels), parse_fields(fields))
        handle = draft.add_handle(use, (*verbs, "list", "watch"), metadata_only=metadata_only, page_size=page_size)
        cache = Cache(handle, optional=optional, trim=trim, share=draft.root.parts.share if sharded else None)
        if sharded:
            draft.root.sharded.add(informer_of(cache).store)
        draft.parts.caches.append(informer_of(cache))
        return cache

    def documents(
        self,
        *verbs: Literal["get", "list", "watch", "apply", "delete"],
        kinds: Sequence[Kind] | Literal["*"],
        namespace: str | None = None,
        labels: Labels | None = None,
    ) -> Documents:
        """A handle on any kinds, as mappings. It may always read. `labels` select objects, and `apply` adds them.

        With `kinds="*"` it takes any kind that is served, starts each watch on first use, and needs these verbs on
        every resource. `namespace` confines the namespaced kinds.
        """
        return shelving.declare(self._declaring("documents"), verbs, kinds, namespace, parse_labels(labels))

    def table(self, name: str, *, initial: Mapping[K, V] | None = None) -> Table[K, V]:
        """A tracked mapping for whatever is not in Kubernetes. Without `initial`, reads wait for its first `reset`."""
        table: Table[K, V] = Table(self._draft.parts.path + name)
        if initial is not None:
            table.reset(initial)
        return table

    def file(self, path: Path, *, every: float = 10) -> Table[Path, bytes]:
        """A table that holds the file's content, or nothing while it is absent. Unreadable at start, it is fatal."""
        table: Table[Path, bytes] = self.table(f"file {path}")

        async def refresh() -> None:  # by content: the kubelet swaps a symlink, which file events miss
            try:
                table.reset({path: await asyncio.to_thread(read_file, path, "the file")})
            except MissingFile:
                table.reset({})

        self.task(name=f"follow {path}", every=every, on="all")(self.startup(refresh))
        return table

    def events(self, *, component: str | None = None, namespace: str | None = None) -> Events:
        """Declares that the operator records Events, in one namespace or in all. `component` defaults to its name."""
        draft = self._declaring("events")
        draft.rules += rules_for(draft.parts.cluster.scope(EVENT, namespace or None), frozenset(["create", "patch"]))
        draft.parts.events.append(EventSender(draft.parts.cluster, component or draft.root.name))
        return Events(draft.parts.events[-1])

    def reconciler(
        self,
        cache: Cache[R],
        *,
        name: str | None = None,
        finalizer: tuple[str, Handler[R]] | None = None,
        old_finalizers: Sequence[str] = (),
        gone: Callable[[R], Awaitable[object]] | None = None,
        condition: str | None = None,
        prune: Sequence[Cache[Any] | Documents] = (),
        workers: int = 8,
        resync: float | None = None,
        timeout: float = 300,
        backoff: tuple[float, float] = (0.1, 300),
        on: On = "leader",
    ) -> Callable[[Handler[R]], Controller[Key]]:
        """Calls the function with each of the cache's objects: at start, and when it or anything it read changes.

        `finalizer=(name, clean_up)` is stored before the first call; once the object is being deleted `clean_up`
        runs instead, and the finalizer goes when that returns None. `old_finalizers` are taken for it. `gone` gets
        the last state of an object that left the cache while we watched. `condition` names a status condition to
        keep from each run's outcome. An object that leaves the cache's selector is cleaned up like a deleted one.

        After a run that returned, each object in the `prune` caches is deleted if this object controls it and the
        run did not apply, create, patch or `get` it. The other options are those of `controller`.
        """
        draft = self._declaring("reconciler")
        if not isinstance(cache, Cache):
            raise Error("a reconciler needs a handle from mgr.cache; for other keys, use mgr.controller")
        tuning = Tuning(workers=workers, resync=resync, timeout=timeout, backoff=backoff)
        if finalizer is not None:
            draft.ensure_writable(handle_of(cache), None)
            draft.finalizers.append((handle_of(cache).scope.kind, frozenset([finalizer[0], *old_finalizers])))
        if condition is not None:
            draft.ensure_writable(handle_of(cache), "status")
        if not isinstance(prune, Sequence) or not all(isinstance(each, Cache | Documents) for each in prune):
            raise Error("prune takes a list of handles from mgr.cache or mgr.documents")
        pruners: list[Prune] = []
        for each in prune:
            if isinstance(each, Cache):
                draft.allow(handle_of(each), "delete")
            pruners.append(Pruner(each) if isinstance(each, Cache) else shelving.pruning(draft, each))
        draft.reconciled.append(handle_of(cache).scope)

        def decorate(function: Handler[R]) -> Controller[Key]:
            for each in (function, gone, finalizer and finalizer[1]):
                _require_async(each)
            reconciler = Reconciler(cache, function, finalizer, old_finalizers, gone, condition, pruners)
            title = name or _name(function)
            if on == "shards" and gone is not None:
                raise Error(f"{title} would miss deletions while a shard moves: use a finalizer in place of gone=")
            controller = self._control(title, reconciler.run, reconciler.sources, tuning, on, reconciler.on_replaced)
            if reconciler.strays is not None:
                where: On = "all" if on == "shards" else on
                share = draft.root.parts.share if on == "shards" else Share()
                self.singleton(name=f"{title}-strays", on=where)(partial(reconciler.strays.search, share))
            return controller

        return decorate

    def controller(
        self,
        *keys: Keys[K],
        name: str | None = None,
        workers: int = 8,
        resync: float | None = None,
        timeout: float = 300,
        backoff: tuple[float, float] = (0.1, 300),
        on: On = "leader",
    ) -> Callable[[Callable[[K], Awaitable[Requeue | None]]], Controller[K]]:
        """Calls the function with each key of these sources, once all have synced, and whenever what it read changes.

        Up to `workers` keys run at once, and never one key twice. A run is cancelled after `timeout`. One that
        raises is retried, waiting from `backoff[0]` to `backoff[1]` unless a change comes first. A key that its
        sources no longer have runs once more. Every key also runs each `resync`, behind real changes.
        """
        draft = self._declaring("controller")
        if not all(isinstance(each, Keys) for each in keys):
            raise Error("a controller takes keys, such as cache.keys(), table.keys() or Keys.of(...)")
        own = [source for source, function in map(parts_of, keys) if function is None]
        draft.reconciled += [each.scope for each in draft.parts.caches if each.store in own]
        tuning = Tuning(workers=workers, resync=resync, timeout=timeout, backoff=backoff)

        def decorate(function: Callable[[K], Awaitable[Requeue | None]]) -> Controller[K]:
            _require_async(function)
            return self._control(name or _name(function), function, keys, tuning, on, None)

        return decorate

    def singleton(
        self,
        *,
        name: str | None = None,
        resync: float | None = None,
        timeout: float = 300,
        backoff: tuple[float, float] = (0.1, 300),
        on: On = "leader",
    ) -> Callable[[Callable[[], Awaitable[Requeue | None]]], Controller[str]]:
        """A controller with one key, its own name: the function runs at start, and whenever what it read changes.

        The function takes no argument. Unlike a task's, its reads are tracked. The options are those of `controller`.
        """
        self._declaring("singleton")

        def decorate(function: Callable[[], Awaitable[Requeue | None]]) -> Controller[str]:
            _require_async(function)
            key = name or _name(function)
            declare = self.controller(Keys.of(key), name=key, resync=resync, timeout=timeout, backoff=backoff, on=on)
            return declare(lambda _: function())

        return decorate

    def _control(
        self,
        name: str,
        function: Callable[[K], Awaitable[Requeue | None]],
        keys: Sequence[Keys[K]],
        tuning: Tuning,
        on: On,
        replaced: Callable[[Change], None] | None,
    ) -> Controller[K]:
        if any(engine.name == name for engine, _ in self._draft.parts.controllers):
            raise Error(f"two controllers are named {name!r}: give one another with name=")
        if on == "shards" and self._draft.parts.path and not self._draft.root.candidacy.shards:
            raise Error(NO_SHARDS)
        if on == "shards" and self._draft.parts.fence is not None:
            raise Error(f'{name} has on="shards", so every replica needs it: mount it from work that has on="all"')
        for source, _ in map(parts_of, keys):
            if on != "shards" and source in self._draft.root.sharded:
                raise Error(f'{name} takes its keys from the sharded cache of {source.name}, so it needs on="shards"')
        engine = Engine(name, function, keys, tuning, replaced)
        self._draft.parts.controllers.append((engine, _checked(on, "leader", "all", "shards")))
        return Controller(engine)

    def task(
        self, *, name: str | None = None, every: float | None = None, on: Literal["leader", "all"] = "leader"
    ) -> Callable[[Job], Job]:
        """Runs the function once, or again `every` so many seconds after each time that it returns.

        If it raises it is run again, with back-off. If it raises `Terminal` the process exits with status 1.
        """
        draft = self._declaring("task")

        def decorate(function: Job) -> Job:
            _require_async(function)
            draft.parts.tasks.append((Task(name or _name(function), function, every), _checked(on, "leader", "all")))
            return function

        return decorate

    def startup(self, function: Startup) -> Startup:
        """Runs the function on every replica before webhooks, caches and the election, so it reads live.

        If it raises, the process exits with status 1 (a mounted child tries again). If it is an async generator,
        the part after its `yield` runs once all work has stopped.
        """
        if not inspect.isasyncgenfunction(function):
            _require_async(function)
        self._declaring("startup").parts.startups.append(function)
        return function

    @overload
    async def mount(
        self, name: str, setup: "Callable[[Manager], None]", *, cluster: Connection | None = None
    ) -> None: ...
    @overload
    async def mount(
        self, name: str, setup: "Callable[[Manager, T], None]", value: T, *, cluster: Connection | None = None
    ) -> None: ...
    async def mount(
        self, name: str, setup: Callable[..., None], value: Any = _NOTHING, *, cluster: Connection | None = None
    ) -> None:
        """Runs a child manager, declared by `setup(child)` or `setup(child, value)`, until it is unmounted.

        Does nothing if `setup`, `value` and `cluster` are as last time; otherwise the old child stops, and then the
        new one starts. The child's handles address `cluster`, or this manager's cluster. At home it may use only
        the verbs that the root declared. A child on another cluster never counts in readiness.
        """
        identity = (getattr(getattr(setup, "func", setup), "__code__", None), value, cluster)
        values = () if value is _NOTHING else (value,)

        def declare(fence: Fence | None) -> Work:
            return self._draft.declare_child(name, lambda child: setup(Manager(child), *values), cluster, fence)

        await self._running().mount(name, identity, declare)

    @overload
    def permit_mount(self, setup: "Callable[[Manager], object]") -> None: ...
    @overload
    def permit_mount(self, setup: "Callable[[Manager, T], object]", value: T) -> None: ...
    def permit_mount(self, setup: Callable[..., object], value: Any = _NOTHING) -> None:
        """Adds the RBAC and the CRDs that `mount` would need for this `setup` in this cluster.

        It calls `setup` now, with a manager that never runs. Give it the `value` that asks for most.
        """
        values = () if value is _NOTHING else (value,)
        self._declaring("permit_mount").permit_child(lambda child: setup(Manager(child), *values))

    async def unmount(self, name: str) -> None:
        """Returns once the child's work has stopped. Does nothing if there is no such child."""
        await self._running().unmount(name)

    def validate(
        self, model: type[R], path: str, **registration: Unpack[Registration]
    ) -> Callable[[Callable[[Review[R]], Awaitable[None]]], Callable[[Review[R]], Awaitable[None]]]:
        """A validating webhook, served by every replica. The function raises `Denied` to refuse."""
        return partial(self._admit, model, path, False, registration)

    def mutate(
        self, model: type[R], path: str, **registration: Unpack[Registration]
    ) -> Callable[[Callable[[Review[R]], Awaitable[R | None]]], Callable[[Review[R]], Awaitable[R | None]]]:
        """A mutating webhook. The function returns the edited object, or None; only the difference is sent."""
        return partial(self._admit, model, path, True, registration)

    def _admit(self, model: type[R], path: str, mutating: bool, registration: Registration, function: Any) -> Any:
        root = self._root("a webhook")
        _require_async(function)
        self._draft.use_in_webhook(model)
        if any(each.path == path for each in root.webhooks) or (root.conversions and path == CONVERSION_PATH):
            raise Error(f"two webhooks have the path {path}")
        if unknown := registration.keys() - Registration.__annotations__.keys():
            raise Error(f"a webhook has no option {min(unknown)!r}: it takes {', '.join(Registration.__annotations__)}")
        name = f"{_name(function).strip('<>').lower()}.{root.name}.windvane.local"
        options: dict[str, Any] = {"name": name, **registration}
        if "operations" in options:
            options["operations"] = tuple(options["operations"])
        root.webhooks.append(Webhook(model=model, path=path, handler=function, mutating=mutating, **options))
        return function

    def convert(
        self, source: type[R], target: type[Target]
    ) -> Callable[[Callable[[R], Awaitable[Target]]], Callable[[R], Awaitable[Target]]]:
        """One direction of the conversion webhook, between two versions of a kind that the operator defines.

        Directions are chained, and every version must be reachable from every other. Metadata is carried over; only
        labels and annotations can be changed. The function must not read a cache, which may be waiting for it.
        """
        root = self._root("a conversion")
        self._draft.use_in_webhook(source)
        self._draft.use_in_webhook(target)

        def decorate(function: Callable[[R], Awaitable[Target]]) -> Callable[[R], Awaitable[Target]]:
            _require_async(function)
            if any((each.source, each.target) == (source, target) for each in root.conversions):
                raise Error(f"two functions convert {source.__name__} to {target.__name__}")
            if any(each.path == CONVERSION_PATH for each in root.webhooks):
                raise Error(f"two webhooks have the path {CONVERSION_PATH}")
            root.conversions.append(Conversion(source, target, function))
            return function

        return decorate

    def serve(
        self,
        address: str,
        routes: Mapping[str, Callable[..., Awaitable[object]]],
        *,
        cert_dir: Path | None = None,
        tls: Callable[[ssl.SSLContext], None] | None = None,
    ) -> None:
        """Answers GET on every replica, at `[host]:port` (`0` is off), over TLS if there is a `cert_dir`.

        A route such as `/node/{name}` is given its parameters, and the headers if it takes a second argument.
        What it returns is sent as JSON, or as text if it is `bytes`. It raises `Denied` for another status.
        `tls` adjusts the context of each certificate, for instance to raise its minimum version from 1.2.
        """
        root = self._root("serve")
        for path in routes:
            if not re.fullmatch(r"/([^{}]|\{[A-Za-z_]\w*\})*", path):
                raise Error(f"the route {path!r} must start with /, and name each parameter as in /node/{{name}}")
        if (parsed := parse_address(address)) is not None:
            root.servers.append(Server(parsed, routes, cert_dir, tls))

    def serve_metrics(
        self, address: str, *, cert_dir: Path, tls: Callable[[ssl.SSLContext], None] | None = None
    ) -> None:
        """Serves `/metrics` as `--metrics-secure` does, on a further port. The arguments are those of `serve`.

        It adds the RBAC for checking callers even if the address is `0`, as the pod's may be another.
        """
        root = self._root("serve_metrics")
        root.rules += secure_metrics.RULES
        routes = secure_metrics.routes(root.parts.cluster, lambda: root.registry)
        self.serve(address, routes, cert_dir=cert_dir, tls=tls)

    def check(self, name: str, reason: Callable[[], str | None], *, live: bool = False) -> None:
        """Adds to `/readyz`, or with `live` to `/healthz`. `reason` says why it fails, and runs off the event loop."""
        self._declaring("check").parts.checks.append(Check(name, reason, live))

    def configure(
        self,
        *,
        namespace: str | None = None,
        metrics: str | None = None,
        probes: str | None = None,
        debug: str | None = None,
        webhooks: str | None = None,
        cert_dir: Path | None = None,
        qps: float | None = None,
        burst: int | None = None,
        grace: float | None = None,
        log_level: str | None = None,
        log_format: Literal["text", "json"] | None = None,
        log_file: str | None = None,
        timeouts: Timeouts | None = None,
    ) -> None:
        """Sets the operator's defaults; a flag on the command line wins. Addresses are `[host]:port`, or `0` for off.

        `qps` and `burst` limit requests to each API server. `grace` is how long running work may take at a stop.
        `namespace` stands in for the pod's or the context's as `mgr.namespace`, so set it before reading that.
        """
        root = self._root("configure")
        root.settings = (
            root.settings.listening(metrics=metrics, probes=probes, debug=debug, webhooks=webhooks)
            .updated(namespace=namespace, cert_dir=cert_dir, qps=qps, burst=burst, grace=grace, timeouts=timeouts)
            .updated(log_level=log_level, log_format=log_format, log_file=log_file)
            .under(root.flags)
        )

    async def reconfigure(
        self, *, metrics: str | None = None, debug: str | None = None, log_level: str | None = None
    ) -> None:
        """As `configure`, for a running operator whose settings are stored in the cluster. Flags still win.

        It opens, moves or closes this replica's ports, except one that `configure` opened. Raises `Error` for a bad
        value, or a metrics port that cannot be opened.
        """
        if (process := self._draft.root.process) is None:
            raise Error("reconfigure acts on a running operator: in setup, use mgr.configure")
        if log_level is not None:
            process.reconfiguring.set_level(log_level)
        for name, address in (("debug", debug), ("metrics", metrics)):
            if address is not None:
                await process.reconfiguring.listen(name, address)

    def elect(
        self,
        name: str | None = None,
        *,
        enabled: bool = True,
        namespace: str | None = None,
        lock: Literal["leases", "configmapsleases"] = "leases",
        duration: float = 15,
        renew_deadline: float = 10,
        retry: float = 2,
        shards: int = 0,
    ) -> None:
        """Leaves `on="leader"` work to the replica that holds this lock; a flag on the command line wins.

        With `enabled` false it only says which lock `--leader-elect` would take. With `shards`, the keys of
        `on="shards"` controllers are split into that many parts, which the live replicas share out.
        """
        candidacy = Candidacy(name, enabled, namespace, lock, duration, renew_deadline, retry, shards)
        self._root("elect").candidacy = candidacy

    def permit(
        self,
        *verbs: str,
        group: str = "",
        resources: Sequence[str] = (),
        names: Sequence[str] = (),
        namespace: str | None = None,
        urls: Sequence[str] = (),
    ) -> None:
        """Adds RBAC that no handle implies, on `resources` of one API group or on non-resource `urls`."""
        draft, allowed = self._declaring("permit"), frozenset(verbs)
        if not verbs or not (resources or urls) or any(isinstance(each, str) for each in (resources, names, urls)):
            raise Error("permit takes verbs, and a list of resources or of urls")
        draft.rules += [Rule(verbs=allowed, url=url) for url in urls]
        rule = partial(Rule, verbs=allowed, group=group, namespace=namespace, names=tuple(names))
        draft.rules += [rule(resource=each) for each in resources]

    def deploy(self, **deployment: Unpack[Deployment]) -> None:
        """Shapes the Deployment that `windvane manifests` prints. It has no effect on a run."""
        root = self._root("deploy")
        root.deployment = amended(root.deployment, deployment)

    async def fence(self, description: str = "", *, leader_only: bool = True) -> None:
        """Await it just before each write that does not go through a handle. Raises `Error` unless we are the leader.

        Without an election it returns at once, as it does for a write that is not `leader_only`. Under `windvane diff`
        it always raises, and `description` is printed in place of the write: keep secrets out of it.
        """
        work = self._draft.root.work
        if work is not None:
            await work.shared.surroundings.before_outside_write(description)
        fence = current_fence.get() or (work.shared.leadership.fence if work else None)
        if leader_only and fence is not None:
            await fence()

    async def get_path(self, path: str) -> bytes:
        """The body at a non-resource URL of the API server, such as `/healthz`. Raises `ApiError`."""
        return await self._draft.parts.cluster.transport.request("GET", path, accept="*/*", retry=False, limit=MAX_LIST)

    def now(self) -> datetime:
        """The time, in UTC. Go by it for schedules and expiries: in a test, `settle(advance=)` moves it."""
        return self._draft.root.clock.now()

    def stop(self, reason: str) -> None:
        """Ends the process gracefully, with status 0."""
        self._draft.root.shutdown.stop(reason)

    def _declaring(self, what: str) -> Draft:
        if self._draft.closed:
            raise Error(f"mgr.{what} belongs in setup: for what is decided at run time, use mgr.mount")
        return self._draft

    def _running(self) -> Work:
        if (work := self._draft.work) is None or work.state == "declared":
            raise Error("mount and unmount act on a running manager: call them from a task or a reconciler")
        return work

    def _root(self, what: str) -> RootDraft:
        if self._draft.parts.path:
            raise Error(f"{what} belongs to the whole process: declare it in the root's setup, not in a mount")
        return self._declaring(what).root


def _name(function: object) -> str:
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__)).strip("_").replace("_", "-")


def _checked(on: On, *allowed: On) -> On:
    if on not in allowed:
        raise Error(f"on must be {' or '.join(map(repr, allowed))}, not {on!r}")
    return on


def _require_async(function: object) -> None:
    """A lambda or a callable object may well return an awaitable. A plain `def` is nearly always a slip."""
    if inspect.isfunction(function) and function.__name__ != "<lambda>" and not inspect.iscoroutinefunction(function):
        raise Error(f"{function.__name__} must be `async def`; run blocking calls with asyncio.to_thread")
