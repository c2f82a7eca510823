"""What a `setup` function has declared so far. When it returns, the draft is closed and its parts can run."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakSet

from msgspec.structs import replace

from windvane._base.errors import Error
from windvane._base.run import Fence
from windvane._cache.spread import AnyInformer
from windvane._cache.tracking import Source
from windvane._client.cluster import Cluster
from windvane._client.handle import Handle, kind_of
from windvane._client.scope import Scope
from windvane._config.connection import Connection
from windvane._flags.common import Common
from windvane._manager import namespaces, secure_metrics
from windvane._manager.clock import Clock
from windvane._manager.parts import Parts
from windvane._manager.process import Process
from windvane._manager.shutdown import Shutdown
from windvane._manager.surroundings import Surroundings
from windvane._manager.work import Shared, Work
from windvane._model.meta import Kind, Resource
from windvane._model.selectors import parse_labels
from windvane._plan import access
from windvane._plan.access import Rule
from windvane._plan.deployment import Deployment
from windvane._plan.plan import Plan, Server, Use
from windvane._plan.settings import Candidacy, Settings
from windvane._plan.webhooks import Conversion, Webhook

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

NO_SHARDS = 'on="shards" needs mgr.elect(shards=N) in the root\'s setup'
NO_SHARDS_TO_CACHE = "sharded=True needs mgr.elect(shards=N) in the root's setup"


class Draft:
    """What stands behind a `Manager`, the root or a mounted child.

    A `Manager` outlives `setup`, and is then asked to mount and to fence. It finds what runs through `work`, which is
    set once, as the draft's parts are handed over.
    """

    def __init__(self, root: "RootDraft", parts: Parts) -> None:
        self.root = root
        self.parts = parts
        self.rules: list[Rule] = []
        self.uses: list[Use] = []
        self.reconciled: list[Scope] = []
        self.finalizers: list[tuple[Kind, frozenset[str]]] = []
        self.closed = False
        self.work: Work | None = None

    def use_in_webhook(self, model: type[Resource]) -> None:
        kind_of(model)
        self.uses.append(Use(model, "webhook"))

    def add_handle(self, use: Use, verbs: Iterable[str], *, metadata_only: bool, page_size: int) -> Handle[Any]:
        """Records its kind and verbs, from which RBAC and CRDs are derived."""
        if page_size < 1:
            raise Error(f"page_size must be at least 1, not {page_size}")
        cluster = self.parts.cluster
        scope = cluster.scope(kind_of(use.model), use.namespace, use.name, use.labels, use.fields)
        allowed = access.expand(verbs)
        self.uses += [replace(use, namespace=each) for each in _places(scope)]
        self.rules += rules_for(scope, allowed)
        return Handle(cluster, use.model, scope, set(allowed), metadata_only=metadata_only, page_size=page_size)

    def add_cache(self, cache: AnyInformer[Any]) -> Callable[[], None]:
        if self.work is not None:
            return self.work.add_cache(cache)
        self.parts.caches.append(cache)
        return lambda: self.parts.caches.remove(cache)

    def ensure_writable(self, handle: Handle[Any], subresource: str | None) -> None:
        """Lets the runtime patch for the author, unless the handle already can, by patch or by update."""
        if not (handle.allowed("patch", subresource) or handle.allowed("update", subresource)):
            self.allow(handle, f"{subresource}:patch" if subresource else "patch")

    def allow(self, handle: Handle[Any], verb: str) -> None:
        """Adds a verb that an option of a reconciler implies."""
        if not handle.allowed(verb):
            added = access.expand([verb])
            assert handle.verbs is not None
            handle.verbs |= added
            self.rules += rules_for(handle.scope, added)

    def permit_child(self, setup: Callable[["Draft"], object]) -> None:
        child = Draft(self.root, Parts(self.parts.cluster, self.parts.path))
        setup(child)
        child.closed = True
        self.rules += child.rules
        # A child is mounted once its kinds are known to be served, so the root's word on what is optional stands.
        optional = {each.model.KIND for each in self.uses if each.optional}
        self.uses += [each for each in child.uses if each.model.KIND not in optional]
        self.reconciled += child.reconciled

    def declare_child(
        self, name: str, setup: Callable[["Draft"], None], connection: Connection | None, fence: Fence | None
    ) -> Work:
        """Runs a mount's `setup`. Raises `Error`, or whatever that raises."""
        assert self.work is not None
        shared = self.work.shared
        cluster = self.parts.cluster if connection is None else Cluster(None, field_manager=shared.plan.name)
        if connection is not None:
            shared.connect(cluster, connection)
        child = Draft(self.root, Parts(cluster, f"{self.parts.path}{name}/", fence))
        setup(child)
        # Manifests come from the root alone, so more than it declared would be refused once deployed.
        if cluster is shared.home and (missing := access.uncovered(child.rules, shared.plan.rules)):
            raise Error(f"mount {name} needs to {missing}: declare that in the root's setup too, with mgr.permit_mount")
        child.closed, child.work = True, Work(shared, child.parts, owns_cluster=connection is not None)
        return child.work


