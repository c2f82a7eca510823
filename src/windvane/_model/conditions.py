"""Lists of status conditions, whichever model their entries have."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Protocol, TypeVar, cast

from windvane._model.base import replace

_SINCE = "last_transition_time"


class AnyCondition(Protocol):
    @property
    def type(self) -> str | None: ...
    @property
    def status(self) -> str | None: ...


C = TypeVar("C", bound=AnyCondition)


def find_condition(conditions: Iterable[C], type: str) -> C | None:
    """The condition of this type, or None. It takes any model with `type` and `status`, such as a pod's."""
    return next((each for each in conditions if each.type == type), None)


def set_condition(conditions: Iterable[C], condition: C) -> tuple[C, ...]:
    """`conditions` with `condition` in place of the one of its type, or at the end.

    It takes any model with `type` and `status`. If that has a `last_transition_time`, the time moves only when
    `status` does, so setting the same condition again changes nothing.
    """
    existing = tuple(conditions)
    old = find_condition(existing, cast(str, condition.type))
    if hasattr(condition, _SINCE):
        since = getattr(old, _SINCE, None) if old is not None and old.status == condition.status else None
        since = since or getattr(condition, _SINCE) or datetime.now(UTC).replace(microsecond=0)
        condition = replace(cast(Any, condition), last_transition_time=since)
    return (*existing, condition) if old is None else tuple(condition if each is old else each for each in existing)
