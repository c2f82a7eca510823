"""Label and field selectors: parsed, printed and evaluated as the API server does."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from windvane._base.errors import Error
from windvane._base.names import DOMAIN
from windvane._model.base import Model

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(rf"(?:(?=[^/]{{1,253}}/){DOMAIN}/)?{_NAME}")
_VALUE = re.compile(rf"(?:{_NAME})?")
_INTEGER = re.compile(r"[0-9]{1,19}")
_WORD = r"[^ \t\r\n,()=!<>]"
_GAP = r"[ \t\r\n]*+"
_TERM = re.compile(
    rf"{_GAP}(?:!{_GAP}(?P<absent>{_WORD}++)|(?P<key>{_WORD}++){_GAP}"
    rf"(?:(?P<operator>==|=|!=|<|>){_GAP}(?P<value>{_WORD}*+)|(?P<set>in|notin){_GAP}\((?P<values>[^()]*+)\))?)"
    rf"{_GAP}(?P<end>,|\Z)"
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", "<": "Lt", ">": "Gt"}


class LabelSelectorRequirement(Model):
    """One expression of a `LabelSelector`. `operator` is `In`, `NotIn`, `Exists` or `DoesNotExist`."""

    key: str
    operator: str
    values: tuple[str, ...] = ()


class LabelSelector(Model):
    """A selector as objects store it. An empty one matches everything."""

    match_labels: Mapping[str, str] = {}
    match_expressions: tuple[LabelSelectorRequirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        """Whether `labels` meet every term. Raises `Error` if the selector is malformed, whatever the labels."""
        return matches(parse_labels(self), labels)


class Term(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()


Terms = tuple[Term, ...]
Labels = str | Mapping[str, str] | LabelSelector


def parse_labels(selector: Labels | None) -> Terms:
    """The terms of a selector in any of its three forms. Raises `Error` where the server would refuse it."""
    if selector is None:
        return ()
    if isinstance(selector, str):
        terms = _parse_text(selector)
    elif isinstance(selector, LabelSelector):
        terms = [Term(key, "In", (value,)) for key, value in selector.match_labels.items()]
        for each in selector.match_expressions:
            if each.operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
                raise Error(f"label selector: {each.operator!r} is not In, NotIn, Exists or DoesNotExist")
            if bool(each.values) != (each.operator in ("In", "NotIn")):
                raise Error(f"label selector: {each.operator} takes {'no' if each.values else 'one or more'} values")
            terms.append(Term(each.key, each.operator, tuple(each.values)))
    else:
        terms = [Term(key, "In", (value,)) for key, value in selector.items()]
    for term in terms:
        _check(term)
    return tuple(terms)


def _parse_text(text: str) -> list[Term]:
    terms: list[Term] = []
    position, more = 0, bool(text.strip(" \t\r\n"))
    while more:
        found = _TERM.match(text, position)
        if found is None:
            raise Error(f"label selector {text!r}: cannot read the term at character {position + 1}")
        if found["absent"]:
            terms.append(Term(found["absent"], "DoesNotExist"))
        elif found["operator"]:
            terms.append(Term(found["key"], _OPERATORS[found["operator"]], (found["value"],)))
        elif found["set"]:
            values = tuple(value.strip(" \t\r\n") for value in found["values"].split(","))
            terms.append(Term(found["key"], _OPERATORS[found["set"]], values))
        else:
            terms.append(Term(found["key"], "Exists"))
        position, more = found.end(), bool(found["end"])
    return terms


def is_label_key(text: str) -> bool:
    return _KEY.fullmatch(text) is not None


def is_label_value(text: str) -> bool:
    return _VALUE.fullmatch(text) is not None


def _check(term: Term) -> None:
    if not is_label_key(term.key):
        raise Error(f"label selector: {term.key!r} is not a valid label key")
    for value in term.values:
        if not is_label_value(value):
            raise Error(f"label selector: {value!r} is not a valid label value")
        if term.operator in ("Lt", "Gt") and _integer(value) is None:
            raise Error(f"label selector: {value!r} is not an integer")


def _integer(text: str) -> int | None:
    digits = text.lstrip("0") or text[:1]
    return int(digits) if _INTEGER.fullmatch(digits) and int(digits) < 2**63 else None


def matches(terms: Terms, labels: Mapping[str, str]) -> bool:
    for key, operator, values in terms:
        value = labels.get(key)
        if operator == "In":
            met = value in values
        elif operator == "NotIn":
            met = value not in values
        elif operator in ("Exists", "DoesNotExist"):
            met = (value is not None) == (operator == "Exists")
        else:
            number, bound = _integer(value or ""), int(values[0])
            met = number is not None and (number < bound if operator == "Lt" else number > bound)
        if not met:
            return False
    return True


def fixed(terms: Terms) -> dict[str, str]:
    """The labels whose value the terms leave no choice about."""
    return {key: values[0] for key, operator, values in terms if operator == "In" and len(values) == 1}


def format_labels(terms: Terms) -> str:
    def one(key: str, operator: str, values: tuple[str, ...]) -> str:
        if not values:
            return key if operator == "Exists" else f"!{key}"
        if len(set(values)) == 1:
            return key + {"In": "=", "NotIn": "!=", "Lt": "<", "Gt": ">"}[operator] + values[0]
        return f"{key} {operator.lower()} ({','.join(sorted(set(values)))})"

    return ",".join(one(*term) for term in terms)


_FIELD_TERM = re.compile(r"(?P<key>[A-Za-z0-9_.]+)(?P<operator>!=|==|=)(?P<value>(?:[^\\,=]|\\[\\,=])*+)(?:,|\Z)")
Fields = str | Mapping[str, str]


def parse_fields(selector: Fields | None) -> Terms:
    """The terms of a field selector. In the mapping form, a value may hold any text."""
    if selector is None:
        return ()
    if not isinstance(selector, str):
        for key in selector:
            if not re.fullmatch(r"[A-Za-z0-9_.]+", key):
                raise Error(f"field selector: {key!r} is not a field path")
        return tuple(Term(key, "In", (value,)) for key, value in selector.items())
    terms, position = [], 0
    while position < len(selector):
        found = _FIELD_TERM.match(selector, position)
        if found is None:
            raise Error(f"field selector {selector!r}: cannot read the term at character {position + 1}")
        terms.append(Term(found["key"], _OPERATORS[found["operator"]], (re.sub(r"\\(.)", r"\1", found["value"]),)))
        position = found.end()
    return tuple(terms)


def format_fields(terms: Terms) -> str:
    return ",".join(
        key + ("=" if operator == "In" else "!=") + re.sub(r"([\\,=])", r"\\\1", values[0])
        for key, operator, values in terms
    )
