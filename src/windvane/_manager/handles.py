"""Records a handle's kind and verbs in the plan, from which RBAC and CRDs are derived."""

from collections.abc import Iterable
from typing import Any

from windvane._base.errors import Error
from windvane._client.handle import Handle
from windvane._client.scope import Scope
from windvane._manager.plan import Plan, Used
from windvane._model import codec, selectors
from windvane._model.meta import Kind, Resource
from windvane._plan import access


def use(plan: Plan, model: type[Resource], *, optional: bool = False) -> Kind:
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
    plan.models.append(Used(model, optional))
    return kind


def declare(
    plan: Plan,
    model: type[Resource],
    verbs: Iterable[str],
    namespace: str | None,
    name: str | None,
    labels: selectors.Labels | None,
    fields: selectors.Fields | None,
    page_size: int,
    *,
    optional: bool = False,
) -> tuple[Scope, set[str]]:
    if page_size < 1:
        raise Error(f"page_size must be at least 1, not {page_size}")
    kind = use(plan, model, optional=optional)
    scope = Scope(kind, namespace, name, selectors.parse_labels(labels), selectors.parse_fields(fields))
    allowed = access.expand(verbs)
    plan.rules += access.rules_for(kind, allowed, namespace, name)
    return scope, set(allowed)


def ensure_writable(plan: Plan, handle: Handle[Any], subresource: str | None) -> None:
    """Lets the runtime patch for the author, unless the handle already can, by patch or by update."""
    if not (handle.allowed("patch", subresource) or handle.allowed("update", subresource)):
        added = access.expand([f"{subresource}:patch" if subresource else "patch"])
        assert handle.verbs is not None
        handle.verbs |= added
        plan.rules += access.rules_for(handle.scope.kind, added, handle.scope.namespace, handle.scope.name)
