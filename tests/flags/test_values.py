from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from windvane._flags.values import format_duration, parse_bool, parse_duration, parse_float, parse_int, quote

quick = settings(derandomize=True, deadline=None, database=None, max_examples=200)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *{"5m": 300, "2m30s": 150, "1.5h": 5400, "0m0.5s": 0.5, "700ms": 0.7, "+1s": 1, "0": 0, "0s": 0}.items(),
        *{".5s": 0.5, "1.s": 1, "30s2m": 150, "1s1s": 2, "+0": 0, "-0": 0, "-0s": 0, "3000ns": 3e-6}.items(),
        *{"7us": 7e-6, "7\u00b5s": 7e-6, "7\u03bcs": 7e-6, "2562047h": 2562047 * 3600, "0" * 5000 + "1s": 1}.items(),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_go_durations_are_read(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    "text",
    [
        *("600", "5min", "1d", "5M", "1e3s", "1 m", ".s", "", "+", "s", "00", "0.0", "1m30", "1..5s", " 1s", "1s\n"),
        *("-1s", "-1ns", "1m-1s", "++1s", "\u0661s", "2562048h", "9223372036854775808ns", "9" * 5000 + "s"),
    ],
    ids=lambda text: text[:24],
)
def test_other_durations_are_refused(text):
    with pytest.raises(ValueError, match=r"expected a duration|negative|292 years"):
        parse_duration(text)


def test_a_positive_duration_never_rounds_to_zero():
    assert parse_duration("1ns") == timedelta(microseconds=1)


@quick
@given(st.timedeltas(timedelta(), timedelta(days=365 * 292)))
def test_a_formatted_duration_reads_back(duration):
    assert parse_duration(format_duration(duration)) == duration


@quick
@given(st.lists(st.tuples(st.integers(0, 9999), st.sampled_from([("h", 3600), ("m", 60), ("s", 1)])), min_size=1))
def test_the_terms_of_a_duration_add_up(terms):
    text = "".join(f"{number}{unit}" for number, (unit, _) in terms)
    assert parse_duration(text).total_seconds() == sum(number * seconds for number, (_, seconds) in terms)


@pytest.mark.parametrize(
    ("parser", "kind"), [(parse_bool, bool), (parse_int, int), (parse_float, float), (parse_duration, timedelta)]
)
@quick
@given(text=st.text() | st.text("0123456789.+-_xehmsnu"))
def test_any_text_gives_a_value_or_a_reason(parser, kind, text):
    try:
        assert isinstance(parser(text), kind)
    except ValueError as error:
        assert str(error).startswith(("expected", "must", "does not fit", "is too large"))


def test_booleans_are_go_s():
    assert all(parse_bool(text) for text in ("1", "t", "T", "true", "TRUE", "True"))
    assert not any(parse_bool(text) for text in ("0", "f", "F", "false", "FALSE", "False"))
    for text in ("yes", "on", "tRuE", "2"):
        with pytest.raises(ValueError, match="true or false"):
            parse_bool(text)


def test_numbers_are_go_s():
    assert [parse_int(text) for text in ("0", "-1", "+7", "0x10", "010", "0b11", "1_000")] == [0, -1, 7, 16, 8, 3, 1000]
    assert [parse_float(text) for text in ("1", ".5", "-2.", "1e3")] == [1, 0.5, -2, 1000]
    for parser, texts in (
        (parse_int, ("1.0", " 1", "08", "\u0661", str(2**63), "1__0")),
        (parse_float, ("nan", "inf", "1e999", "1,5")),
    ):
        for text in texts:
            with pytest.raises(ValueError, match=r"number|64 bits|too large"):
                parser(text)


def test_a_quoted_value_is_one_short_line_without_a_password():
    assert quote("a\nb\x1b\udcff") == r'"a\nb\x1b\udcff"'
    assert quote("https://me:p@ss@etcd:2379,http://b") == '"https://***@etcd:2379,http://b"'
    assert len(quote("x" * 10_000)) < 310
