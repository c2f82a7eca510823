"""One replica's part in one election: taking the lock, keeping it, and refusing writes once it may have lapsed.

Only this machine's clock is used. A leader counts as valid for `renew_deadline` from the moment its last good renewal
was *sent*; a standby waits for the longer `duration` from the moment it *saw* that renewal. So the leader stops first,
as long as the two clocks run at about the same rate. A request that has already left can still land after that.

Renewals run on the event loop on purpose: a thread would keep a process leader while its loop is stuck.
"""

import asyncio
import logging
from collections.abc import Awaitable
from contextlib import suppress
from typing import NoReturn, TypeVar

from msgspec import Struct

from windvane._base.backoff import at_most, backoff
from windvane._base.errors import ApiError, Conflict, Deposed, Error, NotFound, Unreachable, describe
from windvane._base.once import LogOnce
from windvane._client.transport import Transport
from windvane._lease import clock
from windvane._lease.identity import new_identity
from windvane._lease.lock import Json, Lock, locks_for
from windvane._lease.lookout import Lookout
from windvane._plan.election import Election

log = logging.getLogger("windvane.lease")

T = TypeVar("T")

_RELEASE_WITHIN = 3.0
_RACES = 3  # how often a compare-and-swap is repeated on fresh state


class ElectorStatistics(Struct, frozen=True, kw_only=True):
    name: str
    lock: str  # with its namespace
    leader: bool
    holder: str  # empty if nobody is known to hold the lock
    standby: bool  # another replica holds it
    problem: str | None


