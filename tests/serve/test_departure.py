"""What a pod does between SIGTERM and its exit. `make e2e` shows it behind a real Service."""

import asyncio
import ssl
import threading
import time

import aiohttp
import pytest

import windvane as wv
from windvane._base.certificates import Authority
from windvane._inspect.watchdog import Watchdog
from windvane._serve import webhooks


async def test_webhooks_answer_while_requests_come_and_send_each_caller_elsewhere(tmp_path, monkeypatch):
    (authority := Authority()).serve(tmp_path)
    tls, departure = ssl.create_default_context(cadata=authority.cert.decode()), webhooks.Departure()
    conversions = [object()]  # enough for the path to exist
    options = {"timeouts": wv.Timeouts(), "observe": lambda *_: None, "conversions": conversions}
    async with (
        webhooks.serve_webhooks(("127.0.0.1", 0), tmp_path, [], departure=departure, **options) as (host, port),
        aiohttp.ClientSession() as client,
    ):

        async def closes():
            async with client.get(f"https://{host}:{port}/convert", ssl=tls) as answer:
                return answer.headers.get("Connection") == "close"

        assert not await closes()
        monkeypatch.setattr(webhooks, "_QUIET", 0.3)
        waiting = asyncio.create_task(departure.wait(600))
        await asyncio.sleep(0)
        begun = departure.last_request
        assert await closes()
        assert departure.last_request > begun
        await waiting
        assert time.monotonic() >= departure.last_request + 0.29

    monkeypatch.setattr(webhooks, "_QUIET", 600)
    await webhooks.Departure().wait(0.01)  # the grace period ends it, whatever still comes


@pytest.mark.parametrize(("importer", "stalls"), [("windvane._serve.late", 0), ("controller", 1)])
async def test_a_slow_import_is_reported_only_if_it_is_the_authors(tmp_path, monkeypatch, importer, stalls):
    watchdog, looked = Watchdog(asyncio.get_running_loop(), wv.Timeouts(blocked=0.02)), threading.Event()
    loading, report = threading.Event(), watchdog._report

    def look(since):
        if loading.is_set() and not looked.is_set():
            report(since)
            looked.set()

    monkeypatch.setattr(watchdog, "_report", look)
    monkeypatch.setattr("builtins.load_slowly", lambda: (loading.set(), looked.wait()), raising=False)
    (tmp_path / f"slow_{stalls}.py").write_text("load_slowly()")
    monkeypatch.syspath_prepend(tmp_path)
    watchdog.start()
    try:
        exec(f"import slow_{stalls}", {"__name__": importer})
    finally:
        watchdog.stop()
    assert watchdog.stalls == stalls
