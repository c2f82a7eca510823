"""Turns runs into records."""

import time
from collections.abc import Iterable
from itertools import islice

from windvane._control.queue import Cause
from windvane._control.records import ReadRecord, RunRecord, WriteRecord
from windvane._control.run import Read, Run

_READS_SHOWN = 50


def run_record(run: Run) -> RunRecord:
    age = time.monotonic() - run.started
    causes = tuple(_cause(cause, run) for cause in run.ticket.causes)
    if run.ticket.count > len(causes):
        causes += (f"and {run.ticket.count - len(causes)} more",)
    writes = tuple(WriteRecord(verb, resource, str(name), sent) for verb, resource, name, sent in run.writes)
    duration = age if run.task is not None else run.duration
    return RunRecord(age, duration, run.outcome, run.error, causes, read_records(run.reads), writes)


def read_records(reads: Iterable[Read]) -> tuple[ReadRecord, ...]:
    shown = islice(reads, _READS_SHOWN)
    return tuple(ReadRecord(each.readers.source, each.readers.describe(each.question)) for each in shown)


def _cause(cause: Cause, run: Run) -> str:
    if isinstance(cause, str):
        return cause
    what = "changed" if cause.existed and cause.exists else "added" if cause.exists else "removed"
    paths = ", ".join(cause.paths())
    text = f"{what} {cause.source}: {cause.key}{f' at {paths}' if paths else ''}"
    return f"own write: {text}" if run.echoes.of_the_run_before(cause.mark) else text
