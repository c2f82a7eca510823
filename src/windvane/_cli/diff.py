"""`windvane diff`: what would this operator do to my cluster?"""

import argparse
import asyncio
import os
import sys
import tempfile
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from windvane._base.errors import Error
from windvane._cli import rehearsing
from windvane._config.connection import Connection
from windvane._local.host import scratch
from windvane._rehearsal import decoys, documents
from windvane._rehearsal.guard import Guard, trusted
from windvane._rehearsal.masking import Mask
from windvane._rehearsal.preview import Preview, Rehearsal
from windvane._rehearsal.printing import Progress, counted, preview_json, preview_lines


def main(argv: list[str]) -> int:
    about = "Rehearses an operator on a local copy of what it reads from a cluster, and prints what would change."
    parser = rehearsing.parser("diff", "[--with FILE] [--allow-outside] [--json] OPERATOR [flags]", about)
    first = "apply these objects to the copy first"
    parser.add_argument("--with", dest="files", metavar="FILE", type=Path, action="append", default=[], help=first)
    outside = "let the operator connect, run programs and write files; fenced writes still stop"
    parser.add_argument("--allow-outside", action="store_true", help=outside)
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="flags", help="the operator's, and --kubeconfig")
    given = parser.parse_args(argv)
    mask = Mask()
    files = {file: documents.read(file) for file in given.files}
    if empty := [file for file, found in files.items() if not found]:
        raise Error(f"--with: {empty[0]} holds no object")
    edits = [document for found in files.values() for document in found]
    for each in edits:
        mask.learn(each)

    trusted.set(True)
    folder = scratch("rehearsal")
    os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
    guard, early = Guard(folder.parent), list[str]()
    guard.on_refusal = early.append
    if not given.allow_outside:
        guard.arm()

    async def preview(cleanup: AsyncExitStack, progress: Progress) -> Preview:
        progress("starting a local control plane")
        rehearsal = Rehearsal(cleanup, cluster, guard, mask)
        for act in early:
            rehearsal.refused(act)
        if not given.allow_outside:
            await decoys.catch_grpc(cleanup, rehearsal)
        rehearsing.only_reach(await decoys.kubeconfig(cleanup, rehearsal, guard, cluster.namespace))
        opened = asyncio.Event()
        ticking = asyncio.create_task(_tick(opened, rehearsal, progress))
        cleanup.callback(ticking.cancel)
        declare = partial(subject.declare, given.namespace, cluster.namespace)
        await rehearsal.run(declare, edits, opened.set)
        return rehearsal.preview

    try:
        subject = rehearsing.Subject(parser, given.words)
        flags = subject.flags()
        cluster = Connection.load(flags.kubeconfig, context=flags.context)
        result = rehearsing.rehearse(preview, mask)
    except PermissionError as error:
        raise Error(f"the operator was stopped: {mask.text(str(error))}") from None
    report = preview_json(result, mask)
    status = rehearsing.finish(report, preview_lines(report), as_json=given.json, status=result.status)
    if not given.json:
        verdict = "Nothing would change. " if status == 0 else ""
        print(f"{verdict}Copied {counted(result.copied, 'object')}.", *report["limits"], file=sys.stderr)
    return status


async def _tick(opened: asyncio.Event, rehearsal: Rehearsal, progress: Progress) -> None:
    await opened.wait()
    while True:
        await asyncio.sleep(0.5)
        progress(f"rehearsing, with {counted(rehearsal.copied, 'object')} copied")
