"""A cache and its readers, on the real server, under any sequence of writes, cuts and relists."""

import asyncio

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import windvane as wv
from tests.runtime.support import config, run
from windvane import testing
from windvane.kinds.core_v1 import ConfigMap

NAMES = "abc"
writes = st.tuples(
    st.sampled_from(["ours", "ours", "theirs"]),
    st.sampled_from(NAMES),
    st.sampled_from(["red", "blue", "outside", "delete"]),
)
faults = st.one_of(
    st.tuples(st.just("cut"), st.integers(0, 900), st.booleans()),
    st.tuples(st.just("expire"), st.booleans()),
    st.tuples(st.sampled_from(["disconnect", "lag"])),
)


@settings(
    derandomize=True,
    deadline=None,
    max_examples=15,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.too_slow],
)
@given(steps=st.lists(writes | writes | faults, min_size=10, max_size=25))
def test_reads_never_go_back_no_wake_up_is_missed_and_the_cache_ends_equal_to_the_server(plane, steps):
    asyncio.run(play(plane, steps))


async def play(plane, steps):
    ns = await plane.namespace()
    theirs, made, answers = plane.api(ConfigMap, ns), {}, {}

    def setup(mgr):
        cache = made["cache"] = mgr.cache(ConfigMap, "apply", "delete", namespace=ns, labels="color in (red,blue)")
        by_color = cache.index(lambda obj: [obj.metadata.labels["color"]])

        @mgr.controller(wv.Keys.of(*NAMES, "list", "index"))
        async def read(key):
            if key in NAMES:
                found = [obj] if (obj := await cache.get(key)) else []
            else:
                found = await (cache.list(labels="color=red") if key == "list" else by_color.get("blue"))
            await asyncio.sleep(0.002)  # so that changes also land between a read and the end of its run
            answers[key] = [(each.key.name, each.data) for each in found]

    async with plane.relay() as relay, run(plane, setup, via=relay, timeouts=wv.Timeouts(retry_cap=0.02)) as running:
        await running.settle()
        cache, floors = made["cache"], {}
        for number, (step, *details) in enumerate(steps):
            if step in ("ours", "theirs"):
                name, color = details
                await write(
                    cache.live if step == "ours" else theirs, ns, name, color, number, floors if step == "ours" else {}
                )
            elif step == "cut":
                relay.cut(details[0], clean=details[1], watch=True, times=1)
            elif step == "expire":
                relay.expire(event=details[0], watch=True, times=1)
            elif step == "lag":
                relay.delay(0.03, watch=True, times=1)
            else:
                relay.cut(0, watch=True, times=1)
            for name, (floor, exactly) in floors.items():
                obj = await cache.get(name)
                superseded = any(each[0] == "theirs" and each[1] == name for each in steps[floor : number + 1])
                assert obj is None or int(obj.data["step"]) >= floor
                assert superseded or (obj is not None) == exactly
        relay.clear()
        truth = await theirs.list(labels="color in (red,blue)")

        async def equal():
            return await cache.list() == truth

        await testing.until(equal)
        await running.settle()

    def expected(wanted):
        return [
            (each.key.name, each.data) for each in truth if wanted in (each.key.name, each.metadata.labels["color"])
        ]

    assert answers == {name: expected(name) for name in NAMES} | {"list": expected("red"), "index": expected("blue")}


async def write(api, ns, name, color, number, floors):
    """`floors` gets the step that later reads must reflect, and whether it left the object in the cache."""
    if color != "delete":
        await api.apply(config(ns, name, {"color": color}, step=str(number)), field_manager="test")
    elif not await api.delete(name):
        return
    floors[name] = (number, color in ("red", "blue"))
