"""The operator's ServiceAccount, and roles that allow what it declared and nothing else."""

from collections.abc import Iterable
from dataclasses import replace

from windvane._manifests.names import Names
from windvane._model.drafts import Json
from windvane._plan.access import Rule, by_namespace
from windvane._plan.plan import Plan

_GROUP = "rbac.authorization.k8s.io"


def rbac(plan: Plan) -> list[Json]:
    """The account first, then each role followed by its binding."""
    names = Names.of(plan)
    documents = [names.object("v1", "ServiceAccount", names.account, names.namespace)]
    if annotations := plan.deployment.get("service_account_annotations"):
        documents[0]["metadata"]["annotations"] = dict(annotations)
    rules: dict[str, list[Rule]] = {}
    for rule in _needed(plan.rules):
        rules.setdefault(rule.namespace or "", []).append(rule)
    for namespace in sorted(rules):
        documents += role_and_binding(names, namespace, _folded(rules[namespace]))
    return documents


def role_and_binding(names: Names, namespace: str | None, rules: list[Json]) -> list[Json]:
    """With no namespace they are for the whole cluster."""
    kind = "Role" if namespace else "ClusterRole"
    role = {"apiGroup": _GROUP, "kind": kind, "name": names.shared}
    account = {"kind": "ServiceAccount", "name": names.account, "namespace": names.namespace}
    return [
        names.object(f"{_GROUP}/v1", kind, names.shared, namespace, rules=rules),
        names.object(f"{_GROUP}/v1", f"{kind}Binding", names.shared, namespace, roleRef=role, subjects=[account]),
    ]


def _needed(declared: Iterable[Rule]) -> set[Rule]:
    """A rule for each verb on each thing, less those that a wider one implies."""
    single = {
        replace(rule, verbs=frozenset([verb]), names=tuple(sorted(set(rule.names))))
        for rule in declared
        for verb in rule.verbs
    }
    near = by_namespace(single)
    return {rule for rule in single if not any(each != rule and each.covers(rule, *rule.verbs) for each in near(rule))}


def _folded(rules: Iterable[Rule]) -> list[Json]:
    verbs: dict[tuple[bool, str, tuple[str, ...], str], set[str]] = {}
    for rule in rules:
        verbs.setdefault((bool(rule.url), rule.group, rule.names, rule.url or rule.resource), set()).update(rule.verbs)
    # A rule allows every verb on every resource in it, so only resources with the very same verbs may share one.
    shared: dict[tuple[bool, str, tuple[str, ...], tuple[str, ...]], list[str]] = {}
    for (url, group, names, thing), allowed in sorted(verbs.items()):
        shared.setdefault((url, group, names, tuple(sorted(allowed))), []).append(thing)
    return [
        ({"nonResourceURLs": things} if url else {"apiGroups": [group], "resources": things})
        | ({"resourceNames": list(names)} if names else {})
        | {"verbs": list(allowed)}
        for (url, group, names, allowed), things in shared.items()
    ]
