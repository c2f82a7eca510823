"""Declared verbs, and the RBAC rules that they need."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from windvane._base.errors import Error
from windvane._model.meta import Kind

# For type checkers. At run time any subresource will do, as an aggregated API may have its own.
Verb = Literal[
    "get", "list", "watch", "create", "apply", "patch", "update", "delete", "status", "status:get", "status:apply",
    "status:patch", "status:update", "scale:get", "scale:apply", "scale:patch", "scale:update",
    "ephemeralcontainers:get", "ephemeralcontainers:patch", "ephemeralcontainers:update", "resize:get", "resize:patch",
    "resize:update", "approval:get", "approval:patch", "approval:update", "finalize:update", "finalizers:update",
    "binding:create", "eviction:create", "token:create", "attach:create", "exec:create", "portforward:create",
    "log:get", "proxy:get", "proxy:create",
]  # fmt: skip
_PLAIN = ("get", "list", "watch", "create", "apply", "patch", "update", "delete")


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Leave to use `verbs` on one resource (`pods`, `pods/status`), or on a non-resource `url`."""

    verbs: frozenset[str]
    group: str = ""
    resource: str = ""
    namespace: str | None = None
    names: tuple[str, ...] = ()
    url: str = ""

    def covers(self, other: "Rule", verb: str) -> bool:
        return (
            (verb in self.verbs or "*" in self.verbs)
            and self.url == other.url
            and self.group in (other.group, "*")
            and self.resource in (other.resource, "*")
            and self.namespace in (other.namespace, None)
            and (not self.names or (bool(other.names) and set(other.names) <= set(self.names)))
        )


def expand(declared: Iterable[str]) -> frozenset[str]:
    """All that these verbs allow, each as `VERB` or `SUBRESOURCE:VERB`. Raises `Error` for an unknown one."""
    verbs = {"status:patch" if verb == "status" else verb for verb in declared}
    for verb in sorted(verbs):
        action = verb.rpartition(":")[2]
        if action not in _PLAIN:
            raise Error(f"{verb!r} is not a verb: use {', '.join(_PLAIN)}, status, or SUBRESOURCE:VERB")
        # Both may have to read the whole object. Some roles allow update and list, but not get.
        if action == "patch" or (action == "update" and "list" not in verbs):
            verbs.add("get")
    return frozenset(verbs)


def rules_for(kind: Kind, verbs: frozenset[str], namespace: str | None, name: str | None) -> list[Rule]:
    rules = []
    for verb in sorted(verbs):
        subresource, _, action = verb.rpartition(":")
        needed = {action} if action != "apply" else {"patch"} if subresource else {"create", "patch"}
        if action == "create" and subresource in ("exec", "attach", "portforward"):
            needed.add("get")  # a WebSocket opens with a GET, and newer servers ask for create as well
        if subresource == "status" and kind.status_subresource is False:
            subresource = ""  # the status is then written as any other field is
        resource = f"{kind.plural}/{subresource}" if subresource else kind.plural
        # The authorizer does not know the name of an object that is being created.
        names = (name,) if name and verb != "create" else ()
        rules.append(
            Rule(verbs=frozenset(needed), group=kind.group, resource=resource, namespace=namespace, names=names)
        )
    return rules


def by_namespace(rules: Iterable[Rule]) -> Callable[[Rule], list[Rule]]:
    """Finds those that might cover a rule, without trying every namespace's."""
    filed: dict[str | None, list[Rule]] = {}
    for rule in rules:
        filed.setdefault(rule.namespace, []).append(rule)
    return lambda rule: [each for place in {None, rule.namespace} for each in filed.get(place, ())]


def uncovered(wanted: Iterable[Rule], held: Sequence[Rule]) -> str | None:
    """The first thing in `wanted` that `held` does not allow, in words."""
    near = by_namespace(held)
    for rule in wanted:
        for verb in sorted(rule.verbs):
            if not any(each.covers(rule, verb) for each in near(rule)):
                where = f" in namespace {rule.namespace}" if rule.namespace else ""
                return f"{verb} {rule.url or rule.resource}{where}"
    return None
