"""The exceptions of the runtime. There is a class only where a caller would act differently."""

import math
from collections.abc import Sequence
from typing import TypeGuard


class Error(Exception):
    """A fault whose message is one complete line for a person: it is logged or printed without a traceback."""


class Terminal(Error):
    """Trying again cannot help.

    From a reconciler, the key is not retried until something that it read changes. From a task, the process exits
    with status 1.
    """


class Waiting(Exception):
    """Raise it from a reconciler that can go no further until something that it read changes.

    It is no failure, and so no `Error`: there is no back-off, and the log and the metrics show no error. With
    `condition=`, the condition is False with this reason and message. `after` also runs the key in that many seconds.
    """

    def __init__(self, reason: str, message: str, after: float | None = None) -> None:
        if not (isinstance(reason, str) and reason and isinstance(message, str)):
            raise Error('Waiting takes a reason, such as "RollingOut", and a message, both as text')
        if after is not None and (not isinstance(after, int | float) or after != after):
            raise Error(f"Waiting takes a number of seconds for `after`, not {after!r}")
        super().__init__(reason, message, after)
        self.reason = reason
        self.message = message
        self.after = after

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"


class Denied(Error):
    """Refuses an admission request, or a request to a route, with this message and HTTP status."""

    def __init__(self, message: str, *, code: int = 403) -> None:
        super().__init__(message)
        self.code = code


class ApiError(Error):
    """A request to the API server failed.

    `code` is the HTTP status, or 0 when there was no answer. `reason` and `causes` are the Status object's own
    words, such as `AlreadyExists` and `NamespaceTerminating`. `retry_after` is the wait that the server asked for.
    """

    def __init__(
        self,
        message: str,
        *,
        code: int = 0,
        reason: str = "",
        causes: Sequence[str] = (),
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason
        self.causes = tuple(causes)
        self.retry_after = retry_after


class NotFound(ApiError):
    """Status 404: the object, its namespace or its whole kind does not exist."""


class Conflict(ApiError):
    """Status 409: the object changed since it was read, or (`reason` is `AlreadyExists`) the name is taken."""


class GatewayRefusal(ApiError):
    """Something in front of the API server refused the request. Its code is 502, as it says nothing of any object."""


class Unreachable(ApiError):
    """No answer came. When `sent` is true the server may have carried out the request all the same."""

    def __init__(self, message: str, *, sent: bool) -> None:
        super().__init__(message)
        self.sent = sent


class Unwatched(ApiError):
    """A cache cannot be read, because the server refuses its watch. The cache has already logged that."""


class Deposed(Error):
    """A write was stopped because the lease is lost. Whoever held the lease reports that, once."""


class Rehearsed(Deposed):
    """A write to an outside system was stopped because this is a rehearsal, which reports it."""


class Undecodable(Terminal):
    """A stored object does not fit its model. Only a change to the object can cure that."""


def check_seconds(name: str, value: object) -> None:
    """For scripts and notebooks, which no type checker reads."""
    if not isinstance(value, int | float) or value != value:
        raise Error(f"{name} is a number of seconds, not {value!r}")


def is_fatal(error: BaseException) -> TypeGuard[Terminal]:
    """Whether it ends the process, from a task or a mount. Whoever can store one odd object must not be able to."""
    return isinstance(error, Terminal) and not isinstance(error, Undecodable)


def waiting_in(error: BaseException) -> Waiting | None:
    """The error as a `Waiting`. A task group whose tasks raised nothing else waits as its soonest does."""
    if not isinstance(error, BaseExceptionGroup):
        return error if isinstance(error, Waiting) else None
    waits = [wait for each in error.exceptions if (wait := waiting_in(each)) is not None]
    if len(waits) < len(error.exceptions):
        return None
    return min(waits, key=lambda wait: math.inf if wait.after is None else wait.after)


def encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot, and messages quote users' JSON."""
    return text.encode(errors="backslashreplace").decode()


def describe(error: BaseException) -> str:
    """One line about any exception."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    text = encodable(" ".join(str(error).split()))
    if isinstance(error, Error):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


class Misuse(Error):
    """A command that cannot do its job, and the status that it exits with."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
