import json

import pytest

import windvane as wv
from windvane._manager.operator import declare
from windvane._manifests.render import manifests
from windvane._serve.conversion import answer
from windvane._serve.replies import HttpError

GROUP = "conversion.example.com"


class Minutes(wv.Resource):
    KIND = wv.Kind(f"{GROUP}/v1", "Timer", "timers", define=True)
    minutes: int = 1


class Seconds(wv.Resource):
    KIND = wv.Kind(f"{GROUP}/v2", "Timer", "timers", define=True, storage=True)
    seconds: int


class Millis(wv.Resource):
    KIND = wv.Kind(f"{GROUP}/v3", "Timer", "timers", define=True)
    millis: int


def one_way(mgr):
    @mgr.convert(Minutes, Seconds)
    async def from_minutes(timer):
        if timer.minutes < 0:
            raise wv.Error("time cannot be negative")
        return Seconds(seconds=timer.minutes * 60)


def setup(mgr):
    one_way(mgr)
    mgr.cache(Minutes)

    @mgr.convert(Seconds, Minutes)
    async def to_minutes(timer):
        return Minutes(minutes=timer.seconds // 60)

    @mgr.convert(Millis, Seconds)
    async def from_millis(timer):
        return Seconds(seconds=timer.millis // 1000)

    @mgr.convert(Seconds, Millis)
    async def to_millis(timer):
        labels = {**timer.metadata.labels, "unit": "ms"}
        return Millis(metadata=wv.replace(timer.metadata, labels=labels), millis=timer.seconds * 1000)


def declared(setup, *flags):
    return declare(wv.Operator("timers", setup), flags, {}, offline=True).plan


async def test_the_server_converts_between_versions_through_the_operator(plane):
    namespace = await plane.namespace()
    async with plane.run(wv.Operator("timers", setup)) as running:
        try:
            timers = plane.api(Minutes, namespace)
            made = await timers.create(Minutes(metadata=wv.Meta(name="tea", labels={"a": "b"})))
            assert (await plane.api(Seconds, namespace).get("tea")).seconds == 60
            [millis] = await plane.api(Millis, namespace).list()
            assert (millis.millis, millis.metadata.uid) == (60_000, made.metadata.uid)
            assert millis.metadata.labels == {"a": "b", "unit": "ms"}
            # kubectl sees a value that equals the model's default too.
            assert (await plane.request("GET", f"/apis/{GROUP}/v1/namespaces/{namespace}/timers/tea"))["minutes"] == 1
            with pytest.raises(wv.ApiError, match="Timer bad: time cannot be negative"):
                await timers.create(Minutes(metadata=wv.Meta(name="bad"), minutes=-1))
            await running.settle()
        finally:
            crd = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/timers.{GROUP}"
            await plane.request("DELETE", crd)
            await running.until(lambda: gone(plane, crd))


async def gone(plane, path):
    try:
        await plane.request("GET", path)
    except wv.NotFound:
        return True
    return False


async def test_directions_are_chained_and_unknown_metadata_is_kept():
    metadata = {"name": "a", "managedFields": [{"manager": "m"}]}
    timer = {"apiVersion": f"{GROUP}/v3", "kind": "Timer", "metadata": metadata, "millis": 120_000}
    request = {"uid": "u", "desiredAPIVersion": f"{GROUP}/v1", "objects": [timer]}
    body = json.dumps({"apiVersion": "apiextensions.k8s.io/v1", "request": request}).encode()
    response = json.loads(await answer(declared(setup).conversions, body))["response"]
    assert response["convertedObjects"] == [
        {"apiVersion": f"{GROUP}/v1", "kind": "Timer", "metadata": metadata, "minutes": 2}
    ]


@pytest.mark.parametrize("body", [b"", b"[]", b'{"apiVersion": "v1", "request": {}}'])
async def test_a_body_that_is_no_review_is_refused(body):
    with pytest.raises(HttpError, match="not a ConversionReview") as refusal:
        await answer([], body)
    assert refusal.value.code == 400


def test_manifests_send_conversions_to_pods_whose_caches_have_not_synced_yet():
    documents = {each["kind"]: each for each in manifests(declared(setup), image="i", argv=["timers"])}
    client = documents["CustomResourceDefinition"]["spec"]["conversion"]["webhook"]["clientConfig"]
    assert client == {"service": {"name": "timers", "namespace": "default", "path": "/convert", "port": 443}}
    [container] = documents["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert container["readinessProbe"]["tcpSocket"] == {"port": "webhooks"}


def test_a_missing_direction_or_port_is_named():
    with pytest.raises(wv.Error, match=f"nothing converts a Timer from {GROUP}/v2 to {GROUP}/v1"):
        manifests(declared(one_way), image="i", argv=[])
    with pytest.raises(wv.Error, match="the webhook port is turned off"):
        manifests(declared(setup, "--webhook-port=-1"), image="i", argv=[])


def test_a_slim_model_may_not_be_converted():
    class Slim(wv.Resource):
        KIND = Minutes.KIND

    async def never(timer): ...

    with pytest.raises(wv.Error, match="Slim must be the whole definition"):
        declared(lambda mgr: mgr.convert(Slim, Seconds)(never))
