"""Sets up standard logging for a process: one handler on the root logger, as text or as JSON lines.

The level is the root logger's, so `logging.getLogger().setLevel(...)` changes it at run time. Libraries do not follow
it down to debug, because that is where SDKs log requests, credentials included.
"""

import json
import logging
import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

from windvane._base.errors import Error
from windvane._base.origin import is_authors, is_windvanes
from windvane._base.run import current_run

_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR}

# Some of these log URLs and headers even at info.
_QUIET = frozenset(
    "aiobotocore aiohttp asyncio azure boto3 botocore google grpc hpack httpcore httpx kubernetes msal oauthlib "  # noqa: SIM905
    "requests requests_oauthlib s3transfer urllib3".split()
)
_STANDARD = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime", "taskName"}
_DEEPEST = 10  # levels of an extra field, which may hold itself
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def threshold_of(level: str | None) -> int:
    threshold = _LEVELS.get((level or "info").lower())
    if threshold is None:
        raise Error(f"the log level must be one of {', '.join(_LEVELS)}, not {level!r}")
    return threshold


def configure_logging(level: str | None, format: str | None, file: str | None = None) -> None:
    """Replaces the set-up of an earlier call. `file` is `stderr` (the default), `stdout` or a path to append to.

    Raises `Error`, and changes nothing, for an unknown level or format or a file that cannot be opened.
    """
    threshold = threshold_of(level)
    if format and format not in ("text", "json"):
        raise Error(f"the log format must be text or json, not {format!r}")
    handler = _Handler(file or "stderr")
    as_text = format == "text" if format else handler.stream.isatty()
    handler.setFormatter(_Text() if as_text else _Json())

    root = logging.getLogger()
    for earlier in root.handlers[:]:
        if isinstance(earlier, _Handler):
            root.removeHandler(earlier)
            earlier.close()
    root.addHandler(handler)
    root.setLevel(threshold)
    for name in _QUIET:
        logging.getLogger(name).setLevel(max(threshold, logging.WARNING))
    logging.captureWarnings(True)


@contextmanager
def early_records() -> Iterator[None]:
    """Holds what is logged until the block has called `configure_logging`, and then logs it as configured.

    If the block raises, its error is all that is worth reading, and the records are dropped.
    """
    root = logging.getLogger()
    level, held, records = root.level, logging.Handler(), list[logging.LogRecord]()
    held.addFilter(records.append)  # type: ignore[arg-type]  # which lets none of them pass
    root.addHandler(held)
    root.setLevel(logging.NOTSET)
    try:
        yield
    except BaseException:
        root.setLevel(level)
        raise
    finally:
        root.removeHandler(held)
    for record in records:
        if logging.getLogger(record.name).isEnabledFor(record.levelno):
            root.handle(record)


class _Handler(logging.StreamHandler[TextIO]):
    def __init__(self, file: str) -> None:
        self._opened = file not in ("stderr", "stdout")
        try:
            stream = (
                Path(file).open("a", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115
                if self._opened
                else getattr(sys, file)
            )
        except OSError as error:
            raise Error(f"cannot open the log file {file!r}: {error.strerror}") from None
        super().__init__(stream)

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING and record.name.partition(".")[0] in _QUIET:
            return False
        if record.levelno < logging.INFO and not (is_authors(record.pathname) or is_windvanes(record.pathname)):
            return False
        if run := current_run.get():
            vars(record).setdefault("controller", run.controller)
            vars(record).setdefault("key", str(run.key))
        return bool(super().filter(record))

    def close(self) -> None:
        super().close()
        if self._opened:
            self.stream.close()


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "level": record.levelname.lower(),
            "timestamp": _time(record).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "logger": record.name,
            "msg": record.getMessage(),
        }
        line |= {name: value for name, value in _extras(record).items() if name not in line}
        if trace := _trace(self, record):
            line["stacktrace"] = trace
        return json.dumps(line, separators=(",", ":"))


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        extras = "".join(f" {name}={_word(value)}" for name, value in _extras(record).items())
        clock = _time(record).astimezone().time().isoformat(timespec="milliseconds")
        first, newline, rest = record.getMessage().partition("\n")
        text = f"{clock} {record.levelname:<7} {record.name}: {first}{extras}{newline}{rest}"
        if trace := _trace(self, record):
            text += f"\n{trace}"
        # Messages quote users' objects, whose text must neither pass for a record nor drive the terminal.
        return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text).replace("\n", "\n    ")


def _time(record: logging.LogRecord) -> datetime:
    return datetime.fromtimestamp(record.created, UTC)


def _trace(formatter: logging.Formatter, record: logging.LogRecord) -> str:
    if record.exc_info and record.exc_info[0]:
        return formatter.formatException(record.exc_info)
    return record.stack_info or ""


def _extras(record: logging.LogRecord) -> dict[str, object]:
    return {name: _plain(value) for name, value in vars(record).items() if name not in _STANDARD}


def _plain(value: object, depth: int = 0) -> object:
    """`value` as JSON can hold it. Bytes are what Secrets are made of, so only their length is kept."""
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, bytes | bytearray):
        return f"<{len(value)} bytes>"
    if not isinstance(value, dict | list) and type(value) is not tuple:
        return str(value)
    if depth == _DEEPEST:
        return f"<{type(value).__name__}>"
    if isinstance(value, dict):
        return {str(_plain(key)): _plain(item, depth + 1) for key, item in value.items()}
    return [_plain(item, depth + 1) for item in value]


def _word(value: object) -> str:
    if isinstance(value, str) and re.fullmatch(r'[^\s"=]+', value):
        return value
    return json.dumps(value, ensure_ascii=False)
