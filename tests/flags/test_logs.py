import io
import json
import logging
import sys
from datetime import datetime
from types import SimpleNamespace

import pytest

from windvane._base import logs, origin
from windvane._base.errors import Error
from windvane._base.logs import configure_logging
from windvane._base.origin import claim
from windvane._base.run import current_run

log = logging.getLogger("example")


@pytest.fixture(autouse=True)
def restore(monkeypatch):
    root = logging.getLogger()
    levels = {logger: logger.level for logger in (root, *map(logging.getLogger, logs._QUIET))}
    monkeypatch.setattr(origin, "_claimed", set())
    yield
    for handler in root.handlers[:]:
        if isinstance(handler, logs._Handler):
            root.removeHandler(handler)
            handler.close()
    for logger, level in levels.items():
        logger.setLevel(level)
    logging.captureWarnings(False)


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_record_is_one_json_line_with_its_controller_key_and_extras(capsys):
    configure_logging(None, None)
    token = current_run.set(SimpleNamespace(controller="copy", key="ns/a"))
    log.info("copied %d\nitems", 2, extra={"size": 3, "data": {"k": b"secret"}, "ratio": float("nan"), "level": "x"})
    current_run.reset(token)
    [line] = lines(capsys.readouterr().err)
    assert datetime.fromisoformat(line.pop("timestamp")).tzinfo
    assert line == {
        "level": "info",
        "logger": "example",
        "msg": "copied 2\nitems",
        "controller": "copy",
        "key": "ns/a",
        "size": 3,
        "data": {"k": "<6 bytes>"},
        "ratio": "nan",
    }


def test_an_exception_stays_on_its_line(capsys):
    configure_logging("error", "json", "stdout")
    log.warning("hidden")
    log.error("failed", exc_info=KeyError("gone"))
    [line] = lines(capsys.readouterr().out)
    assert line["stacktrace"] == "KeyError: 'gone'"


def test_a_terminal_gets_text_that_cannot_drive_it(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    configure_logging(None, None)
    log.warning("odd \x1b[2J name\nsecond", extra={"node": "a b", "n": 1})
    assert terminal.getvalue().partition(" ")[2] == 'WARNING example: odd \\x1b[2J name node="a b" n=1\n    second\n'


def test_a_file_is_appended_to_and_replaces_the_earlier_destination(tmp_path, capsys):
    file = tmp_path / "log"
    file.write_text('{"msg": "before"}\n')
    configure_logging(None, None)
    configure_logging(None, None, str(file))
    log.info("after")
    assert [line["msg"] for line in lines(file.read_text())] == ["before", "after"]
    assert capsys.readouterr().err == ""


def test_a_bad_setting_is_named_and_changes_nothing(tmp_path, capsys):
    configure_logging(None, None)
    for settings, named in (
        (("loud", None), "'loud'"),
        ((None, "xml"), "'xml'"),
        ((None, None, str(tmp_path)), "file"),
    ):
        with pytest.raises(Error, match=named):
            configure_logging(*settings)
    log.info("still here")
    assert len(lines(capsys.readouterr().err)) == 1


def test_the_level_can_change_at_run_time_but_sdks_never_follow_it_down(capsys):
    configure_logging("info", None)
    log.debug("hidden")
    logging.getLogger().setLevel(logging.DEBUG)
    logging.getLogger("botocore").setLevel(logging.DEBUG)
    for name in ("example", "windvane.cache", "botocore.auth", "grpc._cython", "aiohttp.access", "asyncio"):
        logging.getLogger(name).debug("detail")
    logging.getLogger("botocore.credentials").info("found credentials")
    logging.getLogger("botocore").warning("retrying")
    assert [line["logger"] for line in lines(capsys.readouterr().err)] == ["example", "windvane.cache", "botocore"]


def test_any_installed_library_stops_at_info_unless_it_is_the_operator(capsys, tmp_path):
    configure_logging("debug", None)
    installed = tmp_path / "site-packages"
    (installed / "pytest").mkdir(parents=True)
    claim(installed / "pytest")
    for package in ("pytest", "pytest_other"):
        for level in (logging.DEBUG, logging.INFO):
            log.handle(log.makeRecord(package, level, str(installed / package / "a.py"), 1, "m", (), None))
    seen = [(line["logger"], line["level"]) for line in lines(capsys.readouterr().err)]
    assert seen == [("pytest", "debug"), ("pytest", "info"), ("pytest_other", "info")]
