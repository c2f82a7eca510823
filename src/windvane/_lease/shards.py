"""Spreads a fixed number of shards over the replicas that are alive."""

import asyncio
import hashlib
import logging
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from hashlib import blake2b
from typing import NoReturn

import msgspec
from msgspec import Struct

from windvane._base.errors import Conflict, Error, NotFound, Terminal, describe
from windvane._base.run import Fence
from windvane._client.transport import Transport
from windvane._lease import clock
from windvane._lease.elector import Elector, ElectorStatistics, within
from windvane._lease.lock import Json, LeaseLock
from windvane._plan.election import Election

log = logging.getLogger("windvane.lease")

# Replicas of different releases meet during an upgrade, so these and `shard_of` must never change.
GROUP = "windvane/election"
COUNT = "windvane/shards"

_encode = msgspec.json.Encoder(order="deterministic").encode


def shard_of(key: Hashable, count: int) -> int:
    """The same in every process, which `hash` is not. Keys that have no JSON form all fall in shard 0."""
    try:
        return int.from_bytes(blake2b(_encode(key), digest_size=8).digest()) % count
    except (TypeError, UnicodeError):
        return 0


def quota(count: int, members: list[str], member: str) -> int:
    """The quotas of all members add up to `count`, and differ by at most one."""
    share, rest = divmod(count, len(members))
    return share + (sorted(members).index(member) < rest)


class ShardStatistics(Struct, frozen=True, kw_only=True):
    leases: tuple[ElectorStatistics, ...]  # one for each shard
    held: tuple[int, ...]
    balanced: bool  # this replica holds just its share
    problem: str | None


