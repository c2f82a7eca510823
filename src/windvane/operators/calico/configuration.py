"""Follows the KubeControllersConfiguration `default`, so that an edit takes effect with no restart."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import windvane as wv
from windvane.operators.calico.options import LEVELS, Options
from windvane.operators.calico.patience import BACKOFF
from windvane.operators.calico.records import Forbidden
from windvane.operators.calico.settings import NEW, Settings, merge, status_of
from windvane.operators.calico.store import CONFIGURATION, Edit, Record, Store, attempts
from windvane.operators.calico.views import synced

log = logging.getLogger(__name__)

_NAME = "default"


class Configuration:
    def __init__(self, mgr: wv.Manager, options: Options) -> None:
        self.options = options
        self.current, _ = merge(None, options)
        self._table: wv.Table[str, Settings] = mgr.table("settings", initial={_NAME: self.current})
        self._changed = asyncio.Event()
        self._sound = False  # there has been a configuration with no bad value
        self._once = wv.LogOnce(log)

    async def get(self) -> Settings:
        """`current`, and the running key runs again when that changes."""
        return await self._table.get(_NAME) or self.current

    async def pause(self, period: Callable[[Settings], timedelta]) -> None:
        """Returns when the period, as it then is, has passed since the call. A period of 0 never has."""
        started = time.monotonic()
        with suppress(TimeoutError):
            while True:
                seconds = period(self.current).total_seconds()
                async with asyncio.timeout(started + seconds - time.monotonic() if seconds else None):
                    await self._changed.wait()

    async def load(self, store: Store) -> None:
        """Call it before any controller starts."""
        try:
            self._adopt(await store.read(CONFIGURATION, _NAME))
        except Forbidden as error:
            log.warning("%s: only the environment's settings apply", error)

    def follow(self, mgr: wv.Manager, store: Store) -> None:
        stored = store.watch(mgr, CONFIGURATION, lambda record: record)
        keys = wv.Keys.of(_NAME), *synced(stored)

        @mgr.controller(*keys, name="settings", backoff=BACKOFF, on="all")
        async def adopt(name: str) -> None:
            self._adopt(await stored.get(name) or Record(CONFIGURATION, name))
            now = self.current
            metrics, debug = (f":{port}" if port else "0" for port in (now.metrics_port, now.debug_port))
            await mgr.reconfigure(metrics=metrics, debug=debug, log_level=LEVELS[now.level.lower()])

        @mgr.controller(*keys, name="configuration", backoff=BACKOFF)
        async def report(name: str) -> None:
            status, seen = status_of(await self.get(), self.options), await stored.get(name)
            if seen is not None and (seen.status == status or not seen.sound):
                return
            for _ in attempts(f"{CONFIGURATION.name} {name}"):
                old = await store.read(CONFIGURATION, name)
                if old.status == status or not old.sound:
                    return
                if await store.write(Edit(old, replace(old, status=status)) if old.exists else old.with_spec(NEW)):
                    return

    def _adopt(self, record: Record) -> None:
        settings, problems = merge((record.spec if record.exists else NEW) if record.sound else None, self.options)
        problems += [] if record.sound else ["it is not a JSON object with a spec"]
        outcome = "keeping the last good configuration" if self._sound else "using the default"
        for problem in problems:
            self._once.log(logging.WARNING, "%s: %s; %s", record, problem, outcome)
        if problems and self._sound:
            return
        if not problems:
            self._sound = True
            self._once.reset()
        if settings != self.current:
            self.current = settings
            self._table.put(_NAME, settings)
            changed, self._changed = self._changed, asyncio.Event()
            changed.set()
