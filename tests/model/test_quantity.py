from decimal import Decimal

import pytest

import windvane as wv


@pytest.mark.parametrize(
    ("text", "value"),
    [("2", 2), ("250m", "0.25"), ("1.5Gi", 3 << 29), ("1k", 1000), ("1e3", 1000), ("1E", 10**18), ("-.5", "-0.5")],
)
def test_a_quantity_is_read_exactly(text, value):
    assert wv.parse_quantity(text) == Decimal(value)


@pytest.mark.parametrize("text", ["", "m", "1K", "1 ", "NaN", "1e99999", "1mi"])
def test_anything_else_is_refused(text):
    with pytest.raises(wv.Error, match="is not a quantity"):
        wv.parse_quantity(text)