class Shards:
    """One replica's share. Each round it announces itself, counts the live members, and takes or sheds shards.

    - Each shard is a Lease with an elector and a fence of its own, and that alone keeps it in one replica. Member
      Leases only decide how many shards each wants, so replicas that disagree for a moment are uneven, never unsafe.
    - A shard is free, then owned (open for new work), then draining (still renewed, but closed), then free again.
      Its Lease is released only once `drain` has returned.
    - Nothing is taken while a live replica counts the shards differently.
    """

    def __init__(self, transport: Transport, election: Election, count: int, identity: str) -> None:
        def lease(suffix: str) -> Election:
            labels = {GROUP: election.name, COUNT: str(count)}
            return replace(election, name=f"{election.name}-{suffix}", lock="leases", shards=0, labels=labels)

        self.count = count
        self.electors = [Elector(transport, lease(f"shard-{index}"), identity, quiet=True) for index in range(count)]
        self.owned: set[int] = set()  # held, and open for new work
        self.balanced = False
        self.problem: str | None = None
        self._transport = transport
        self._election = election
        self._identity = identity
        # Named after the identity, so that a restarted container is not counted twice.
        self._name = (membership := lease(f"member-{hashlib.sha256(identity.encode()).hexdigest()[:10]}")).name
        self._membership = LeaseLock(transport, membership)
        self._seen: dict[str, LeaseLock] = {}
        self._rivals: dict[str, str] = {}  # held Leases of another count, with the version first seen
        self._admitted = False
        self._holding: dict[int, asyncio.Task[None]] = {}
        self._leaving = False
        self._announcing = asyncio.Lock()

    def statistics(self) -> ShardStatistics:
        """Safe on any thread."""
        leases = tuple(each.statistics() for each in self.electors)
        held = tuple(sorted(self.owned))
        return ShardStatistics(leases=leases, held=held, balanced=self.balanced, problem=self.problem)

    def fence_of(self, key: Hashable) -> Fence | None:
        """None unless the key's shard is ours, and open for new work."""
        index = shard_of(key, self.count)
        return self.electors[index].fence if index in self.owned else None

    async def run(self, taken: Callable[[set[int]], None], drain: Callable[[int], Awaitable[None]]) -> NoReturn:
        """Raises `Error` when a shard is lost, or live replicas have another count. `drain` ends a shard's work."""
        election, failing_since = self._election, None
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    try:
                        if not self._leaving:
                            await within(election.renew_deadline, self._round(tasks, taken, drain))
                        self.problem = failing_since = None
                    except Terminal:
                        raise
                    except Error as error:
                        problem = f"cannot share out the shards of {election}: {describe(error)}"
                        if failing_since is None:
                            failing_since = clock.now()
                            log.warning("%s", problem)
                        elif clock.now() - failing_since >= election.renew_deadline:
                            self.problem = problem
                    await asyncio.sleep(election.retry if self.balanced else min(election.retry, 0.5))
        except* Error as errors:
            raise errors.exceptions[0] from None

    async def leave(self) -> None:
        """Takes no more shards, and tells the others to want ours."""
        self._leaving = True
        with suppress(Error):
            await within(2, self._resign())

    async def _resign(self) -> None:
        async with self._announcing:  # a renewal that came second would make the Lease again
            await self._transport.request("DELETE", self._path(self._name), urgent=True, retry=False)

    async def _round(
        self, tasks: asyncio.TaskGroup, taken: Callable[[set[int]], None], drain: Callable[[int], Awaitable[None]]
    ) -> None:
        # Announce first, then look: of two replicas that start together, at least one sees the other.
        async with self._announcing:
            await self._announce()
        leases = await self._survey()
        if not await self._admit(leases):
            return
        members = {self._name}
        for name, lease in leases.items():
            if name.startswith(f"{self._election.name}-member-") and name != self._name and self._agrees(lease):
                if self._seen[name].expires > clock.now():
                    members.add(name)
                else:
                    await self._delete(lease)
        wanted = quota(self.count, [*members], self._name)
        for index in sorted(self.owned)[wanted:]:
            self.owned.remove(index)
            tasks.create_task(self._shed(index, drain), name=f"hand over shard {index}")
        gained: set[int] = set()
        try:
            for index, elector in enumerate(self.electors):
                if index in self._holding or self._leaving:
                    continue
                vacant = elector.vacant(leases.get(elector.election.name))
                if vacant and len(self._holding) < wanted and await elector.attempt():
                    self._holding[index] = tasks.create_task(elector.hold(), name=f"hold shard {index}")
                    gained.add(index)
        finally:
            if gained:
                self.owned |= gained
                taken(gained)
        self.balanced = len(self._holding) == wanted

    async def _announce(self) -> None:
        try:
            await self._membership.claim(self._identity)
        except (Conflict, NotFound):
            # The others took us for dead, and replicas with another count may have started since.
            self._admitted = False
            await self._membership.read()
            await self._membership.claim(self._identity)

    async def _survey(self) -> dict[str, Json]:
        query = {"labelSelector": f"{GROUP}={self._election.name}"}
        answer = await self._transport.request(
            "GET", self._membership.collection, query=query, urgent=True, retry=False
        )
        try:
            leases = {each["metadata"]["name"]: each for each in msgspec.json.decode(answer)["items"]}
        except (msgspec.DecodeError, RecursionError, LookupError, TypeError):
            raise Error("the answer is not a list of Leases") from None
        self._seen = {name: self._seen.get(name) or LeaseLock(self._transport, self._election) for name in leases}
        for name, lease in leases.items():
            self._seen[name].saw(lease)
        return leases

    async def _admit(self, leases: dict[str, Json]) -> bool:
        """Under two counts a key has two shards. So a newcomer waits until every such Lease is free or expired."""
        if not self._admitted:
            rivals = {
                name: lease for name, lease in leases.items() if self._seen[name].holder and not self._agrees(lease)
            }
            for name, lease in rivals.items():
                version = lease["metadata"]["resourceVersion"]
                if self._rivals.setdefault(name, version) != version:
                    theirs = lease["metadata"]["labels"].get(COUNT)
                    raise Terminal(
                        f"{self._seen[name].holder} runs {self._election} with {theirs} "
                        f"shards, not {self.count}: stop every replica before changing the number"
                    )
                if self._seen[name].expires <= clock.now():
                    await self._delete(lease)  # or a frozen holder could renew it
            self._admitted = not rivals
        return self._admitted

    def _agrees(self, lease: Json) -> bool:
        return bool(lease["metadata"]["labels"].get(COUNT) == str(self.count))

    async def _shed(self, index: int, drain: Callable[[int], Awaitable[None]]) -> None:
        await drain(index)
        self._holding[index].cancel()
        await self.electors[index].release()
        del self._holding[index]

    async def _delete(self, lease: Json) -> None:
        body = msgspec.json.encode({"preconditions": {"resourceVersion": lease["metadata"]["resourceVersion"]}})
        with suppress(Conflict, NotFound):
            path = self._path(lease["metadata"]["name"])
            await self._transport.request("DELETE", path, body=body, urgent=True, retry=False)

    def _path(self, name: str) -> str:
        return f"{self._membership.collection}/{name}"
