"""A controller's memory as JSON for the debug port: keys, paths and places, never an object's values.

`explain` gives, for each key that matches:

    {"controller", "key", "state", "failures", "next_run_in", "waits_for": [TEXT], "runs": [RUN, newest first]}

and a RUN is `{"age", "duration", "outcome", "error", "causes": [TEXT], "reads": [TEXT], "writes", "skipped"}`.
"""

import asyncio
import re
import time
from collections.abc import Hashable, Iterable
from itertools import chain, islice
from typing import Any

from windvane._control.engine import Engine
from windvane._control.queue import Cause
from windvane._control.run import Read, Run

_RUNS_SHOWN = 10
_READS_SHOWN = 50
_KEYS_SHOWN = 20
_RECENT_SHOWN = 6
_REFUSED_VALUE = re.compile(
    r'((?:Invalid|Unsupported|Duplicate) value: |, got (?=&))(?:"(?:[^"\\]|\\.)*"|-?[\d.]+(?=[:,\]]|$)|.*)'
)


def explain(engine: Engine[Any], label: str, wanted: str) -> list[dict[str, Any]]:
    """`wanted` is a key as it prints, or the name alone from `namespace/name`."""
    known = chain(engine.feed.present, engine.states, engine.running, (run.key for run in engine.history))
    keys = (key for key in dict.fromkeys(known) if wanted in (str(key), str(key).partition("/")[2]))
    return [about(engine, label, key) for key in islice(keys, _KEYS_SHOWN)]


def about(engine: Engine[Any], label: str, key: Hashable) -> dict[str, Any]:
    state, timer = engine.states.get(key), engine.timers.get(key)
    runs = [run for run in engine.history if run.key == key]
    if not runs and state is not None and state.last is not None:
        runs = [state.last]
    if key in engine.running:
        runs.append(engine.running[key])
        now = "running"
    elif key in engine.queue:
        now = "queued"
    else:
        now = "failing" if state is not None and state.failures else "idle"
    return {
        "controller": label,
        "key": str(key),
        "state": now,
        "failures": state.failures if state else 0,
        "next_run_in": max(0.0, timer.when() - asyncio.get_running_loop().time()) if timer else None,
        "waits_for": _reads(state.reads if state else ()),
        "runs": [_run(run) for run in reversed(runs[-_RUNS_SHOWN:])],
    }


def failing(engine: Engine[Any]) -> list[dict[str, Any]]:
    failed = ((state, state.last) for state in engine.states.values() if state.last is not None)
    return [
        {"key": str(state.key), "failures": state.failures, "error": _without_values(run.error)}
        for state, run in islice(failed, _KEYS_SHOWN)
    ]


def recent(engine: Engine[Any]) -> list[str]:
    """The keys that ran last, newest first."""
    return [str(key) for key in islice(dict.fromkeys(run.key for run in reversed(engine.history)), _RECENT_SHOWN)]


def _without_values(error: str) -> str:
    """The API server quotes what it refuses. A value whose end cannot be told takes the rest of the line with it."""
    return _REFUSED_VALUE.sub(r"\1(see the log)", error)


def _run(run: Run) -> dict[str, Any]:
    age = time.monotonic() - run.started
    causes = [_cause(cause, run) for cause in run.ticket.causes]
    if run.ticket.count > len(causes):
        causes.append(f"and {run.ticket.count - len(causes)} more")
    return {
        "age": age,
        "duration": age if run.task is not None else run.duration,
        "outcome": run.outcome,
        "error": _without_values(run.error),
        "causes": causes,
        "reads": _reads(run.reads),
        "writes": [f"{verb} {target}" for verb, target, sent in run.writes if sent],
        "skipped": [f"{verb} {target}" for verb, target, sent in run.writes if not sent],
    }


def _reads(reads: Iterable[Read]) -> list[str]:
    return [f"{readers.source}: {readers.describe(question)}" for readers, question in islice(reads, _READS_SHOWN)]


def _cause(cause: Cause, run: Run) -> str:
    if isinstance(cause, str):
        return cause
    what = "changed" if cause.existed and cause.exists else "added" if cause.exists else "removed"
    paths = ", ".join(cause.paths())
    text = f"{what} {cause.source}: {cause.key}{f' at {paths}' if paths else ''}"
    return f"own write: {text}" if cause.mark in run.earlier_marks else text
