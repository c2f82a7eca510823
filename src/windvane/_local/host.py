"""What a test borrows from this machine: processes, ports and folders, none of which outlives the test process."""

import atexit
import collections
import contextlib
import functools
import os
import platform
import secrets
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from windvane._base.errors import Error

# Below the range that kernels hand to outgoing connections, so a stopped server finds its port still free.
_PORTS = range(15000, 30000)
_START_TIMEOUT = 200


class _Keeper(NamedTuple):
    anchor: subprocess.Popen[bytes]  # leads the process group that every child joins
    reaper: subprocess.Popen[bytes]
    folder: Path


_keeper_lock = threading.Lock()


def _keeper() -> _Keeper:
    with _keeper_lock:
        return _start_keeper()


@functools.cache
def _start_keeper() -> _Keeper:
    # Nothing is ever written to the pipe. The kernel closes our end however we die, and that wakes the reaper.
    # The children have a process group of their own, so Ctrl-C reaches only us and we can stop things in order.
    memory = Path("/dev/shm")
    roomy = os.access(memory, os.W_OK) and (stat := os.statvfs(memory)).f_bavail * stat.f_frsize > 2 << 30
    folder = Path(tempfile.mkdtemp(prefix="windvane-", dir=memory if roomy else None))  # etcd claims 128 MB at once
    theirs, ours = os.pipe()
    quiet = subprocess.DEVNULL
    anchor = subprocess.Popen(["/bin/sh", "-c", "read _"], stdin=theirs, stdout=quiet, stderr=quiet, process_group=0)
    script = 'read _; kill -s KILL -- "-$1"; command -p rm -rf "$2" || { command -p sleep 1; command -p rm -rf "$2"; }'
    command = ["/bin/sh", "-c", script, "windvane-reaper", str(anchor.pid), str(folder)]
    reaper = subprocess.Popen(command, stdin=theirs, stdout=quiet, stderr=quiet, start_new_session=True)
    os.close(theirs)

    @atexit.register
    def release() -> None:
        os.close(ours)
        anchor.wait()
        with contextlib.suppress(subprocess.TimeoutExpired):  # a fork of this process still holds the pipe
            reaper.wait(10)

    return _Keeper(anchor, reaper, folder)


def scratch(prefix: str) -> Path:
    """A new private folder, in memory where there is room."""
    return Path(tempfile.mkdtemp(prefix=f"{prefix}-", dir=_keeper().folder))


def process_group() -> int:
    """A child that joins it does not hear Ctrl-C, and dies with this process."""
    return _keeper().anchor.pid


def launch(command: Sequence[str | Path], log: Path, env: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """Starts a child that appends its output to `log` and dies with this process."""
    group, quiet = process_group(), subprocess.DEVNULL
    with log.open("ab") as output:
        try:
            return subprocess.Popen(command, stdin=quiet, stdout=output, stderr=output, env=env, process_group=group)
        except OSError as error:
            raise Error(f"cannot run {command[0]}: {error.strerror}") from error


class Port:
    """A free TCP port on loopback. Holding the UDP port of the same number keeps other test processes off it."""

    def __init__(self) -> None:
        for _ in range(1000):
            self.number = secrets.choice(_PORTS)  # not `random`: tests seed that alike in every process
            self._claim = socket.socket(type=socket.SOCK_DGRAM)
            try:
                self._claim.bind(("127.0.0.1", self.number))
                with socket.socket() as trial:
                    trial.bind(("127.0.0.1", self.number))
            except OSError:
                self._claim.close()
            else:
                return
        raise Error(f"no port between {_PORTS.start} and {_PORTS.stop} is free on 127.0.0.1")

    def release(self) -> None:
        self._claim.close()


_lent: collections.deque[Port] = collections.deque()


def free_port() -> int:
    """A free TCP port on loopback, which no other test process is given until this one has asked for 100 more."""
    _lent.append(port := Port())
    if len(_lent) > 100:
        _lent.popleft().release()
    return port.number


def is_lent(number: int) -> bool:
    return any(port.number == number for port in _lent)


@atexit.register
def _release_ports() -> None:
    while _lent:
        _lent.pop().release()


class Server:
    """A Go server that can be stopped and started again. Its methods block."""

    def __init__(self, name: str, folder: Path) -> None:
        self._name = name
        self._log = folder / f"{name}.log"
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def pid(self) -> int:
        if self._child is None:
            raise Error(f"{self._name} is not running")
        return self._child.pid

    def output(self) -> str:
        return self._log.read_text(errors="replace") if self._log.exists() else ""

    def start(self, command: Sequence[str | Path]) -> None:
        if self.running:
            raise Error(f"{self._name} is already running")
        # Fewer collections and fewer threads make start-up cheaper. Of the caller's variables only these few are
        # passed on: proxy and ETCD_* settings must not reach the servers.
        env = {"GOGC": "300", "GOMEMLIMIT": "2GiB", "GOMAXPROCS": str(max(1, min(4, (os.cpu_count() or 2) // 2)))}
        env |= {name: os.environ[name] for name in (*env, "PATH", "TMPDIR") if name in os.environ}
        if platform.machine() in ("aarch64", "arm64"):
            env["ETCD_UNSUPPORTED_ARCH"] = "arm64"  # before 3.5, etcd does not start there without it
        self._child = launch(command, self._log, env)

    def wait(self, ready: Callable[[], bool]) -> None:
        """Returns once `ready()`. Raises `Error`, with the server's last words, if it exits or takes too long."""
        child, deadline = self._child, time.monotonic() + _START_TIMEOUT
        while not ready():
            if child is None or child.poll() is not None:
                raise Error(f"{self._name} exited while starting: {self._last_words()}")
            if time.monotonic() > deadline:
                tail = "\n".join(line[:300] for line in self.output().splitlines()[-30:])
                raise Error(f"{self._name} was not ready after {_START_TIMEOUT} s. Its log ends:\n{tail}")
            time.sleep(0.1)

    def stop(self, *, grace: float = 0) -> None:
        if (child := self._child) is None:
            return
        if grace:
            child.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(grace)
        child.kill()
        child.wait()
        self._child = None

    def _last_words(self) -> str:
        lines = [line.strip() for line in self.output().splitlines() if line.strip()]
        # A refused flag is followed or preceded by pages of usage.
        complaints = [line for line in lines if line.startswith(("Error:", "flag provided but", "invalid value"))]
        return (complaints or lines or ["it printed nothing"])[-1][:500]
