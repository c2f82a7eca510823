"""Applies that empty an object or a list of a custom resource, which the API server cannot do in one step."""

from collections.abc import Mapping
from typing import Annotated, Any

import pytest

import windvane as wv
from windvane import pki
from windvane._manifests.crd import crd
from windvane._model import releasing
from windvane.kinds.core_v1 import ConfigMap
from windvane.kinds.meta_v1 import LabelSelector

META = wv.Meta(name="a")


class Port(wv.Model):
    name: str
    options: Mapping[str, str] | None = None


class Tuning(wv.Model):
    size: int | None = None
    labels: Mapping[str, str] | None = None


class Shape(wv.Model):
    tuning: Tuning | None = None
    ports: Annotated[tuple[Port, ...] | None, wv.Schema(keys=["name"])] = None
    free: Mapping[str, Any] | None = None


class Shaped(wv.Resource):
    KIND = wv.Kind("values.example.com/v1", "Shaped", "shapeds", define=True)
    spec: Shape | None = None


@pytest.mark.parametrize(
    ("full", "emptied"),
    [
        (Shape(tuning=Tuning(size=1)), Shape()),
        (Shape(tuning=Tuning(size=1)), Shape(tuning=Tuning())),
        (Shape(tuning=Tuning(labels={"a": "1"})), Shape(tuning=Tuning(labels={}))),
        (Shape(ports=(Port(name="a"),)), Shape(ports=())),
        (Shape(ports=(Port(name="a", options={"a": "1"}),)), Shape(ports=(Port(name="a", options={}),))),
        (Shape(free={"a": {"b": 1}, "c": None}), Shape(free={"a": {}, "c": None})),
    ],
)
async def test_an_apply_empties_what_it_had_filled(defined, full, emptied):
    api = await defined(Shaped)
    before = await api.apply(Shaped(metadata=META, spec=full))
    await api.apply(Shaped(metadata=META, spec=emptied), dry_run=True)
    assert await api.get("a") == before
    after = await api.apply(Shaped(metadata=META, spec=emptied))
    assert after.spec == emptied
    assert (await api.apply(Shaped(metadata=META, spec=emptied))).metadata.generation == after.metadata.generation


class Guarded(wv.Model):
    SCHEMA = wv.Schema(rules={"!has(self.note) || self.note != 'refused'": "not that note"})
    note: str | None = None
    ports: Annotated[tuple[Port, ...] | None, wv.Schema(keys=["name"], min_length=1)] = None
    tuning: Annotated[Tuning | None, wv.Schema(rules={"has(self.size)": "needs a size"})] = None
    nullable: Annotated[Mapping[str, str] | None, wv.Schema(min_length=1, extra={"nullable": True})] = None
    extra: Tuning | None = None
    shapes: Annotated[tuple[Port, ...] | None, wv.Schema(keys=["name"])] = None


class Firewall(wv.Model):
    SCHEMA = Guarded.SCHEMA
    allow: Annotated[tuple[Port, ...], wv.Schema(keys=["name"])]
    note: str | None = None


class Guard(wv.Resource):
    KIND = wv.Kind("values.example.com/v1", "Guard", "guards", define=True)
    spec: Guarded


class Wall(wv.Resource):
    KIND = wv.Kind("values.example.com/v1", "Wall", "walls", define=True)
    spec: Firewall


PORTS = (Port(name="a"),)


@pytest.mark.parametrize(
    ("model", "full", "emptied"),
    [
        (Guard, Guarded(note="old", ports=PORTS), Guarded(note="new", ports=())),
        (Guard, Guarded(ports=PORTS), Guarded(ports=())),
        (Guard, Guarded(note="old", tuning=Tuning(size=1)), Guarded(note="new", tuning=Tuning())),
        (Guard, Guarded(note="old", nullable={"b": "1"}), Guarded(note="new", nullable={})),
        (Wall, Firewall(allow=PORTS), Firewall(allow=(), note="refused")),
    ],
)
async def test_an_emptying_that_is_refused_changes_nothing(defined, model, full, emptied):
    api = await defined(model)
    before = await api.apply(model(metadata=META, spec=full))
    for dry_run in (True, False):
        with pytest.raises(wv.ApiError, match="422"):
            await api.apply(model(metadata=META, spec=emptied), dry_run=dry_run)
        assert await api.get("a") == before


