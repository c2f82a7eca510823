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
    kills: int = 0
    stops: int = 0
    forged: set[testing.Request] = field(default_factory=set)  # answered with 200 by the relay, not by the server

    async def supervise(self) -> NoReturn:
        while True:
            await asyncio.sleep(0.5)
            if (status := self.process.returncode) is not None:
                self.exits.append(status)
                await self.process.restart()

    def kill(self) -> None:
        self.kills += 1
        self.process.kill()

    def terminate(self) -> None:
        self.stops += 1
        self.process.terminate()

    def answer_with_a_page(self) -> testing.Fault:
        def note(request: testing.Request) -> bool:
            self.forged.add(request)
            return True

        return self.relay.refuse(200, body="<html>Maintenance</html>", where=note)

    def history(self) -> list[testing.Request]:
        """Its requests, less those for the Lease that only seem to have worked."""
        return [each for each in list(self.relay.requests) if not (each in self.forged and "/leases" in each.path)]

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
