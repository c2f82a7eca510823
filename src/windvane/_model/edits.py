"""The bodies of writes, worked out from models."""

import re
import typing
from collections.abc import Collection
from functools import cache
from typing import Any

import msgspec

from windvane._base.errors import Error
from windvane._model import codec, hints, notes
from windvane._model.base import replace
from windvane._model.drafts import Json
from windvane._model.meta import Meta, R, Resource
from windvane._model.values import fields_of, members

_SERVER_OWNED = (
    "resourceVersion",
    "name",
    "namespace",
    "uid",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
)

_BLANK = Meta()
# YAML 1.1 takes the first three for line breaks, and refuses the others unless they are escaped.
_NOT_YAML = r"[\x85\u2028\u2029\x7f-\x9f\ufeff\ufffe\uffff]"
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+":?')
_LONGEST_YAML_KEY = 1000  # the limit is 1,024, unless `?` announces the key


def folded(document: Json) -> Json:
    """With a Secret's `stringData` in its `data`.

    The server does this too, but after it has noted who owns which key, so a dropped one would never go.
    """
    if (document["apiVersion"], document["kind"]) == ("v1", "Secret") and document.get("stringData"):
        document = dict(document)
        texts = {key: text.encode() for key, text in document.pop("stringData").items()}
        document["data"] = {**(document.get("data") or {}), **texts}
    return document


def apply_body(document: Json) -> bytes:
    """JSON that says the same when it is read as YAML, which is how the server reads an apply."""
    body, limit = codec.encode(folded(document)), _LONGEST_YAML_KEY - 4
    if not body.isascii() or 0x7F in body:
        body = re.sub(_NOT_YAML, lambda found: f"\\u{ord(found[0]):04x}", body.decode()).encode()
    # This test is far quicker than finding each key.
    if len(body) > limit and max(map(len, body.replace(b'\\"', b"..").split(b'"'))) > limit:
        body = _STRING.sub(_announce_long_key, body.decode()).encode()
    return body


def _announce_long_key(found: re.Match[str]) -> str:
    token = found[0]
    return f"? {token}" if len(token) > _LONGEST_YAML_KEY and token.endswith(":") else token


def desired(obj: R, namespace: str, owner: Resource | None) -> R:
    """`obj` as it is created or applied: in its namespace, owned, and with nothing that the server assigns."""
    meta = obj.metadata
    owners = meta.owner_references
    if owner is not None:
        if not owner.metadata.uid:
            raise Error(f"the owner {owner.key} has no uid: pass the object as it was read from the cluster")
        if owner.metadata.namespace not in ("", namespace):
            raise Error(
                f"{owner.key} cannot own {obj.KIND.name} {meta.name or meta.generate_name} outside its namespace: "
                "the garbage collector would delete the dependant"
            )
        others = [each for each in owners if each.uid != owner.metadata.uid] if owners else ()
        owners = (*others, owner.as_owner())
    fresh = msgspec.structs.replace(
        _BLANK,
        name=meta.name,
        namespace=namespace,
        generate_name=meta.generate_name,
        labels=meta.labels,
        annotations=meta.annotations,
        owner_references=owners,
        finalizers=meta.finalizers,
    )
    return notes.note(msgspec.structs.replace(obj, metadata=fresh), notes.given(obj))


def with_server_fields(edited: Json, stored: Json) -> Json:
    """`edited` with the metadata that the server assigns as it is in `stored`, whatever the new model said."""
    before, after = stored["metadata"], edited["metadata"]
    if before is after:
        return edited
    ours = {name: value for name, value in after.items() if name not in _SERVER_OWNED}
    return {**edited, "metadata": ours | {name: before[name] for name in _SERVER_OWNED if name in before}}


def with_status(obj: R, status: object, reported: Collection[str] = ()) -> R:
    """`reported` are the types of the conditions that the runtime writes, as it does `observedGeneration`."""
    model = type(obj)
    allowed = status_types(model)
    if not allowed:
        raise Error(f"{model.__name__} declares no `status` field")
    if not isinstance(status, allowed):
        raise Error(f"the status of {model.__name__} is a {allowed[0].__name__}, not a {type(status).__name__}")
    if reported and (stored := getattr(obj, "status", None)) is not None:
        status = _keeping(status, stored, reported)
    return replace(obj, status=status)


def _keeping(status: Any, stored: Any, reported: Collection[str]) -> Any:
    """To remove them would only have them written again, and each of the two writes would wake the key."""
    conditions = list(status.conditions or ())
    missing = set(reported).difference(map(_type_of, conditions))
    for place, each in enumerate(stored.conditions or ()):
        if _type_of(each) in missing:
            conditions.insert(place, each)
    if len(conditions) > len(status.conditions or ()):
        status = replace(status, conditions=type(stored.conditions)(conditions))
    for field in fields_of(status.__class__):
        if field.wire == "observedGeneration" and not getattr(status, field.name) and getattr(stored, field.name):
            status = replace(status, **{field.name: getattr(stored, field.name)})
    return status


def _type_of(condition: object) -> object:
    return (members(condition) or {}).get("type")


@cache
def status_types(model: type[Resource]) -> tuple[type, ...]:
    """The classes that the model's `status` may be, None aside."""
    members = [it for each in hints.fields(model) if each.name == "status" for it in hints.unwrap(each.type).members]
    return tuple(object if each is Any else typing.get_origin(each) or each for each in members)
