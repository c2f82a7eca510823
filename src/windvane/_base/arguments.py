"""Checks of arguments, for scripts and notebooks that no type checker reads."""

from windvane._base.errors import Error


def check_seconds(name: str, value: object) -> None:
    if not isinstance(value, int | float) or value != value:
        raise Error(f"{name} is a number of seconds, not {value!r}")