@pytest.mark.parametrize("owned", [False, True])
@pytest.mark.parametrize(
    ("model", "full", "emptied"),
    [
        (Wall, Firewall(allow=PORTS, note="old"), Firewall(allow=())),
        (Wall, Firewall(allow=PORTS, note="old"), Firewall(allow=(), note="new")),
        (Guard, Guarded(shapes=PORTS), Guarded(shapes=())),
        (Guard, Guarded(note="old"), Guarded(extra=Tuning())),
        (Guard, Guarded(note="old", extra=Tuning(size=1)), Guarded(extra=Tuning(labels={}))),
        (Guard, Guarded(note="old"), Guarded()),
    ],
)
async def test_an_apply_empties_what_may_never_be_absent(plane, ns, defined, model, full, emptied, owned):
    api, owner = await defined(model), await plane.api(ConfigMap, ns).create(ConfigMap(metadata=META))
    owner = owner if owned else None
    before = await api.apply(model(metadata=META, spec=full), owner=owner)
    await api.apply(model(metadata=META, spec=emptied), owner=owner, dry_run=True)
    assert await api.get("a") == before
    assert (await api.apply(model(metadata=META, spec=emptied), owner=owner)).spec == emptied
    assert (await api.apply(model(metadata=META, spec=full), owner=owner)).spec == full


async def test_emptying_a_required_list_spares_the_entries_of_others(defined):
    api, theirs = await defined(Wall), (Port(name="theirs"),)
    await api.apply(Wall(metadata=META, spec=Firewall(allow=PORTS)))
    await api.apply(Wall(metadata=META, spec=Firewall(allow=theirs)), field_manager="other")
    assert (await api.apply(Wall(metadata=META, spec=Firewall(allow=())))).spec.allow == theirs


class Settled(wv.Model):
    SCHEMA = wv.Schema(
        rules={
            "has(self.once) == has(oldSelf.once)": "once is neither added nor removed",
            "has(self.mode) == (has(self.ports) && size(self.ports) > 0)": "a mode comes with ports",
        }
    )
    note: str | None = None
    once: Mapping[str, str] | None = None
    defaulted: Annotated[Mapping[str, str] | None, wv.Schema(default={"a": "default"})] = None
    mode: str | None = None
    ports: Annotated[tuple[Port, ...] | None, wv.Schema(keys=["name"])] = None
    walls: Mapping[str, Firewall] | None = None


class Settlement(wv.Resource):
    KIND = wv.Kind("values.example.com/v1", "Settlement", "settlements", define=True)
    spec: Settled | None = None
    status: Settled | None = None


@pytest.mark.parametrize("part", ["spec", "status"])
@pytest.mark.parametrize(
    ("full", "emptied"),
    [
        ({"once": {"a": "1"}}, {"once": {}}),
        ({"defaulted": {"b": "1"}}, {"defaulted": {}}),
        ({"mode": "listed", "ports": PORTS}, {"ports": ()}),
        ({"walls": {"a/b": Firewall(allow=PORTS)}}, {"walls": {"a/b": Firewall(allow=())}}),
    ],
)
async def test_an_apply_empties_whatever_the_rules_say_of_an_absence(defined, part, full, emptied):
    api, subresource = await defined(Settlement), "status" if part == "status" else None
    full, emptied = (Settled(**{"note": "kept", "defaulted": {"c": "1"}, **each}) for each in (full, emptied))
    await api.apply(Settlement(metadata=META))
    await api.apply(Settlement(metadata=META, **{part: full}), subresource=subresource)
    for dry_run in (True, False):
        answer = await api.apply(Settlement(metadata=META, **{part: emptied}), subresource=subresource, dry_run=dry_run)
        assert getattr(answer, part) == emptied
        assert getattr(await api.get("a"), part) == (full if dry_run else emptied)


async def test_an_emptying_spares_an_entry_that_another_manager_also_gives(defined):
    api, shared = await defined(Wall), (Port(name="shared"),)
    await api.apply(Wall(metadata=META, spec=Firewall(allow=PORTS + shared)))
    await api.apply(Wall(metadata=META, spec=Firewall(allow=shared)), field_manager="other")
    for dry_run in (True, False):
        assert (await api.apply(Wall(metadata=META, spec=Firewall(allow=())), dry_run=dry_run)).spec.allow == shared


class Listener(wv.Model):
    port: int
    protocol: Annotated[str | None, wv.Schema(default="TCP")] = None
    options: Mapping[str, str] | None = None


class Sizing(wv.Model):
    size: Annotated[int | None, wv.Schema(default=3)] = None


class Routing(wv.Model):
    SCHEMA = wv.Schema(
        rules={
            "!has(self.routes) || !has(oldSelf.routes) || self.routes == oldSelf.routes"
            " || self.revision > oldSelf.revision": "raise the revision when the routes change",
            "!has(oldSelf.frozen) || size(oldSelf.frozen) > 0 || self.revision == oldSelf.revision": "it is frozen",
        }
    )
    revision: int
    note: str | None = None
    routes: Annotated[Mapping[str, int] | None, wv.Schema(max_length=9)] = None
    frozen: Mapping[str, str] | None = None
    sizing: Sizing | None = None
    listeners: Annotated[tuple[Listener, ...] | None, wv.Schema(keys=["port", "protocol"])] = None


