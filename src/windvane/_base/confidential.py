"""The base of private records that may hold a credential."""

from msgspec import Struct


class Confidential(Struct, frozen=True):
    """Its `repr` shows no field."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"
