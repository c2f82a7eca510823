"""What the user has chosen to try, to compare and to observe in an exploration."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from windvane._base.errors import Error
from windvane._model.diff import dotted
from windvane._rehearsal.states import Difference
from windvane._rehearsal.trials import KINDS


@dataclass(frozen=True, kw_only=True)
class Choices:
    skip: Sequence[str] = ()  # TRIAL or TRIAL:KIND
    ignore: Sequence[str] = ()  # KIND, PATH or KIND:PATH
    trial: str | None = None
    observe: Callable[[], Any] | None = None
    reset: Callable[[], Any] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.skip, str) or isinstance(self.ignore, str):
            raise Error("skip and ignore each take a list")
        for each in (*self.skip, *filter(None, [self.trial])):
            if each.partition(":")[0] not in KINDS:
                raise Error(f"there is no trial {each!r}: the kinds of trial are {', '.join(KINDS)}")

    def skips(self, kind: str, about: str) -> bool:
        """`about` is a kind or a resource, and either spelling names both."""
        named = (each.lower().partition(":") for each in self.skip)
        return any(it == kind and _stem(what) in ("", _stem(about.lower())) for it, _, what in named)

    def ignores(self, difference: Difference) -> bool:
        path = dotted(difference.path)
        for each in self.ignore:
            kind, _, pattern = each.rpartition(":")
            if each == difference.ref.kind:
                return True
            patterns = (pattern.replace("[", "[[]") + end for end in ("", ".*", "[[]*"))
            if kind in ("", difference.ref.kind) and any(fnmatchcase(path, it) for it in patterns):
                return True
        return False


def _stem(name: str) -> str:
    return name.partition(".")[0].rstrip("seiy")
