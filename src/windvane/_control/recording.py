"""`on_failure`: a failure goes into a status of any shape, and is still a failure."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from windvane._base.errors import Deposed, Error, NotFound, Terminal, describe, waiting_in
from windvane._control.failure import is_race

MESSAGE_LIMIT = 1024


def public_message(error: Exception) -> str:
    """Anyone who can read the object reads this, and only an `Error` promises to hold nothing secret."""
    text = describe(error) if isinstance(error, Error) else f"{type(error).__name__}: see the operator's log"
    return text[:MESSAGE_LIMIT]


@asynccontextmanager
async def on_failure(record: Callable[[Exception, str], Awaitable[object]]) -> AsyncIterator[None]:
    """If the block raises, awaits `record(error, message)` and lets the error go on. Use it with `async with`.

    It is for a status that `condition=` cannot write. `message` is one short line that is safe to store: of an
    exception that is not an `Error`, it gives only the class. `Conflict` and `Waiting` are not failures. If `record`
    cannot write, the key is tried again, even after a `Terminal`.
    """
    try:
        yield
    except Exception as error:
        if is_race(error) or isinstance(error, Deposed) or waiting_in(error) is not None:
            raise
        try:
            await record(error, public_message(error))
        except NotFound:
            pass  # the object has gone, and its status with it
        except Error:
            # A key rests after a Terminal, so nothing would ever write why. Any other error is retried as it is.
            if isinstance(error, Terminal):
                raise
        raise
