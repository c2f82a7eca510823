"""A cloud's failures, in words that are safe to show."""

import re
from collections.abc import Iterable

import windvane as wv

# Request ids, times and links differ on every try, and would make each retry a status write. Key ids are withheld too.
_VARYING = re.compile(
    r"https?://\S+|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|\b[A-Z0-9]{16,}\b|\b[0-9a-f]{24,}\b|\S{200,}"
    r"|\d{4}-?\d\d-?\d\d[T ]\d\d:?\d\d:?\d\d\S*"
)


class CloudError(wv.Error):
    """A call failed. An error of the fence is never one of these, so catching this class lets that one through."""

    def __init__(
        self,
        message: str,
        *,
        operation: str = "",
        status: int = 0,
        code: str = "",
        said: str = "",
        refused: bool = False,
        throttled: bool = False,
        uncertain: bool = False,
    ) -> None:
        super().__init__(message)
        self.operation = operation
        self.status = status
        """0 if no answer came."""
        self.code = code
        self.said = said
        """The cloud's own words, whole. They are for parsing and never for showing."""
        self.refused = refused
        """The key is bad, or lacks a permission."""
        self.throttled = throttled
        self.uncertain = uncertain
        """One of the attempts may have been carried out all the same."""


def scrubbed(message: object, hidden: Iterable[str] = ()) -> str:
    """A cloud's own words, without the credentials that it was sent and without what varies between tries."""
    words = str(message or "")
    for each in filter(None, hidden):
        words = words.replace(each, "...")
    return _VARYING.sub("...", words.strip().partition("\n")[0])[:400].strip()
