"""The member's sign of life at the leader, its farewell, and the status that tells how that is going."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import windvane as wv
from windvane.operators.multicluster import wire
from windvane.operators.multicluster.kinds import Announce, ClusterSet, ClusterSetStatus
from windvane.operators.multicluster.payloads import ClusterStatus, Condition, now

log = logging.getLogger("windvane.multicluster")

EVERY = 10.0
RETRY = 1.0
_PATIENCE = 15.0  # longer than the leader's API server waits for its webhook, so that we hear why


class Membership(NamedTuple):
    cluster: str
    cluster_set: str
    leader: str
    area: str

    @classmethod
    def of(cls, found: ClusterSet) -> "Membership":
        return cls(found.spec.cluster_id, found.key.name, found.leader.cluster_id, found.spec.namespace)

    def announce(self) -> Announce:
        return Announce(
            metadata=wv.Meta(name=wire.announce_name(self.cluster)),
            cluster_id=self.cluster,
            cluster_set_id=self.cluster_set,
            leader_cluster_id=self.leader,
        )


def keep_announcing(mgr: wv.Manager, membership: Membership, tell: Callable[[str | None], Awaitable[None]]) -> None:
    """`tell` hears of each outcome that differs from the one before: what went wrong, or None."""
    announces = mgr.api(Announce, "create", "patch", namespace=membership.area)

    async def attempt() -> str | None:
        fresh = membership.announce().with_meta(annotations={wire.TOUCHED: f"{now():%Y-%m-%dT%H:%M:%SZ}"})
        try:
            async with asyncio.timeout(_PATIENCE):
                try:
                    stored = await announces.patch(fresh, wv.to_json(fresh))
                except wv.NotFound:
                    stored = await announces.create(fresh)
        except TimeoutError:
            return f"the leader did not answer within {_PATIENCE:g} s"
        except wv.Error as error:
            return str(error)
        return "the leader is still removing this cluster's earlier announce" if stored.deleting else None

    @mgr.task()
    async def announce() -> None:
        last: str | None = ""
        while True:
            problem = await attempt()
            if problem != last:
                await tell(last := problem)
            await asyncio.sleep(EVERY if problem is None else RETRY)


def say_farewell(mgr: wv.Manager, membership: Membership, done: Callable[[], None]) -> None:
    announces = mgr.api(Announce, "get", "delete", namespace=membership.area)

    @mgr.task()
    async def farewell() -> None:
        ours = membership.announce()
        stored = await announces.get(ours.key.name)
        # By now the name may stand for our place in another set.
        if stored is not None and wv.replace(stored, metadata=ours.metadata) == ours:
            await announces.delete(stored)
        log.info("left the ClusterSet %s", membership.cluster_set)
        done()


class Contact(NamedTuple):
    """How the last announce went, and whether one has ever succeeded."""

    problem: str | None
    announced: bool


def status(found: ClusterSet, contact: Contact | None) -> ClusterSetStatus:
    connected = contact is not None and contact.problem is None
    if contact is None:
        ready = Condition(type="Ready", status="Unknown")
        overall = Condition(type="Ready", status="Unknown", message="Leader not yet connected")
    elif contact.problem is None:
        ready = overall = Condition(type="Ready", status="True")
    else:
        ready = Condition(type="Ready", status="False", reason="Disconnected", message=contact.problem)
        overall = Condition(type="Ready", status="False", message="Disconnected from leader")
    leads = Condition(type="IsLeader", status=str(contact is not None and contact.announced))
    before = [condition for each in found.status.cluster_statuses for condition in each.conditions]
    return ClusterSetStatus(
        observed_generation=found.metadata.generation,
        total_clusters=1,
        ready_clusters=int(connected),
        conditions=(overall.after(found.status.conditions),),
        cluster_statuses=(
            ClusterStatus(cluster_id=found.leader.cluster_id, conditions=(ready.after(before), leads.after(before))),
        ),
    )
