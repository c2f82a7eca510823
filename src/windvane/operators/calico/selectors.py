"""Calico's selector language, as pools and host endpoint templates use it. No I/O."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache

Labels = Mapping[str, str]
Selector = Callable[[Labels], bool]

_KEY = r"[A-Za-z0-9_./-]+"
_STRING = r"""'[^']*'|"[^"]*\""""
_DEEPEST = 100
_COMPARISONS: dict[str, Callable[[str, str], bool]] = {
    "==": str.__eq__,
    "contains": str.__contains__,
    r"starts\s*with": str.startswith,
    r"ends\s*with": str.endswith,
}


@lru_cache(maxsize=256)
def parse_selector(text: str) -> Selector:
    """Raises `ValueError`, saying where `text` stops being a selector. An empty one matches everything."""
    parser = _Parser(text)
    if parser.take(r"\Z"):
        return lambda _: True
    selector = parser.any_of(0)
    parser.expect(r"\Z", "the end")
    return selector


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0

    def take(self, pattern: str) -> re.Match[str] | None:
        if found := re.compile(rf"\s*({pattern})").match(self._text, self._at):
            self._at = found.end()
        return found

    def expect(self, pattern: str, what: str) -> str:
        if not (found := self.take(pattern)):
            raise ValueError(f"expected {what} at character {self._at + 1} of the selector {self._text[:200]!r}")
        return found[1]

    def any_of(self, depth: int) -> Selector:
        if depth > _DEEPEST:
            raise ValueError(f"the selector has more than {_DEEPEST} levels of parentheses")
        choices = [self._all_of(depth)]
        while self.take(r"\|\|"):
            choices.append(self._all_of(depth))
        return lambda labels: any(each(labels) for each in choices)

    def _all_of(self, depth: int) -> Selector:
        terms = [self._signed(depth)]
        while self.take("&&"):
            terms.append(self._signed(depth))
        return lambda labels: all(each(labels) for each in terms)

    def _signed(self, depth: int) -> Selector:
        negated = False
        while self.take("!"):
            negated = not negated
        if self.take(r"\("):
            term = self.any_of(depth + 1)
            self.expect(r"\)", "')'")
        else:
            term = self._term()
        return lambda labels: term(labels) != negated

    def _term(self) -> Selector:
        if self.take(r"(?:all|global)\(\s*\)"):
            return lambda _: True
        if found := self.take(rf"has\(\s*({_KEY})\s*\)"):
            name = found[2]
            return lambda labels: name in labels
        key = self.expect(_KEY, "a label")
        if self.take("!="):
            other = self._string()
            return lambda labels: labels.get(key) != other
        if found := self.take(r"(not\s*)?in\b"):
            values, inside = self._set(), not found[2]
            return lambda labels: (labels.get(key) in values) == inside
        compare = next((each for pattern, each in _COMPARISONS.items() if self.take(pattern)), None)
        if compare is None:
            self.expect("(?!)", "an operator")
        value = self._string()
        return lambda labels: compare is not None and key in labels and compare(labels[key], value)

    def _set(self) -> set[str]:
        self.expect(r"\{", "'{'")
        values = set()
        while not self.take(r"\}"):
            values.add(self._string())
            self.expect(r",|(?=\})", "',' or '}'")
        return values

    def _string(self) -> str:
        return self.expect(_STRING, "a quoted value")[1:-1]