class Router(wv.Resource):
    KIND = wv.Kind("values.example.com/v1", "Router", "routers", define=True)
    spec: Routing


def router(revision=1, meta=META, **fields):
    return Router(metadata=meta, spec=Routing(revision=revision, **fields))


@pytest.mark.parametrize("field", ["routes", "frozen"])
async def test_an_emptying_and_the_other_changes_are_stored_at_once(defined, field):
    api = await defined(Router)
    before = await api.apply(router(1, **{field: {"a": 1 if field == "routes" else "1"}}))
    after = await api.apply(router(2, note="new", **{field: {}}))
    assert after.spec == Routing(revision=2, note="new", **{field: {}})
    assert after.metadata.generation == before.metadata.generation + 1
    assert await api.apply(router(2, note="new", **{field: {}})) == after
    assert (await api.apply(router(2))).spec == Routing(revision=2)


@pytest.mark.parametrize("size", [3, 5])
async def test_an_emptied_object_gets_its_defaults_and_comes_to_rest(defined, size):
    api = await defined(Router)
    await api.apply(router(sizing=Sizing(size=size)))
    after = await api.apply(router(sizing=Sizing()))
    assert after.spec.sizing == Sizing(size=3)
    assert await api.apply(router(sizing=Sizing())) == after


async def test_an_emptying_finds_elements_whose_key_the_server_fills_in(defined):
    api, options = await defined(Router), {"a": "1"}
    await api.apply(router(listeners=(Listener(port=53, options=options), Listener(port=53, protocol="UDP"))))
    after = await api.apply(router(listeners=(Listener(port=53, options={}),)))
    assert after.spec.listeners == (Listener(port=53, protocol="TCP", options={}),)


async def test_an_emptied_value_goes_when_it_is_left_out(defined):
    api = await defined(Shaped)
    for shape in (Shape(tuning=Tuning(size=1)), Shape(tuning=Tuning()), Shape(free={"a": 1})):
        assert (await api.apply(Shaped(metadata=META, spec=shape))).spec == shape


async def test_leaving_out_a_map_that_another_manager_made_removes_our_entries(defined):
    api = await defined(Router)
    await api.apply(router(routes={}), field_manager="other")
    await api.apply(router(2, routes={"a": 1}))
    assert (await api.apply(router(3))).spec == Routing(revision=3, routes={})


async def test_a_dry_run_of_an_emptying_shows_the_metadata_that_would_be_stored(defined):
    def meta(word):
        return wv.Meta(name="a", labels={word: "x"}, annotations={word: "x"}, finalizers=(f"example.com/{word}",))

    api = await defined(Router)
    await api.apply(router(1, meta("old"), routes={"a": 1}))
    for dry_run in (True, False):
        got, new = (await api.apply(router(2, meta("new"), routes={}), dry_run=dry_run)).metadata, meta("new")
        assert (got.labels, got.annotations, got.finalizers) == (new.labels, new.annotations, new.finalizers)


class NextSettlement(wv.Resource):
    KIND = wv.Kind("versions.example.com/v2", "Settlement", "settlements")
    spec: Settled | None = None


class FirstSettlement(wv.Resource):
    KIND = wv.Kind("versions.example.com/v1", "Settlement", "settlements", define=True)
    spec: Settled | None = None


async def test_an_apply_empties_what_it_had_filled_in_another_version(plane, ns):
    definition = crd(FirstSettlement)
    versions = definition["spec"]["versions"]
    versions.append({**versions[0], "name": "v2", "storage": False})
    await plane.apply(definition)
    full, emptied = Settled(once={"a": "1"}, defaulted={"b": "1"}), Settled(once={}, defaulted={})
    await plane.api(FirstSettlement, ns).apply(FirstSettlement(metadata=META, spec=full))
    assert (await plane.api(NextSettlement, ns).apply(NextSettlement(metadata=META, spec=emptied))).spec == emptied


class Gating(wv.Model):
    allow: Annotated[tuple[Port, ...], wv.Schema(keys=["name"])] = (Port(name="everyone"),)
    tags: Annotated[Mapping[str, str] | None, wv.Schema(default={"public": "true"})] = None
    whole: Annotated[Mapping[str, str] | None, wv.Schema(default={"public": "true"}, atomic=True)] = None


