"""A Helm chart, made by comparing the operator's manifests as each of the chart's switches would leave them."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from windvane._base.errors import Error
from windvane._manifests import companions
from windvane._manifests.deployment import SOLITARY, solitary
from windvane._manifests.names import Names
from windvane._manifests.rbac import role_and_binding
from windvane._manifests.render import Install
from windvane._manifests.template import RELEASE, WATCHED, Template, action, when
from windvane._manifests.text import dump, of_parts
from windvane._model.codec import to_json
from windvane._model.drafts import Json

_CERT_MANAGER, _WATCHING = ".Values.certManager.enabled", ".Values.watchNamespaces"
_SEVERAL, _MONITOR = "gt (int .Values.replicaCount) 1", ".Values.serviceMonitor.enabled"
# A tag of digits arrives as a number, which only JSON prints without an exponent.
_IMAGE = (
    'printf "%s:%s@%s" .Values.image.repository (toJson (default "" .Values.image.tag) | trimAll "\\"") '
    '(default "" .Values.image.digest) | replace ":@" "@" | trimSuffix "@"'
)
# Helm would make something else of each of these, and say nothing.
_MISTAKES = {
    'not (regexMatch "^[0-9]+$" (toString .Values.replicaCount))': "replicaCount must be a whole number",
    "not .Values.image.repository": "image.repository is empty",
    'and (kindIs "float64" .Values.image.tag) (contains "." (toJson .Values.image.tag))': (
        "put image.tag in quotes: as a number, 1.10 is 1.1"
    ),
    f'and {_WATCHING} (not (regexMatch "^([a-z0-9-]+/)+$" (print (join "/" {_WATCHING}) "/")))': (
        "watchNamespaces must be a list of names, such as {a,b}; for all namespaces, set it to null"
    ),
}
_ABOUT = {
    "replicaCount": "With more than one, the pods also get a disruption budget.",
    "imagePullSecrets": "Such as [{name: registry}].",
    "watchNamespaces": "Work only in these namespaces, with a Role in each. They must exist. Empty means all.",
    "crds": "They are upgraded with the chart, and stay at `helm uninstall`. Turn this off for a second release.",
    "serviceMonitor": "For the Prometheus Operator.",
    "certManager": "Has cert-manager issue the webhooks' certificate: from issuerRef, or else from a CA of its own.",
}


def chart(install: Install, watching: Install | None, watched: Sequence[str], parts: Sequence[str]) -> dict[str, str]:
    """The chart's files, by name.

    `install` is declared in the namespace `RELEASE`, or in the only one that suits it. `watching` is the same with
    `--watch-namespaces` set to `WATCHED`, or None if the operator cannot take that flag.
    """
    name = Names.of(install.plan).deployment
    about = f"The {name} operator"
    head = {"apiVersion": "v2", "name": name, "description": about, "type": "application", "version": "0.1.0"}
    builder = _Builder(install, watching)
    templates = {part: builder.part(part) for part in parts} | {"checks": "".join(builder.checks)}
    files = {"Chart.yaml": dump([head]), "values.yaml": _values(install, watched)}
    return files | {f"templates/{part}.yaml": text for part, text in templates.items() if text}


def _values(install: Install, watched: Sequence[str]) -> str:
    wishes = install.plan.deployment
    [deployment] = (each for each in install.documents() if each["kind"] == "Deployment")
    pod = deployment["spec"]["template"]["spec"]
    reference, _, digest = install.image.partition("@")
    tagged = re.fullmatch(r"(.+):([^:/]+)", reference)
    repository, tag = tagged.groups() if tagged else (reference, "")
    issuer = wishes.get("cert_manager", False)
    values = {
        "image": {"repository": repository, "tag": tag, "digest": digest, "pullPolicy": ""},
        "replicaCount": deployment["spec"]["replicas"],
        "imagePullSecrets": pod.get("imagePullSecrets", []),
        "serviceAccount": {"annotations": dict(wishes.get("service_account_annotations", {}))},
        "podAnnotations": dict(wishes.get("pod_annotations", {})),
        "resources": pod["containers"][0].get("resources", {}),
        "nodeSelector": pod.get("nodeSelector", {}),
        "tolerations": pod.get("tolerations", []),
        "affinity": pod.get("affinity", {}),
        "watchNamespaces": list(watched),
        "crds": {"install": True},
        "serviceMonitor": {"enabled": wishes.get("service_monitor", False), "labels": {}},
        "certManager": {"enabled": bool(issuer), "issuerRef": {} if isinstance(issuer, bool) else dict(issuer)},
    }
    comments = {key: f"# {text}\n" for key, text in _ABOUT.items()}
    return "".join(f"\n{comments.get(key, '')}{dump([{key: value}])}" for key, value in values.items())


class _Builder:
    def __init__(self, install: Install, watching: Install | None) -> None:
        self._template = template = Template()
        self.checks: list[str] = []  # values that could not work fail the release, and say why
        self._plan = plan = _bare(install).plan
        variants = [_bare(each) for each in (install, watching or install)]
        self._everywhere, self._watching = (to_json(each.documents()) for each in variants)
        for condition, why in _MISTAKES.items():
            self._refuse(condition, why)
        if plan.namespace != RELEASE:
            elsewhere = f"ne .Release.Namespace {json.dumps(plan.namespace)}"
            self._refuse(elsewhere, f"this operator can be installed only in the namespace {plan.namespace}")
        if watching is None:
            self._refuse(_WATCHING, "the operator's own flags choose its namespaces, so watchNamespaces cannot")
        if solitary(plan):
            self._refuse(_SEVERAL, f"several replicas {SOLITARY}")
        self._monitor = self._possible(_MONITOR, lambda: companions.monitor(plan))
        self._certified = self._possible(_CERT_MANAGER, lambda: companions.certified(plan))

        def rendered(certified: bool) -> list[Json]:
            both = [replace(each, plan=companions.certified(each.plan)) if certified else each for each in variants]
            # Roles differ in number, and are dealt with apart.
            no, yes = ([each for each in to_json(one.documents()) if "Role" not in each["kind"]] for one in both)
            if [each["kind"] for each in yes] != [each["kind"] for each in no]:
                raise Error("no chart can be made: --watch-namespaces changes which objects the operator needs")
            return list(template.either(_WATCHING, self._each_watched(yes), no))

        self._documents = template.either(_CERT_MANAGER, rendered(bool(self._certified)), rendered(False))

    def _refuse(self, condition: str, why: str) -> None:
        self.checks.append(when(condition, action(f"fail {json.dumps(why)}") + "\n"))

    def _possible(self, condition: str, make: Callable[[], Any]) -> Any:
        try:
            return make()
        except Error as error:
            self._refuse(condition, str(error))
            return None

    def _each_watched(self, value: Any) -> Any:
        if value == [WATCHED]:
            return self._template.value(f"toStrings {_WATCHING}")
        if isinstance(value, dict):
            return {key: self._each_watched(each) for key, each in value.items()}
        return [self._each_watched(each) for each in value] if isinstance(value, list) else value

    def _text(self, *documents: Json) -> str:
        return "".join(f"---\n{self._template.text(each)}" for each in documents)

    def part(self, part: str) -> str:
        template, documents = self._template, of_parts(self._documents, [part])
        match part:
            case "namespace":  # helm keeps its record of the release there, so it has to exist already
                return ""
            case "crds" if documents:
                return when(".Values.crds.install", self._text(*documents))
            case "rbac":
                given = ".Values.serviceAccount.annotations"
                documents[0]["metadata"] |= template.optional("annotations", given, texts=True)
                return self._text(*documents) + self._roles()
            case "certificate" if self._certified:
                *own, serving = companions.certificates(self._certified, None)
                given = ".Values.certManager.issuerRef"
                default = f'(dict "name" {json.dumps(serving["spec"]["issuerRef"]["name"])})'
                serving["spec"]["issuerRef"] = template.value(f"default {default} {given}")
                return when(_CERT_MANAGER, when(f"not {given}", self._text(*own)) + self._text(serving))
            case "deployment":
                budget = when(_SEVERAL, self._text(companions.budget(self._plan)))
                return self._text(self._adjustable(documents[0])) + budget
            case "monitoring" if self._monitor:
                metadata = self._monitor["metadata"]
                own_labels = " ".join(json.dumps(word) for pair in metadata.pop("labels").items() for word in pair)
                labels = f"merge (dict {own_labels}) (default dict .Values.serviceMonitor.labels)"
                metadata |= template.optional("labels", labels, texts=True)
                return when(_MONITOR, self._text(self._monitor))
        return self._text(*documents)

    def _adjustable(self, deployment: Json) -> Json:
        template, spec = self._template, deployment["spec"]
        spec["replicas"] = template.value("int .Values.replicaCount")
        spec["template"]["metadata"].pop("annotations", None)
        spec["template"]["metadata"] |= template.optional("annotations", ".Values.podAnnotations", texts=True)
        pod = spec["template"]["spec"]
        [container] = pod["containers"]
        container["image"] = template.value(_IMAGE)
        container |= template.optional("imagePullPolicy", ".Values.image.pullPolicy")
        for holder, keys in ((container, "resources"), (pod, "imagePullSecrets nodeSelector tolerations affinity")):
            for key in keys.split():
                holder.pop(key, None)
                holder |= template.optional(key, f".Values.{key}", texts=key == "nodeSelector")
        return deployment

    def _roles(self) -> str:
        """The release's namespace may also be a watched one, or one that the operator names, and it gets one Role."""
        names = Names.of(self._plan)
        definitions: list[str] = []

        def gathered(documents: list[Json]) -> str:
            lines = []
            for role in (each for each in documents if each["kind"] in ("Role", "ClusterRole")):
                key = json.dumps(f"{names.deployment}.rules.{len(definitions)}")
                definitions.append("{{- define " + key + " }}\n" + self._template.text(role["rules"]) + "{{- end }}\n")
                namespace = role["metadata"].get("namespace", "")
                known = {RELEASE: "list .Release.Namespace", WATCHED: f"toStrings {_WATCHING} | uniq"}
                each = known.get(namespace, f"list {json.dumps(namespace)}")
                add = f"$_ := set $rules . (print (get $rules .) (include {key} $))"
                lines.append("{{- range " + each + " }}" + action(add) + "{{ end }}\n")
            return "".join(lines)

        def pair(namespace: str | None) -> str:
            text = self._text(*role_and_binding(names, namespace, []))
            # Inside `range`, the release is known only from the root.
            return text.replace(" .Release.", " $.Release.").replace("rules: []", "rules: {{- $granted }}")

        gather = when(_WATCHING, gathered(self._watching) + "{{- else }}\n" + gathered(self._everywhere))
        each = when("$namespace", pair(self._template.value("$namespace")) + "{{- else }}\n" + pair(None))
        loop = "{{- range $namespace, $granted := $rules }}\n" + each + "{{- end }}\n"
        return "".join([*definitions, "{{- $rules := dict }}\n", gather, loop])


def _bare(install: Install) -> Install:
    """Less what the chart's values switch on and off, and with the CRDs marked for helm to leave."""
    wishes = install.plan.deployment | {"replicas": 1, "service_account_annotations": {}}
    wishes |= {"cert_manager": False, "service_monitor": False}
    keep = {"helm.sh/resource-policy": "keep"}
    return replace(install, plan=replace(install.plan, deployment=wishes), crd_annotations=keep)
