import asyncio
import enum
import secrets
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

import msgspec
import pytest

from tests.support.crds import differences
from windvane._base.errors import ApiError, Error
from windvane._manifests.crd import crd, defined, schemaless_crd
from windvane._model.base import Model, field
from windvane._model.codec import from_json, to_json
from windvane._model.meta import Condition, Kind, Meta, Resource
from windvane._model.schema import Schema
from windvane.kinds import core_v1, meta_v1


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Port(Model):
    name: str = ""
    number: Annotated[int, msgspec.Meta(gt=0, le=65535)] = 80


class Retry(Model):
    attempts: int = 3


class GadgetSpec(Model):
    """What is wanted."""

    SCHEMA = Schema(rules={"!has(self.most) || self.replicas <= self.most": "replicas may not pass most"})

    owner: Annotated[str, Schema(pattern="^[a-z]+$", max_length=8, rules={"self == oldSelf": "owner is immutable"})]
    """Who pays for it."""
    replicas: Annotated[int, Schema(minimum=0, maximum=9)] = 1
    most: int | None = None
    enabled: bool = True
    tier: Annotated[str | None, Schema(default="gold", enum=["gold", "tin"])] = None
    limit: int | None = 5
    mode: Literal["fast", "slow"] | None = None
    colour: Colour = Colour.RED
    target: int | str | None = None
    ratio: float | None = None
    since: datetime | None = None
    blob: bytes | None = None
    pod_ip: str = field(default="", name="podIP")
    zones: Annotated[tuple[str, ...], Schema(unique=True, max_length=3)] = ("a",)
    ports: Annotated[tuple[Port, ...], Schema(keys=["name"])] = ()
    retry: Retry = field(default_factory=Retry)
    weights: Mapping[str, int] = {}
    values: Mapping[str, Any] = {}
    anything: Any = None
    loose: Annotated[Retry, Schema(preserve_unknown=True)] | None = None
    manifest: Annotated[Mapping[str, Any], Schema(embedded=True)] = {}
    selector: meta_v1.LabelSelector | None = None
    template: core_v1.PodTemplateSpec | None = None
    claims: tuple[core_v1.PersistentVolumeClaim, ...] = ()


class GadgetStatus(Model):
    replicas: int = 0
    conditions: tuple[Condition, ...] = ()


class Gadget(Resource):
    """A thing with every sort of field."""

    KIND = Kind(
        "schemas.example.com/v1",
        "Gadget",
        "gadgets",
        define=True,
        short_names=["gd"],
        categories=["things"],
        columns={"Replicas": ".spec.replicas", "Ready": '.status.conditions[?(@.type=="Ready")].status'},
        scale=[".spec.replicas", ".status.replicas"],
    )
    spec: GadgetSpec
    status: GadgetStatus | None = None


GADGETS = "/apis/schemas.example.com/v1/namespaces/default/gadgets"


@pytest.fixture(scope="module")
def create(plane):
    asyncio.run(plane.apply(crd(Gadget), strict=True))

    async def create(**spec):
        body = {"apiVersion": Gadget.KIND.api_version, "kind": "Gadget", "metadata": {"generateName": "g-"}}
        spec = {key: value for key, value in {"owner": "me", **spec}.items() if value is not ...}
        return await plane.request("POST", GADGETS, {**body, "spec": spec})

    return create


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"owner": ...}, "spec.owner: Required"),
        ({"owner": "Me"}, "should match"),
        ({"owner": "m" * 9}, "Too long"),
        ({"replicas": -1}, "greater than or equal to 0"),
        ({"replicas": 10}, "less than or equal to 9"),
        ({"replicas": "1"}, "must be of type integer"),
        ({"most": 0}, "replicas may not pass most"),
        ({"tier": "lead"}, "Unsupported value"),
        ({"mode": "warp"}, "Unsupported value"),
        ({"colour": "green"}, "Unsupported value"),
        ({"target": True}, "spec.target"),
        ({"since": "x"}, "date-time"),
        ({"blob": "!"}, "byte"),
        ({"zones": ["a", "a"]}, "Duplicate value"),
        ({"zones": list("abcd")}, "Too many"),
        ({"ports": [{"name": "a"}, {"name": "a"}]}, "Duplicate value"),
        ({"ports": [{"number": 1}]}, "name: Required"),
        ({"ports": [{"name": "a", "number": 0}]}, "greater than 0"),
        ({"weights": {"a": "b"}}, "must be of type integer"),
        ({"manifest": {"data": 1}}, "spec.manifest.kind"),
        ({"template": {"spec": {"containers": [{"name": 1}]}}}, "must be of type string"),
    ],
)
async def test_the_server_refuses_what_the_model_rules_out(create, spec, complaint):
    with pytest.raises(ApiError, match=complaint) as refusal:
        await create(**spec)
    assert refusal.value.code == 422


