import asyncio
import base64
import json

import jsonpatch
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import windvane as wv
from windvane._base.nesting import MAX_DEPTH
from windvane._model.diff import same
from windvane._serve.admission import Webhook, answer
from windvane._serve.patches import json_patch
from windvane._serve.replies import HttpError

quick = settings(
    max_examples=150, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
documents = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from(["", "a"]),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.sampled_from(["a", "", "b/c", "~1", "0"]), inner),
    max_leaves=12,
)


class Container(wv.Model):
    name: str
    image: str = ""


class Spec(wv.Model):
    containers: tuple[Container, ...] = ()


class Pod(wv.Resource):
    KIND = wv.Kind("v1", "Pod", "pods")
    spec: Spec = Spec()


POD = {"metadata": {"name": "p"}, "spec": {"novel": 1, "containers": [{"name": "a", "novel": {"deep": None}}]}}


def body(version="v1", **changes):
    request = {"uid": "u", "operation": "CREATE", "namespace": "ns", "object": POD, **changes}
    return json.dumps({"apiVersion": f"admission.k8s.io/{version}", "request": request}).encode()


async def ask(handler, data, *, mutating=False, **options):
    webhook = Webhook(model=Pod, path="/x", handler=handler, mutating=mutating, name="x.example.com", **options)
    return json.loads(await answer(webhook, data))


async def allow(review):
    return None


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
async def test_the_answer_is_in_the_version_asked(version):
    assert await ask(allow, body(version)) == {
        "apiVersion": f"admission.k8s.io/{version}",
        "kind": "AdmissionReview",
        "response": {"uid": "u", "allowed": True},
    }


async def test_a_patch_holds_the_edit_and_spares_unknown_fields():
    async def edit(review):
        first = wv.replace(review.object.spec.containers[0], image="i")
        review.object.metadata.labels["a/b"] = "c"
        review.raw["spec"].clear()
        assert json.dumps(review.raw) == '{"metadata": {"name": "p"}, "spec": {}}' and review.old_raw is None
        return wv.replace(review.object, spec=Spec(containers=(first, Container(name="b"))))

    response = (await ask(edit, body(), mutating=True))["response"]
    assert json.loads(base64.b64decode(response["patch"])) == [
        {"op": "add", "path": "/metadata/labels", "value": {"a/b": "c"}},
        {"op": "add", "path": "/spec/containers/0/image", "value": "i"},
        {"op": "add", "path": "/spec/containers/1", "value": {"name": "b"}},
    ]


class Shelves(wv.Resource):
    KIND = wv.Kind("example.com/v1", "Shelves", "shelves")
    top: tuple[Container, ...] = ()
    bottom: tuple[Container, ...] = ()


class LooseShelves(Shelves):
    top: list[Container] = wv.field(default_factory=list)


@pytest.mark.parametrize("model", [Shelves, LooseShelves])
@pytest.mark.parametrize("labels", [{}, {"set": "in place"}])
async def test_a_moved_element_keeps_its_own_unknown_fields(model, labels):
    async def move(review):
        shelves = review.object
        shelves.metadata.labels.update(labels)
        if model is LooseShelves:
            shelves.top.reverse()
        second, first = shelves.top if model is LooseShelves else reversed(shelves.top)
        return wv.replace(shelves, top=(second,), bottom=(wv.replace(first, image="i"), Container(name="a")))

    first, second = {"name": "a", "novel": 1}, {"name": "a", "novel": 2}
    stored = {"metadata": {"labels": {"a": "b"}}, "top": [first, second]}
    webhook = Webhook(model=model, path="/x", handler=move, mutating=True, name="x.example.com")
    patch = json.loads(await answer(webhook, body(object=stored)))["response"]["patch"]
    assert jsonpatch.apply_patch(stored, json.loads(base64.b64decode(patch))) == {
        "metadata": {"labels": {"a": "b", **labels}},
        "top": [second],
        "bottom": [{**first, "image": "i"}, {"name": "a"}],
    }


async def test_a_delete_shows_the_object_being_deleted_whole_and_with_its_namespace():
    async def refuse(review):
        review.warnings.append("mind")
        raise wv.Denied(f"{review.object.key} {review.raw == review.old_raw == POD}", code=412)

    response = (await ask(refuse, body(operation="DELETE", object=None, oldObject=POD)))["response"]
    assert (response["allowed"], response["warnings"]) == (False, ["mind"])
    assert (response["status"]["code"], response["status"]["message"]) == (412, "ns/p True")


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"object": {"spec": {"containers": 3}}}, "spec.containers"),
        ({"object": None}, "no object"),
        ({"operation": "UPDATE"}, "no old object"),
        ({"kind": {"kind": "Node"}}, "takes a Pod"),
        ({"object": {"x": json.loads("[" * MAX_DEPTH + "]" * MAX_DEPTH)}}, "nested"),
    ],
)
async def test_an_unreadable_object_is_refused_with_400(changes, said):
    response = (await ask(allow, body(**changes)))["response"]
    assert (response["allowed"], response["status"]["code"]) == (False, 400)
    assert said in response["status"]["message"]


async def test_an_object_at_the_nesting_limit_can_be_mutated():
    async def edit(review):
        return wv.replace(review.object, spec=Spec(containers=(Container(name="b"),)))

    deep = {"x": json.loads("[" * (MAX_DEPTH - 1) + "]" * (MAX_DEPTH - 1))}
    assert "patch" in (await ask(edit, body(object=deep), mutating=True))["response"]


@pytest.mark.parametrize("data", [b"", b"\xff", b"{}", body("v2"), b'{"x":' + b"[" * 100_000], ids=range(5))
async def test_what_is_not_a_review_is_refused(data):
    with pytest.raises(HttpError, match="AdmissionReview") as refusal:
        await ask(allow, data)
    assert refusal.value.code == 400


async def test_a_crash_refuses_the_request_and_quotes_no_value(caplog):
    async def fail(review):
        int(review.object.metadata.annotations["password"])

    answered = await ask(fail, body(object={"metadata": {"annotations": {"password": "hunter2"}}}))
    assert (answered["response"]["allowed"], answered["response"]["status"]["code"]) == (False, 500)
    assert "ValueError" in caplog.text and "test_admission.py" in caplog.text
    assert "hunter2" not in caplog.text + str(answered)


async def test_returning_false_or_hanging_lets_nothing_in():
    async def false(review):
        return False

    async def hang(review):
        await asyncio.Event().wait()

    assert (await ask(false, body()))["response"]["status"]["code"] == 500
    assert (await ask(hang, body(), timeout=1))["response"]["status"]["code"] == 504


@quick
@given(st.sampled_from(["uid", "operation", "kind", "userInfo", "object", "oldObject", "dryRun"]), documents)
def test_any_request_gets_a_verdict_or_a_400(name, value):
    try:
        response = asyncio.run(ask(allow, body(**{name: value})))["response"]
    except HttpError as refusal:
        assert refusal.code == 400
    else:
        assert response["allowed"] or response["status"]["code"] == 400


@quick
@given(documents, documents)
def test_a_patch_turns_one_document_into_the_other(old, new):
    patch = list(json_patch({"x": old}, {"x": new}))
    assert same(jsonpatch.apply_patch({"x": old}, patch), {"x": new})
    assert bool(patch) != same(old, new)


def test_elements_that_only_move_along_are_not_rewritten():
    assert list(json_patch([1, 2, 3, 4], [0, 1, 2, 4, 5])) == [
        {"op": "add", "path": "/4", "value": 5},
        {"op": "remove", "path": "/2"},
        {"op": "add", "path": "/0", "value": 0},
    ]
