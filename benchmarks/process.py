"""A controller's process, measured from outside through the kernel's own accounts. Linux only."""

import asyncio
import contextlib
import os
import re
import signal
import tempfile
import time
import urllib.request
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import windvane as wv
from benchmarks import usage
from benchmarks.implementations import Implementation
from benchmarks.report import GO, TUNED
from windvane import testing

PATIENCE = 240.0
_AT_REST = 0.003  # CPU seconds in each _REST_FOR; idle timers cost less
_REST_FOR = 0.3
# Settings of the caller's that would tune a runtime, or send its loopback traffic to a proxy.
_NOT_INHERITED = re.compile(
    r"PYTHON(?!PATH|HOME).*|GO(GC|MAXPROCS|MEMLIMIT|DEBUG)|DISABLE_HTTP2|BENCH_.*|MALLOC_.*|.*_proxy", re.IGNORECASE
)


class Failure(wv.Error):
    """Names the program that failed, and ends with its log."""


class Process:
    def __init__(self, child: asyncio.subprocess.Process, began: float, metrics: str | None, *, is_go: bool) -> None:
        self.began = began
        self._child = child
        self._metrics = metrics
        self._is_go = is_go

    def cpu(self) -> float:
        return usage.cpu_seconds(self._child.pid)

    def resident(self) -> float:
        return usage.resident_mib(self._child.pid)

    async def memory(self) -> dict[str, float]:
        """Its peak, and what it keeps at rest. Go is asked to give back now what it would over the next minutes."""
        peak = usage.peak_mib(self._child.pid)
        if self._is_go:
            await self.answers("released")
        return {"rss": peak, "rest": self.resident()}

    def check_alive(self) -> None:
        if self._child.returncode is not None:
            raise wv.Error(f"it exited with status {self._child.returncode}")

    async def says(self, word: str) -> list[int]:
        """The numbers on the program's next line, which must begin with this word."""
        assert self._child.stdout is not None
        try:
            line = (await asyncio.wait_for(self._child.stdout.readline(), PATIENCE)).decode()
        except TimeoutError:
            raise wv.Error(f"it has not said {word!r} in {PATIENCE:g} s") from None
        if line.split()[:1] != [word]:
            raise wv.Error(f"it {f'said {line[:200]!r}' if line else 'ended'}, and should have said {word!r}")
        return [int(number) for number in line.split()[1:]]

    async def answers(self, word: str) -> list[int]:
        """What it says on SIGUSR1."""
        self.check_alive()
        self._child.send_signal(signal.SIGUSR1)
        return await self.says(word)

    async def rests(self) -> None:
        """Waits out the work that trails the last reconcile, such as echoes of writes and garbage collection."""
        before = -1.0
        while (now := self.cpu()) - before > _AT_REST:
            before = now
            await asyncio.sleep(_REST_FOR)
            self.check_alive()

    async def check_metrics(self, runs: int) -> None:
        """Raises `Error` unless its metrics, if it has any, count at least this many reconciles."""
        if self._metrics is None:
            return
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with await asyncio.to_thread(opener.open, f"http://{self._metrics}/metrics", timeout=60) as response:
            page = response.read().decode()
        counted = sum(map(float, re.findall(r"^controller_runtime_reconcile_total\S* (\S+)$", page, re.MULTILINE)))
        if counted < runs:
            raise wv.Error(f"its metrics count {counted:g} reconciles, and there should be {runs}")


@dataclass(frozen=True)
class Entrant:
    """An implementation, ready to start its programs for one workload."""

    implementation: Implementation
    kubeconfig: Path
    folder: Path
    variant: str = ""

    @contextlib.asynccontextmanager
    async def start(
        self, program: str, namespace: str, count: int, env: Mapping[str, str] = {}
    ) -> AsyncIterator[Process]:
        """Runs a program for the length of the block. An `Error` from the block gains the end of the program's log."""
        implementation, address = self.implementation, f"127.0.0.1:{testing.free_port()}"
        inherited = {name: value for name, value in os.environ.items() if not _NOT_INHERITED.fullmatch(name)}
        ours = {
            "KUBECONFIG": str(self.kubeconfig),
            "PYTHONPYCACHEPREFIX": str(self.folder / "bytecode"),
            "BENCH_NAMESPACE": namespace,
            "BENCH_COUNT": str(count),
            "BENCH_UPDATES": "0",
            "BENCH_VARIANT": self.variant,
        }
        with tempfile.TemporaryFile() as log:
            began = time.monotonic()
            child = await asyncio.create_subprocess_exec(
                *implementation.command(program, namespace, address),
                env={**inherited, **ours, **implementation.env, **env},
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
                limit=1 << 24,
            )
            try:
                metrics = address if implementation.has_metrics else None
                yield Process(child, began, metrics, is_go=implementation.name in (GO, TUNED))
            except Failure:
                raise  # of another program, which ran inside this block
            except wv.Error as error:
                log.seek(0)
                tail = log.read()[-1500:].decode(errors="replace")
                raise Failure(f"{implementation.label} {program}: {error}. Its log ends: {tail}") from None
            finally:
                with contextlib.suppress(ProcessLookupError):
                    child.kill()
                await child.wait()
