"""What to do about a run that raised: how long to wait, and how loudly to say so."""

import logging
from typing import NamedTuple

from windvane._base.backoff import backoff
from windvane._base.errors import ApiError, Conflict, Deposed, Error, Terminal, Unwatched
from windvane._client.ownership import Taken

_QUIET_CONFLICTS = 5


class Verdict(NamedTuple):
    delay: float | None  # None: only a change can help
    level: int
    traceback: bool = False


def is_outage(error: Exception) -> bool:
    """Whether the fault is the server's or the network's, and so says nothing about the key."""
    return isinstance(error, ApiError) and (error.code in (0, 401, 429) or error.code >= 500)


def is_race(error: Exception) -> bool:
    """Whether another write came first, so that the next attempt is likely to pass."""
    return isinstance(error, Conflict) and not isinstance(error, Taken)


def judge(error: Exception, repeated: bool, failures: int, first: float, cap: float, outage_cap: float) -> Verdict:
    """`repeated`: the run before failed in the same words. `failures` counts this one."""
    if is_race(error) and failures <= _QUIET_CONFLICTS:
        return Verdict(backoff(failures, min(first, 0.02), cap), logging.DEBUG)
    # The same news is repeated ever more rarely.
    worth_saying = not repeated or (failures.bit_count() == 1 and failures >= 8) or failures == _QUIET_CONFLICTS + 1
    if isinstance(error, Terminal):
        return Verdict(None, logging.ERROR if worth_saying else logging.DEBUG)
    if isinstance(error, ApiError) and "NamespaceTerminating" in error.causes:
        return Verdict(max(backoff(failures, 10, 300), first), logging.INFO if worth_saying else logging.DEBUG)
    delay = backoff(failures, first, min(cap, outage_cap) if is_outage(error) else cap)
    if isinstance(error, ApiError) and error.retry_after:
        delay = max(delay, min(error.retry_after, 300))
    if isinstance(error, Unwatched | Deposed):
        return Verdict(delay, logging.DEBUG)
    if isinstance(error, Error | OSError):
        return Verdict(delay, logging.WARNING if worth_saying else logging.DEBUG)
    return Verdict(delay, logging.ERROR if worth_saying else logging.DEBUG, traceback=not repeated)
