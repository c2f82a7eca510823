"""Keeps the newest sound version of an operator running. It never imports the operator, so no edit can break it."""

import asyncio
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, aclosing, contextmanager, suppress
from pathlib import Path

import msgspec

from windvane._base.errors import Error
from windvane._cli.dev import sources
from windvane._cli.dev.cluster import WEBHOOKS, Developer, remove
from windvane._cli.dev.session import Report, Session, say
from windvane._config.connection import Connection
from windvane._local.binaries import binary
from windvane._local.host import process_group
from windvane._local.plane import LocalPlane

_POLL = 0.2


def supervise(session: Session) -> int:
    """Returns an exit status only if the command line is wrong. Otherwise it runs until `KeyboardInterrupt`."""
    session.ledger.touch()
    with ExitStack() as cluster:
        supervisor = _Supervisor(session, cluster)
        try:
            while (verdict := supervisor.start_next()) is None:
                supervisor.wait_for_edit()
            return verdict
        finally:
            supervisor.stop()


class _Version:
    """A `child` process."""

    def __init__(self, session: Session) -> None:
        env = {name: value for name, value in os.environ.items() if not name.startswith("POD_NAME")}
        self._socket, theirs = socket.socketpair()
        self._reports = self._socket.makefile("rb")
        with theirs:
            self.process = subprocess.Popen(
                session.command("child", theirs.fileno()),
                env=env | {"KUBECONFIG": str(session.kubeconfig), "PYTHONUNBUFFERED": "1"},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=process_group(),
            )

    def report(self) -> Report:
        with suppress(OSError):
            if line := self._reports.readline():
                return msgspec.json.decode(line, type=Report)
        say(f"the operator exited with status {self.process.wait()} while loading")
        return Report(failed=True)

    def proceed(self) -> None:
        with suppress(OSError):
            self._socket.sendall(b"\n")

    def stop(self) -> None:
        try:
            self.process.terminate()
            self.process.wait()  # it has a limit of its own, once it runs
        finally:
            self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self._reports.close()
        self._socket.close()


class _Supervisor:
    def __init__(self, session: Session, cluster: ExitStack) -> None:
        self._session, self._cluster = session, cluster
        self._opened = False
        self._existing: Connection | None = None
        self._running: _Version | None = None
        self._files: set[Path] = set()
        self._broken = False
        self._seen: sources.Stamps = {}
        self._since: int | None = None

    def start_next(self) -> int | None:
        """Runs the source as it is now, if it is sound. Returns an exit status where there is no point in waiting."""
        first, self._since = self._since is None, time.time_ns()
        self._seen = self._stamps()
        with ExitStack() as abandon:
            version = _Version(self._session)
            abandon.callback(version.kill)
            report = version.report()
            if first and report.verdict is not None:
                return report.verdict
            self._files.update(map(Path, report.sources))
            if not report.failed:
                self._open_cluster()
                version.proceed()
                report = version.report()
            self._broken = report.failed
            if not report.failed:
                if self._running is not None:
                    self._running.stop()
                self._running = version
                abandon.pop_all()
                version.proceed()
            elif not self._files:
                return 1
            else:
                say(f"{'the last good version keeps running' if self._running else 'not running'}; waiting for a save")
        return None

    def wait_for_edit(self) -> None:
        assert self._since is not None
        while not (changed := sources.differences(self._seen, now := self._stamps(), since=self._since)):
            self._seen = now
            if self._running is not None and (status := self._running.process.poll()) is not None:
                self.stop()
                say(f"the operator exited with status {status}; waiting for a save")
            time.sleep(_POLL)
        while True:  # an editor or a formatter may write several times
            time.sleep(_POLL)
            if now == (now := self._stamps()):
                break
        say(f"{', '.join(changed[:3])} changed")

    def stop(self) -> None:
        """Webhooks go first: on somebody's cluster, one that nobody answers refuses their writes."""
        if self._existing is not None:
            webhooks = [path for path in self._session.ledger.read_text().split() if path.startswith(WEBHOOKS)]
            with suppress(Error):  # the janitor tries again, and says what is left
                asyncio.run(remove(self._existing, webhooks))
        if self._running is not None:
            self._running.stop()
            self._running = None

    def _stamps(self) -> sources.Stamps:
        return sources.stamps(self._files, neighbours=self._broken)  # the cure may be a file that is yet to be made

    def _open_cluster(self) -> None:
        if self._opened:
            return
        session, target = self._session, self._session.target
        if session.existing:
            say(f"using the existing cluster of the context {target.context or '(this pod)'}, at {target.server}")
            connection = target.connect()
            asyncio.run(_greet(connection))
            self._cluster.enter_context(_janitor(session))
            self._existing = connection
        else:
            say("starting a local control plane")
            plane = LocalPlane(self._cluster, controllers=_controllers())
            plane.account.kubeconfig.rename(target.kubeconfig)
            say(f"for kubectl: export KUBECONFIG={target.kubeconfig}")
        self._opened = True


async def _greet(connection: Connection) -> None:
    """From the process that has the terminal, where a credential plugin can ask for a login."""
    if not connection.server.startswith("https:"):
        raise Error(f"{connection.server} is not https, so the operator could not use an account of its own there")
    async with aclosing(Developer(connection)) as developer:
        await developer.request("GET", "/api")


def _controllers() -> list[str]:
    try:
        binary("kube-controller-manager")
    except Error:
        binary("kube-apiserver")  # if that is missing too, it is the thing to say
        say("there is no kube-controller-manager, so children outlive their owners and namespaces are never deleted")
        return []
    return ["garbagecollector", "namespace"]


@contextmanager
def _janitor(session: Session) -> Iterator[None]:
    with session.ledger.open("rb") as ledger:
        command = session.command("janitor", ledger.fileno())
        process = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[ledger.fileno()], start_new_session=True)
    try:
        yield
    finally:
        process.communicate()
        if process.returncode:
            raise Error(f"some objects labelled dev.windvane/session={session.id} may be left in the cluster")
        say("removed this session's webhooks, roles and account")
