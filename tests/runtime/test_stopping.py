"""A stop may come at any moment of a start."""

import asyncio
import itertools

import pytest

import windvane as wv
from windvane._manager.operator import declare
from windvane.kinds.coordination_v1 import Lease
from windvane.kinds.core_v1 import ConfigMap


def operator(ns, connection, shards, resources, working):
    """It uses each part that has tasks of its own. `resources` holds what its startups have opened and not closed."""

    def hold(mgr, name):
        @mgr.startup
        async def opened():
            resources.add(name)
            yield
            resources.remove(name)

    def child(mgr):
        hold(mgr, "child")
        cache = mgr.cache(ConfigMap, namespace=ns)

        @mgr.controller(wv.Keys.of("a"))
        async def read(_):
            await cache.list()
            working.set()

    def setup(mgr):
        mgr.elect("lock", namespace=ns, shards=shards)
        mgr.cache(ConfigMap, namespace=ns)
        mgr.events(namespace=ns)
        mgr.serve("127.0.0.1:0", {})
        hold(mgr, "root")

        @mgr.task()
        async def mount():
            await mgr.mount("child", child, cluster=connection)

    return declare(wv.Operator("subject", setup), [], {}, connection=connection).process()


async def progress(moves, working):
    """Returns after so many turns of the loop. Turns in which every task goes on waiting count for two at most."""
    tasks, quiet = set(), 0
    while moves and not working.is_set():
        await asyncio.sleep(0)
        before, tasks = tasks, {(task, task._fut_waiter) for task in asyncio.all_tasks()}
        quiet = quiet + 1 if tasks == before else 0
        moves -= quiet < 3


@pytest.mark.parametrize("shards", [0, 2])
@pytest.mark.parametrize("how", ["stop", "cancel"])
async def test_a_stop_at_any_step_of_the_start_leaves_nothing_behind(plane, how, shards):
    for moves in itertools.count(1):
        ns, resources, working = await plane.namespace(), set(), asyncio.Event()
        process = operator(ns, plane.connection, shards, resources, working)
        before = asyncio.all_tasks()
        running = asyncio.create_task(process.run())
        await progress(moves, working)
        finished = working.is_set()
        # A claim that is still on its way can land after the release, and then expires.
        now = process.statistics()
        won = {each.name for each in (now.election, *(now.shards.leases if shards else ())) if each.leader}
        if how == "stop":
            process.shutdown.stop("test")
            await running
        else:
            running.cancel()
            await asyncio.wait([running])
            assert running.cancelled()
        left = {task.get_name() for task in asyncio.all_tasks() - before}
        held = {each.key.name for each in await plane.api(Lease, ns).list() if each.spec.holder_identity}
        assert (left, resources, held & won) == (set(), set(), set()), f"after {moves} moves"
        if finished:
            break
    assert "lock" in won
