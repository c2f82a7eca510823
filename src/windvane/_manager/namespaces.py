"""`--watch-namespaces` and `--watch-namespace-selector`: from the flags to the namespaces, and following them."""

from dataclasses import replace
from typing import Any

from windvane._base.errors import Error
from windvane._cache.informer import Informer
from windvane._cache.store import Store
from windvane._cache.tracking import Change, Readers
from windvane._client import reading
from windvane._client.handle import Handle
from windvane._client.watched import Watched
from windvane._flags.common import Common
from windvane._model.meta import Kind, Resource
from windvane._model.selectors import LabelSelector, LabelSelectorRequirement, Term, parse_labels
from windvane._plan.webhooks import Webhook


class Namespace(Resource):
    KIND = Kind("v1", "Namespace", "namespaces", namespaced=False)


def watched_under(flags: Common) -> Watched | None:
    if flags.watch_namespaces and flags.watch_namespace_selector:
        raise Error("give --watch-namespaces or --watch-namespace-selector, not both")
    if flags.watch_namespace_selector:
        return Watched(f"--watch-namespace-selector {flags.watch_namespace_selector}")
    return Watched("--watch-namespaces", flags.watch_namespaces) if flags.watch_namespaces else None


def follower(handle: Handle[Namespace], watched: Watched) -> Informer[Any]:
    """The cache of the namespaces that match, which keeps `watched` equal to itself."""
    store = Store(str(handle.scope), Namespace, None)
    store.indexed, store.synced = True, watched.known
    refused = Readers(store.name, lambda namespace: f"{namespace} to be watched")

    def changed(change: Change) -> None:
        name = str(change.key)
        if change.replaced:
            watched.remove(name, deleted=change.exists or (change.old is not None and change.old.deleting))
        if change.exists and name not in watched.names:
            watched.add(name)
            refused.wake(name, change)

    async def ask() -> list[str]:
        return [each.metadata.name for each in await reading.list_all(handle, handle.scope)]

    store.listeners.append(changed)
    watched.on_refusal, watched.ask = refused.track, ask
    return Informer(handle, store, False)


def narrowed(webhook: Webhook, flags: Common) -> Webhook:
    """A webhook is not called for a namespace that its caches cannot see, which may be another installation's."""
    terms = parse_labels(flags.watch_namespace_selector)
    if flags.watch_namespaces:
        terms = (Term("kubernetes.io/metadata.name", "In", tuple(sorted(set(flags.watch_namespaces)))),)
    if not terms or not webhook.model.KIND.namespaced:
        return webhook
    own = webhook.namespace_selector or LabelSelector()
    added = (LabelSelectorRequirement(key=key, operator=operator, values=values) for key, operator, values in terms)
    both = LabelSelector(match_labels=own.match_labels, match_expressions=(*own.match_expressions, *added))
    return replace(webhook, namespace_selector=both)