async def test_the_servers_defaults_are_the_models(create):
    stored = await create()
    assert stored["spec"] == {
        "owner": "me",
        "replicas": 1,
        "enabled": True,
        "tier": "gold",
        "limit": 5,
        "colour": "red",
        "zones": ["a"],
        "retry": {"attempts": 3},
    }
    assert from_json(stored, Gadget).spec == GadgetSpec(owner="me", tier="gold")


async def test_a_model_comes_back_as_it_was_written_zeros_included(create):
    spec = GadgetSpec(
        owner="me",
        replicas=0,
        enabled=False,
        tier="tin",
        limit=None,
        zones=(),
        target="50%",
        ratio=0.5,
        blob=b"\xff",
        pod_ip="10.0.0.1",
        ports=(Port(name="web"),),
        values={"a": {"b": [1]}},
        anything=[1, "x"],
        manifest={"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "b"}},
        selector=meta_v1.LabelSelector(),
        template=core_v1.PodTemplateSpec(
            metadata=Meta(labels={"a": "b"}), spec=core_v1.PodSpec(containers=(core_v1.Container(name="c"),))
        ),
        claims=(core_v1.PersistentVolumeClaim(metadata=Meta(name="data")),),
    )
    assert from_json(await create(**to_json(spec)), Gadget).spec == spec


async def test_unknown_fields_are_pruned_unless_preserved(create):
    spec = (await create(other=1, retry={"other": 1}, loose={"other": 1}))["spec"]
    assert ("other" in spec, "other" in spec["retry"], "other" in spec["loose"]) == (False, False, True)


async def test_a_transition_rule_makes_a_field_immutable(plane, create):
    path = f"{GADGETS}/{(await create())['metadata']['name']}"
    with pytest.raises(ApiError, match="owner is immutable"):
        await plane.request("PATCH", path, {"spec": {"owner": "you"}})


async def test_two_appliers_each_keep_their_own_condition(plane, create):
    name = (await create())["metadata"]["name"]
    for type_ in ("Ready", "Synced"):
        status = GadgetStatus(conditions=Condition(type=type_, status="True").set_in(()))
        body = {"apiVersion": Gadget.KIND.api_version, "kind": "Gadget", "status": to_json(status)}
        path = f"{GADGETS}/{name}/status?fieldManager={type_}"
        stored = await plane.request("PATCH", path, body, content_type="application/apply-patch+yaml")
    assert [each["type"] for each in stored["status"]["conditions"]] == ["Ready", "Synced"]
    assert stored["metadata"]["generation"] == 1


async def test_kubectl_finds_short_names_categories_columns_and_scale(plane, create):
    name = (await create(replicas=4))["metadata"]["name"]
    assert (await plane.request("GET", f"{GADGETS}/{name}/scale"))["spec"] == {"replicas": 4}
    resources = (await plane.request("GET", "/apis/schemas.example.com/v1"))["resources"]
    assert [(each["shortNames"], each["categories"]) for each in resources if "/" not in each["name"]] == [
        (["gd"], ["things"])
    ]
    columns = crd(Gadget)["spec"]["versions"][0]["additionalPrinterColumns"]
    assert [(each["name"], each["type"]) for each in columns] == [
        ("Replicas", "integer"),
        ("Ready", "string"),
        ("Age", "date"),
    ]


def test_docstrings_become_descriptions():
    root = crd(Gadget)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    spec = root["properties"]["spec"]
    assert root["description"] == "A thing with every sort of field."
    assert spec["description"] == "What is wanted."
    assert spec["properties"]["owner"]["description"] == "Who pays for it."
    assert "description" not in spec["properties"]["selector"]


async def test_a_schemaless_crd_keeps_everything_even_in_a_kubernetes_group(plane):
    group = f"t{secrets.token_hex(4)}.k8s.io"
    await plane.apply(schemaless_crd(Kind(f"{group}/v1", "Any", "anys"), Kind(f"{group}/v2", "Any", "anys")))
    [stored] = await plane.apply({"apiVersion": f"{group}/v2", "kind": "Any", "metadata": {"name": "a"}, "x": [1]})
    assert stored["x"] == [1]


class Tree(Model):
    children: "tuple[Tree, ...]" = ()


def thing(hint, default=msgspec.NODEFAULT, version="v1", **options):
    kind = Kind(f"example.com/{version}", "Thing", "things", define=True, **options)
    body = {"KIND": kind, "__annotations__": {"spec": hint}, "__module__": __name__}
    return type(Resource)("Thing", (Resource,), body if default is msgspec.NODEFAULT else {**body, "spec": default})


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (thing(Tree), r"Thing.spec.children\[\*\]: a CRD cannot be recursive"),
        (thing(Port | str), "Thing.spec: the only unions"),
        (thing(timedelta), "cannot express timedelta"),
        (thing(tuple[int, str]), "cannot express tuple"),
        (thing(Mapping[int, str]), "keys of a map must be strings"),
        (thing(Literal["a", 1]), "all strings or all integers"),
        (thing("Missing"), "cannot resolve the annotations of Thing"),
        (thing(Annotated[str, Schema(minimum=0)]), r"minimum=...\) does not apply to a value of type string"),
        (thing(Annotated[tuple[Port, ...], Schema(keys=["id"])]), "list key 'id'"),
        (thing(Annotated[tuple[Port, ...], Schema(keys="name")]), "takes a list"),
        (thing(Annotated[int, Schema(default=3)], 0), "differs from the field's default"),
        (thing(Annotated[tuple[str, ...], Schema(default=["a"])], ()), "differs from the field's default"),
        (thing(Port, columns={"N": ".spec.numbr"}), "'.spec.numbr' is not the path"),
        (thing(Port, columns={"N": "spec.number"}), "'spec.number' is not the path"),
        (thing(Port, short_names="th"), "takes a list"),
        (thing(Port, scale=[".spec.number"]), "takes two paths"),
    ],
)
def test_what_a_crd_cannot_express_is_refused_by_name(model, complaint):
    with pytest.raises(Error, match=complaint):
        crd(model)


def test_several_versions_need_exactly_one_for_storage():
    with pytest.raises(Error, match="exactly one of them"):
        crd(thing(Port), thing(Retry, version="v2"))
    versions = crd(thing(Port, deprecated="use v2"), thing(Retry, version="v2", storage=True))["spec"]["versions"]
    assert [(each["name"], each["storage"], each.get("deprecationWarning")) for each in versions] == [
        ("v1", False, "use v2"),
        ("v2", True, None),
    ]


def test_a_slim_view_of_a_defined_kind_never_becomes_its_crd():
    class SlimGadget(Resource):
        KIND = Gadget.KIND

    assert defined([SlimGadget, core_v1.Pod, Gadget]) == {"gadgets.schemas.example.com": [Gadget]}


def test_the_comparison_with_another_crd_reports_each_difference():
    class Other(Model):
        name: int = 0
        extra: tuple[str, ...] = ()

    ours, theirs = crd(thing(Port)), crd(thing(Other, namespaced=False))
    assert differences(ours, theirs, ignore=[".spec.extra"]) == [
        "scope: ours is Namespaced, theirs is Cluster",
        "v1 .spec.name: ours is string, theirs is integer",
        "v1 .spec.number: ours is integer, theirs is missing",
    ]
