"""An answer costs no more than its request can need, and no step of the event loop grows with it."""

import asyncio
import contextlib
import gzip
import itertools
import json
import random
import tracemalloc

import pytest

import windvane as wv
from tests.support.connecting import connect
from windvane._client import watch
from windvane._client.scope import Scope
from windvane._client.transport import BATCH, MAX_LIST, MAX_OBJECT
from windvane._http.wire import MAX_ERROR
from windvane.kinds.core_v1 import ConfigMap

GZIP = {"Content-Encoding": "gzip"}
MIB = 1 << 20


@pytest.fixture(scope="module")
def swollen():
    return gzip.compress(b" " * (2 * MAX_LIST), 1)


@contextlib.contextmanager
def steps():
    """Gives a function that says how many steps the event loop has taken."""
    loop, counter, taken = asyncio.get_running_loop(), itertools.count(), 0

    def tick():
        nonlocal handle, taken
        taken, handle = next(counter), loop.call_soon(tick)

    handle = loop.call_soon(tick)
    try:
        yield lambda: taken
    finally:
        handle.cancel()


async def get(transport):
    await transport.request("GET", "/api", retry=False)


async def follow(transport):
    async with transport.stream("/api", query={}) as batches:
        await anext(batches)


async def list_maps(transport):
    await anext(watch.pages(transport, Scope(ConfigMap.KIND), size=4, metadata_only=False))


@pytest.mark.parametrize(
    ("ask", "status", "limit", "said"),
    [
        (get, 200, MAX_OBJECT, "the answer is larger than the limit of 20 MiB"),
        (follow, 200, MAX_OBJECT, "one event is larger than the limit of 20 MiB"),
        (list_maps, 200, MAX_LIST, "the answer is larger than the limit of 64 MiB"),
        (get, 500, MAX_ERROR, "500 Internal Server Error"),
        (follow, 429, MAX_ERROR, "429 Too Many Requests"),
    ],
)
async def test_a_swollen_answer_is_given_up_at_its_limit(plane, swollen, ask, status, limit, said):
    async with plane.relay() as relay, connect(relay.connection) as transport:
        relay.refuse(status, body=swollen, headers=GZIP)
        tracemalloc.start()
        try:
            with pytest.raises(wv.ApiError, match=said) as caught:
                await ask(transport)
            kept, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert peak < limit * 1.2 + 5 * MIB
    assert kept < 5 * MIB, f"{caught.value} holds the answer"


async def test_a_compressed_answer_arrives_whole_and_leaves_its_connection_usable(plane):
    body = random.Random(0).randbytes(3 * MIB) + bytes(3 * MIB)
    async with plane.relay() as relay, connect(relay.connection) as transport:
        relay.refuse(200, body=gzip.compress(body, 1), headers=GZIP, times=2)
        for _ in range(2):
            assert await transport.request("GET", "/api", retry=False, limit=MAX_LIST) == body


async def test_a_burst_of_events_comes_a_batch_in_each_step(plane):
    async with plane.relay() as relay, connect(relay.connection) as transport:
        relay.refuse(200, body=gzip.compress(b"{}\n" * 10 * BATCH), headers=GZIP)
        with steps() as step:
            async with transport.stream("/api", query={}) as batches:
                seen = {step(): len(lines) async for lines in batches}
    assert sum(seen.values()) == 10 * BATCH and max(seen.values()) <= BATCH


@pytest.mark.parametrize(("count", "size", "batches"), [(3 * BATCH, 1, [BATCH] * 3), (3, MIB // 2, [1] * 3)])
async def test_a_page_comes_a_batch_in_each_step(plane, count, size, batches):
    page = json.dumps({"metadata": {}, "items": [{"data": "x" * size}] * count})
    async with plane.relay() as relay, connect(relay.connection) as transport:
        relay.refuse(200, body=page)
        with steps() as step:
            listed = watch.pages(transport, Scope(ConfigMap.KIND), size=500, metadata_only=False)
            seen = {step(): len(each.items) async for each in listed}
    assert list(seen.values()) == batches


@pytest.mark.parametrize(
    ("status", "head", "tail"),
    [(403, b'{"kind":"Status","details":{"causes":[', b"{}]}}"), (200, b'{"metadata":{},"items":[', b"{}]}")],
)
async def test_an_answer_of_countless_empty_values_costs_no_more_than_its_bytes(plane, status, head, tail):
    body = head + b"{}," * (MIB // 3) + tail
    async with plane.relay() as relay, connect(relay.connection) as transport:
        relay.refuse(status, body=gzip.compress(body), headers=GZIP)
        tracemalloc.start()
        try:
            with pytest.raises(wv.ApiError, match=r"403 Forbidden|not a list"):
                await list_maps(transport)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < 8 * MIB
