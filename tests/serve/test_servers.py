import asyncio
import contextlib
import selectors
import socket
import threading
import types

import pytest
import uvloop

import windvane as wv
from tests.support.serving import call, served_certificate, write_pair
from windvane import pki, testing
from windvane._base.address import listen, parse_address
from windvane._base.run import current_run
from windvane._inspect.debug import debug_routes
from windvane._inspect.trends import Trends
from windvane._inspect.watchdog import Watchdog
from windvane._manager.operator import declare
from windvane._serve.admission import MAX_BODY, Webhook
from windvane._serve.probes import probe
from windvane._serve.routes import serve_routes
from windvane._serve.threaded import MAX_CONNECTIONS, ThreadedServer
from windvane._serve.webhooks import serve_webhooks

LOCAL = ("127.0.0.1", 0)


@contextlib.contextmanager
def threaded(routes):
    server = ThreadedServer(LOCAL, routes)
    server.start()
    with contextlib.closing(server):
        yield server.address[1]


@pytest.fixture
async def ca(tmp_path):
    authority = await pki.Authority.generate("test")
    write_pair(tmp_path, await authority.issue(["127.0.0.1"]))
    return authority


def webhooks(directory):
    webhook = Webhook(model=wv.Resource, path="/x", handler=None, mutating=False, name="x.example.com")
    return serve_webhooks(LOCAL, directory, [webhook], timeouts=wv.Timeouts(reload=0.02), observe=lambda *_: None)


def test_addresses_are_read_as_go_reads_them():
    assert list(map(parse_address, [":80", "[::1]:1", "a:2", "0"])) == [("", 80), ("::1", 1), ("a", 2), None]
    for text in ["8080", "::1:80", ":70000", ":-1", "a:"]:
        with pytest.raises(wv.Error, match="not an address"):
            parse_address(text)


def test_an_empty_host_is_every_address_family():
    with listen(("", 0)) as listener:
        for host in ["127.0.0.1", "::1"] if has_ipv6_loopback() else ["127.0.0.1"]:
            with socket.create_connection((host, listener.getsockname()[1])) as client:
                assert client.getpeername()[0] == host


def has_ipv6_loopback():
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False


def test_a_port_in_use_is_named():
    with threaded({}) as port, pytest.raises(wv.Error, match=f"127.0.0.1:{port}: Address already in use"):
        ThreadedServer(("127.0.0.1", port), {}).start()


def test_a_probe_gives_its_reason_while_slow_clients_fill_the_server():
    with threaded({"/readyz": probe(lambda: {"a": None, "b": "why"})}) as port, contextlib.ExitStack() as stack:
        for _ in range(MAX_CONNECTIONS + 5):
            stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(b"GET /rea")
        assert call(port, "/readyz") == (503, b"[-]b failed: why\n[+]a ok\n")


async def test_debug_pages_show_places_but_no_values_and_only_to_localhost(plane):
    password = "hunter" + "2"
    process = declare(wv.Operator("subject", lambda mgr: None), [], {}, connection=plane.connection).process()
    routes = debug_routes(asyncio.get_running_loop(), process, Trends(process))
    with threaded(routes) as port:
        assert b'"a/b"' in (await asyncio.to_thread(call, port, "/debug/why?key=a%2Fb"))[1]
        # These calls hold the event loop, as a stuck operator would.
        for page, shown in [("tasks", b"test_debug"), ("profile?seconds=0", b"test_debug"), ("heap", b"builtins")]:
            status, text = call(port, f"/debug/pprof/{page}")
            assert status == 200 and shown in text and password.encode() not in text
        assert call(port, "/debug/pprof/profile?seconds=nan")[0] == 400
        assert call(port, "/debug/pprof/", headers={"Host": "example.com"})[0] == 403


