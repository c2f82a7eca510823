"""One operator process behind a relay of its own, restarted whenever it exits, as a kubelet would."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import NoReturn

from windvane import testing


@dataclass(eq=False)
class Replica:
    name: str
    process: testing.Process
    relay: testing.Relay
    exits: list[int] = field(default_factory=list)
    freezes: list[tuple[float, float]] = field(default_factory=list)

    async def supervise(self) -> NoReturn:
        while True:
            await asyncio.sleep(0.5)
            if (status := self.process.returncode) is not None:
                self.exits.append(status)
                await self.process.restart()

    async def freeze(self, seconds: float) -> None:
        began = time.monotonic()
        self.process.freeze()
        try:
            await asyncio.sleep(seconds)
        finally:
            self.process.thaw()
            self.freezes.append((began, time.monotonic()))

    def renewed(self) -> float:
        """When it last wrote the Lease."""
        written = (each for each in reversed(self.relay.requests) if each.method != "GET" and "/leases" in each.path)
        return next((each.time for each in written if each.status in (200, 201)), 0)
