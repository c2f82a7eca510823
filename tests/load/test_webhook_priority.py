"""A webhook answers in time, whatever the reconcilers and its own handler are doing."""

import asyncio
import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import windvane as wv
from tests.support.connecting import connect
from windvane import pki
from windvane._plan.webhooks import Webhook
from windvane._serve.admission import allowance
from windvane.kinds.core_v1 import ConfigMap, Secret
from windvane.kinds.meta_v1 import LabelSelector


def guarded(namespace):
    return LabelSelector(match_labels={"guard": namespace})


def child(namespace):
    return ConfigMap(metadata=wv.Meta(generate_name="c-", labels={"guard": namespace}))


async def hangs(done):
    await done.wait()


async def outlives_its_cancellation(done):
    try:
        await done.wait()
    except asyncio.CancelledError:
        await done.wait()


async def awaits_what_was_cancelled(done):
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    ("handler", "code"), [(hangs, 504), (outlives_its_cancellation, 504), (awaits_what_was_cancelled, 500)]
)
async def test_a_handler_with_no_verdict_refuses_even_under_ignore(plane, handler, code):
    namespace, done = await plane.namespace(), asyncio.Event()

    def setup(mgr):
        @mgr.validate(ConfigMap, "/slow", timeout=3, failure_policy="Ignore", object_selector=guarded(namespace))
        async def slow(review):
            await handler(done)

    async with plane.run(wv.Operator("slow", setup)):
        try:
            with pytest.raises(wv.ApiError, match="see the webhook's log") as refusal:
                await plane.api(ConfigMap, namespace).create(child(namespace))
        finally:
            done.set()
    assert refusal.value.code == code


@pytest.mark.parametrize(("timeout", "told", "seconds"), [(10, None, 9), (1, 1, 0.7), (10, 5, 4), (10, 30, 10)])
def test_the_deadline_falls_before_the_one_that_the_server_names(timeout, told, seconds):
    webhook = Webhook(model=ConfigMap, path="/a", handler=hangs, mutating=False, name="a.example.com", timeout=timeout)
    assert allowance(webhook, told) == seconds


async def test_a_webhook_reads_while_every_slot_holds_a_write_that_waits_for_it(plane, monkeypatch):
    monkeypatch.setattr("windvane._client.transport._MAX_IN_FLIGHT", 4)
    namespace, results = await plane.namespace(), []

    def setup(mgr):
        pki.serve_self_signed(mgr, service="guard")
        parents = mgr.cache(Secret, "get", namespace=namespace)
        children = mgr.api(ConfigMap, "create", namespace=namespace)

        @mgr.validate(ConfigMap, "/guard", object_selector=guarded(namespace))
        async def guard(review):
            await parents.live.get("parent")

        @mgr.reconciler(parents)
        async def make(parent):
            creates = [children.create(child(namespace)) for _ in range(8)]
            results.extend(await asyncio.gather(*creates, return_exceptions=True))

    async with plane.run(wv.Operator("guard", setup)) as running:
        await plane.api(Secret, namespace).create(Secret(metadata=wv.Meta(name="parent")))
        await running.until(lambda: results)
    assert [each for each in results if isinstance(each, Exception)] == []


async def test_a_name_is_resolved_while_every_worker_thread_is_busy(plane):
    loop, done = asyncio.get_running_loop(), threading.Event()
    loop.set_default_executor(ThreadPoolExecutor(1))
    busy = loop.run_in_executor(None, done.wait)
    named = dataclasses.replace(plane.connection, server=plane.connection.server.replace("127.0.0.1", "localhost"))
    try:
        async with connect(named) as transport:
            assert b"gitVersion" in await transport.request("GET", "/version", retry=False)
    finally:
        done.set()
        await busy
