"""The operator's ServiceAccount, and roles that allow what it declared and nothing else."""

from collections.abc import Iterable
from dataclasses import replace

from windvane._manifests.names import Names
from windvane._manifests.schema import Json
from windvane._plan.access import Rule, by_namespace
from windvane._plan.plan import Plan

_GROUP = "rbac.authorization.k8s.io"


def rbac(plan: Plan) -> list[Json]:
    """The account first, then each role followed by its binding."""
    names = Names.of(plan)
    metadata = names.metadata(names.account, names.namespace)
    if annotations := plan.deployment.get("service_account_annotations"):
        metadata["annotations"] = dict(annotations)
    documents: list[Json] = [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}]
    rules: dict[str, list[Rule]] = {}
    for rule in _needed(plan.rules):
        rules.setdefault(rule.namespace or "", []).append(rule)
    for namespace in sorted(rules):
        documents += role_and_binding(names, namespace, _folded(rules[namespace]))
    return documents


def role_and_binding(names: Names, namespace: str | None, rules: list[Json]) -> list[Json]:
    """With no namespace they are for the whole cluster."""
    kind = "Role" if namespace else "ClusterRole"
    return [
        {
            "apiVersion": f"{_GROUP}/v1",
            "kind": kind,
            "metadata": names.metadata(names.shared, namespace),
            "rules": rules,
        },
        {
            "apiVersion": f"{_GROUP}/v1",
            "kind": f"{kind}Binding",
            "metadata": names.metadata(names.shared, namespace),
            "roleRef": {"apiGroup": _GROUP, "kind": kind, "name": names.shared},
            "subjects": [{"kind": "ServiceAccount", "name": names.account, "namespace": names.namespace}],
        },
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
