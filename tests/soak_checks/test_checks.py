"""The soak's verdicts, on histories whose right verdict is known."""

import json

import pytest

from soak import checks
from soak.jobs import BEGAN, FINALIZER
from windvane.testing import Request


def request(time, method, path, body=None, status=200):
    return Request(method=method, path=path, query={}, headers={}, body=json.dumps(body), time=time, status=status)


def renewal(time, holder="me", status=200):
    return request(time, "PUT", "/leases/soak", {"spec": {"holderIdentity": holder}}, status)


def create(time, began=0, status=201):
    body = {"metadata": {"annotations": {BEGAN: str(began)}}, "data": {"part": "a-part-1"}}
    return request(time, "POST", "/configmaps", body, status)


@pytest.mark.parametrize(
    ("history", "pauses", "late", "breaches"),
    [
        ([create(12.9, began=12.8)], [], 0, 0),
        ([create(13.1, began=12.9)], [], 1, 0),
        ([create(13.2, began=13.1)], [], 0, 1),
        ([renewal(12, status=409), create(13.2, began=13.1)], [], 0, 1),
        ([renewal(19), create(20, began=18)], [], 0, 0),
        ([renewal(11, holder=""), create(11.2, began=11.1)], [], 0, 1),
        ([create(13.1, began=12, status=429), create(14.1, began=12)], [], 1, 1),
        ([create(20.1, began=11)], [(11, 20)], 1, 0),
        ([create(20.1, began=20)], [(11, 20)], 0, 1),
        ([request(16, "DELETE", "/configmaps/a")], [], 0, 1),
        ([request(20.1, "DELETE", "/configmaps/a")], [(11, 20)], 1, 0),
        ([request(20.1, "DELETE", "/configmaps/a")], [(16, 20)], 0, 1),
        ([request(20.1, "DELETE", "/configmaps/a")] * 10, [(11, 20)], 8, 2),
    ],
)
def test_only_a_write_that_may_have_passed_the_fence_in_time_is_excused(history, pauses, late, breaches):
    found = checks.fencing([renewal(10), *history], pauses)
    assert (len(found.late), len(found.breaches)) == (late, breaches)


@pytest.mark.parametrize(
    ("history", "fails"),
    [
        ([renewal(10.2, "other")], True),
        ([renewal(10.2, "other", 409)], False),
        ([renewal(15.1, "other")], False),
        ([renewal(15.1, "other"), renewal(12)], True),
        ([renewal(11, ""), renewal(11.1, "other")], False),
        ([renewal(11, "", 503), renewal(11.1, "other")], True),
    ],
)
def test_the_lease_passes_on_only_once_released_or_expired(history, fails):
    assert bool(checks.one_leader([renewal(10), *history]).failures) == fails


@pytest.mark.parametrize(
    ("exits", "fails"), [([-9, 0], False), ([-15], False), ([0, 0], True), ([-9, -9], True), ([1], True), ([2], True)]
)
def test_each_exit_needs_a_cause(exits, fails):
    assert bool(checks.conduct("a", "", exits, kills=1, stops=1)) == fails


@pytest.mark.parametrize(("first", "fails"), [(201, True), (None, False)])
def test_a_twin_counts_even_after_its_deletion_unless_a_create_was_left_in_flight(first, fails):
    history = [create(1, status=first), create(2), request(3, "DELETE", "/configmaps/a-part-1-bbbbb")]
    assert bool(checks.created_once(history, ["a-part-1-ccccc"], []).failures) == fails


def test_anything_missing_stale_or_left_over_is_a_difference():
    def child(role, data, **meta):
        return {"metadata": {"labels": {"role": role}, "ownerReferences": [{"uid": "u"}], **meta}, "data": data}

    job = {
        "metadata": {"name": "j", "uid": "u", "generation": 2, "finalizers": [FINALIZER]},
        "spec": {"source": "s", "parts": ["p"]},
        "status": {"observedGeneration": 2, "conditions": [{"type": "Ready", "status": "True"}]},
    }
    part = child("part", {"part": "p"}, name="p-x", generateName="p-")
    summary = child("summary", {"value": "none", "parts": "p"}, name="j")
    assert checks.differences([job], [part, summary]) == []
    for maps in ([part], [part, part, summary], [part, summary, child("source", {"value": "1"}, name="s")]):
        assert checks.differences([job], maps)
    assert checks.differences([], [part])
    assert checks.differences([job | {"status": job["status"] | {"observedGeneration": 1}}], [part, summary])


def test_memory_is_judged_by_its_floor():
    def weights(blocks):
        return [checks.Weight(blocks(step), 40 << 20, 30, step) for step in range(40)]

    assert not checks.flat_memory(weights(lambda step: 150_000 + step % 3 * step * 1000)).failures
    assert checks.flat_memory(weights(lambda step: 150_000 + step * 200)).failures
