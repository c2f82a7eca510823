"""Work that the runtime spares itself, without any change in what a reconciler sees."""

import asyncio

import windvane as wv
from tests.runtime.support import Widget, WidgetStatus, config, run, widget
from tests.support.connecting import connect
from windvane import testing
from windvane.kinds.core_v1 import ConfigMap


async def test_an_echo_that_a_run_was_waiting_for_causes_no_further_run(plane, relay, ns):
    seen = []

    def setup(mgr):
        widgets, children = mgr.cache(Widget, "status", namespace=ns), mgr.cache(ConfigMap, "create", namespace=ns)

        @mgr.reconciler(widgets)
        async def ensure(parent):
            seen.append(parent.status)
            if await children.get("child") is None:
                lags.append(relay.hold(watch=True, path="/widgets"))
                await children.create(config(ns, "child"), owner=parent)
                await widgets.set_status(parent, WidgetStatus(seen=1))

    lags = []
    async with run(plane, setup, via=relay, timeouts=wv.Timeouts(own_write=120)) as running:
        await running.settle()
        await plane.api(Widget).create(widget(ns, "parent"))

        def waiting_for_its_status():
            metrics = running.metrics()
            return metrics["controller_runtime_reconcile_total"] == metrics["controller_runtime_active_workers"] == 1

        await testing.until(waiting_for_its_status)
        lags[0].clear()
        await running.settle()
    assert seen == [None, WidgetStatus(seen=1)]


async def test_an_earlier_requests_deadline_does_not_end_a_later_one_on_its_connection(relay):
    async with connect(relay.connection) as transport:
        await transport.request("GET", "/api")
        while True:
            try:
                await transport.request("GET", "/api", timeout=1, retry=False)
                break
            except wv.ApiError:  # a busy machine
                continue
        with relay.hold():
            later = asyncio.create_task(transport.request("GET", "/api", timeout=120, retry=False))
            await asyncio.wait([later], timeout=1.2)
        assert await later
