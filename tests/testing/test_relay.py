import asyncio
import json
import ssl
import time

import aiohttp
import pytest

from windvane import NotFound
from windvane.testing import until


@pytest.fixture
def relay(plane):
    with plane.relay() as relay:
        yield relay


@pytest.fixture
async def maps(plane):
    return f"/api/v1/namespaces/{await plane.namespace()}/configmaps"


def session(account, tls=None):
    connector = aiohttp.TCPConnector(ssl=tls or ssl.create_default_context(cadata=account.ca.decode()))
    headers = {} if tls else {"Authorization": f"Bearer {account.token}"}
    return aiohttp.ClientSession(account.server, connector=connector, headers=headers, read_bufsize=1 << 20)


@pytest.fixture
async def client(relay):
    async with session(relay.admin) as client:
        yield client


def named(name, **data):
    return {"metadata": {"name": name}, "data": data}


async def watch(client, maps):
    return await client.get(maps, params={"watch": "true", "resourceVersion": "0"})


async def next_event(response):
    return json.loads(await response.content.readline())


async def status(client, path, **params):
    async with client.get(path, params=params) as response:
        await response.read()
        return response.status


async def test_requests_and_watches_pass_through_and_are_logged(relay, client, maps):
    async with await watch(client, maps) as events:
        created = await client.post(maps, json=named("a", big="x" * 900_000))
        assert (await created.json())["data"]["big"] == "x" * 900_000
        assert len((await next_event(events))["object"]["data"]["big"]) == 900_000
        seen = [(each.method, each.path, each.watch, each.status) for each in relay.requests]
        assert seen == [("GET", maps, True, 200), ("POST", maps, False, 201)]
        assert relay.requests[1].json()["metadata"] == {"name": "a"}
        assert relay.requests[0].open and relay.admin.token not in repr(relay.requests)
    await until(lambda: not relay.requests[0].open)


async def test_the_server_sees_the_callers_own_token_or_certificate(plane, relay, tmp_path):
    async def who(client):
        async with client:
            review = await client.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", json={})
            return (await review.json())["status"]["userInfo"]

    account = await plane.service_account(await plane.namespace(), "someone")
    assert (await who(session(relay.route(account))))["username"] == account.user
    (tmp_path / "pair").write_bytes(b"".join(plane.certificate("jo", groups=["staff"])))
    tls = ssl.create_default_context(cadata=account.ca.decode())
    tls.load_cert_chain(tmp_path / "pair")
    user = await who(session(relay.admin, tls))
    assert (user["username"], user["groups"]) == ("jo", ["staff", "system:authenticated"])


async def test_refusals_strike_only_what_they_select_and_in_turn(relay, client, maps):
    first = relay.refuse(429, headers={"Retry-After": "2"}, method="get", path="/configmaps", times=1)
    relay.refuse(503, body="busy", watch=False, where=lambda request: request.path == maps, times=1)
    assert await status(client, "/version") == 200
    async with client.get(maps) as response:
        assert (response.status, response.headers["Retry-After"]) == (429, "2")
        assert (await response.json())["reason"] == "TooManyRequests"
    async with client.get(maps) as response:
        assert (response.status, await response.text()) == (503, "busy")
    assert (await status(client, maps), first.hits) == (200, 1)


async def test_a_dropped_response_follows_a_write_that_was_carried_out(plane, relay, client, maps):
    with relay.drop_response(method="POST"), pytest.raises(aiohttp.ServerDisconnectedError):
        await client.post(maps, json=named("a"))
    assert (await plane.request("GET", f"{maps}/a"))["metadata"]["name"] == "a"


async def test_a_held_request_reaches_the_server_only_when_released(plane, relay, client, maps):
    with relay.hold(method="POST") as fault:
        kept = asyncio.ensure_future(client.post(maps, json=named("kept")))
        abandoned = asyncio.ensure_future(client.post(maps, json=named("abandoned")))
        await until(lambda: fault.hits == 2)
        abandoned.cancel()
        await until(lambda: sum(request.open for request in relay.requests) == 1)
        with pytest.raises(NotFound):
            await plane.request("GET", f"{maps}/kept")
    assert (await kept).status == 201
    assert [each["metadata"]["name"] for each in (await plane.request("GET", maps))["items"]] == ["kept"]


async def test_a_held_response_waits_after_the_write(plane, relay, client, maps):
    with relay.hold(response=True):
        answer = asyncio.ensure_future(client.post(maps, json=named("a")))
        await until(lambda: relay.requests and relay.requests[0].status == 201)
        assert await plane.request("GET", f"{maps}/a") and not answer.done()
    assert (await answer).status == 201


async def test_a_delay_applies_to_a_watch_that_is_already_open(plane, relay, client, maps):
    async with await watch(client, maps) as events:
        relay.delay(0.3, watch=True)
        before = time.monotonic()
        await plane.request("POST", maps, named("a"))
        assert (await next_event(events))["type"] == "ADDED"
        assert time.monotonic() - before >= 0.3


@pytest.mark.parametrize("after", [0, 1, 57])
async def test_a_cut_ends_the_body_at_that_byte(plane, relay, client, maps, after):
    await plane.request("POST", maps, named("a"))
    with relay.cut(after, clean=True):
        async with await watch(client, maps) as events:
            assert len(await events.read()) == after
    with relay.cut(after), pytest.raises(aiohttp.ClientPayloadError):
        await status(client, maps)


async def test_stalled_connections_stay_open_and_silent_while_new_ones_work(plane, relay, client, maps):
    async with await watch(client, maps) as old:
        relay.stall()
        await plane.request("POST", maps, named("a"))
        async with await watch(client, maps) as new:
            assert (await next_event(new))["type"] == "ADDED"
        assert (old.content.read_nowait(), old.content.is_eof()) == (b"", False)
        relay.disconnect()
        with pytest.raises(aiohttp.ClientPayloadError):
            await old.read()


async def test_versions_stay_expired_until_the_collection_is_listed(relay, client, maps):
    async with await watch(client, maps) as events:
        relay.expire()
        assert await events.read() == b""
    assert [await status(client, maps, watch="1", resourceVersion="1") for _ in range(2)] == [410, 410]
    assert await status(client, maps) == 200
    async with await watch(client, maps) as events:
        assert events.status == 200


async def test_expiry_can_come_as_an_error_event(relay, client, maps):
    async with await watch(client, maps) as old:
        relay.expire(event=True)
        async with await watch(client, maps) as new:
            for events in (old, new):
                event = await next_event(events)
                assert (events.status, event["type"], event["object"]["code"]) == (200, "ERROR", 410)
                assert await events.read() == b""


async def test_a_partition_closes_and_refuses_connections_until_it_is_cleared(relay, client, maps):
    async with await watch(client, maps) as events:
        relay.partition()
        with pytest.raises(aiohttp.ClientPayloadError):
            await events.read()
    with pytest.raises(aiohttp.ClientConnectorError):
        await client.get(maps)
    relay.clear()
    assert await status(client, maps) == 200


async def test_a_mistake_in_selecting_requests_is_not_swallowed(plane):
    with pytest.raises(KeyError, match="limit"), plane.relay() as relay:
        with pytest.raises(TypeError, match="not 'verb'"):
            relay.refuse(500, verb="GET")
        relay.refuse(500, where=lambda request: request.query["limit"])
        async with session(relay.admin) as client:
            assert await status(client, "/version") == 200
