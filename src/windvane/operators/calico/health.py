"""Upstream's three readiness conditions, published to a status file, a port of their own and `/readyz`."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path

import windvane as wv
from windvane.operators.calico.values import encode

log = logging.getLogger(__name__)

STARTUP, DATASTORE, API_SERVER = "Startup", "CalicoDatastore", "KubeAPIServer"

_WHILE_WELL, _WHILE_FAILING, _PROBE_DEADLINE = 10, 2, 20


class Health:
    def __init__(self, mgr: wv.Manager, *, status_file: str, port: int, probing: bool) -> None:
        self._file = Path(status_file)
        self._once = wv.LogOnce(log)
        # Each condition's reason for not holding, or "" while it holds.
        self._reasons = {STARTUP: "starting"}
        self._probing = asyncio.Event()
        if probing:
            self._reasons |= dict.fromkeys((DATASTORE, API_SERVER), "starting")
            self._probing.set()
        for name in (STARTUP, DATASTORE, API_SERVER):
            mgr.check(name, partial(self._problem, name))
        if port:
            mgr.serve(f":{port}", {"/liveness": self._liveness, "/readiness": self._readiness})

    def set(self, name: str, reason: str) -> None:
        if self._reasons.get(name, reason) != reason:
            self._reasons[name] = reason
            self.publish()

    def set_probing(self, probing: bool) -> None:
        """Without probing, the only condition is `Startup`."""
        if probing != self._probing.is_set():
            (self._probing.set if probing else self._probing.clear)()
            probed = (DATASTORE, API_SERVER) if probing else ()
            self._reasons = {STARTUP: self._reasons[STARTUP]} | dict.fromkeys(probed, "starting")
            self.publish()

    def publish(self) -> None:
        temporary = self._file.parent / f".{self._file.name}.tmp"
        try:
            self._file.parent.stat()  # outside a pod there is none, and `windvane diff` would report the attempt
            temporary.write_bytes(encode(self._status()))
            temporary.replace(self._file)
        except OSError as error:
            self._once.log(
                logging.WARNING,
                "not writing the status file %s (%s); use --health-port",
                self._file,
                error.strerror,
                topic="status file",
            )

    async def watch(self, name: str, probe: Callable[[], Awaitable[object]]) -> None:
        """Keeps a condition for ever. It holds while `probe` raises no `Error`."""
        while await self._probing.wait():
            reason = await attempt(probe, _PROBE_DEADLINE)
            if reason and reason != self._reasons.get(name):
                log.warning("%s is not ready: %s", name, reason)
            self.set(name, reason)
            await asyncio.sleep(_WHILE_FAILING if reason else _WHILE_WELL)

    def _problem(self, name: str) -> str | None:
        return self._reasons.get(name) or None

    def _status(self) -> object:
        return {"Readiness": {name: {"Ready": not why, "Reason": why} for name, why in self._reasons.items()}}

    async def _liveness(self, _: Mapping[str, str]) -> object:
        return {"Live": True}

    async def _readiness(self, _: Mapping[str, str]) -> object:
        if failing := [f"{name}: {reason}" for name, reason in self._reasons.items() if reason]:
            raise wv.Denied("; ".join(failing), code=503)
        return self._status()


async def attempt(
    action: Callable[[], Awaitable[object]], seconds: float, faults: tuple[type[Exception], ...] = (wv.Error,)
) -> str:
    """Why `action` failed, or `""`."""
    try:
        async with asyncio.timeout(seconds):
            await action()
    except faults as error:
        return str(error)
    except TimeoutError:
        return "no answer in time"
    return ""
