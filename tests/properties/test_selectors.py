"""Our selectors agree with the real server's, and give a value or a clear error on any text."""

import asyncio
from contextlib import suppress
from itertools import product
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import windvane as wv
from windvane._model import selectors
from windvane.kinds.meta_v1 import LabelSelector, LabelSelectorRequirement

quick = settings(derandomize=True, deadline=None, max_examples=300)

keys = st.sampled_from(["a", "x.io/b", "absent", "in", "-bad", "A/b"])
words = st.sampled_from(["", "x", "1", "02", "10", "in", "bad!", "x" * 64])
gaps = st.sampled_from(["", " "])
terms = st.one_of(
    st.tuples(st.sampled_from(["", "!"]), gaps, keys),
    st.tuples(keys, gaps, st.sampled_from(["=", "==", "!=", "<", ">"]), gaps, words),
    st.tuples(keys, st.sampled_from([" in (", " notin("]), st.lists(words, max_size=3).map(",".join), st.just(")")),
).map("".join)
noise = st.lists(st.sampled_from(["a", "x", "1", ",", "=", "!", "(", ")", " ", " in ", ">"]), max_size=6).map("".join)
label_texts = st.lists(terms, max_size=3).map(",".join) | noise

field_terms = st.tuples(
    st.sampled_from(["metadata.name", "type"]),
    st.sampled_from(["=", "==", "!="]),
    st.sampled_from(["", "o0", "o1", "Opaque", r"a\,b\=c", "a=b", "\\"]),
).map("".join)


@pytest.fixture(scope="module")
def server(plane):
    """The labelled objects, and a function that asks the server which of them a selector picks."""

    async def fill():
        path = f"/api/v1/namespaces/{await plane.namespace()}/secrets"
        stored = []
        for index, pair in enumerate(product([None, "", "x", "2", "10"], [None, "x", "1"])):
            labels = {key: value for key, value in zip(("a", "x.io/b"), pair, strict=True) if value is not None}
            body = {"metadata": {"name": f"o{index}", "labels": labels}, "type": "a,b=c" if index % 2 else "Opaque"}
            stored.append(await plane.request("POST", path, body))
        return path, stored

    path, stored = asyncio.run(fill())

    def ask(parameter, text):
        try:
            answer = asyncio.run(plane.request("GET", f"{path}?{parameter}={quote(text)}"))
        except wv.ApiError:
            return None
        return {each["metadata"]["name"] for each in answer["items"]}

    return stored, ask


@quick
@given(text=label_texts)
def test_label_selectors_pick_what_the_server_picks(server, text):
    stored, ask = server
    try:
        parsed = selectors.parse_labels(text)
    except wv.Error:
        assert ask("labelSelector", text) is None
        return
    ours = {
        each["metadata"]["name"] for each in stored if selectors.matches(parsed, each["metadata"].get("labels", {}))
    }
    assert ours == ask("labelSelector", text) == ask("labelSelector", selectors.format_labels(parsed))


@settings(quick, max_examples=100)
@given(text=st.lists(field_terms, max_size=2).map(",".join))
def test_field_selectors_are_printed_as_the_server_reads_them(server, text):
    _, ask = server
    try:
        parsed = selectors.parse_fields(text)
    except wv.Error:
        assert ask("fieldSelector", text) is None
        return
    assert ask("fieldSelector", text) == ask("fieldSelector", selectors.format_fields(parsed))


@quick
@given(st.text())
def test_any_text_gives_terms_that_print_back_or_a_clear_error(text):
    for parse, show in (
        (selectors.parse_labels, selectors.format_labels),
        (selectors.parse_fields, selectors.format_fields),
    ):
        with suppress(wv.Error):
            printed = show(parse(text))
            assert show(parse(printed)) == printed


@pytest.mark.parametrize(
    ("operator", "values"), [("In", ()), ("Exists", ("x",)), ("Near", ("x",)), ("In", ("no good",))]
)
def test_a_malformed_stored_selector_raises_whatever_the_labels(operator, values):
    requirement = LabelSelectorRequirement(key="k", operator=operator, values=values)
    with pytest.raises(wv.Error, match="label selector"):
        LabelSelector(match_labels={"unmet": "x"}, match_expressions=(requirement,)).matches({})