class Elector:
    """Call `acquire`, then run `hold` beside the work, then `release`. It can then be used again."""

    def __init__(
        self, transport: Transport, election: Election, identity: str | None = None, *, quiet: bool = False
    ) -> None:
        """`quiet` is for one of many, whose owner logs an outage once."""
        self._quiet = quiet
        self.identity = identity or new_identity(election)
        self.leader = False
        self.holder = ""
        self.problem: str | None = None
        """Why the lock cannot be read or written. A fault that may pass shows once it has outlasted the deadline."""
        self._transport = transport
        self.election = election
        self._locks = locks_for(transport, election)
        self._valid_until = 0.0
        self._claimed = False  # a write of ours may be on the lock, even though no answer said so
        self._loss: str | None = None
        self._deposed = asyncio.Event()
        self._renewing = asyncio.Lock()
        self._failing_since: float | None = None
        self._faults = LogOnce(log)
        # A hung renewal must leave time for a second one.
        self._patience = min((election.renew_deadline - election.retry) / 2, 30)

    def statistics(self) -> ElectorStatistics:
        """Safe on any thread."""
        return ElectorStatistics(
            name=self.election.name,
            lock=str(self.election),
            leader=self.leader,
            holder=self.holder,
            standby=self.holder not in ("", self.identity),
            problem=self.problem,
        )

    async def acquire(self) -> None:
        """Returns once this replica holds the lock. No fault of the server or the network ends the wait."""
        lookout = Lookout(self._transport, self.election, self._locks[-1].collection)
        failures = 0
        async with asyncio.TaskGroup() as tasks:
            watch: asyncio.Task[None] | None = None
            while True:
                try:
                    remaining = await within(self.election.renew_deadline, self._contend())
                except Conflict:
                    remaining = 0.1  # another replica was quicker
                except Error as error:
                    failures += 1
                    self._failed("take", error)
                    await asyncio.sleep(_pause(error, backoff(failures, 0.25, min(self.election.retry, 5))))
                    continue
                else:
                    failures = 0
                    self._succeeded()
                if remaining is None:
                    break
                watch = watch or tasks.create_task(lookout.watch(), name=f"watch lease {self.election}")
                await lookout.wait(remaining)
            if watch:
                watch.cancel()
        self._won()

    def vacant(self, lease: Json | None) -> bool:
        """For a caller that lists Leases itself, in place of `acquire`: whether an `attempt` could succeed."""
        lock = self._locks[-1]
        if lease is not None:
            lock.saw(lease)
        return lease is None or lock.holder in ("", self.identity) or lock.expires <= clock.now()

    async def attempt(self) -> bool:
        """One try at the lock. Raises `Error` if the server fails."""
        with suppress(Conflict):
            if await self._contend() is None:
                self._won()
        return self.leader

    def _won(self) -> None:
        self.leader, self.holder, self._loss = True, self.identity, None
        self._deposed.clear()
        log.info("became the leader of %s as %s", self.election, self.identity)

    async def hold(self) -> NoReturn:
        """Renews the lock for as long as it can, then raises `Error`."""
        election = self.election
        pause = election.retry
        while True:
            await at_most(min(pause, self._valid_until - clock.now()), self._deposed.wait())
            await self.fence()
            started = clock.now()
            try:
                async with self._renewing:
                    await within(min(self._patience, self._valid_until - started), self._renew())
                pause = election.retry
            except Error as error:
                self._failed("renew", error)
                pause = _pause(error, election.retry / 4)
            pause -= clock.now() - started

    async def fence(self) -> None:
        """Returns only at a moment when no other replica can be the leader, and otherwise raises `Error`.

        Past the deadline it waits for one renewal. That is a compare-and-swap, so its success proves that nobody held
        the lock in between; its failure ends the leadership.
        """
        election = self.election
        while self.leader and self._lapsed():
            async with self._renewing:
                if self.leader and self._lapsed():
                    try:
                        # Where the server is at fault, this leaves time to stop before a standby can start.
                        margin = election.duration - election.renew_deadline
                        await within(min(self._patience, margin / 2), self._renew())
                    except Error as error:
                        self._lose(f"it was not renewed within {election.renew_deadline:g}s: {describe(error)}")
        if not self.leader:
            raise Deposed(self._loss) if self._loss else Error(f"this replica does not hold the lease {election}")

    async def release(self) -> None:
        """Frees the lock if it is ours. Takes a few seconds at most and never raises: the lease can also expire."""
        self.leader = False
        self._deposed.set()
        if self.holder == self.identity:
            self.holder = ""
        if not self._claimed:
            return
        self._claimed = False
        try:
            if await within(_RELEASE_WITHIN, self._vacate()):
                log.info("released the lease %s", self.election)
        except Error as error:
            log.warning("cannot release the lease %s, so it will expire: %s", self.election, describe(error))

    async def _contend(self) -> float | None:
        """Takes the lock, or says how long it stays with another holder."""
        for lock in self._locks:
            await lock.read()
        held = [lock for lock in self._locks if lock.holder not in ("", self.identity) and lock.expires > clock.now()]
        if held:
            if self.holder != held[-1].holder:
                self.holder = held[-1].holder
                log.info("standing by: %s holds the lease %s", self.holder, self.election)
            return max(lock.expires for lock in held) - clock.now()
        sent = clock.now()
        self._claimed = True
        for lock in self._locks:
            await lock.claim(self.identity)
        self._valid_until = sent + self.election.renew_deadline
        return None

    async def _renew(self) -> None:
        sent = clock.now()
        for lock in self._locks:
            await self._renew_one(lock)
        if self.leader:
            self._valid_until = sent + self.election.renew_deadline
            self._succeeded()

    async def _renew_one(self, lock: Lock) -> None:
        for races_left in reversed(range(_RACES)):
            if lock.holder != self.identity:
                self.holder = lock.holder
                self._lose(f"{lock.holder} holds it now" if lock.holder else "its holder was cleared")
            elif not lock.exists and self._lapsed():
                self._lose("it lapsed and was deleted, so another replica may have held it")
            if not self.leader:
                return
            try:
                await lock.claim(self.identity)
                return
            except (Conflict, NotFound):
                # A takeover, but just as well an edit, a deletion, or a renewal of ours whose answer was lost.
                if not races_left:
                    raise
                await lock.read()

    async def _vacate(self) -> bool:
        freed = False
        async with self._renewing:
            for lock in self._locks:
                for races_left in reversed(range(_RACES)):
                    await lock.read()
                    try:
                        if lock.exists and lock.holder == self.identity:
                            await lock.vacate()
                            freed = True
                        break
                    except Conflict:  # a cancelled renewal landed late
                        if not races_left:
                            raise
        return freed

    def _lapsed(self) -> bool:
        return clock.now() >= self._valid_until

    def _lose(self, reason: str) -> None:
        if self.leader:
            self.leader = False
            self._loss = f"lost the lease {self.election}: {reason}"
            if self.holder == self.identity:
                self.holder = ""
            self._deposed.set()

    def _failed(self, action: str, error: Error) -> None:
        message = f"cannot {action} the lease {self.election}: {describe(error)}"
        code = error.code if isinstance(error, ApiError) else 0
        lasting = code in (400, 401, 403, 404, 422)
        if self._failing_since is None:
            self._failing_since = clock.now()
        # One blip must not take a replica out of its webhook's Service.
        if lasting or clock.now() - self._failing_since >= self.election.renew_deadline:
            self.problem = message
        if lasting or not self._quiet:
            self._faults.log(logging.ERROR if lasting else logging.WARNING, message, topic=code if lasting else 0)

    def _succeeded(self) -> None:
        if self._faults.reset():
            log.info("the lease %s is within reach again", self.election)
        self.problem = self._failing_since = None


async def within(seconds: float, step: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await step
    except TimeoutError:
        raise Unreachable(f"no answer from the API server within {max(seconds, 0):.1f}s", sent=True) from None


def _pause(error: Error, usual: float) -> float:
    return max(usual, error.retry_after or 0) if isinstance(error, ApiError) else usual
