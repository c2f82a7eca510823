"""Stops an operator from reaching outside a rehearsal, even one that forgot `mgr.fence()`.

It is a seat belt and no sandbox: it sees what Python reports to audit hooks, and not what a C library does by itself.
"""

import _posixsubprocess
import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

from windvane._base.address import is_loopback

# Set for the command's own code. An operator's tasks and threads start from an empty context.
trusted: ContextVar[bool] = ContextVar("windvane.trusted", default=False)

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_RUNS = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.fork", "os.forkpty"}
_SIGNALS = {"os.kill", "os.killpg"}
_SENDS = {"socket.connect", "socket.sendto", "socket.sendmsg"}
_RESOLVES = {"socket.getaddrinfo", "socket.gethostbyname"}
# How many of each event's arguments are paths that it changes.
_EDITS = dict.fromkeys(("os.remove", "os.rmdir", "os.mkdir", "os.truncate", "os.chmod", "os.chown", "os.utime"), 1)
_EDITS |= dict.fromkeys(("os.mkfifo", "os.mknod", "os.setxattr", "os.removexattr", "os.chflags"), 1)
_EDITS |= {"os.rename": 2, "os.link": 2, "os.symlink": 2, "shutil.rmtree": 1, "sqlite3.connect": 1}
_WATCHED = frozenset({"open", *_RUNS, *_SIGNALS, *_SENDS, *_RESOLVES, *_EDITS})


class Guard:
    """With a `folder`, only that may be written and only `ports` reached. Without one, anything on this machine may."""

    def __init__(self, folder: Path | None) -> None:
        self.ports: set[int] = set()
        self.names: dict[int, str] = {}  # what to call a connection to one of this machine's other ports
        self.on_refusal: Callable[[str], None] = lambda _: None
        self._folder = folder and folder.resolve()

    def arm(self) -> None:
        """For the rest of this process's life."""
        sys.dont_write_bytecode = True
        sys.addaudithook(self._hear)
        # Python reports none of these. The last is how `multiprocessing` starts a process without `os.fork`.
        unheard = (os, "mkfifo", "os.mkfifo"), (os, "mknod", "os.mknod"), (_posixsubprocess, "fork_exec", "os.spawn")
        for module, name, event in unheard:
            setattr(module, name, partial(self._call, event, getattr(module, name)))

    def _call(self, event: str, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        self._hear(event, (*arguments, *named.values()))
        return function(*arguments, **named)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _WATCHED and not trusted.get() and (act := self._outside(event, arguments)):
            self.on_refusal(act)
            raise PermissionError(f"a rehearsal may not {act} without --allow-outside")

    def _outside(self, event: str, arguments: tuple[Any, ...]) -> str | None:
        if event in _RESOLVES:
            host = os.fsdecode(arguments[0] or "localhost")
            return None if host in ("0.0.0.0", "::") or is_loopback(host) else f"connect to {host}"
        if event in _SENDS:
            if (address := arguments[1]) is None:
                return None
            if not isinstance(address, tuple):
                return f"connect to the socket {os.fsdecode(address)}" if self._folder else None
            allowed = is_loopback(str(address[0])) and (self._folder is None or address[1] in self.ports)
            return None if allowed else self.names.get(address[1], f"connect to {address[0]}:{address[1]}")
        if self._folder is None:
            return None
        if event in _RUNS:
            program = "another program" if event in ("os.system", "os.spawn") or not arguments else arguments[0]
            return f"run {Path(os.fsdecode(program).partition(' -')[0]).name}"
        if event in _SIGNALS:
            return None if arguments[0] == os.getpid() else "signal another process"
        if event == "open" and not arguments[2] & _WRITING:
            return None
        if event == "open" and isinstance(arguments[0], int):  # it was judged when it got that descriptor
            return None
        below = _named(arguments[-1]) if event in ("os.remove", "os.rmdir") and arguments[-1] not in (None, -1) else ""
        names = map(_named, arguments[: _EDITS.get(event, 1)])
        files = (Path(below, name).resolve() for name in names if name not in (os.devnull, ":memory:"))
        return next((f"change the file {each}" for each in files if not each.is_relative_to(self._folder)), None)


def _named(file: Any) -> str:
    return f"/proc/self/fd/{file}" if isinstance(file, int) else os.fsdecode(file)
