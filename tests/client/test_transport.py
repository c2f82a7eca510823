import asyncio
import contextlib
import json
import random
import time

import pytest

from tests.support.connecting import b64, closing, connect, listening
from windvane._base.errors import ApiError, Conflict, Error, NotFound, Unreachable
from windvane._client.transport import Transport
from windvane._config.connection import Connection
from windvane._http.ratelimit import RateLimiter
from windvane._http.slots import Slots
from windvane.testing import free_port, until

MERGE = "application/merge-patch+json"
WATCH = {"watch": "true"}


@pytest.fixture
async def relay(plane):
    async with plane.relay() as relay:
        yield relay


@pytest.fixture
async def transport(relay):
    async with connect(relay.connection) as transport:
        yield transport


@pytest.fixture
async def maps(plane):
    return f"/api/v1/namespaces/{await plane.namespace()}/configmaps"


def named(name, **fields):
    return json.dumps({"metadata": {"name": name}, **fields}).encode()


async def from_now(plane, path):
    return WATCH | {"resourceVersion": (await plane.request("GET", path))["metadata"]["resourceVersion"]}


async def test_refusals_are_typed_and_every_attempt_is_counted(plane, maps):
    async with closing(Transport(plane.connection)) as transport:
        await transport.request("POST", maps, body=named("a"))
        with pytest.raises(Conflict, match=f'POST {maps}: 409 AlreadyExists: configmaps "a" already') as conflict:
            await transport.request("POST", maps, body=named("a"))
        await transport.request("DELETE", f"{maps}/a")
        with pytest.raises(NotFound):
            await transport.request("GET", f"{maps}/a")
        with pytest.raises(ApiError) as invalid:
            await transport.request("POST", maps, body=named("NOT VALID"))
    assert conflict.value.reason == "AlreadyExists" and invalid.value.causes == ("FieldValueInvalid",)
    assert transport.attempts == {
        ("POST", 201): 1,
        ("POST", 409): 1,
        ("DELETE", 200): 1,
        ("GET", 404): 1,
        ("POST", 422): 1,
    }


async def test_an_error_does_not_quote_the_secret_that_was_patched(plane, transport):
    secrets = f"/api/v1/namespaces/{await plane.namespace()}/secrets"
    await transport.request("POST", secrets, body=named("a", data={"password": b64(b"hunter2")}))
    for content_type in (MERGE, "application/strategic-merge-patch+json"):
        with pytest.raises(ApiError, match=r"Invalid value: \(redacted\): .*cannot (unmarshal|convert)") as caught:
            await transport.request("PATCH", f"{secrets}/a", body=b'{"type": 7}', content_type=content_type)
        assert b64(b"hunter2") not in str(caught.value)


async def test_text_stays_text_in_a_query_and_a_path_must_be_encoded(relay, transport, maps):
    query = {"fieldSelector": "metadata.name=a&b+c #é"}
    await transport.request("GET", maps, query=query)
    assert relay.requests[-1].query == query
    with pytest.raises(Error, match="percent-encoded"):
        await transport.request("GET", "/a HTTP/1.1\r\n")


@pytest.mark.parametrize("body", ['{\n"kind": "Status",\n"code": 429\n}', "Too many requests\n"])
async def test_a_429_is_waited_out_for_any_method_and_typed_on_a_stream(relay, transport, maps, body):
    relay.refuse(429, body=body, headers={"Retry-After": "0"}, times=4)
    await transport.request("POST", maps, body=named("a"))
    assert [request.status for request in relay.requests] == [429] * 4 + [201]
    relay.refuse(429, body=body, headers={"Retry-After": "2"})
    with pytest.raises(ApiError, match="429 Too Many Requests") as caught:
        async with transport.stream(maps, query=WATCH):
            pass
    assert (caught.value.code, caught.value.retry_after) == (429, 2)


async def test_the_wait_is_as_long_as_asked(relay, transport):
    relay.refuse(429, headers={"Retry-After": "1"}, times=1)
    await transport.request("GET", "/api")
    assert relay.requests[1].time - relay.requests[0].time >= 0.99


@pytest.mark.parametrize(
    ("method", "status", "retry_after", "retry", "attempts"),
    [
        ("GET", 429, "0", True, 10),
        ("GET", 429, "0", False, 1),
        ("GET", 429, "3600", True, 1),
        ("GET", 502, None, True, 3),
        ("GET", 403, None, True, 1),
        ("POST", 503, "0", True, 3),
        ("POST", 504, "0", True, 1),
        ("PATCH", 500, None, True, 1),
    ],
)
async def test_retries_are_bounded_and_only_where_safe(relay, transport, method, status, retry_after, retry, attempts):
    fault = relay.refuse(status, headers={"Retry-After": retry_after} if retry_after else {})
    with pytest.raises(ApiError) as caught:
        await transport.request(method, "/api", retry=retry)
    assert (caught.value.code, fault.hits) == (status, attempts)


