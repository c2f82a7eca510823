"""The public names, signatures and flags are a promise: later releases may add to them, and do nothing else."""

import inspect
from typing import is_typeddict

import pytest

import windvane as wv
from scripts import public_api
from windvane import pki, testing


@pytest.fixture(scope="module")
def offered():
    return public_api.promises()


def test_everything_that_was_promised_is_still_offered(offered):
    assert sorted(set(public_api.PROMISED.read_text().splitlines()) - offered) == []


def test_all_that_is_offered_is_recorded_and_documented(offered):
    cure = "run `python scripts/public_api.py`"
    assert sorted(offered - set(public_api.PROMISED.read_text().splitlines())) == [], cure
    assert [page.name for page, text in public_api.reference().items() if page.read_text() != text] == [], cure


@pytest.mark.parametrize("module", [wv, pki, testing])
def test_only_models_and_errors_are_meant_for_subclassing(module):
    classes = [each for name in module.__all__ if inspect.isclass(each := getattr(module, name))]
    unsealed = {
        each for each in classes if not issubclass(each, wv.Model | Exception) and not vars(each).get("__final__")
    }
    assert {each for each in unsealed if not is_typeddict(each)} <= {wv.Api}  # which Cache extends
