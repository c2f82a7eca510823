import importlib
import pkgutil
from functools import partial
from pathlib import Path

import msgspec
import pytest

from scripts.generate_kinds import modules, read_openapi
from windvane import kinds
from windvane._base.names import prefix
from windvane._codegen.names import field_name
from windvane._model.base import Model
from windvane._model.codec import from_json, strict_decoder, to_json
from windvane._model.diff import changed_paths
from windvane._model.meta import Resource
from windvane.kinds import apps_v1, core_v1

MODELS = [
    each
    for module in pkgutil.iter_modules(kinds.__path__)
    for each in vars(importlib.import_module(f"windvane.kinds.{module.name}")).values()
    if isinstance(each, type) and issubclass(each, Model) and each.__module__.endswith(module.name)
]


def without_zeros(value):
    if isinstance(value, dict):
        items = ((key, without_zeros(item)) for key, item in value.items() if key != "managedFields")
        return {key: item for key, item in items if item}
    return [without_zeros(item) for item in value] if isinstance(value, list) else value


async def test_the_committed_kinds_are_what_the_generator_makes_from_the_server(plane):
    generated = modules(await read_openapi(partial(plane.request, "GET")))
    committed = {path.name: path.read_text() for path in Path(kinds.__file__).parent.glob("*.py")}
    assert generated == committed, "run scripts/generate_kinds.py"


async def test_every_field_has_the_name_that_the_server_uses(plane):
    documents = await read_openapi(partial(plane.request, "GET"))
    schemas = {
        tuple(name.split(".")[-3:]): schema
        for each in documents
        for name, schema in each["components"]["schemas"].items()
    }
    assert len(MODELS) > 400
    for model in MODELS:
        group, version = model.__module__.rpartition(".")[2].split("_")
        implied = {"apiVersion", "kind"} if issubclass(model, Resource) else set()
        names = {field.encode_name for field in msgspec.structs.fields(model)}
        assert names | implied == set(schemas[group, version, model.__name__]["properties"]), model
        assert isinstance(strict_decoder(model)(b"{}"), model)


async def test_every_kind_reads_all_that_the_server_sends(plane):
    namespace = await plane.namespace()
    container = {
        "name": "a",
        "image": "a",
        "resources": {"limits": {"cpu": 1, "memory": "1Gi"}},
        "readinessProbe": {"httpGet": {"port": "web"}},
        "livenessProbe": {"tcpSocket": {"port": 80}},
    }
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container]}}
    samples = [
        ("apps/v1", "Deployment", {"spec": {"selector": {"matchLabels": {"a": "b"}}, "template": template}}),
        ("v1", "Secret", {"data": {"a": "/wA="}}),
        ("discovery.k8s.io/v1", "EndpointSlice", {"addressType": "IPv4"}),
        ("networking.k8s.io/v1", "NetworkPolicy", {"spec": {"ingress": [{"from": [{"ipBlock": {"cidr": "::/0"}}]}]}}),
    ]
    for version, kind, body in samples:
        await plane.apply({"apiVersion": version, "kind": kind, "metadata": {"name": "a"}, **body}, namespace=namespace)

    seen = set()
    for model in (each for each in MODELS if issubclass(each, Resource)):
        kind = model.KIND
        served = {each["name"]: each for each in (await plane.request("GET", prefix(kind.api_version)))["resources"]}
        assert (served[kind.plural]["kind"], served[kind.plural]["namespaced"]) == (kind.name, kind.namespaced)
        if "list" in served[kind.plural]["verbs"]:
            for item in (await plane.request("GET", f"{prefix(kind.api_version)}/{kind.plural}?limit=20"))["items"]:
                sent = {"apiVersion": kind.api_version, "kind": kind.name, **item}
                assert list(changed_paths(without_zeros(sent), without_zeros(to_json(from_json(item, model))))) == []
                seen.add(kind.name)
    assert seen >= {"Deployment", "Secret", "EndpointSlice", "NetworkPolicy", "ClusterRole", "FlowSchema", "Lease"}


def test_a_zero_that_means_something_is_written():
    assert to_json(apps_v1.DeploymentSpec(replicas=0))["replicas"] == 0
    assert to_json(core_v1.PodSpec(automount_service_account_token=False)) == {"automountServiceAccountToken": False}
    assert to_json(core_v1.Volume(name="a", empty_dir=core_v1.EmptyDirVolumeSource())) == {"name": "a", "emptyDir": {}}


@pytest.mark.parametrize(
    ("wire", "name"),
    [
        ("podIPs", "pod_ips"),
        ("openAPIV3Schema", "open_api_v3_schema"),
        ("nonResourceURLs", "non_resource_urls"),
        ("enableIPv6Only", "enable_ipv6_only"),
        ("x509Cert", "x509_cert"),
        ("from", "from_"),
        ("bool", "bool_"),
        ("3d", "n3_d"),
    ],
)
def test_wire_names_become_python_names(wire, name):
    assert field_name(wire) == name
