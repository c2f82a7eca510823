"""What the handlers of the runtime's own ports take, give and raise."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from windvane._base.errors import Error


class HttpError(Error):
    """Answers a request with this status and one line of text. `Denied` is for a user's handler to raise."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Reply(NamedTuple):
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    headers: tuple[tuple[str, str], ...] = ()


Handler = Callable[[Mapping[str, str]], Reply]
