"""`Manager.reconfigure`: the settings that an operator learns only once it runs."""

import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack

from windvane._base.address import Address
from windvane._base.logs import threshold_of
from windvane._inspect import ports
from windvane._inspect.statistics import Inspected
from windvane._plan.plan import Plan
from windvane._plan.settings import Settings

SecurePort = Callable[[Address], AbstractAsyncContextManager[Address]]


class Reconfiguring:
    """Owns the ports that it opens, and notes them in `addresses`. It leaves alone those that opened at start."""

    def __init__(self, process: Inspected, plan: Plan, addresses: dict[str, Address], secure: SecurePort) -> None:
        self._process, self._plan, self._addresses, self._secure = process, plan, addresses, secure
        self._open: dict[str, tuple[Address, AsyncExitStack]] = {}
        self._level = plan.settings.log_level or "info"

    def set_level(self, level: str) -> None:
        threshold = threshold_of(level)
        if self._plan.flags.log_level is None and level != self._level:
            self._level = level
            logging.getLogger().setLevel(threshold)

    async def listen(self, name: str, text: str) -> None:
        wanted: Address | None = getattr(Settings().listening(**{name: text}), name)
        if getattr(self._plan.flags, name) is not None or getattr(self._plan.settings, name) is not None:
            return
        if name in self._open:
            if self._open[name][0] == wanted:
                return
            del self._addresses[name]
            await self._open.pop(name)[1].aclose()
        if wanted is not None:
            stack = AsyncExitStack()
            if name == "metrics" and self._plan.flags.metrics_secure:
                self._addresses[name] = await stack.enter_async_context(self._secure(self._plan.place(wanted)))
            else:
                settings = Settings().updated(**{name: self._plan.place(wanted)})
                self._addresses |= ports.open_all(self._process, settings, stack)
            if name in self._addresses:
                self._open[name] = wanted, stack

    async def close(self) -> None:
        while self._open:
            await self._open.popitem()[1][1].aclose()
