"""What goes wrong, and when. Faults are dealt from shuffled decks, so each kind comes up in a run of any length."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from soak.churn import Churn
from soak.jobs import DURATION, RENEW_DEADLINE
from soak.lagging import USUAL_LAG, SecondServer
from soak.replicas import Replica
from windvane import testing

ESSENTIAL = ("kill -9", "freeze past the lease", "API server restart", "second server lags")
_OF_PROCESSES = (
    *ESSENTIAL,
    *("kill -9", "freeze past the lease", "freeze past the deadline", "SIGTERM", "renewals hang", "standby lags"),
    *("kill -9 of the standby", "freeze of the lone process"),
)
_OF_NETWORKS = (
    *("late parts", "late parts", "late events", "lost answers", "late answers", "cut", "expiry", "429", "5xx"),
    *("403", "error page", "stall", "disconnect", "partition"),
)


def _deal(chance: random.Random, deck: Sequence[str], first: Sequence[str] = ()) -> Iterator[str]:
    yield from chance.sample(first, len(first))
    while True:
        yield from chance.sample(deck, len(deck))


class Faults:
    """Faults of processes follow one another. Each side's network has its own, which overlap with them."""

    def __init__(
        self,
        plane: testing.Plane,
        pair: Sequence[Replica],
        lone: Replica,
        churn: Churn,
        second: SecondServer,
        seed: int,
    ) -> None:
        self.dealt: Counter[str] = Counter()
        self._plane, self._pair, self._lone, self._churn = plane, pair, lone, churn
        self._second = second
        self._chance = {track: random.Random(f"{seed} {track}") for track in ("processes", "pair", "lone")}
        self._decks = {track: _deal(self._chance[track], _OF_NETWORKS) for track in ("pair", "lone")}
        self._decks["processes"] = _deal(self._chance["processes"], _OF_PROCESSES, ESSENTIAL)

    async def break_processes(self, until: float) -> None:
        chance = self._chance["processes"]
        while time.monotonic() < until or not all(self.dealt[name] for name in ESSENTIAL):
            name = next(self._decks["processes"])
            self.dealt[name] += 1
            await asyncio.sleep(chance.uniform(1, 3))
            with suppress(TimeoutError):  # a fault means most to a leader, but the network may keep both from leading
                await testing.until(lambda: time.monotonic() - self._by_rank()[0].renewed() < 1, timeout=15)
            for _ in range(3):  # so that the fault finds work under way
                await self._churn.edit()
            await asyncio.sleep(chance.uniform(0, 0.2))
            await self._break_process(name, chance.random())

    async def break_network(self, churn: Churn, stop: asyncio.Event) -> None:
        track = churn.namespace
        chance = self._chance[track]
        while not stop.is_set():
            name = next(self._decks[track])
            self.dealt[name] += 1
            victim = self._lone if track == "lone" else self._by_rank()[chance.random() < 0.25]
            faults = _inject(victim, name, chance)
            if name == "late parts":  # the Job runs again, for its own status, before the cache shows its new parts
                await churn.edit()
                await asyncio.sleep(1.5)
            await asyncio.sleep(chance.uniform(0.5, 2))
            for fault in faults:
                fault.clear()
            await asyncio.sleep(chance.uniform(0, 1.5))

    def _by_rank(self) -> list[Replica]:
        return sorted(self._pair, key=Replica.renewed, reverse=True)

    async def _break_process(self, name: str, size: float) -> None:
        leader, standby = self._by_rank()
        match name:
            case "kill -9":
                leader.kill()
            case "kill -9 of the standby":
                standby.kill()
            case "SIGTERM":
                leader.terminate()
            case "freeze past the lease":
                await leader.freeze(DURATION + 1 + size)
            case "freeze past the deadline":
                await leader.freeze(RENEW_DEADLINE + size)
            case "freeze of the lone process":
                await self._lone.freeze(2 + 5 * size)
            case "renewals hang":
                with leader.relay.hold(path="/leases"):
                    await asyncio.sleep(DURATION + size)
            case "standby lags":  # it takes over with a cache that lacks the leader's last creates
                with standby.relay.hold(watch=True, path="/configmaps"):
                    await asyncio.sleep(1)
                    leader.terminate()
                    await asyncio.sleep(2 + size)
            case "second server lags":
                self._second.lag = 0.2 + 0.3 * size
                await asyncio.sleep(4)
                self._second.lag = USUAL_LAG
            case _:
                await self._plane.stop()
                await asyncio.sleep(2 * size)
                await self._plane.start()


def _inject(victim: Replica, name: str, chance: random.Random) -> list[testing.Fault]:
    """None of these keeps a write back and delivers it later: no client can guard against that."""
    relay, coin = victim.relay, chance.random() < 0.5
    match name:
        case "late parts":
            return [relay.hold(watch=True, where=lambda request: request.query.get("labelSelector") == "role=part")]
        case "late events":
            return [relay.delay(chance.uniform(0.3, 2), watch=True, path="/configmaps" if coin else "")]
        case "lost answers":
            return [relay.drop_response(where=lambda request: request.method != "GET", times=4)]
        case "late answers":
            return [relay.hold(response=True, watch=False)]
        case "cut":
            return [relay.cut(chance.randrange(1500), clean=coin, times=8)]
        case "expiry":
            return [relay.expire(event=coin)]
        case "429":
            return [relay.refuse(429, headers={"Retry-After": "1"}, times=6)]
        case "5xx":
            return [relay.refuse(chance.choice([500, 502, 503, 504]), body="upstream failed" if coin else None)]
        case "403" | "error page":
            fault = relay.refuse(403) if name == "403" else victim.answer_with_a_page()
            relay.disconnect()
            return [fault]
        case "stall":
            relay.stall()
        case "disconnect":
            relay.disconnect()
        case _:
            return [relay.partition()]
    return []
