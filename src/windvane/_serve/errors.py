"""The servers' own refusals. `Denied` is for a user's handler to raise."""

from windvane._base.errors import Error


class HttpError(Error):
    """Answers a request with this status and one line of text."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code
