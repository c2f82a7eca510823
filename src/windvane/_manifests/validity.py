"""Refuses the names that the API server would, before half of an install has been applied."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from windvane._base.errors import Error
from windvane._base.names import is_dns_label, is_dns_subdomain
from windvane._model.drafts import Json
from windvane._model.selectors import is_label_key, is_label_value


class _Form(NamedTuple):
    fits: Callable[[str], object]
    words: str


_LABEL = _Form(is_dns_label, "be lower-case letters, digits and dashes, at most 63")
_WORD = _Form(lambda text: is_dns_label(text) and text[0].isalpha(), f"start with a letter and {_LABEL.words}")
_SERVICE = _Form(_WORD.fits, f"{_WORD.words}: name it with mgr.deploy(service=...)")
_KIND = _Form(lambda text: _WORD.fits(text.lower()), "start with a letter and be letters and digits, at most 63")
_DOMAIN = _Form(is_dns_subdomain, "be lower-case letters, digits, dashes and dots, at most 253")
_GROUP = _Form(lambda text: is_dns_subdomain(text) and "." in text, "be a lower-case domain such as example.com")
_VALUE = _Form(is_label_value, "be letters and digits, with '-', '_' or '.' between them, at most 63")
_KEY = _Form(is_label_key, f"{_VALUE.words}, after an optional domain and a slash")
_ANNOTATION = _Form(lambda text: is_label_key(text.lower()), _KEY.words)
_VARIABLE = _Form(re.compile(r"[ -<>-~]+").fullmatch, "be printable ASCII without '='")
_IMAGE = _Form(re.compile(r"[!-~]+").fullmatch, "be a reference such as registry.example.com/name:1")

_Named = Iterator[tuple[str, object, _Form]]


def check(document: Json) -> None:
    """Raises `Error`, naming the first name at fault."""
    for what, text, form in _names(document):
        if not isinstance(text, str):
            raise Error(f"the {what} {text!r} must be a str")
        if not form.fits(text):
            raise Error(f"the {what} {text!r} must {form.words}")


def _names(document: Json) -> _Named:
    kind, metadata, spec = document["kind"], document["metadata"], document.get("spec", {})
    if kind == "CustomResourceDefinition":
        names = spec["names"]
        yield "API group", spec["group"], _GROUP
        yield "kind", names["kind"], _KIND
        yield "plural", names["plural"], _WORD
        yield from _each("short name", names.get("shortNames", ()), _WORD)
        yield from _each("category", names.get("categories", ()), _WORD)
        yield from _each("API version", (each["name"] for each in spec["versions"]), _WORD)
    yield f"{kind}'s name", metadata["name"], _SERVICE if kind == "Service" else _DOMAIN
    if "namespace" in metadata:
        yield "namespace", metadata["namespace"], _LABEL
    yield from _marks(metadata)
    if kind == "Deployment":
        yield from _marks(spec["template"]["metadata"])
        yield from _pod(spec["template"]["spec"])


def _pod(pod: Json) -> _Named:
    [container], volumes = pod["containers"], pod["volumes"]
    yield "image", container["image"], _IMAGE
    yield from _each("variable", (each["name"] for each in container["env"]), _VARIABLE)
    yield from _each("volume", (each.get("name", "") for each in volumes), _LABEL)
    secrets = [each["secret"].get("secretName", "") for each in volumes if "secret" in each]
    yield from _each("Secret", [*secrets, *(each["name"] for each in pod.get("imagePullSecrets", ()))], _DOMAIN)
    if "priorityClassName" in pod:
        yield "priority class", pod["priorityClassName"], _DOMAIN
    yield from _labels(pod.get("nodeSelector", {}))


def _marks(metadata: Json) -> _Named:
    yield from _labels(metadata.get("labels", {}))
    annotations = metadata.get("annotations", {})
    yield from _each("annotation", annotations, _ANNOTATION)
    yield from _each("annotation's value", annotations.values(), _Form(lambda _: True, ""))


def _labels(labels: Mapping[str, str]) -> _Named:
    yield from _each("label", labels, _KEY)
    yield from _each("label's value", labels.values(), _VALUE)


def _each(what: str, texts: Iterable[object], form: _Form) -> _Named:
    return ((what, text, form) for text in texts)
