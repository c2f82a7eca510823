"""Turns objects into the text of a Helm template, in which nothing that they hold is taken for an action.

A place that depends on the chart's values is marked with a token. The objects are written as YAML, that text is
escaped, and only then do the tokens give way to actions.
"""

import hashlib
import re
from typing import Any

import yaml

from windvane._manifests.text import Dumper
from windvane._model.drafts import Json

# Namespaces that stand for the release's, and for each watched one, while `setup` runs.
RELEASE = "windvane-release-namespace"
WATCHED = "windvane-watched-namespace"

_ACTIONS = {RELEASE: "{{ .Release.Namespace }}", WATCHED: '{{ join "," .Values.watchNamespaces }}'}
_TOKEN = re.compile(r"(windvane-token-[0-9a-f]{16})(?:: null)?")
_NO_VALUE = "<no value>"  # helm deletes these words from whatever it renders
# A mapping whose values are all text, though `--set port=8080` gives a number and `--set scrape=true` a boolean.
_TEXTS = (
    '{ {{ range $key, $value := . }}{{ if not (kindIs "invalid" $value) }}{{ toJson $key }}: '
    '{{ kindIs "string" $value | ternary $value (toJson $value) | toJson }}, {{ end }}{{ end }}}'
)


class _Dumper(Dumper):
    def must_quote(self, text: str) -> bool:
        # A namespace can be called 123 or true.
        return any(each in text for each in (*_ACTIONS, _NO_VALUE)) or super().must_quote(text)


class Template:
    def __init__(self) -> None:
        self._tokens: dict[str, str] = {}

    def value(self, expression: str) -> str:
        """Stands for the result of a template expression. JSON is YAML, and keeps text as text."""
        return self._token(action(f"{expression} | toJson"))

    def optional(self, key: str, expression: str, *, texts: bool = False) -> Json:
        """An entry to add to a mapping, which is left out when the expression is empty. `texts` is for labels."""
        value = _TEXTS if texts else action("toJson .")
        return {self._token(f"{action(f'with {expression}')}{key}: {value}{action('end')}"): None}

    def either(self, condition: str, yes: Any, no: Any) -> Any:
        """What the two have in common, with a choice wherever they differ."""
        if yes == no:
            return yes
        if isinstance(yes, list) and isinstance(no, list) and len(yes) == len(no):
            return [self.either(condition, *pair) for pair in zip(yes, no, strict=True)]
        if not (isinstance(yes, dict) and isinstance(no, dict)):
            choice = [action(f"if {condition}"), self._inline(yes), action("else"), self._inline(no), action("end")]
            return self._token("".join(choice))
        merged = {key: self.either(condition, yes[key], no[key]) for key in yes if key in no}
        for test, one, other in ((condition, yes, no), (f"not ({condition})", no, yes)):
            for key in (key for key in one if key not in other):
                entry = f"{self._inline(key)}: {self._inline(one[key])}"
                merged[self._token(action(f"if {test}") + entry + action("end"))] = None
        return merged

    def text(self, document: object, *, flow: bool = False) -> str:
        text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=1 << 30, default_flow_style=flow)
        text = re.sub(rf"\{{(?=\{{|{RELEASE}|{WATCHED}|windvane-token-)", action('"{"'), text)
        text = text.replace(_NO_VALUE, rf"\x3c{_NO_VALUE[1:]}")
        text = re.sub("|".join(_ACTIONS), lambda found: _ACTIONS[found[0]], text)
        return _TOKEN.sub(lambda found: self._tokens.get(found[1], found[0]), text)

    def _inline(self, value: object) -> str:
        return self.text([value], flow=True).strip()[1:-1]

    def _token(self, text: str) -> str:
        token = f"windvane-token-{hashlib.sha256(text.encode()).hexdigest()[:16]}"
        self._tokens[token] = text
        return token


def action(text: str) -> str:
    return "{{ " + text + " }}"


def when(condition: str, text: str) -> str:
    return "{{- if " + condition + " }}\n" + text + "{{- end }}\n"
