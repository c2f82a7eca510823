"""What the server's refusals and warnings mean."""

import logging
import re
import time
from http import HTTPStatus

import msgspec

from windvane._base.errors import ApiError, Conflict, NotFound
from windvane._base.once import LogOnce
from windvane._base.text import one_line

log = logging.getLogger("windvane.client")

_MAX_CAUSES = 10_000
_NAMES_ONLY = (401, 403, 404, 409, 410)
_NO_SUCH_PATH = ("404 page not found", "the server could not find the requested resource")
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')
# When a patched object does not decode, the server quotes the whole of it.
_QUOTED_OBJECT = re.compile(r'"(?:\{|map\[)(?:[^"\\]++|\\.)*+"?')


class _Cause(msgspec.Struct):
    reason: str = ""
    message: str | None = None


class _Details(msgspec.Struct, rename="camel"):
    uid: str | None = None
    causes: list[_Cause] | None = None
    retry_after_seconds: float | None = None


class _Kinded(msgspec.Struct):
    kind: str = ""


class _Summary(msgspec.Struct):
    code: int = 0
    reason: str = ""
    message: str = ""


class Status(_Summary):
    """What the server answers to a refused request, a deletion and a finished command."""

    details: _Details | None = None


def is_status(body: bytes) -> bool:
    try:
        return msgspec.json.decode(body, type=_Kinded).kind == "Status"
    except (ValueError, RecursionError):
        return False


def redacted(text: str, sent: bytes, *, names_only: bool = False) -> str:
    from windvane._base import redaction  # its patterns are slow to compile

    return redaction.redacted(text, sent, names_only=names_only)


def error_from_status(
    code: int, body: bytes, *, what: str, retry_after: float | None = None, sent: bytes = b"", verbatim: bool = False
) -> ApiError:
    """The error for an answer, whether or not its body is a Status. With a `code` of 0, the Status's own counts.

    It ends up in conditions, Events and logs, so unless `verbatim` it holds no value of the object, which is `sent`.
    """
    try:
        status = msgspec.json.decode(body, type=_Summary if body.count(b"{") > _MAX_CAUSES else Status)
    except (ValueError, RecursionError):
        status = Status()
    code = code or status.code
    details = (status.details if isinstance(status, Status) else None) or _Details()
    page = not status.message and not body.lstrip().startswith(b"{")
    text = body[:4000].decode(errors="replace") if page else status.message
    full = one_line(_QUOTED_OBJECT.sub("(the object)", text))
    message = full if verbatim else redacted(text, sent, names_only=code in _NAMES_ONLY and not page)
    if message != full and "/secrets" not in what:
        log.debug("%s was refused in these words: %s", what, full)
    message = one_line(message, 200) if page else message
    try:
        phrase = status.reason or HTTPStatus(code).phrase
    except ValueError:
        phrase = "error"
    if code == 404 and " /api" in what and message.strip() in _NO_SUCH_PATH:
        message = f"{message.strip()} (the server lacks this kind or version: is its CRD installed?)"
    kind = NotFound if code == 404 else Conflict if code == 409 else ApiError
    return kind(
        f"{what}: {code} {one_line(phrase)}" + (f": {message}" if message and message != phrase else ""),
        code=code,
        reason=status.reason,
        causes=[cause.reason for cause in details.causes or () if cause.reason],
        retry_after=details.retry_after_seconds if retry_after is None else retry_after,
    )


def parse_retry_after(value: bytes | None) -> float | None:
    """The seconds that a Retry-After header asks for, given as a number or a date."""
    if value is None:
        return None
    text = value.decode("latin-1").strip()
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text):
        return float(text)
    from email.utils import parsedate_to_datetime

    try:
        return max(0.0, parsedate_to_datetime(text).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None


def log_warnings(once: LogOnce, header: bytes, sent: bytes) -> None:
    for quoted in _WARNING.findall(header.decode(errors="replace")):
        once.log(logging.WARNING, "the API server warns: %s", redacted(re.sub(r"\\(.)", r"\1", quoted), sent))
