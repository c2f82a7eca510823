"""An edited list's elements keep their own hidden fields, and get nobody else's."""

import sys
from datetime import datetime
from typing import Annotated

import pytest

import windvane as wv
from windvane._model import grafting
from windvane._serve.patches import json_patch

DNS = {"name": "dns", "port": 53, "protocol": "UDP", "targetPort": 5353}
WEB = {"name": "web", "port": 80, "protocol": "TCP", "targetPort": 8080}


class Port(wv.Model):
    port: int
    app_protocol: str | None = None


class Rule(wv.Model):
    host: str


class Spec(wv.Model):
    ports: tuple[Port, ...] = ()
    rules: tuple[Rule, ...] = ()


class Service(wv.Resource):
    KIND = wv.Kind("v1", "Service", "services")
    spec: Spec


class Ingress(wv.Resource):
    KIND = wv.Kind("networking.k8s.io/v1", "Ingress", "ingresses")
    spec: Spec


class Foreign(wv.Resource):
    KIND = wv.Kind("lists.example.com/v1", "Foreign", "foreigns")
    spec: Spec


def rule(name):
    backend = {"service": {"name": name, "port": {"number": 80}}}
    return {"host": f"{name}.example", "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}


@pytest.fixture
def edited(plane, ns):
    """Stores a list, edits it through a slim model, and gives what is stored then."""

    async def edited(model, name, stored, edit):
        path = f"/{'api' if model is Service else 'apis'}/{model.KIND.api_version}/namespaces/{ns}/{model.KIND.plural}"
        await plane.request("POST", path, {"metadata": {"name": "a"}, "spec": {name: stored}})
        api = plane.api(model, ns)
        old = await api.get("a")
        await api.patch(old, wv.replace(old, spec=Spec(**{name: tuple(edit(*getattr(old.spec, name)))})))
        return (await plane.request("GET", f"{path}/a"))["spec"][name]

    return edited


async def test_an_edit_of_the_key_keeps_the_rest_of_the_element(edited):
    assert await edited(Service, "ports", [DNS], lambda dns: [wv.replace(dns, port=54)]) == [{**DNS, "port": 54}]


async def test_an_element_built_afresh_continues_the_one_with_its_key(edited):
    stored = await edited(Service, "ports", [DNS, WEB], lambda *_: [Port(port=80, app_protocol="http"), Port(port=53)])
    assert stored == [{**WEB, "appProtocol": "http"}, DNS]


async def test_a_key_that_fits_two_elements_is_refused(edited):
    with pytest.raises(wv.Error, match=r"the list spec\.ports .*wv\.replace"):
        await edited(Service, "ports", [DNS, {**WEB, "port": 53}], lambda *_: [Port(port=53, app_protocol="dns")])


async def test_an_edited_element_does_not_get_the_fields_of_one_that_was_dropped(edited):
    stored = await edited(Ingress, "rules", [rule("admin"), rule("shop")], lambda _, it: [wv.replace(it, host="new")])
    assert stored == [{**rule("shop"), "host": "new"}]


async def test_a_fresh_element_of_a_list_without_keys_is_new(edited):
    assert await edited(Ingress, "rules", [rule("admin")], lambda _: [Rule(host="new")]) == [{"host": "new"}]


def test_a_list_whose_keys_nothing_tells_is_refused():
    raw = {"metadata": {}, "spec": {"rules": [rule("admin")]}}
    old = wv.from_json(raw, Foreign)
    with pytest.raises(wv.Error, match=r"the list spec\.rules .*keys are not known"):
        grafting.graft(raw, old, wv.replace(old, spec=Spec(rules=(Rule(host="new"),))))


def test_elements_that_were_trimmed_from_the_view_stay():
    raw = {"metadata": {}, "spec": {"ports": [DNS, WEB]}}
    old = Service(spec=Spec(ports=(Port(port=80),)))
    new = Service(spec=Spec(ports=(wv.replace(old.spec.ports[0], port=81),)))
    assert grafting.graft(raw, old, new).document["spec"]["ports"] == [{**WEB, "port": 81}, DNS]


def calls(function, *arguments):
    count = 0

    def note(*_):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize(
    "edit",
    [
        lambda ports: [wv.replace(each, app_protocol="x") for each in ports],
        lambda ports: [Port(port=each.port, app_protocol="x") for each in reversed(ports)],
        lambda ports: [Port(port=each.port) for each in reversed(ports)],
        lambda ports: [Port(port=-each.port) for each in ports],
    ],
    ids=["edited", "rebuilt", "equal", "new"],
)
def test_the_work_of_an_edit_is_linear(edit):
    def admit(size):
        raw = {"metadata": {}, "spec": {"ports": [{**WEB, "port": number} for number in range(1, size)]}}
        old = wv.from_json(raw, Service)
        draft = grafting.Snapshot(old).graft(raw, Service(spec=Spec(ports=tuple(edit(old.spec.ports)))))
        assert list(json_patch(raw, draft.document))

    admit(10)
    assert calls(admit, 1600) < 5 * calls(admit, 400)


class Entry(wv.Model):
    name: str
    since: datetime
    count: int = 0


class Journal(wv.Resource):
    KIND = wv.Kind("lists.example.com/v1", "Journal", "journals", define=True)
    entries: Annotated[tuple[Entry, ...], wv.Schema(keys=["name"])] = ()


async def test_an_element_built_afresh_keeps_a_time_that_the_model_rounds(plane, ns, defined):
    api, path = await defined(Journal), f"/apis/lists.example.com/v1/namespaces/{ns}/journals/a"
    entry = {"name": "a", "since": "2024-05-06T07:08:09.123456789+02:00"}
    old = await api.patch(await api.create(Journal(metadata=wv.Meta(name="a"))), {"entries": [entry]})
    await api.patch(old, wv.replace(old, entries=(Entry(name="a", since=old.entries[0].since, count=1),)))
    assert (await plane.request("GET", path))["entries"] == [{**entry, "count": 1}]
