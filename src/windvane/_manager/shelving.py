"""`Manager.documents`: from its arguments to handles, caches and RBAC."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from windvane._base.errors import Error
from windvane._cache.documents import Documents, check_prunable, shelf_of
from windvane._cache.pruning import Prune
from windvane._cache.shelf import Shelf
from windvane._client.handle import Handle, bare_model
from windvane._client.scope import Scope
from windvane._manager.draft import Draft, rules_for
from windvane._model import selectors
from windvane._model.document import document_model
from windvane._model.meta import Kind, holder
from windvane._model.selectors import Terms
from windvane._plan import access
from windvane._plan.plan import Use

_ANY = Kind("*/*", "*", "*")


def declare(
    draft: Draft, verbs: Iterable[str], kinds: Sequence[Kind] | str, namespace: str | None, labels: Terms
) -> Documents:
    if unknown := set(verbs) - {"get", "list", "watch", "apply", "delete"}:
        raise Error(f"{min(unknown)!r} is not a verb of documents: use apply and delete")
    listed = isinstance(kinds, list | tuple) and kinds and all(isinstance(each, Kind) for each in kinds)
    if kinds != "*" and not listed:
        raise Error('kinds is "*" or a list of windvane.Kind, such as [Deployment.KIND, Service.KIND]')
    Scope(_ANY, namespace)  # refuses what is no namespace
    allowed = access.expand([*verbs, "list", "watch"])
    if "apply" in allowed and not selectors.matches(labels, selectors.fixed(labels)):
        raise Error("documents adds its labels to what it applies, so write them as name=value")
    cluster = draft.parts.cluster
    shelf = Shelf(draft, cluster, set(allowed), namespace, labels, any_kind=kinds == "*")
    if isinstance(kinds, str):
        _permit_any(draft, shelf, allowed)
        return Documents(shelf)
    for kind in dict.fromkeys(kinds):
        # Optional, since its CRD may be among the documents. The plan gets the model that defines it, if there is one.
        model = (holder(kind) if kind.define else None) or bare_model(replace(kind, define=False))
        use = Use(model, "cache", True, namespace if kind.namespaced else None, labels=labels)
        scope = draft.add_handle(use, allowed, metadata_only=False, page_size=500).scope
        shelf.add(Handle(cluster, document_model(kind), scope, shelf.verbs))
    return Documents(shelf)


def pruning(draft: Draft, documents: Documents) -> Prune:
    """`prune=` implies `delete`."""
    check_prunable(shelf := shelf_of(documents))
    if "delete" not in shelf.verbs:
        for each in shelf.compartments.values():
            draft.rules += rules_for(each.handle.scope, frozenset(["delete"]))
        if shelf.any_kind:
            _permit_any(draft, shelf, frozenset(["delete"]))
        shelf.verbs.add("delete")
    return shelf.prune


def _permit_any(draft: Draft, shelf: Shelf, verbs: frozenset[str]) -> None:
    draft.rules += rules_for(draft.parts.cluster.scope(_ANY, shelf.namespace), verbs)