async def test_the_watchdog_names_the_blocking_line_and_key_then_fails_liveness():
    watchdog = Watchdog(asyncio.get_running_loop(), wv.Timeouts(blocked=0.05, stuck=0.1))

    async def reconcile():
        current_run.set(types.SimpleNamespace(controller="copy", key=wv.Key("a", "b")))
        watchdog.start()
        while "reconcile (" not in (problem := watchdog.problem() or ""):
            await asyncio.sleep(0)
            threading.Event().wait(0.5)
        return problem

    try:
        problem = await asyncio.create_task(reconcile())
        assert f"({__file__}:" in problem and "while copy reconciles a/b" in problem and watchdog.stalls
        await testing.until(lambda: watchdog.problem() is None)
    finally:
        watchdog.stop()


@pytest.mark.parametrize("make_loop", [asyncio.new_event_loop, uvloop.new_event_loop])
def test_the_watchdog_lets_a_resting_loop_sleep_and_still_sees_it_blocked(make_loop, monkeypatch, caplog):
    loop, looks, answers = make_loop(), [], []
    watchdog = Watchdog(loop, wv.Timeouts(blocked=0.02, stuck=3600))
    rests, answer = watchdog._rests, watchdog._answered.set

    def look(frame):
        looks.append((rests(frame), len(answers)))
        if looks[-3:] == [(True, len(answers))] * 3:
            looks.clear()
            loop.call_soon_threadsafe(block)
        return rests(frame)

    def block():
        with selectors.DefaultSelector() as selector:  # as `subprocess.run` waits
            while "block (" not in caplog.text:
                selector.select(0.05)
        loop.stop()

    monkeypatch.setattr(watchdog, "_rests", look)
    monkeypatch.setattr(watchdog._answered, "set", lambda: (answers.append(1), answer()))
    loop.call_soon(watchdog.start)
    with contextlib.closing(loop):
        loop.run_forever()
        watchdog.stop()
    assert watchdog.stalls and f"block ({__file__}:" in caplog.text


async def test_routes_serve_tls_headers_bytes_and_refusals(ca, tmp_path):
    async def node(path):
        return {"name": path["name"]}

    async def guarded(path, headers):
        if headers.get("authorization") != "yes":
            raise wv.Denied("who are you?", code=401)
        return b"text"

    async with serve_routes(LOCAL, {"/node/{name}": node, "/metrics": guarded}, cert_dir=tmp_path) as (_, port):

        def get(path, **headers):
            return asyncio.to_thread(call, port, path, headers=headers, ca=ca.cert)

        assert await get("/node/a") == (200, b'{"name":"a"}')
        assert await get("/metrics") == (401, b"who are you?\n")
        assert await get("/metrics", Authorization="yes") == (200, b"text")


async def test_a_webhook_refuses_what_it_cannot_read(ca, tmp_path):
    async with webhooks(tmp_path) as (_, port):

        def post(body=None, **headers):
            headers = {"Content-Type": "application/json", **headers}
            return asyncio.to_thread(call, port, "/x", method="POST", body=body, headers=headers, ca=ca.cert)

        too_large = (413, b"the body is larger than 7 MiB\n")
        assert await post(**{"Content-Length": str(MAX_BODY + 1)}) == too_large
        assert await post(iter([b" " * (MAX_BODY + 1)])) == too_large
        assert (await post(b"{"))[0] == 400
        assert (await post(b"{}", **{"Content-Type": "text/plain"}))[0] == 415


async def test_a_new_pair_is_served_only_once_both_files_have_changed(ca, tmp_path, caplog):
    new = await ca.issue(["127.0.0.1"])
    async with webhooks(tmp_path) as (_, port):
        old = await served_certificate(port, ca.cert)
        (tmp_path / "tls.crt").write_bytes(new.cert)
        await testing.until(lambda: "do not belong together" in caplog.text)
        assert await served_certificate(port, ca.cert) == old
        (tmp_path / "tls.key").write_bytes(new.key)

        async def switched():
            return new.cert.startswith(await served_certificate(port, ca.cert))

        await testing.until(switched)


async def test_a_missing_certificate_is_named(tmp_path):
    with pytest.raises(wv.Error, match=r"tls\.crt: No such file"):
        async with webhooks(tmp_path):
            pass
