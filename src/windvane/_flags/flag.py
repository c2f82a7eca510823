"""The annotation that ties a field of an operator's options to the command line and the environment."""

import re
from collections.abc import Callable, Sequence
from typing import final

from windvane._base.errors import Error

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")


@final
class Flag:
    """Says where a field's value comes from: `limit: Annotated[int, Flag("page-limit", env="PAGE_LIMIT")] = 100`.

    A flag overrides a variable, which overrides the default. An empty value counts as unset. A field with no
    default is required. With neither `names` nor `env`, the flag is the field's name with dashes.

    `names` are aliases of one flag. Of several `env` variables the first that is set wins. A `secret` value is never
    quoted in a message. `parse` replaces the conversion that the field's type implies, and raises `ValueError` or
    `Error` to refuse a value. `metavar` stands for the value in `--help`. A `version` flag prints that text (for
    `True`, windvane's version) and exits before any configuration is read.
    """

    __slots__ = ("env", "help", "metavar", "names", "parse", "secret", "version")

    def __init__(
        self,
        *names: str,
        env: str | Sequence[str] = (),
        help: str = "",
        secret: bool = False,
        parse: Callable[[str], object] | None = None,
        metavar: str = "",
        version: str | bool = False,
    ) -> None:
        self.names = tuple(name.lstrip("-") for name in names)
        self.env = (env,) if isinstance(env, str) else tuple(env)
        self.help = help
        self.secret = secret
        self.parse = parse
        self.metavar = metavar
        self.version = version
        for name in self.names:
            if not _NAME.fullmatch(name):
                raise Error(f"{name!r} cannot name a flag: use letters, digits, '-', '_' and '.'")
