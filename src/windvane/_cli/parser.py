"""The command line of a sub-command. An operator's own flags are read by `_flags`."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from windvane._base.errors import Error, Misuse
from windvane._flags.common import Common
from windvane._flags.option import Option, dashed, options_of
from windvane._flags.parse import Help
from windvane._flags.values import printable


class Parser(argparse.ArgumentParser):
    """Raises `Help`, or `Misuse` with one line and this exit `status`, where argparse would print and exit."""

    def __init__(self, command: str, usage: str, about: str, more: str = "", *, status: int = 2) -> None:
        raw = argparse.RawDescriptionHelpFormatter
        super().__init__(f"windvane {command}", f"%(prog)s {usage}", about, more, [], raw, allow_abbrev=False)
        self._status = status

    def refuse_misplaced(self, flags: Sequence[str], declared: Iterable[Option]) -> None:
        """Raises `Error` if the operator's `flags` hold an option of the command's, unless it is `declared` too."""
        theirs = {dashed(name) for option in (*declared, *options_of(Common)) for name in option.names}
        ours = self._option_string_actions.keys() - theirs - {"-h", "--help"}
        for flag in flags:
            if (name := flag.partition("=")[0]) in ours:
                raise Error(f"{name} goes before the operator")

    def print_help(self, file: Any = None) -> NoReturn:
        raise Help("U" + self.format_help().rstrip()[1:])

    def error(self, message: str) -> NoReturn:
        raise Misuse(f"{printable(message)}: see `{self.prog} --help`", self._status)
