"""The pages of the debug port. They show names, paths and places in the code, never an object's values."""

import asyncio
import json
from collections.abc import Mapping

from windvane._control.records import KeyRecord
from windvane._inspect import status
from windvane._inspect.statistics import Inspected
from windvane._inspect.trends import Trends
from windvane._serve.replies import Handler, HttpError, Reply

_LOOP_PATIENCE = 10
_MAX_SECONDS = 300

_INDEX = b"""\
/debug/                           the status page
/debug/status                     caches, controllers and the election
/debug/why?key=NAMESPACE/NAME     why a key ran, what it read and wrote, what it waits for
/debug/pprof/profile?seconds=10   sampled stacks of every thread, folded for a flame graph
/debug/pprof/tasks                where each thread and asyncio task is (also /debug/pprof/goroutine)
/debug/pprof/heap                 memory and object counts; with ?seconds=N, the lines that allocated meanwhile
"""


def debug_routes(loop: asyncio.AbstractEventLoop, process: Inspected, trends: Trends) -> dict[str, Handler]:
    """Only a question about one key goes to `loop`. The other pages answer while it is blocked."""

    def matches(key: str) -> list[tuple[str, KeyRecord]]:
        explain = process.find(key)

        async def ask() -> list[tuple[str, KeyRecord]]:
            return explain()

        try:
            return asyncio.run_coroutine_threadsafe(ask(), loop).result(_LOOP_PATIENCE)
        except TimeoutError:
            raise HttpError(503, "the event loop is blocked: /debug/pprof/tasks shows where") from None

    def why(query: Mapping[str, str]) -> Reply:
        if "key" not in query:
            raise HttpError(400, "say which key: /debug/why?key=NAMESPACE/NAME")
        return _json(status.why(query["key"], matches(query["key"]), process.statistics()))

    def home(query: Mapping[str, str]) -> Reply:
        from windvane._inspect import page

        key, now, not_ready = query.get("key", "").strip(), process.statistics(), status.not_ready(process)
        main = page.about(key, matches(key), now.waiting) if key else page.overview(now, not_ready, trends)
        body = page.render(now, not_ready, key or None, main, live="live" in query)
        headers = (("Content-Security-Policy", page.POLICY), ("Cache-Control", "no-store"))
        return Reply(200, body, "text/html; charset=utf-8", headers)

    def profile(query: Mapping[str, str]) -> Reply:
        from windvane._inspect import profiler

        return _text(profiler.folded_stacks(_seconds(query, 10)))

    def tasks(_: Mapping[str, str]) -> Reply:
        from windvane._inspect import profiler

        return _text(profiler.task_dump(loop))

    def heap(query: Mapping[str, str]) -> Reply:
        from windvane._inspect import profiler

        return _text(profiler.memory(_seconds(query, 0)))

    return {
        "/": lambda _: Reply(302, b"", headers=(("Location", "/debug/"),)),
        "/debug/": home,
        "/debug/why": why,
        "/debug/status": lambda _: _json(status.overview(process)),
        "/debug/pprof/": lambda _: Reply(200, _INDEX),
        "/debug/pprof/profile": profile,
        "/debug/pprof/tasks": tasks,
        "/debug/pprof/goroutine": tasks,
        "/debug/pprof/heap": heap,
    }


def _json(facts: object) -> Reply:
    # A key from outside Kubernetes need not be valid Unicode, which msgspec refuses.
    text = json.dumps(facts, default=str, ensure_ascii=False, indent=2)
    return Reply(200, text.encode(errors="replace") + b"\n", "application/json")


def _text(page: str) -> Reply:
    return Reply(200, page.encode(errors="replace"))


def _seconds(query: Mapping[str, str], default: float) -> float:
    try:
        seconds = float(query.get("seconds", default))
    except ValueError:
        seconds = -1
    if not 0 <= seconds <= _MAX_SECONDS:
        raise HttpError(400, f"seconds must be a number from 0 to {_MAX_SECONDS}")
    return seconds
