"""What `windvane diff` and `windvane explore` share: exit statuses, silence from the operator, and Ctrl-C."""

import asyncio
import contextvars
import json
import logging
import os
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TypeVar

from windvane._base.errors import Error, describe
from windvane._cli.local import declare_at_home, interrupt_on_signals
from windvane._cli.parser import Parser
from windvane._cli.run import exit_within
from windvane._flags.common import Common
from windvane._loader import explain_operators, load
from windvane._local.admin import Json
from windvane._manager.operator import Declared, own_options, read_flags
from windvane._rehearsal.guard import trusted
from windvane._rehearsal.masking import Mask
from windvane._rehearsal.printing import Progress, show

T = TypeVar("T")


def parser(command: str, usage: str, about: str) -> Parser:
    statuses = "The status is 0 for nothing, 1 for something, and 2 if it could not tell."
    made = Parser(command, usage, about, f"{statuses}\n\n{explain_operators()}")
    made.add_argument("-n", "--namespace", metavar="NS", help="the operator's own")
    made.add_argument("--json", action="store_true", help="print the report as JSON")
    return made


class Subject:
    """The operator that the command line names. Its code is never trusted, not even while it is imported."""

    def __init__(self, command: Parser, words: Sequence[str]) -> None:
        self._words = words
        with silenced():
            self.operator, named, self._flags = contextvars.Context().run(load, words)
        self._program = " ".join([command.prog, *named])
        command.refuse_misplaced(self._flags, own_options(self.operator))

    def flags(self) -> Common:
        return contextvars.Context().run(read_flags, self.operator, self._flags, os.environ, self._program)[1]

    def declare(self, namespace: str | None, default: str) -> Declared:
        """A file is imported again, so that what it keeps in its own variables is lost, as in a real restart."""
        return contextvars.Context().run(lambda: declare_at_home(load(self._words)[0], self._flags, namespace, default))


def only_reach(kubeconfig: Path) -> None:
    """So that the operator finds no other cluster, whichever way it looks for one."""
    os.environ["KUBECONFIG"] = str(kubeconfig)
    for name in ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"):
        os.environ.pop(name, None)


@contextmanager
def silenced() -> Iterator[None]:
    """An operator's own output has not been through the mask."""
    logging.disable()
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        yield


def rehearse(work: Callable[[AsyncExitStack, Progress], Awaitable[T]], mask: Mask) -> T:
    """On asyncio's own loop, since audit hooks do not see uvloop's sockets."""
    from windvane._local.binaries import binary

    async def run() -> T:
        async with AsyncExitStack() as cleanup:
            return await work(cleanup, progress)

    interrupt_on_signals()
    trusted.set(True)
    binary("etcd"), binary("kube-apiserver")  # a first download shows its progress
    progress = Progress()
    try:
        with silenced():
            return asyncio.run(run())
    except Error as error:
        error.args = (mask.text(describe(error)),)
        raise
    finally:
        progress.close()


def finish(report: Json, lines: Iterable[str], *, as_json: bool, status: int) -> int:
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        show(lines)
    sys.stdout.flush()
    exit_within(5, status)  # a thread of the operator's may never end
    return status
