import importlib.util
import io
import json
import subprocess
import sys

import msgspec
import pytest

from tests.support.crds import differences, field_types, load_crds
from windvane._base.errors import Error
from windvane._cli.models import main
from windvane._manifests.crd import crd
from windvane._model.codec import from_json, to_json
from windvane._model.meta import Resource


def definition(properties, required=(), **spec):
    schema = {"type": "object", "properties": {"spec": record(properties, required)}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "odds.example.com"},
        "spec": {"group": "example.com", "names": {"kind": "Odd", "plural": "odds"}, "versions": [version], **spec},
    }


def record(properties, required=()):
    return {"type": "object", "properties": properties, "required": list(required)}


TEXT = {"type": "string"}
NAMES = ("from", "str", "wv", "a-b", "a_b", "aB", "3d", "podIP", "größe", "😀", "__init__", "it's")
AWKWARD = definition(
    {
        **dict.fromkeys(NAMES, TEXT),
        "count": {"type": "integer"},
        "marker": {"type": "object"},
        "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
        "zones": {"type": "array", "items": TEXT, "default": ["a"]},
        "policies": {"type": "array", "items": record({"port": {"x-kubernetes-int-or-string": True}})},
    },
    required=["count"],
)


@pytest.fixture
def generate(tmp_path, capsys, monkeypatch):
    def generate(name, *files):
        assert main([str(file) for file in files]) == 0
        path = tmp_path / f"{name}.py"
        path.write_text(capsys.readouterr().out)
        spec = importlib.util.spec_from_file_location(name, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, name, module)
        spec.loader.exec_module(module)
        return module

    return generate


def feed(monkeypatch, document):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(document, ensure_ascii=False).encode())))


def test_awkward_names_and_meaningful_zeros_survive_a_round_trip(generate, monkeypatch):
    feed(monkeypatch, {"kind": "List", "items": [{"kind": "Namespace"}, AWKWARD]})
    module = generate("awkward", "-")
    spec = {name: name for name in NAMES} | {"count": 0, "marker": {}, "free": {"a": 1}, "zones": []}
    document = {
        "apiVersion": "example.com/v1",
        "kind": "Odd",
        "metadata": {},
        "spec": spec | {"policies": [{"port": 1}]},
    }
    odd = from_json(document, module.Odd)
    assert to_json(odd) == document
    assert (odd.spec.from_, odd.spec.pod_ip, odd.spec.policies) == ("from", "podIP", (module.OddSpecPolicy(port=1),))


@pytest.mark.slow
def test_models_of_other_projects_crds_have_every_field_and_pass_mypy(generate, upstream, tmp_path, monkeypatch):
    files = [file for file in sorted(upstream.rglob("*.yaml")) if "CustomResourceDefinition" in file.read_text()]
    assert len(files) > 30
    for index, file in enumerate(files):
        models = [
            each
            for each in vars(generate(f"models{index}", file)).values()
            if isinstance(each, type) and issubclass(each, Resource)
        ]
        [theirs] = load_crds(file).values()
        served = {each["name"]: each for each in theirs["spec"]["versions"] if each["served"]}
        assert {model.KIND.version for model in models} == set(served)
        for model in models:
            msgspec.json.Decoder(model)
            version = model.KIND.version
            declared = field_types(served[version]["schema"]["openAPIV3Schema"])
            found = differences(crd(model), theirs, versions=[version])
            assert [line for line in found if declared or "theirs is missing" not in line] == [], file
    feed(monkeypatch, AWKWARD)
    generate("awkward", "-")
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "."]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("document", "complaint"),
    [
        ({"kind": "Pod"}, "standard input holds no CustomResourceDefinition"),
        ({**AWKWARD, "apiVersion": "apiextensions.k8s.io/v1beta1"}, "is not apiextensions.k8s.io/v1"),
        ({**AWKWARD, "spec": None}, "needs spec.group"),
        (definition({}, versions="v1"), r"odds.example.com.*spec.versions"),
        (definition({"a": {"type": "array", "items": {"type": "object", "properties": 3}}}), "odds.*properties"),
        (definition({'a"b': TEXT}), "cannot have a field named"),
    ],
)
def test_a_malformed_crd_gets_one_line_and_no_output(document, complaint, monkeypatch, capsys):
    feed(monkeypatch, document)
    with pytest.raises(Error, match=complaint):
        main(["-"])
    assert capsys.readouterr().out == ""


def test_empty_stays_empty_and_absent_stays_absent(generate, tmp_path):
    names = {"type": "object", "additionalProperties": TEXT}
    free = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    file = tmp_path / "crd.json"
    file.write_text(json.dumps(definition({"free": free, "names": names, "zones": {"type": "array", "items": TEXT}})))
    odd = generate("empty", file).Odd
    for spec in ({}, {"free": {}, "names": {}, "zones": []}):
        assert to_json(from_json({"spec": spec}, odd))["spec"] == spec


def test_the_servers_own_list_of_crds_is_read_though_it_is_large(generate, tmp_path):
    item = definition({"text": {**TEXT, "description": "words " * (3 << 20)}})
    listed = {"apiVersion": item.pop("apiVersion"), "kind": item.pop("kind") + "List", "items": [item]}
    file = tmp_path / "crds.json"
    file.write_text(json.dumps(listed))
    assert generate("listed", file).Odd.KIND.plural == "odds"


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(Error, match=r"cannot read .*nothing.yaml: No such file"):
        main([str(tmp_path / "nothing.yaml")])
