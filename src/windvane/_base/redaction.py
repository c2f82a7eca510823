"""Other programs' complaints about an object, less the object's values: any of those may be a password.

Kubernetes marks the values in its own messages. A webhook or a CEL rule writes what it likes, so there we hide what is
quoted, what the request held, and words that look like tokens. Names of objects and paths of fields stay.
"""

import base64
import json
import re
from collections.abc import Iterator

from windvane._base.text import one_line

HIDDEN = "(redacted)"

_Span = tuple[int, int]

_MAX_TEXT = 8000
_SHORTEST = 4  # hiding shorter values would take ordinary words out of a message
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_LABEL = re.compile(r"(?:Invalid|Unsupported|Duplicate) value: |Not found: |cannot unmarshal number (?!into )|\[=")
_PART = re.compile(rf"{_STRING}|(?P<open>[\[{{(])|(?P<close>[\]}})])|(?P<stop>[:,] | into )", re.DOTALL)
# Nothing marks the end of a diff, or of a value that Go prints without quotes.
_TO_THE_END = re.compile(r"(?<=, got )(?:&|map\[|\[|\{)|\n(?=@@ |--- |[-+]?\s*+&?\w++\.\w++[{(])")
_QUOTED = re.compile(_STRING, re.DOTALL)
_QUOTED_OTHERWISE = re.compile(r"(?<!\w)'[^']*+'|`[^`]*+`|(?<=, got )\S++")
_DENIED = re.compile(r"denied (?:the )?request|ValidatingAdmissionPolicy")
_CHUNK = re.compile(r"[^\s\"'(),;]*[^\s\"'(),;:.]")
_RUN = re.compile(r"[^\W_]++")
_TOKEN = re.compile(r"(?!v\d++(?:alpha|beta)\d++$|float\d\d$)(?=.*\d)(?=.*\D).{7,}")
_NAMES = re.compile(
    r'^[\w.]++ "[^"]*+"'
    r'|(?:admission webhook|calling webhook|unknown field|duplicate field|in version|Post) "[^"]*+"'
    r"|(?:ValidatingAdmissionPolicy|with binding) '[^']*+'"
    r"|supported values: (?:\"[^\"]*+\"(?:, )?)++"
    r"|(?<![^\s\[])[\w./\[\]-]++(?=: (?:\w++ value|Forbidden|Not found|Too (?:long|many))| in body )"
    r"|(?<= )\.[\w.]++(?=[:\[])"
    r"|is invalid|denied the request|\w++ value(?=:)"
)
_LONG_KEY = re.compile(rb'(?<=[{,])\? "')  # as an apply's body announces one
_TYPES = ("string", "integer", "number", "boolean", "object", "array", "null")


def redacted(text: str, sent: bytes = b"", *, names_only: bool = False) -> str:
    """`text` in one line, without values. `sent` is the JSON that it complains of.

    `names_only` says that it is a kind of message in which the API server itself quotes only names.
    """
    text, refused = _without_marked_values(text)
    text = one_line(text, _MAX_TEXT)
    denial = _DENIED.search(text)
    if names_only and not denial:
        return one_line(text)
    values, names = _values(sent)
    names.add("")
    values |= {one_line(each) for each in refused if each not in _TYPES}
    kept = [each.span() for each in _NAMES.finditer(text)]
    spans = [each.span() for each in _QUOTED.finditer(text)]
    spans += [each.span() for each in _QUOTED_OTHERWISE.finditer(text, denial.end() if denial else len(text))]
    spans += [*_occurrences(text, values - names), *_tokens(text, values, names)]
    pieces: list[str] = []
    shown_from = 0
    for start, end in sorted(spans):
        if text[start:end].strip("\"'`") in names or any(low <= start and end <= high for low, high in kept):
            continue
        if start > shown_from or not pieces:
            pieces += [text[shown_from:start], HIDDEN]
        shown_from = max(shown_from, end)
    return one_line("".join(pieces) + text[shown_from:])


def _without_marked_values(text: str) -> tuple[str, list[str]]:
    """The text, and those of the values taken out that it may go on to repeat."""
    pieces: list[str] = []
    values: list[str] = []
    position = 0
    while (label := _LABEL.search(text, position)) and len(values) < 100:
        end = _end_of_value(text, label.end())
        pieces += [text[position : label.end()], HIDDEN]
        values.append(text[label.end() : end].strip('"'))
        position = end
    text = "".join(pieces) + ("" if label else text[position:])
    if rest := _TO_THE_END.search(text):
        text = f"{text[: rest.start()]} {HIDDEN}"
    return text, values


def _end_of_value(text: str, start: int) -> int:
    depth = 0
    for part in _PART.finditer(text, start):
        depth += bool(part["open"]) - bool(part["close"])
        if depth < 0 or (depth == 0 and part["stop"]):
            return part.start()
    return len(text)


def _values(sent: bytes) -> tuple[set[str], set[str]]:
    """The values in a request, also as a Secret's reader sees them, and those that only say which object it is."""
    try:
        document = json.loads(_LONG_KEY.sub(b'"', sent), parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return set(), set()
    values, names, pending = set(), set(), [document]
    if isinstance(document, dict) and isinstance(metadata := document.get("metadata", {}), dict):
        identity = (*map(document.get, ("apiVersion", "kind")), *map(metadata.get, ("name", "namespace")))
        names = {each for each in identity if isinstance(each, str)}
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str):
            values.add(one_line(value, _MAX_TEXT))
            try:
                values.add(one_line(base64.b64decode(value, validate=True).decode(), _MAX_TEXT))
            except ValueError:
                continue
    return values, names


def _occurrences(text: str, values: set[str]) -> Iterator[_Span]:
    for value in values:
        # A long value is often cut short, so its beginning is enough.
        if len(value) >= _SHORTEST and (beginning := value[:32]) in text:
            edge = r"(?<![^\W_]){}(?![^\W_])" if len(value) < 8 else "{}"
            for found in re.finditer(edge.format(re.escape(beginning)), text):
                whole = text.startswith(value, found.start())
                yield found.start(), found.start() + len(value) if whole else len(text)


def _tokens(text: str, values: set[str], names: set[str]) -> Iterator[_Span]:
    """Words that may be part of a value, or a value that is stored and was not sent."""
    # The parts of a URL or of `key=value` are telling. The words of a sentence are not.
    words = (word for value in values - names for word in value.split() if "@" in word or "=" in word)
    parts = {run for word in words for run in _RUN.findall(word)}
    for chunk in _CHUNK.finditer(text):
        runs = _RUN.findall(chunk[0])
        if any(_TOKEN.fullmatch(run) or (len(run) >= 6 and run in parts) for run in runs) or (
            "://" in chunk[0] and "@" in chunk[0]
        ):
            yield chunk.span()
