"""What the processes of one `windvane dev` share. It is passed on their command lines, so it holds no credential."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from windvane._base.errors import Error
from windvane._config.connection import Connection


class Target(msgspec.Struct, frozen=True):
    """The cluster, as the developer reaches it."""

    kubeconfig: str
    context: str | None = None
    server: str | None = None
    namespace: str = "default"

    def connect(self) -> Connection:
        connection = Connection.load(context=self.context, env={**os.environ, "KUBECONFIG": self.kubeconfig})
        if self.server not in (None, connection.server):
            raise Error(f"the context {self.context} now leads to {connection.server}, and no longer to {self.server}")
        return connection


class Session(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    words: list[str]
    folder: str
    target: Target
    existing: bool
    namespace: str | None
    ports: dict[str, int]
    variables: list[str]  # of the operator's own, those that it may take from the shell

    @property
    def ledger(self) -> Path:
        """The API path of each object that must not outlive the session, written before the object is made."""
        return Path(self.folder, "ledger")

    @property
    def kubeconfig(self) -> Path:
        """The operator's own."""
        return Path(self.folder, "operator-kubeconfig")

    def command(self, module: str, descriptor: int) -> list[str]:
        # -P keeps the working directory off the path, where an operator.py would hide the standard module.
        arguments = [msgspec.json.encode(self).decode(), str(descriptor)]
        return [sys.executable, "-P", "-m", f"windvane._cli.dev.{module}", *arguments]


def arguments() -> tuple[Session, int]:
    """What `Session.command` passed to this process."""
    return msgspec.json.decode(sys.argv[1], type=Session), int(sys.argv[2])


class Report(msgspec.Struct, frozen=True, kw_only=True):
    """A child's word after each step. It then waits for a line from the supervisor, unless it failed."""

    sources: list[str] = []
    failed: bool = False
    verdict: int | None = None  # the exit status, where no edit to the source would help


def say(text: str) -> None:
    with suppress(OSError):  # a closed terminal must not stop the clean-up
        print(f"dev: {text}", file=sys.stderr, flush=True)