async def test_a_lost_answer_repeats_a_read_and_never_a_write(relay, transport, maps):
    relay.drop_response(method="POST")
    with pytest.raises(Unreachable) as caught:
        await transport.request("POST", maps, body=b'{"metadata": {"generateName": "a-"}}')
    cut = relay.cut(after=10, times=1)
    assert len(json.loads(await transport.request("GET", maps))["items"]) == 1
    assert caught.value.sent and cut.hits == 1


async def test_a_write_that_never_left_says_so():
    async with connect(Connection(f"https://127.0.0.1:{free_port()}", insecure=True)) as transport:
        with pytest.raises(Unreachable, match=r"cannot reach https://127.0.0.1:\d+: connection refused") as caught:
            await transport.request("POST", "/api")
    assert not caught.value.sent


async def test_a_handshake_that_hangs_times_out():
    async with (
        listening(lambda reader, writer: reader.read()) as port,
        connect(Connection(f"https://127.0.0.1:{port}", insecure=True), connect=0.05) as transport,
    ):
        with pytest.raises(Unreachable, match="no connection within"):
            await transport.request("GET", "/api", retry=False)


async def fill_pools(transport):
    await asyncio.gather(*(transport.request("GET", "/api", urgent=urgent) for urgent in [False, True] * 4))


async def test_one_timeout_rids_the_pools_of_every_dead_connection(relay, transport):
    await fill_pools(transport)
    relay.stall()
    with pytest.raises(Unreachable, match="no complete answer within"):
        await transport.request("GET", "/api", timeout=0.1, retry=False)
    assert await transport.request("GET", "/api", retry=False)
    assert await transport.request("GET", "/api", retry=False, urgent=True)


async def test_a_caller_that_gives_up_does_not_meet_another_dead_connection(relay, transport):
    await fill_pools(transport)
    relay.stall()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(transport.request("GET", "/api", urgent=True), 0.1)
    assert await transport.request("GET", "/api", retry=False, urgent=True)


async def test_a_silent_stream_ends_quietly_and_takes_the_pools_with_it(plane, relay, maps):
    async with connect(relay.connection, watch_idle=0.2) as transport:
        await fill_pools(transport)
        async with transport.stream(maps, query=await from_now(plane, maps)) as batches:
            relay.stall()
            assert [lines async for lines in batches] == []
        assert await transport.request("POST", maps, body=named("a"), retry=False)


@pytest.mark.parametrize("clean", [False, True])
async def test_half_an_event_is_never_given(plane, relay, transport, maps, clean):
    query, lines = await from_now(plane, maps), []
    await transport.request("POST", maps, body=named("small"))
    await transport.request("POST", maps, body=named("large", data={"a": "x" * 9000}))
    relay.cut(after=5000, clean=clean, watch=True)
    with contextlib.nullcontext() if clean else pytest.raises(Unreachable, match="broke off"):
        async with transport.stream(maps, query=query) as batches:
            async for batch in batches:
                lines += batch
    assert [json.loads(line)["object"]["metadata"]["name"] for line in lines] == ["small"]


async def test_the_largest_objects_arrive_whole_and_the_limits_are_named(plane, monkeypatch):
    secrets = f"/api/v1/namespaces/{await plane.namespace()}/secrets"
    data, query = {"a": b64(random.Random(0).randbytes(1 << 20))}, await from_now(plane, secrets)
    async with connect(plane.connection) as transport:
        async with transport.stream(secrets, query=query) as batches:
            for name in "abc":  # more than is buffered for a reader that is busy elsewhere
                await transport.request("POST", secrets, body=named(name, data=data))
            lines = []
            while len(lines) < 3:
                lines += await anext(batches)
        assert [json.loads(line)["object"]["data"] for line in lines] == [data] * 3
        assert [item["data"] for item in json.loads(await transport.request("GET", secrets))["items"]] == [data] * 3

        monkeypatch.setattr("windvane._client.transport.MAX_OBJECT", 1 << 20)
        with pytest.raises(ApiError, match="one event is larger than the limit of 1 MiB"):
            async with transport.stream(secrets, query=query) as batches:
                await anext(batches)
        with pytest.raises(ApiError, match="the answer is larger than the limit of 1 MiB"):
            await transport.request("GET", secrets)


async def test_150_watches_start_and_hold_up_no_write(plane, maps):
    query = await from_now(plane, maps)
    async with connect(plane.connection) as transport, contextlib.AsyncExitStack() as stack:
        streams = [await stack.enter_async_context(transport.stream(maps, query=query)) for _ in range(150)]
        await transport.request("POST", maps, body=named("a"))
        assert [json.loads((await anext(each))[0])["type"] for each in streams] == ["ADDED"] * 150


