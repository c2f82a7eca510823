"""The user's objects: reading them from files, and for `windvane diff --with`, putting one into a copy."""

import asyncio
import contextvars
from base64 import b64decode
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from windvane._base.errors import ApiError, Error
from windvane._base.files import read_file
from windvane._base.yaml import load_yaml
from windvane._local.admin import Json
from windvane._model import selectors
from windvane._model.rendered import flattened
from windvane._plan.plan import Plan
from windvane._plan.webhooks import Webhook
from windvane._rehearsal.copying import NAMESPACES, Copy
from windvane._rehearsal.objects import Ref, Target
from windvane._serve.admission import answer

_SERVERS_OWN = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "deletionTimestamp")


def read(path: Path) -> list[Json]:
    """Each object in a YAML or JSON file, CRDs and namespaces first. Raises `Error`, naming the file."""
    found = list(_objects(load_yaml(read_file(path, "the file"), str(path)), path))
    return sorted(found, key=lambda each: each["kind"] not in ("CustomResourceDefinition", "Namespace"))


def _objects(documents: list[Any], path: Path) -> Iterator[Json]:
    for each in (item for document in filter(None, documents) for item in flattened(document)):
        meta = each.get("metadata") if isinstance(each, dict) else None
        names = [each.get("apiVersion"), each.get("kind"), meta.get("name")] if isinstance(meta, dict) else [None]
        namespace = meta.get("namespace") if isinstance(meta, dict) else None
        if not (all(names) and all(isinstance(name, str) for name in (*names, namespace or ""))):
            raise Error(f"{path} holds a document without apiVersion, kind and metadata.name")
        yield as_written(each)


def as_written(obj: Json) -> Json:
    """Less what only the server may set, as `kubectl get -o yaml` would have saved it too."""
    return {**obj, "metadata": {name: value for name, value in obj["metadata"].items() if name not in _SERVERS_OWN}}


async def apply(copy: Copy, document: Json, plan: Plan) -> Target:
    """Creates the object, or replaces those of its top-level fields that the document has. Raises `Error`."""
    ref, api_version = Ref.of(document), document["apiVersion"]
    resources = (await copy.discovery(Target(api_version)) or {}).get("resources", ())
    served = next((each for each in resources if each["kind"] == ref.kind and "/" not in each["name"]), None)
    if served is None:
        raise Error(f"--with: the cluster serves no {ref.kind} in {api_version}")
    namespace = (ref.namespace or copy.source.transport.connection.namespace) if served["namespaced"] else ""
    target = Target(api_version, served["name"], namespace, ref.name)
    await copy.need_namespace(namespace)
    await copy.need(target)
    try:
        if (old := await copy.local.find(target.path)) is None:
            new = await copy.local.request("POST", f"{target._replace(name='').path}?fieldValidation=Strict", document)
        else:
            meta = {**old["metadata"], **document["metadata"]}
            for name in ("labels", "annotations"):
                meta[name] = {**old["metadata"].get(name, {}), **(document["metadata"].get(name) or {})}
            merged = {**old, **document, "metadata": meta}
            new = await copy.local.request("PUT", f"{target.path}?fieldValidation=Strict", merged)
        if ref.kind == "CustomResourceDefinition":
            await copy.local.established(new)
        for webhook in sorted(plan.webhooks if plan.webhook_address else (), key=lambda each: not each.mutating):
            new = await _admit(copy, webhook, target, old, new)
    except (ApiError, TypeError) as error:
        raise Error(f"--with: {ref} is refused: {error}") from None
    return target


async def _admit(copy: Copy, webhook: Webhook, target: Target, old: Json | None, new: Json) -> Json:
    """The copy calls no webhook, so the operator's own are asked here."""
    operation, kind = "UPDATE" if old else "CREATE", webhook.model.KIND
    if (kind.api_version, kind.plural) != target[:2] or not {operation, "*"} & set(webhook.operations):
        return new
    holder = await copy.local.find(NAMESPACES._replace(name=target.namespace).path) if target.namespace else None
    if not any(_selects(webhook.object_selector, each) for each in (old, new) if each):
        return new
    if holder is not None and not _selects(webhook.namespace_selector, holder):
        return new
    about = {"uid": "rehearsal", "operation": operation, "namespace": target.namespace, "name": target.name}
    request = {**about, "dryRun": True, "object": new, "oldObject": old}
    review = {"apiVersion": "admission.k8s.io/v1", "request": request}
    asking = asyncio.create_task(answer(webhook, msgspec.json.encode(review)), context=contextvars.Context())
    verdict = msgspec.json.decode(await asking)["response"]
    if not verdict["allowed"]:
        raise ApiError(f"the webhook {webhook.name} says: {verdict['status']['message']}")
    if "patch" not in verdict:
        return new
    return dict(await copy.local.request("PATCH", target.path, msgspec.json.decode(b64decode(verdict["patch"]))))


def _selects(selector: selectors.LabelSelector | None, obj: Json) -> bool:
    return selectors.matches(selectors.parse_labels(selector), obj["metadata"].get("labels", {}))
