"""Other people's text in our messages."""

_MAX_MESSAGE = 2000


def one_line(text: str, limit: int = _MAX_MESSAGE) -> str:
    """Somebody else's text, made fit for a log line."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: limit * 2]).split())
    return line if len(line) <= limit else line[:limit] + "..."
