import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from windvane._base.errors import Error
from windvane._base.yaml import MAX_DEPTH, MAX_SIZE, load_yaml

QUICK = settings(max_examples=200, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)

SCALARS = {
    "y": True,
    "Off": False,
    "'yes'": "yes",
    "~": None,
    "": None,
    "0644": 420,
    "0o17": 15,
    "0x1F": 31,
    "-1_000": -1000,
    "089": 89,
    "1e3": 1000,
    "1.50": 1.5,
    "12:30": "12:30",
    "1.2.3": "1.2.3",
    "2024-01-01": "2024-01-01",
    "2024-01-01T00:00:00Z": "2024-01-01T00:00:00Z",
    "=": "=",
    "!!str 7": "7",
    "!!binary aGk=": "hi",
    "|-\n  7": "7",
}


def test_scalars_have_the_values_that_kubernetes_gives_them():
    read = {text: load_yaml(f"a: {text}".encode(), "f")[0]["a"] for text in SCALARS}
    assert json.dumps(read) == json.dumps(SCALARS)


def test_documents_keys_and_merges():
    text = b"a: &a {x: 1, z: 1}\nb: {<<: [*a, {x: 2, w: 2}], z: 3}\n80: p\non: q\n---\n---\n- 1\n"
    first = {"a": {"x": 1, "z": 1}, "b": {"x": 1, "w": 2, "z": 3}, "80": "p", "true": "q"}
    assert load_yaml(text, "f") == [first, None, [1]]


def test_an_alias_is_a_copy():
    [document] = load_yaml(b"a: &a [1]\nb: *a", "f")
    document["a"].append(2)
    assert document["b"] == [1]


def test_json_may_have_tabs_and_surrogate_pairs():
    assert load_yaml(b'{\n\t"a": "\\ud83d\\ude00\\/"\n}', "f") == [{"a": "\U0001f600/"}]


def test_json_keeps_what_yaml_would_refuse_or_fold():
    value = {"k" * 2000: "a\x85b\u2028c\x7f"}
    assert load_yaml(json.dumps(value, ensure_ascii=False).encode(), "f") == [value]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["a: é\r\n", '{"a": "é"}\r\n'])
def test_a_byte_order_mark_gives_the_encoding(text, encoding):
    assert load_yaml(f"\ufeff{text}".encode(encoding), "f") == [{"a": "é"}]


MULTIPLYING = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        pytest.param(b"a: 1\ntoken: hunter2: x", "line 2, column 15 is not valid YAML", id="syntax"),
        pytest.param(b"a:\n\ttoken: hunter2", "line 2.*a tab", id="tab"),
        pytest.param(b"token: *hunter2", "line 1 has an alias", id="unknown alias"),
        pytest.param(b"a: &hunter2 [*hunter2]", "line 1 has an alias", id="cycle"),
        pytest.param(b"a: 1\nb: hunter2\xe9", "line 2 is not UTF-8", id="latin-1"),
        pytest.param(b"a: hunter2\0", "control character", id="binary"),
        pytest.param(b"[" * 100_000, "nest(ed|ing) de", id="deep"),
        pytest.param(b"[" * (MAX_DEPTH + 1) + b"]" * (MAX_DEPTH + 1), "nested deeper", id="deep json"),
        pytest.param(MULTIPLYING.encode(), "aliases expand", id="aliases"),
        pytest.param(b"#" * (MAX_SIZE + 1), "larger than the limit", id="large"),
    ],
)
def test_a_refusal_names_the_cause_and_quotes_nothing(data, message):
    with pytest.raises(Error, match=f"^the file: .*{message}") as caught:
        load_yaml(data, "the file")
    assert "hunter2" not in str(caught.value)


PIECES = [
    "a",
    "1",
    ": ",
    "- ",
    "\n",
    "  ",
    "[",
    "]",
    "{",
    "}",
    ",",
    "&a ",
    "*a",
    "<<",
    "? ",
    "!!int ",
    '"',
    "\\ud800",
    "|",
]


@QUICK
@given(st.binary(max_size=30) | st.lists(st.sampled_from(PIECES), max_size=15).map(lambda p: "".join(p).encode()))
def test_any_input_gives_json_values_or_one_line(data):
    try:
        documents = load_yaml(data, "f")
    except Error as error:
        assert str(error).startswith("f: ") and "\n" not in str(error)
    else:
        assert json.loads(json.dumps(documents, allow_nan=False, ensure_ascii=False).encode()) == documents
