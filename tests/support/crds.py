"""Compares a generated CRD with another project's, in names and types."""

from pathlib import Path

import yaml


def load_crds(*paths):
    """Every CRD in these files and folders, by its name."""
    files = [file for path in map(Path, paths) for file in (sorted(path.rglob("*.yaml")) if path.is_dir() else [path])]
    documents = (document for file in files for document in yaml.load_all(file.read_text(), yaml.CSafeLoader))
    return {
        document["metadata"]["name"]: document
        for document in documents
        if isinstance(document, dict) and document.get("kind") == "CustomResourceDefinition"
    }


def field_types(schema, path=""):
    """The type at each path of a schema: `{".spec.ports[]": "object", ".spec.labels{}": "string", ...}`."""
    type_ = "int-or-string" if schema.get("x-kubernetes-int-or-string") else schema.get("type", "any")
    if schema.get("format") in ("byte", "date-time"):
        type_ += f" ({schema['format']})"
    found = {path: type_} if path else {}
    for name, inner in schema.get("properties", {}).items():
        if path or name not in ("apiVersion", "kind", "metadata"):
            found |= field_types(inner, f"{path}.{name}")
    for key, mark in (("items", "[]"), ("additionalProperties", "{}")):
        if isinstance(schema.get(key), dict):
            found |= field_types(schema[key], path + mark)
    return found


def differences(ours, theirs, *, versions=None, ignore=()):
    """A line for each disagreement in names, scope, versions, the status subresource, and fields' names and types.

    `versions` limits the comparison to those; `ignore` holds paths such as ".spec.template.metadata" to leave out,
    with all below them. Use it as `assert differences(crd(Model), load_crds(folder)[name]) == []`.
    """
    left, right = _facts(ours, versions, ignore), _facts(theirs, versions, ignore)
    return [
        f"{fact}: ours is {left.get(fact, 'missing')}, theirs is {right.get(fact, 'missing')}"
        for fact in sorted({*left, *right})
        if left.get(fact) != right.get(fact)
    ]


def _facts(crd, versions, ignore):
    spec = crd["spec"]
    facts = {"group": spec["group"], "scope": spec["scope"]} | {key: spec["names"][key] for key in ("kind", "plural")}
    for version in spec["versions"]:
        name = version["name"]
        if name not in versions if versions else not version["served"]:
            continue
        if not versions:
            facts[f"{name} storage"] = version["storage"]
        facts[f"{name} status subresource"] = "status" in version.get("subresources", {})
        for path, type_ in field_types(version["schema"]["openAPIV3Schema"]).items():
            if not any(path == each or path.startswith((f"{each}.", f"{each}[", f"{each}{{")) for each in ignore):
                facts[f"{name} {path}"] = type_
    return facts