async def test_an_urgent_request_passes_the_rate_limit_and_a_full_pool(relay):
    relay.hold(path="/version")
    async with closing(Transport(relay.connection, qps=0.001, burst=65)) as transport:
        held = [asyncio.create_task(transport.request("GET", "/version")) for _ in range(66)]
        await until(lambda: len(relay.requests) == 64)
        assert await transport.request("GET", "/api", urgent=True)
        relay.clear()
        await asyncio.gather(*held[:65])
        assert not held[65].done() and len(relay.requests) == 66
        held[65].cancel()


async def test_a_waiting_request_takes_whichever_slot_comes_free(relay):
    relay.hold(path="/version")
    async with connect(relay.connection) as transport:
        paths = ["/api", *["/version"] * 63, "/apis"]
        requests = [asyncio.create_task(transport.request("GET", path)) for path in paths]
        await until(requests[-1].done)
        assert not transport.attempts["GET", 0]  # or it was a timeout that freed one
        relay.clear()
        assert all(await asyncio.gather(*requests))


async def test_a_waiter_that_is_cancelled_loses_no_slot_before_or_after_it_is_given_one():
    slots = Slots(1)
    assert slots.take() and not slots.take()
    before, after, patient = (asyncio.create_task(slots.wait()) for _ in range(3))
    await asyncio.sleep(0)
    before.cancel()
    slots.release()
    after.cancel()
    await patient
    assert before.cancelled() and after.cancelled() and not slots.take()
    slots.release()
    assert slots.take() and not slots.take()


async def test_the_rate_limit_spaces_callers_in_order_after_its_burst():
    began, limiter, passed = time.monotonic(), RateLimiter(50, 3), []

    async def call(number):
        await limiter.wait()
        passed.append(number)

    await asyncio.gather(*map(call, range(8)))
    assert passed == list(range(8)) and time.monotonic() - began >= 0.095


@pytest.mark.parametrize("refusal", [Error("lost"), Unreachable("lost", sent=False), TimeoutError("lost")])
async def test_the_fence_stands_before_each_attempt_and_its_error_is_passed_on(relay, transport, maps, refusal):
    calls = []

    async def fence():
        calls.append(len(relay.requests))
        if len(calls) == 3:
            raise refusal

    relay.refuse(429, headers={"Retry-After": "0"})
    with pytest.raises(type(refusal)) as caught:
        await transport.request("POST", maps, body=named("a"), fence=fence)
    assert caught.value is refusal and calls == [0, 1, 2] and len(relay.requests) == 2


async def test_nothing_else_runs_between_the_fence_and_the_write(relay, transport, maps):
    arrived = []

    def hold_the_loop():
        deadline = time.monotonic() + 30
        while not relay.requests and time.monotonic() < deadline:
            time.sleep(0.01)
        arrived.extend(request.method for request in relay.requests)

    async def fence():
        asyncio.get_running_loop().call_soon(hold_the_loop)

    await transport.request("POST", maps, body=named("a"), fence=fence)
    assert arrived == ["POST"]


async def test_each_warning_is_logged_once(transport, maps, caplog):
    for name in "ab":
        await transport.request("POST", maps, body=named(name, first=1, second=2))
    warnings = [record.getMessage() for record in caplog.records if record.name == "windvane.client"]
    assert warnings == [f'the API server warns: unknown field "{name}"' for name in ("first", "second")]


async def test_a_redirect_is_followed_only_on_the_same_server(plane, relay, transport):
    relay.refuse(301, headers={"Location": "/version"}, path="/moved")
    assert b"gitVersion" in await transport.request("GET", "/moved")
    relay.refuse(307, headers={"Location": "round"}, path="/round")
    with pytest.raises(ApiError, match="more than 5 times"):
        await transport.request("GET", "/round")
    async with plane.relay() as other:
        relay.refuse(307, headers={"Location": f"{other.admin.server}/api"}, path="/away")
        with pytest.raises(ApiError, match=f"redirected to {other.admin.server}, which is not"):
            await transport.request("GET", "/away")
        assert other.requests == []


async def test_closing_ends_requests_and_streams(plane, relay, transport, maps):
    hold = relay.hold(path="/version")
    async with transport.stream(maps, query=await from_now(plane, maps)) as batches:
        waiting = asyncio.create_task(transport.request("GET", "/version"))
        await until(lambda: hold.hits)
        await transport.close()
        for work in (waiting, anext(batches), transport.request("GET", "/api")):
            with pytest.raises(Unreachable, match="closed"):
                await work
