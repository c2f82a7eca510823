"""The same operator on a runtime with one safeguard taken out, to show that the check for it can fail."""

import asyncio
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import windvane as wv
from soak import jobs
from windvane._cache.informer import Informer
from windvane._cache.tracking import Readers
from windvane._client.transport import Transport
from windvane._control.engine import Engine
from windvane._lease.lock import Lock


def _nothing(*_: object, **__: object) -> None:
    pass


def _without_wakeups() -> None:
    patch.object(Readers, "_wake", _nothing).start()


def _without_barriers() -> None:
    for name in ("expect_version", "expect_removal", "expect_change", "invalidate"):
        patch.object(Informer, name, _nothing).start()


def _without_fence() -> None:
    request = Transport.request

    async def unfenced(*args: Any, **options: Any) -> bytes:
        options["fence"] = None
        return await request(*args, **options)

    patch.object(Transport, "request", unfenced).start()


def _without_expiry() -> None:
    patch.object(Lock, "expires", 0.0).start()


def _with_a_leak() -> None:
    finished, kept = Engine._finished, []

    def keep(engine: Engine[Any], task: asyncio.Task[Any]) -> None:
        kept.append(task)
        finished(engine, task)

    patch.object(Engine, "_finished", keep).start()


SABOTAGES: dict[str, Callable[[], None]] = {
    "wakeups": _without_wakeups,
    "barriers": _without_barriers,
    "fence": _without_fence,
    "expiry": _without_expiry,
    "memory": _with_a_leak,
}


class Options(wv.Model):
    sabotage: str


def setup(mgr: wv.Manager, options: Options) -> None:
    jobs.setup(mgr)

    @mgr.startup
    async def damage() -> None:
        for name in options.sabotage.split(","):
            SABOTAGES[name]()


operator = wv.Operator("soak", setup, Options)
