"""Each Event is either sent or reported as dropped."""

import windvane as wv
from tests.runtime.support import config, run, warnings
from windvane import testing
from windvane._manager import events as sending
from windvane.kinds.core_v1 import Event


def recording(record):
    def setup(mgr):
        events = mgr.events()

        @mgr.controller(wv.Keys.of("once"))
        async def announce(_):
            record(events)

    return setup


def said(caplog):
    return [each.getMessage() for each in warnings(caplog) if each.name == "windvane.events"]


async def test_events_beyond_the_queue_are_counted_in_the_log(plane, ns, caplog, monkeypatch):
    monkeypatch.setattr(sending, "_PENDING", 10)
    setup = recording(lambda events: [events.warning(config(ns, f"c{n}"), "Odd", "it is odd") for n in range(25)])
    async with run(plane, setup) as running:
        await running.settle()
    assert len(await plane.api(Event, ns).list()) == 10
    assert said(caplog) == [
        f"dropped the Event Odd about {ns}/c10: 10 others are waiting to be sent",
        "Events dropped in the last minute: 15",
    ]


async def test_refused_events_are_counted_in_the_log(plane, ns, caplog):
    setup = recording(lambda events: [events.warning(config(ns, name), "Odd", "it is odd") for name in "abc"])
    async with plane.relay() as relay:
        relay.refuse(403, path="/events")
        async with run(plane, setup, via=relay) as running:
            await running.settle()
    first, count = said(caplog)
    assert first.startswith(f"dropped the Event Odd about {ns}/a: ")
    assert count == "Events dropped in the last minute: 3"


async def test_events_that_a_stop_leaves_unsent_are_counted_in_the_log(plane, ns, caplog):
    setup = recording(lambda events: [events.warning(config(ns, name), "Odd", "it is odd") for name in "abc"])
    async with plane.relay() as relay:
        relay.hold(path="/events")
        async with run(plane, setup, via=relay):
            await testing.until(lambda: any(each.path.endswith("/events") for each in relay.requests))
    assert said(caplog) == [
        f"dropped the Event Odd about {ns}/a: the operator is stopping",
        "Events dropped in the last minute: 3",
    ]


async def repeat_past_the_prompt_ones(ns, running, made):
    await running.settle()
    for _ in range(5):
        made[0].warning(config(ns, "a"), "Odd", "it is odd")


def keeping(made, ns):
    def record(events):
        made.append(events)
        for _ in range(10):
            events.warning(config(ns, "a"), "Odd", "it is odd")

    return recording(record)


async def test_repeats_that_were_held_back_are_sent_at_a_stop(plane, ns):
    made = []
    async with run(plane, keeping(made, ns)) as running:
        await repeat_past_the_prompt_ones(ns, running, made)
        await running.settle()
        assert [each.count for each in await plane.api(Event, ns).list()] == [10]
    assert [each.count for each in await plane.api(Event, ns).list()] == [15]


async def test_repeats_that_were_held_back_are_sent_although_no_more_follow(plane, ns, monkeypatch):
    async def counted():
        return [each.count for each in await plane.api(Event, ns).list()] == [15]

    made = []
    monkeypatch.setattr(sending, "_REPEAT_EVERY", 0.5)
    async with run(plane, keeping(made, ns)) as running:
        await repeat_past_the_prompt_ones(ns, running, made)
        await testing.until(counted)


async def test_an_event_of_a_manager_that_has_stopped_is_reported(plane, ns, caplog):
    made = []
    async with run(plane, lambda mgr: made.append(mgr.events())):
        pass
    made[0].normal(config(ns, "a"), "Late", "it is late")
    assert said(caplog) == [f"dropped the Event Late about {ns}/a: its manager has stopped"]
