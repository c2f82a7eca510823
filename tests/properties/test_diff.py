"""A diff, applied, gives the target, and keeps whatever the model did not show."""

from hypothesis import given, settings
from hypothesis import strategies as st

from windvane._model import diff

quick = settings(derandomize=True, deadline=None, max_examples=200)

names = st.sampled_from(["a", "b", "c", "name"])
scalars = st.booleans() | st.integers(0, 2) | st.sampled_from(["", "x", "y"])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner), max_leaves=12)
documents = st.dictionaries(names, values)


def with_hidden(value):
    """`value` as a newer server would have it: every object has a field that the model lacks."""
    if isinstance(value, dict):
        return {key: with_hidden(item) for key, item in value.items()} | {"hidden": str(value.get("name"))}
    return [with_hidden(item) for item in value] if isinstance(value, list) else value


def view(value):
    if isinstance(value, dict):
        return {key: view(item) for key, item in value.items() if key != "hidden"}
    return [view(item) for item in value] if isinstance(value, list) else value


def assert_kept(result, old, new):
    """Each object that is on both sides still has its hidden field."""
    if isinstance(old, dict) and isinstance(new, dict):
        assert "hidden" in result
        for key in old.keys() & new.keys():
            assert_kept(result[key], old[key], new[key])


@quick
@given(documents, documents)
def test_a_merge_patch_gives_the_target_and_is_empty_only_for_equals(old, new):
    patch = diff.merge_patch(old, new)
    assert diff.same(diff.merged(old, patch), new)
    assert (not patch) == diff.same(old, new) == (not list(diff.changed_paths(old, new)))


@quick
@given(documents, documents)
def test_a_graft_gives_the_target_and_keeps_unknown_fields(old, new):
    raw = with_hidden(old)
    result = diff.merged(raw, diff.merge_patch(raw, diff.graft(raw, old, new)))
    assert diff.same(view(result), new)
    assert_kept(result, old, new)


@quick
@given(documents, documents)
def test_a_patch_that_replaces_no_records_needs_no_graft(old, new):
    patch, raw = diff.merge_patch(old, new), with_hidden(old)
    if not diff.replaces_records(old, patch):
        assert diff.same(diff.merged(raw, patch), diff.graft(raw, old, new))


records = st.lists(
    st.fixed_dictionaries({"name": st.sampled_from("pqrst"), "a": scalars}), unique_by=lambda r: r["name"]
)


@quick
@given(records, records)
def test_unknown_fields_follow_their_element_through_any_reordering(old, new):
    known = {each["name"] for each in old}
    for element in diff.graft(with_hidden(old), old, new):
        assert element.get("hidden") == (element["name"] if element["name"] in known else None)


def test_elements_that_were_trimmed_from_the_view_stay():
    raw = [{"name": "a", "x": 1}, {"name": "b", "x": 2}]
    assert diff.graft(raw, [{"name": "b"}], [{"name": "b", "y": 3}]) == [{"name": "b", "x": 2, "y": 3}, raw[0]]
