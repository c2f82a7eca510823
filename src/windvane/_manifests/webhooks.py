"""What tells the API server to call the operator: webhook configurations, and CRDs with their conversions.

Each goes through the operator's Service, unless `url` gives the address of a process outside the cluster.
"""

import base64
import itertools
import math
from collections.abc import Mapping

from windvane._base.errors import Error
from windvane._manifests.crd import crd, defined
from windvane._manifests.names import NAME_LABEL, Names
from windvane._model.codec import to_json
from windvane._model.drafts import Json
from windvane._plan.plan import Plan
from windvane._plan.webhooks import CONVERSION_PATH, Webhook, route

SERVICE_PORT = 443


def crds(plan: Plan, *, url: str | None = None, ca: bytes | None = None) -> list[Json]:
    """The CRDs of the kinds that the operator defines. Raises `Error` if two versions cannot be converted."""
    documents = []
    for name, models in defined(plan.models).items():
        if not any(str(each.source.KIND) == name for each in plan.conversions):
            documents.append(crd(*models))
            continue
        if not plan.webhook_address:
            raise Error(f"{name} needs its conversion webhook, but the webhook port is turned off")
        for source, target in itertools.permutations(models, 2):
            route(plan.conversions, source.KIND.name, source.KIND.api_version, target.KIND.api_version)
        documents.append(document := crd(*models, conversion=_client(plan, CONVERSION_PATH, url, ca)))
        for key, entries in _marks(plan, {}).items():
            document["metadata"][key] = document["metadata"].get(key, {}) | entries
    return documents


def webhook_configurations(plan: Plan, *, url: str | None = None, ca: bytes | None = None) -> list[Json]:
    """One mutating and one validating configuration for each set of labels that the webhooks ask for."""
    groups: dict[tuple[str, frozenset[tuple[str, str]]], list[Webhook]] = {}
    for each in plan.webhooks if plan.webhook_address else ():
        kind = "MutatingWebhookConfiguration" if each.mutating else "ValidatingWebhookConfiguration"
        groups.setdefault((kind, frozenset(each.configuration_labels.items())), []).append(each)
    documents = []
    taken: dict[str, set[str]] = {}
    for (kind, _), webhooks in groups.items():
        name = _unused(Names.of(plan).shared, taken.setdefault(kind, set()))
        within: set[str] = set()
        head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind}
        entries = [_entry(each, _unused(each.name, within), _client(plan, each.path, url, ca)) for each in webhooks]
        metadata = {"name": name, **_marks(plan, webhooks[0].configuration_labels)}
        documents.append({**head, "metadata": metadata, "webhooks": entries})
    return documents


def _unused(wanted: str, taken: set[str]) -> str:
    first, dot, rest = wanted.partition(".")
    numbered = (f"{first}-{number}{dot}{rest}" for number in itertools.count(2))
    name = next(each for each in itertools.chain([wanted], numbered) if each not in taken)
    taken.add(name)
    return name


def _marks(plan: Plan, labels: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """What a CA injector looks for. By default `pki` selects on the Service's name."""
    marks = {"labels": {NAME_LABEL: Names.of(plan).service, **labels}}
    annotations = plan.deployment.get("webhook_annotations")
    return marks | ({"annotations": dict(annotations)} if annotations else {})


def _client(plan: Plan, path: str, url: str | None, ca: bytes | None) -> Json:
    names = Names.of(plan)
    service = {"name": names.service, "namespace": names.namespace, "path": path, "port": SERVICE_PORT}
    client: Json = {"url": url + path} if url else {"service": service}
    return client | ({"caBundle": base64.b64encode(ca).decode()} if ca else {})


def _entry(webhook: Webhook, name: str, client: Json) -> Json:
    kind = webhook.model.KIND
    version = {"apiGroups": [kind.group], "apiVersions": [kind.version]}
    selectors = {"namespaceSelector": webhook.namespace_selector, "objectSelector": webhook.object_selector}
    return {
        "name": name,
        "admissionReviewVersions": ["v1"],
        "clientConfig": client,
        "failurePolicy": webhook.failure_policy,
        "matchPolicy": "Equivalent",  # a write in another version must not slip past
        "sideEffects": "NoneOnDryRun",
        "timeoutSeconds": math.ceil(webhook.timeout),
        "rules": [{**version, "operations": list(webhook.operations), "resources": [kind.plural]}],
        **{key: to_json(selector) for key, selector in selectors.items() if selector is not None},
    }
