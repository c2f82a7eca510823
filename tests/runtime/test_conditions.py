"""Conditions of any shape, and failures that are recorded in them. No server is needed."""

from datetime import UTC, datetime

import pytest

import windvane as wv
from windvane.kinds.core_v1 import PodCondition

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)
HELD = (PodCondition(type="A", status="True", last_transition_time=LONG_AGO), PodCondition(type="B", status="False"))


class Timeless(wv.Model):
    type: str
    status: str


def test_a_condition_is_found_by_its_type():
    assert [wv.find_condition(HELD, name) for name in "BC"] == [HELD[1], None]


def test_a_new_message_keeps_the_transition_time():
    new = PodCondition(type="A", status="True", message="still")
    assert wv.set_condition(HELD, new) == (wv.replace(new, last_transition_time=LONG_AGO), HELD[1])


def test_a_new_status_moves_the_transition_time():
    assert wv.set_condition(HELD, PodCondition(type="A", status="False"))[0].last_transition_time > LONG_AGO


def test_a_condition_with_no_time_is_added_as_it_is():
    first, second = Timeless(type="A", status="True"), Timeless(type="B", status="True")
    assert wv.set_condition([first], second) == (first, second)


async def failing(error, refusal=None):
    """What leaves the block, and what was recorded."""
    recorded = []

    async def record(seen, message):
        recorded.append((seen, message))
        if refusal is not None:
            raise refusal

    with pytest.raises((type(error), type(refusal or error))) as raised:
        async with wv.on_failure(record):
            raise error
    return raised.value, recorded


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (wv.Error("two\nlines"), "two lines"),
        (wv.Terminal("x" * 2000), "x" * 1024),
        (KeyError("hunter2"), "KeyError: see the operator's log"),
    ],
    ids=["one line", "short", "no secret"],
)
async def test_a_failure_is_recorded_in_safe_words_before_it_goes_on(error, message):
    assert await failing(error) == (error, [(error, message)])


@pytest.mark.parametrize("error", [wv.Conflict("stale"), wv.Waiting("Starting", "soon")])
async def test_what_is_no_failure_is_not_recorded(error):
    assert await failing(error) == (error, [])


async def test_a_status_that_cannot_be_written_does_not_hide_the_cause():
    error = wv.Error("the cause")
    assert (await failing(error, wv.ApiError("down")))[0] is error


async def test_a_terminal_failure_is_retried_until_it_is_recorded():
    refusal = wv.ApiError("down")
    assert (await failing(wv.Terminal("the cause"), refusal))[0] is refusal


async def test_a_terminal_failure_of_an_object_that_has_gone_stays_terminal():
    error = wv.Terminal("the cause")
    assert (await failing(error, wv.NotFound("gone")))[0] is error


def test_back_off_doubles_up_to_its_cap():
    for failures, longest in [(1, 1), (3, 4), (10_000, 30)]:
        assert longest * 0.8 <= wv.backoff(failures, 1, 30) <= longest
