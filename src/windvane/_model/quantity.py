"""Kubernetes' notation for amounts of a resource."""

import re
from decimal import Decimal
from typing import Annotated

from windvane._base.errors import Error

QUANTITY = "quantity"
# Text in a model. In a document it may also be a number, which is read as its text.
Quantity = Annotated[str, QUANTITY]

_QUANTITY = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:([KMGTPE])i|([numkMGTPE])|([eE][+-]?[0-9]{1,3}))?")
_POWERS = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}


def parse_quantity(text: str | float) -> Decimal:
    """The number that a quantity such as `250m`, `2Gi` or `1e3` stands for. Raises `Error` if it is not one."""
    found = _QUANTITY.fullmatch(str(text))
    if found is None:
        raise Error("the value is not a quantity, such as 2, 250m or 1Gi")
    number, binary, decimal, exponent = found.groups()
    if binary:
        return Decimal(number) * (1 << 10 * ("KMGTPE".index(binary) + 1))
    return Decimal(number + (f"e{_POWERS[decimal]}" if decimal else exponent or ""))
