"""The server hands back a RawExtension as it was written, with whatever JSON can spell."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import windvane as wv
from tests.support.connecting import connect
from windvane._model.codec import loads
from windvane._model.surrogates import mended
from windvane.kinds.apps_v1 import ControllerRevision

HALF_A_PAIR = rb'"cut \ud83d"'
ODD = {"half a pair": HALF_A_PAIR, "not UTF-8": b'"\xff"', "deep": b"[" * 5000 + b"]" * 5000}


async def store(plane, namespace, name, value):
    body = b'{"metadata": {"name": "%s"}, "revision": 1, "data": {"text": %s}}' % (name.encode(), value)
    async with connect(plane.connection) as transport:
        await transport.request("POST", f"/apis/apps/v1/namespaces/{namespace}/controllerrevisions", body=body)


@pytest.mark.parametrize("odd", ODD)
async def test_the_other_objects_of_a_page_are_listed(plane, odd):
    namespace = await plane.namespace()
    await store(plane, namespace, "bad", ODD[odd])
    await store(plane, namespace, "good", b"1")
    assert "good" in [each.key.name for each in await plane.api(ControllerRevision, namespace).list(skip_invalid=True)]


async def test_half_a_pair_reads_alike_from_a_list_a_watch_and_a_get(plane):
    namespace, seen = await plane.namespace(), {}

    def setup(mgr):
        @mgr.reconciler(mgr.cache(ControllerRevision, namespace=namespace))
        async def note(obj):
            seen[obj.key.name] = obj.data

    await store(plane, namespace, "listed", HALF_A_PAIR)
    async with plane.run(wv.Operator("odd", setup)) as running:
        await store(plane, namespace, "watched", HALF_A_PAIR)
        await running.until(lambda: len(seen) == 2)
    got = await plane.api(ControllerRevision, namespace).get("listed")
    assert seen["listed"] == seen["watched"] == got.data == {"text": "cut \ufffd"}


@given(st.lists(st.sampled_from(["\ud83d", "\ude00", "\\", "ud83d", "ude00", "a"])).map("".join))
def test_mending_changes_only_the_lone_halves(text):
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert loads(mended(json.dumps(text).encode())) == expected
