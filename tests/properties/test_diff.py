"""A diff, applied, gives the target."""

from hypothesis import given, settings
from hypothesis import strategies as st

from windvane._model import codec, diff

quick = settings(derandomize=True, deadline=None, max_examples=200)

names = st.sampled_from(["a", "b", "c", "name"])
scalars = st.booleans() | st.integers(0, 2) | st.sampled_from(["", "x", "y"])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner), max_leaves=12)
documents = st.dictionaries(names, values)


@quick
@given(documents, documents)
def test_a_merge_patch_gives_the_target_and_is_empty_only_for_equals(old, new):
    patch = diff.merge_patch(old, new)
    assert diff.same(diff.merged(old, patch), new)
    assert (not patch) == diff.same(old, new) == (not list(diff.changed_paths(old, new)))


@quick
@given(documents, documents, st.integers(0, 3))
def test_changed_paths_are_the_same_whether_or_not_equal_members_are_decoded(old, new, levels):
    found = diff.changed_in_json(codec.encode(old), codec.encode(new), levels=levels)
    assert list(found) == list(diff.changed_paths(old, new))
