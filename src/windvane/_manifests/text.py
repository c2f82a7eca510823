"""YAML as Go's parser reads it, and the files that hold an operator's objects."""

from collections.abc import Iterable, Sequence

import yaml

from windvane._model.codec import to_json
from windvane._model.drafts import Json

# In an order in which they can be applied.
PARTS = {
    "namespace": ("Namespace",),
    "crds": ("CustomResourceDefinition",),
    "rbac": ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"),
    "files": ("ConfigMap",),
    "certificate": ("Issuer", "Certificate"),
    "service": ("Service",),
    "deployment": ("Deployment", "PodDisruptionBudget"),
    "monitoring": ("ServiceMonitor",),
    "webhooks": ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"),
}


class Dumper(yaml.SafeDumper):
    def must_quote(self, text: str) -> bool:
        # As a block these would end the document, where more may follow, and helm would trim them.
        return text == "\n" or text.endswith("\n\n")

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # PyYAML would leave bare some words that Go reads as a boolean or a number, such as y, n and 1e3.
        risky = data in ("y", "Y", "n", "N") or data.lstrip("+-.")[:1].isdigit()
        style = '"' if self.must_quote(data) else "|" if "\n" in data else '"' if risky else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


Dumper.add_representer(str, Dumper.represent_str)


def dump(documents: Iterable[Json]) -> str:
    return yaml.dump_all(to_json(list(documents)), Dumper=Dumper, sort_keys=False, width=120)


def of_parts(documents: Iterable[Json], parts: Sequence[str]) -> list[Json]:
    return [each for each in documents if any(each["kind"] in PARTS[part] for part in parts)]


def plain_files(documents: Sequence[Json]) -> dict[str, str]:
    """A file for each part that has objects."""
    return {f"{part}.yaml": dump(found) for part in PARTS if (found := of_parts(documents, [part]))}


def kustomize_base(documents: Sequence[Json]) -> dict[str, str]:
    files = plain_files(documents)
    head = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
    return files | {"kustomization.yaml": dump([head | {"resources": list(files)}])}
