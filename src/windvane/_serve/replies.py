"""What the handlers of the probe, metrics and debug ports take and give."""

from collections.abc import Callable, Mapping
from typing import NamedTuple


class Reply(NamedTuple):
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    headers: tuple[tuple[str, str], ...] = ()


Handler = Callable[[Mapping[str, str]], Reply]
