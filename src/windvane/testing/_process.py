"""An operator that runs as a real `windvane run` process."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import final

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from windvane._base.errors import Error
from windvane._flags.parse import Help
from windvane._loader import load
from windvane._local.accounts import Account
from windvane._local.host import free_port, is_lent, launch
from windvane._local.installation import Installation
from windvane._local.plane import LocalPlane
from windvane._local.waiting import until
from windvane._manager.operator import declare, variables
from windvane._plan.plan import Plan
from windvane._plan.settings import PORT_FLAGS
from windvane.testing._metrics import Samples
from windvane.testing._placement import Placement, addresses

_PORT_FLAGS = PORT_FLAGS | {"webhooks": "webhook-port"}


@final
class Process:
    """What `Plane.spawn` gives."""

    account: Account
    """Who the operator is to the API server."""
    addresses: dict[str, str]
    """`host:port` of `metrics`, `probes` and `debug`, and of `webhooks`, `serve`, `serve-2`... if it has those."""

    def __init__(
        self, argv: Sequence[str], env: Mapping[str, str], log: Path, account: Account, addresses: dict[str, str]
    ) -> None:
        self.account, self.addresses = account, addresses
        self._command, self._env, self._log = [sys.executable, "-m", "windvane", "run", *argv], env, log
        self._last_output: str | None = None  # kept when the block ends, as the file then goes
        self._child = launch(self._command, log, env)

    @property
    def pid(self) -> int:
        """Its process id, which changes at a restart."""
        return self._child.pid

    @property
    def returncode(self) -> int | None:
        """Its exit status, or minus the signal that ended it; None while it runs."""
        return self._child.poll()

    @property
    def output(self) -> str:
        """All that it has written to stdout and stderr, over every restart."""
        return self._log.read_text(errors="replace") if self._last_output is None else self._last_output

    def kill(self) -> None:
        """Sends SIGKILL, and returns once it is dead."""
        self._child.kill()
        self._child.wait()

    def terminate(self) -> None:
        """Sends SIGTERM."""
        self._child.terminate()

    def freeze(self) -> None:
        """Pauses it with SIGSTOP, as a suspended machine would."""
        self._child.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        """Lets it go on after `freeze`."""
        self._child.send_signal(signal.SIGCONT)

    async def wait(self, *, timeout: float = 60) -> int:
        """Waits for it to exit and returns `returncode`. Raises `TimeoutError`."""
        await until(lambda: self.returncode is not None, timeout=timeout)
        return self._child.wait()

    async def restart(self) -> None:
        """Kills it if it still runs, and starts it again with the same flags and ports."""
        self.kill()
        self._child = launch(self._command, self._log, self._env)

    async def ready(self, *, timeout: float = 120) -> None:
        """Waits until `/readyz` passes. Raises `Error` if it exits first, and `TimeoutError` with the reasons."""

        async def passes() -> bool:
            if self.returncode is not None:
                raise Error(f"the operator exited with status {self.returncode}: {self.output[-2000:]}")
            status, text = await asyncio.to_thread(self._get, "probes", "/readyz")
            assert status == 200, text
            return True

        await until(passes, timeout=timeout)

    async def metrics(self) -> Mapping[str, float]:
        """Its `/metrics`, as `Running.metrics` gives them. Raises `Error` if it does not answer."""
        status, text = await asyncio.to_thread(self._get, "metrics", "/metrics")
        if status != 200:
            raise Error(f"no metrics: {text}")
        return Samples(text_string_to_metric_families(text))

    def _get(self, name: str, path: str) -> tuple[int, str]:
        if name not in self.addresses:
            return 0, f"the operator has no {name} port"
        try:
            response = urllib3.request("GET", f"http://{self.addresses[name]}{path}", timeout=30, retries=False)
        except urllib3.exceptions.HTTPError as error:
            return 0, f"{path}: {error}"
        return response.status, response.data.decode()

    def _listens(self, port: int) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    async def _end(self) -> None:
        try:
            self.thaw()
            self.terminate()
            with contextlib.suppress(TimeoutError):
                await self.wait(timeout=10)
        finally:
            self.kill()
            self._last_output = self.output


@contextlib.asynccontextmanager
async def spawn(
    plane: LocalPlane, argv: Sequence[str], env: Mapping[str, str], placement: Placement
) -> AsyncIterator[Process]:
    operator, words, flags = load(argv)
    # The caller's shell may be set up for production, where an operator that sees an empty cluster would do harm.
    own = variables(operator)
    cluster = ("KUBECONFIG", "KUBERNETES_", "POD_NAME")
    inherited = {k: v for k, v in os.environ.items() if k not in own and not k.startswith(cluster)}
    env = {**inherited, "PYTHONUNBUFFERED": "1", **env}
    async with contextlib.AsyncExitStack() as cleanup:
        installation = Installation(plane, cleanup, **placement)
        plan: Plan | None
        try:
            plan = declare(operator, flags, env, namespace=installation.namespace, offline=True).plan
        except (Error, Help):  # the process will say the same, which is what such a test looks at
            plan, account, ports = None, await installation.stranger(), {}
        else:
            flags += _moves(plan, flags, installation.cert_dir(plan) if plan.webhook_address else None)
            plan = declare(operator, flags, env, namespace=installation.namespace, offline=True).plan
            account = await installation.install(plan)
            ports = addresses(plan, {name: getattr(plan.settings, name) for name in _ports(plan)})
        env = {"KUBECONFIG": str(account.kubeconfig), **env}
        process = Process([*words, *flags], env, installation.folder / "output", account, ports)
        lock = plan.election if plan else None
        lease = f"/apis/coordination.k8s.io/v1/namespaces/{lock.namespace}/leases/{lock.name}" if lock else None
        plane.candidates[lease] += 1
        try:
            if plan and plan.webhook_address and placement.get("webhooks", True):
                port = plan.webhook_address[1]
                await until(lambda: process.returncode is not None or process._listens(port), timeout=120)
                await installation.webhooks_in_effect()  # it may have put its own CA into them
            yield process
        except Exception as error:
            error.add_note(f"The end of the output of `windvane run {' '.join(words)}`:\n{process.output[-4000:]}")
            raise
        finally:
            plane.candidates[lease] -= 1
            await process._end()
            if lease and process.returncode != 0 and not plane.candidates[lease]:
                await installation.remove(lease)  # or the next test would wait for it to expire


def _ports(plan: Plan) -> list[str]:
    return [name for name in _PORT_FLAGS if name != "webhooks" or plan.webhook_address]


def _moves(plan: Plan, flags: Sequence[str], cert_dir: Path | None) -> list[str]:
    """Flags that put each port which the test has not placed on a free one."""
    given = {flag.lstrip("-").partition("=")[0] for flag in flags if flag.startswith("-")}
    moves = [f"--cert-dir={cert_dir}"] if cert_dir and "cert-dir" not in given else []
    for name in _ports(plan):
        address = getattr(plan.settings, name)
        if _PORT_FLAGS[name] not in given and not (address and is_lent(address[1])):
            moves.append(f"--{_PORT_FLAGS[name]}={'' if name == 'webhooks' else '127.0.0.1:'}{free_port()}")
    return moves