class Gate(wv.Resource):
    KIND = wv.Kind("values.example.com/v1", "Gate", "gates", define=True)
    spec: Gating


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("allow", ()),
        ("allow", (Port(name="staff"),)),
        ("tags", {}),
        ("tags", {"team": "a"}),
        ("whole", {}),
        ("whole", {"team": "a"}),
    ],
)
async def test_a_given_value_replaces_the_entries_of_the_default(defined, field, value):
    api = await defined(Gate)
    before = await api.apply(Gate(metadata=META, spec=Gating()))
    after = await api.apply(Gate(metadata=META, spec=Gating(**{field: value})))
    assert after.spec == wv.replace(before.spec, **{field: value})
    assert after.metadata.generation == before.metadata.generation + 1
    assert await api.apply(Gate(metadata=META, spec=Gating(**{field: value}))) == after


async def test_replacing_a_default_spares_the_entries_of_other_writers(defined):
    api = await defined(Gate)
    await api.patch(await api.apply(Gate(metadata=META, spec=Gating())), {"spec": {"tags": {"theirs": "1"}}})
    assert (await api.apply(Gate(metadata=META, spec=Gating(tags={})))).spec.tags == {"theirs": "1"}


async def test_a_free_form_object_that_is_left_out_does_not_become_null(defined):
    api = await defined(Shaped)
    await api.create(Shaped(metadata=META, spec=Shape(free={"limits": {"cpu": "1"}})))
    await api.apply(Shaped(metadata=META, spec=Shape(free={"limits": {"cpu": "2"}})))
    after = await api.apply(Shaped(metadata=META, spec=Shape(free={"replicas": 1})))
    assert after.spec.free == {"replicas": 1, "limits": {}}


class Bucket(wv.Model):
    name: str


class Storing(wv.Model):
    s3: Bucket | None = None
    gcs: Bucket | None = None


class Store(wv.Resource):
    KIND = wv.Kind("values.example.com/v1", "Store", "stores", define=True)
    spec: Storing


async def test_an_object_that_is_not_valid_without_our_fields_goes_with_them(defined):
    api = await defined(Store)
    await api.create(Store(metadata=META, spec=Storing(s3=Bucket(name="a"))))
    for spec in (Storing(s3=Bucket(name="b")), Storing(gcs=Bucket(name="b"))):
        assert (await api.apply(Store(metadata=META, spec=spec))).spec == spec


@pytest.fixture
def cut_short(monkeypatch):
    """Makes an apply, and fails it just after its first write."""

    def crash(*_):
        raise RuntimeError("cut short")

    async def cut_short(api, obj):
        with monkeypatch.context() as patched, pytest.raises(RuntimeError, match="cut short"):
            patched.setattr(releasing, "taken_over", crash)
            await api.apply(obj)

    return cut_short


async def test_the_next_apply_finishes_an_emptying_that_was_cut_short(defined, cut_short):
    api = await defined(Router)
    await api.apply(router(1, routes={"a": 1}))
    await cut_short(api, router(2, routes={}, note="new"))
    assert (await api.get("a")).spec == Routing(revision=2, routes={}, note="new")
    after = await api.apply(router(3, routes={"b": 1}))
    assert after.spec == Routing(revision=3, routes={"b": 1})
    assert await api.apply(router(3, routes={"b": 1})) == after


async def test_an_emptying_that_was_cut_short_has_stored_its_labels_and_owns_what_it_gave(defined, cut_short):
    api = await defined(Router)
    await api.apply(router(1, wv.Meta(name="a", labels={"old": "1"}), routes={"a": 1}))
    await cut_short(api, router(2, wv.Meta(name="a", labels={"new": "1"}), routes={}))
    assert (await api.get("a")).metadata.labels == {"new": "1"}
    after = await api.apply(router(3))
    assert (after.spec, after.metadata.labels) == (Routing(revision=3), {})


@pytest.mark.parametrize(("operations", "left"), [(["CREATE"], {}), (["CREATE", "UPDATE"], {"added": "1"})])
async def test_an_emptying_removes_a_webhooks_entry_unless_it_is_added_again(plane, ns, operations, left):
    def setup(mgr):
        pki.serve_self_signed(mgr, service="routes")
        selector = LabelSelector(match_labels={"test": ns})

        @mgr.mutate(Gate, "/gates", name="gates.example.com", operations=operations, object_selector=selector)
        async def add(review):
            gate = review.object
            return wv.replace(gate, spec=wv.replace(gate.spec, tags={**gate.spec.tags, "added": "1"}))

    await plane.apply(crd(Gate))
    api, gate = plane.api(Gate, ns), Gate(metadata=wv.Meta(name="a", labels={"test": ns}), spec=Gating(tags={}))
    async with plane.run(wv.Operator("gates", setup)):
        assert (await api.apply(gate)).spec.tags == {"added": "1"}
        after = await api.apply(gate)
        assert after.spec.tags == left
        assert await api.apply(gate) == after