class RootDraft(Draft):
    """Also collects what belongs to the whole process."""

    def __init__(self, name: str, flags: Common, namespace: str | None, default_namespace: Callable[[], str]) -> None:
        """`namespace` overrules the operator's choice. `default_namespace` is asked only if there is neither."""
        super().__init__(self, Parts(Cluster(None, field_manager=name)))
        self.name = name
        self.flags = flags
        self.settings = Settings().under(flags)
        self.candidacy = Candidacy()
        self.sharded: WeakSet[Source] = WeakSet()  # the stores of the sharded caches, a mount's too
        self.webhooks: list[Webhook] = []
        self.conversions: list[Conversion] = []
        self.servers: list[Server] = []
        self.deployment: Deployment = {}
        self.shutdown = Shutdown()
        self.clock = Clock()
        self._namespace, self._default_namespace = namespace, default_namespace
        self.process: Process | None = None
        self.parts.cluster.watched = watched = namespaces.watched_under(flags)
        if watched is not None and watched.fixed is None:
            use = Use(namespaces.Namespace, "cache", labels=parse_labels(flags.watch_namespace_selector))
            handle = self.add_handle(use, ("list", "watch"), metadata_only=True, page_size=500)
            self.parts.caches.append(namespaces.follower(handle, watched))

    @property
    def namespace(self) -> str:
        return self._namespace or self.settings.namespace or self._default_namespace()

    @cached_property
    def registry(self) -> "CollectorRegistry":
        from windvane._inspect.metrics import registry_for  # prometheus_client is slow to import

        made = registry_for(lambda: self.process.statistics() if self.process else None)
        return cast("CollectorRegistry", vars(self).setdefault("registry", made))  # a scrape's thread may come first

    def freeze(self) -> Plan:
        """Raises `Error` for declarations that do not fit together."""
        self.closed = True
        places = [on for _, on in (*self.parts.controllers, *self.parts.tasks)]
        if "shards" in places and not self.candidacy.shards:
            raise Error(NO_SHARDS)
        if self.sharded and not self.candidacy.shards:
            raise Error(NO_SHARDS_TO_CACHE)
        election = self.candidacy.under(self.flags, self.name, self.namespace)
        rules = [*self.rules, *(election.rules() if election else ())]
        rules += secure_metrics.RULES if self.flags.metrics_secure else ()
        return Plan(
            name=self.name,
            namespace=self.namespace,
            flags=self.flags,
            settings=self.settings,
            election=election,
            has_leader_work=any(on != "all" for on in places),
            rules=(*rules, *_owner_rules(rules, self.reconciled)),
            uses=tuple(self.uses),
            webhooks=tuple(namespaces.narrowed(each, self.flags) for each in self.webhooks),
            conversions=tuple(self.conversions),
            servers=tuple(self.servers),
            deployment=self.deployment,
            finalizers=tuple(self.finalizers),
        )

    def become_process(self, plan: Plan, connection: Connection, surroundings: Surroundings) -> Process:
        if self.process is not None:
            raise Error(f"{self.name} has been run already: its setup must run again first")
        shared = Shared(plan, self.shutdown, self.parts.cluster, connection, surroundings)
        self.process = Process(shared, self.parts, lambda: self.registry, self.clock)
        self.work = self.process.work
        return self.process


def _places(scope: Scope) -> tuple[str | None, ...]:
    return scope.watched.fixed if scope.watched and scope.watched.fixed else (scope.namespace,)


def rules_for(scope: Scope, verbs: frozenset[str]) -> list[Rule]:
    return [rule for each in _places(scope) for rule in access.rules_for(scope.kind, verbs, each, scope.name)]


def _owner_rules(rules: Iterable[Rule], reconciled: Iterable[Scope]) -> list[Rule]:
    """Some clusters allow `blockOwnerDeletion` only to those who may update the owner's finalizers."""
    if not any("create" in rule.verbs and rule.resource not in ("events", "leases") for rule in rules):
        return []
    return [rule for each in reconciled for rule in rules_for(each, frozenset(["finalizers:update"]))]
