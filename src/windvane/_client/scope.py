"""The part of a kind that a handle addresses, and its URLs."""

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from urllib.parse import quote

from windvane._base.errors import Error
from windvane._base.names import prefix
from windvane._client.watched import Watched
from windvane._model import selectors
from windvane._model.meta import Key, Kind, Resource, as_key
from windvane._model.selectors import Fields, Labels, Term, Terms

_PLAIN = re.compile(r"[a-z0-9][a-z0-9.-]*")  # nearly every name, and far quicker to tell than to quote
_SEVERAL = "for several namespaces, run the operator with --watch-namespaces"
_PART = (str, type(None))  # a key made of a field that is unset names nothing, and reads as absent


def addressable(segment: str) -> bool:
    """Whether anything can bear this name. The API server refuses the rest, which would change a URL's meaning."""
    return segment not in ("", ".", "..") and "/" not in segment and "%" not in segment


@lru_cache(maxsize=256)  # namespaces and subresources come again and again
def _segment(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    if not addressable(text):
        raise Error(f"{text!r} cannot be the name of an object or a namespace")
    return quote(text, safe="")


@dataclass(frozen=True)
class Scope:
    kind: Kind
    namespace: str | None = None
    name: str | None = None
    labels: Terms = ()
    fields: Terms = ()
    watched: Watched | None = field(default=None, compare=False)  # what "no namespace" stands for, if not all
    _only: str | None = field(init=False, compare=False)  # the namespace, if nothing else narrows the keys
    _base: str = field(init=False, compare=False)

    def __post_init__(self) -> None:
        if self.namespace is not None and not self.kind.namespaced:
            raise Error(f"{self.kind} is cluster-scoped, so it takes no namespace")
        for text in (self.namespace, self.name):
            if not isinstance(text, str | None):
                given = f"the {type(text).__name__} {text!r}"
                raise Error(f"a handle on {self.kind} takes one namespace and name, not {given}: {_SEVERAL}")
            if text is not None:
                _segment(text)
        if self.namespace is not None and "," in self.namespace:
            raise Error(f"{self.namespace!r} is not one namespace: {_SEVERAL}")
        object.__setattr__(self, "_only", self.namespace if self.name is None and self.watched is None else None)
        object.__setattr__(self, "_base", prefix(self.kind.api_version))

    def __str__(self) -> str:
        chosen = ",".join(self.query().values())
        return f"{self.kind}{f' in {self.namespace}' if self.namespace else ''}{f' ({chosen})' if chosen else ''}"

    def path(self, namespace: str | None, name: str | None = None, subresource: str | None = None) -> str:
        path = self._base
        if namespace is not None and self.kind.namespaced:
            path += "/namespaces/" + _segment(namespace)
        path += "/" + self.kind.plural
        if name is not None:
            path += "/" + _segment(name)
        return path if subresource is None else f"{path}/{_segment(subresource)}"

    def query(self) -> dict[str, str]:
        fields = self.fields if self.name is None else (Term("metadata.name", "In", (self.name,)), *self.fields)
        query = {
            "labelSelector": selectors.format_labels(self.labels),
            "fieldSelector": selectors.format_fields(fields),
        }
        return {name: value for name, value in query.items() if value}

    def narrowed(self, namespace: str | None, labels: Labels | None = None, fields: Fields | None = None) -> "Scope":
        if namespace is not None and self.namespace not in (None, namespace):
            raise Error(f"namespace {namespace!r} is outside this handle on {self}")
        if namespace is not None and self.watched is not None:
            self.watched.check(namespace)
        namespace = self.namespace if namespace is None else namespace
        terms, more = self.labels + selectors.parse_labels(labels), self.fields + selectors.parse_fields(fields)
        return replace(self, namespace=namespace, labels=terms, fields=more)

    def key(self, key: Key | str) -> Key:
        """The full key. Raises `Error` for one that the handle cannot see, which must not read as absent."""
        if (only := self._only) is not None:
            if type(key) is str:
                return as_key((only, key))
            if type(key) is Key and type(key[1]) is str and key[0] in (only, ""):
                return key if key[0] else as_key((only, key[1]))
        if isinstance(key, str):
            if self.kind.namespaced and self.namespace is None:
                namespace, _, name = key.rpartition("/")
                given = f"Key({repr(namespace) if namespace else 'namespace'}, {name!r})"
                raise Error(f"{self.kind} is namespaced: give {given}, not a bare name")
            key = Key(self.namespace or "", key)
        elif not isinstance(key, tuple):
            hint = ": pass its .key" if isinstance(key, Resource) else ""
            raise Error(f"a handle on {self.kind} takes a name or a Key, not a {type(key).__name__}{hint}")
        elif not (isinstance(key[0], _PART) and isinstance(key[1], _PART)):
            raise Error(f"a Key holds one namespace and one name, not {key[0]!r} and {key[1]!r}")
        elif not self.kind.namespaced:
            key = Key("", key[1]) if key[0] else key
        elif not key[0] and self.namespace is not None:
            key = Key(self.namespace, key[1])
        if self.namespace not in (None, key[0]) or self.name not in (None, key[1]):
            raise Error(f"{key} is outside this handle on {self}")
        if self.watched is not None and key[0]:
            self.watched.check(key[0])
        return key
