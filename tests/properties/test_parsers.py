"""Any event, any nesting and any quantity gives a value or a clear error."""

import json
import sys
from contextlib import suppress
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import windvane as wv
from windvane._base import nesting
from windvane._client.scope import Scope
from windvane._client.watch import read_event
from windvane._model.hints import is_a
from windvane.kinds.apiextensions_v1 import CustomResourceDefinition
from windvane.kinds.core_v1 import ConfigMap, Pod

QUICK = settings(max_examples=100, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)

texts = st.text('"\\[]{}a', max_size=6)
values = st.recursive(
    st.none() | st.integers(-1, 600) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["code", "message", "details"]), inner),
    max_leaves=6,
)
events = st.fixed_dictionaries({"type": st.sampled_from(["ADDED", "ERROR", 1]), "object": values}).map(json.dumps)


@QUICK
@given(events.map(str.encode), st.integers(0, 80), st.just(b"") | st.binary(max_size=3) | st.just(b"[" * 5000))
def test_any_line_gives_an_event_or_an_error_of_one_line(line, at, damage):
    try:
        event = read_event(line[:at] + damage + line[at:], Scope(ConfigMap.KIND))
    except wv.ApiError as error:
        assert str(error).isprintable()
    else:
        assert event.type != "ERROR"


@QUICK
@given(texts, st.sampled_from([1, 199, 200, 201, 208, 209, 5000]), st.booleans())
def test_depth_counts_no_bracket_in_a_string_and_a_cut_spares_the_neighbours(text, depth, keyed):
    quoted = json.dumps(text)
    opening, closing = (f"{{{quoted}:", "}") if keyed else (f"[{quoted},", "]")
    data = f"[{json.dumps(text * 100)},{opening * (depth - 1)}0{closing * (depth - 1)},{quoted}]".encode()
    cut = nesting._cut(data)
    assert nesting.too_deep(data) == nesting.too_deep(cut) == (depth > 200)
    assert json.loads(cut)[::2] == [text * 100, text]
    assert cut == data or depth > 200


class Tree(wv.Model):
    children: "tuple[Tree, ...]" = ()


class Flat(wv.Model):
    NOTE: ClassVar[Any] = None
    mode: Literal["a", "b"] | None = None
    size: Annotated[int, wv.Schema(minimum=0)] = 0


class Open(Flat):
    rest: dict | None = None


@pytest.mark.parametrize(
    ("model", "measured"), [(Pod, False), (Flat, False), (Open, True), (Tree, True), (CustomResourceDefinition, True)]
)
def test_only_a_model_that_can_hold_any_depth_is_measured(model, measured):
    assert nesting.unbounded(model) == measured


def test_no_core_model_can_hold_any_depth(monkeypatch):
    models = [each for each in vars(sys.modules[nesting._BOUNDED]).values() if is_a(each, wv.Model)]
    monkeypatch.setattr(nesting, "_BOUNDED", "")
    assert Pod in models and not any(map(nesting.unbounded.__wrapped__, models))


@QUICK
@given(st.text("0123456789.+-eEKMGiunmk ", max_size=10) | st.text(max_size=5))
def test_any_text_gives_a_finite_quantity_or_a_clear_error(text):
    with suppress(wv.Error):
        assert wv.parse_quantity(text).is_finite()


@QUICK
@given(st.integers(-(10**6), 10**6), st.integers(1, 6))
def test_each_suffix_of_a_quantity_is_its_power(number, step):
    assert wv.parse_quantity(f"{number}{'KMGTPE'[step - 1]}i") == number * 1024**step
    assert wv.parse_quantity(f"{number}{'kMGTPE'[step - 1]}") == wv.parse_quantity(f"{number}e{3 * step}")
    assert wv.parse_quantity(f"{number}m") == Decimal(number) / 1000
