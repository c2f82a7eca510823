"""The pages of the debug port. They show names, paths and places in the code, never an object's values."""

import asyncio
import concurrent.futures
import json
from collections.abc import Callable, Mapping

import msgspec

from windvane._serve.errors import HttpError
from windvane._serve.threaded import Handler, Reply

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


def debug_routes(
    loop: asyncio.AbstractEventLoop,
    *,
    why: Callable[[str], object],
    status: Callable[[], object],
    trends: Callable[[], object],
) -> dict[str, Handler]:
    """The three functions run on `loop`. The profiler's pages do not, so they answer while it is blocked."""

    def on_loop(facts: Callable[[], object]) -> bytes:
        result: concurrent.futures.Future[bytes] = concurrent.futures.Future()

        def gather() -> None:
            try:
                # A key from outside Kubernetes need not be valid Unicode, which msgspec refuses.
                result.set_result(json.dumps(facts(), default=str, ensure_ascii=False).encode(errors="replace"))
            except Exception as error:
                result.set_exception(error)

        loop.call_soon_threadsafe(gather)
        try:
            return result.result(_LOOP_PATIENCE)
        except TimeoutError:
            raise HttpError(503, "the event loop is blocked: /debug/pprof/tasks shows where") from None

    def as_json(facts: Callable[[], object]) -> Reply:
        return Reply(200, msgspec.json.format(on_loop(facts)) + b"\n", "application/json")

    def explain(query: Mapping[str, str]) -> Reply:
        if "key" not in query:
            raise HttpError(400, "say which key: /debug/why?key=NAMESPACE/NAME")
        return as_json(lambda: why(query["key"]))

    def home(query: Mapping[str, str]) -> Reply:
        from windvane._inspect import page

        key = query.get("key", "").strip()
        facts = msgspec.json.decode(on_loop(lambda: (status(), trends(), why(key) if key else None)))
        headers = (("Content-Security-Policy", page.POLICY), ("Cache-Control", "no-store"))
        return Reply(200, page.render(*facts, live="live" in query), "text/html; charset=utf-8", headers)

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
        "/debug/why": explain,
        "/debug/status": lambda _: as_json(status),
        "/debug/pprof/": lambda _: Reply(200, _INDEX),
        "/debug/pprof/profile": profile,
        "/debug/pprof/tasks": tasks,
        "/debug/pprof/goroutine": tasks,
        "/debug/pprof/heap": heap,
    }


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
