"""Who is in the ClusterSet: announces, their expiry, and the status that sums them up."""

import logging
import time
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import windvane as wv
from windvane.operators.multicluster import clusterset, wire
from windvane.operators.multicluster.kinds import Announce, ClusterSet, ClusterSetStatus, ResourceExport
from windvane.operators.multicluster.payloads import ClusterStatus, Condition, now

log = logging.getLogger("windvane.multicluster")

CONNECTED_FOR = 30.0
_EXPIRY = timedelta(hours=24)
_FINALIZER = "memberclusterannounce.finalizer.antrea.io/"
_CONNECTED = Condition(type="Ready", status="True", reason="Connected", message="Member Connected")


class _Member(NamedTuple):
    cluster: str
    ready: Condition


class _Heard(NamedTuple):
    """An announce's last change, by our own clocks."""

    stamp: object
    ticks: float
    at: datetime


def declare(
    mgr: wv.Manager, sets: wv.Cache[ClusterSet], announces: wv.Cache[Announce], exports: wv.Cache[ResourceExport]
) -> None:
    members: wv.Table[str, _Member] = mgr.table("members")  # by the announce's name
    heard: dict[str, _Heard] = {}

    @mgr.task()
    async def recall_members() -> None:
        """A restart is no sign of life, nor of death: each member starts as the status last had it."""
        ours, rows = await clusterset.current(sets), {}
        before = {each.cluster_id: each.conditions for each in (ours.status.cluster_statuses if ours else ())}
        for each in await announces.list():
            if not each.deleting:
                lost = next((c for c in before.get(each.cluster_id, ()) if c.status == "False"), None)
                rows[each.key.name] = _Member(each.cluster_id, lost or _CONNECTED)
                heard[each.key.name] = _Heard(_stamp(each), time.monotonic(), now())
        members.reset(rows)

    @mgr.controller(announces.keys(lambda each: [each.key.name]))
    async def member(name: str) -> wv.Requeue | None:
        known, announce = await members.get(name), await announces.get(name)
        if announce is None or announce.deleting:
            members.remove(name)
            heard.pop(name, None)
            if announce is not None:
                await remove_member(announce)
            return None
        ready = known.ready if known else _CONNECTED
        if name not in heard or heard[name].stamp != _stamp(announce):
            heard[name], ready = _Heard(_stamp(announce), time.monotonic(), now()), _CONNECTED
        left = heard[name].ticks + CONNECTED_FOR - time.monotonic()
        if left <= 0 and ready == _CONNECTED:
            message = f"No MemberClusterAnnounce update after {heard[name].at:%Y-%m-%dT%H:%M:%SZ}"
            ready = Condition(type="Ready", status="False", reason="Disconnected", message=message)
        members.put(name, _Member(announce.cluster_id, ready))
        if announce.cluster_id:
            await announces.add_finalizer(announce, _FINALIZER + announce.cluster_id)
        return wv.Requeue(after=left) if ready == _CONNECTED else None

    async def remove_member(announce: Announce) -> None:
        ours = [each for each in announce.metadata.finalizers if each.startswith(_FINALIZER)]
        if not ours:
            return
        # Live, as the member's last export may not have reached the cache yet. An administrator's have no cluster ID.
        for export in await exports.live.list() if announce.cluster_id else ():
            if export.spec.cluster_id == announce.cluster_id and not export.deleting:
                await exports.delete(export)
        await announces.remove_finalizer(announce, *ours, if_unchanged=True)
        log.info("the member %s has left, and its exports are withdrawn", announce.cluster_id)

    @mgr.singleton(resync=12 * 3600)
    async def expire() -> wv.Requeue | None:
        # Live, so that it keeps to its period: a member whose clock is wrong must not be thrown out at each announce.
        excused, again = _connected_for_a_day(await clusterset.current(sets.live)), None
        for announce in await announces.live.list():
            if announce.deleting or now() - last_touched(announce) <= _EXPIRY:
                continue
            if announce.cluster_id in excused:
                again = wv.Requeue(after=CONNECTED_FOR)
            else:
                log.warning("the member %s has been silent for over 24 h: removing it", announce.cluster_id)
                await announces.delete(announce)
        return again

    @mgr.reconciler(sets, workers=1)
    async def status(ours: ClusterSet) -> None:
        if not ours.spec.cluster_id:
            return
        if ours.spec.cluster_id != ours.leader.cluster_id:
            leader = ours.leader.cluster_id
            raise wv.Terminal(f"this cluster is {ours.spec.cluster_id!r}, but the leader of {ours.key} is {leader!r}")
        await sets.set_status(ours, _summary(ours, await members.list()))


def _stamp(announce: Announce) -> object:
    """What a member changes. Our own finalizer is no sign of its life."""
    return announce.metadata.uid, announce.metadata.annotations


def last_touched(announce: Announce) -> datetime:
    try:
        touched = datetime.fromisoformat(announce.metadata.annotations.get(wire.TOUCHED, "").upper())
        if touched.tzinfo is not None:
            return touched.astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    return announce.metadata.creation_timestamp or now()


def _connected_for_a_day(ours: ClusterSet | None) -> set[str]:
    """If one of these has a day-old announce, it is we who were away, and without our webhook it could not write."""
    return {
        each.cluster_id
        for each in (ours.status.cluster_statuses if ours else ())
        if any(c.status == "True" and now() - (c.last_transition_time or now()) > _EXPIRY for c in each.conditions)
    }


def _summary(ours: ClusterSet, members: Iterable[_Member]) -> ClusterSetStatus:
    before = {each.cluster_id: each.conditions for each in ours.status.cluster_statuses}
    clusters = tuple(
        ClusterStatus(cluster_id=each.cluster, conditions=(each.ready.after(before.get(each.cluster, ())),))
        for each in sorted(members, key=lambda each: each.cluster)
    )
    ready = sum(each.conditions[0].status == "True" for each in clusters)
    overall = Condition(type="Ready", status="True")
    if ready < len(clusters):
        overall = Condition(type="Ready", status="False", reason="NoReadyCluster")
    return ClusterSetStatus(
        observed_generation=ours.metadata.generation,
        total_clusters=len(clusters),
        ready_clusters=ready,
        conditions=(overall.after(ours.status.conditions),),
        cluster_statuses=clusters,
    )
