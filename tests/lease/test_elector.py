"""Leases here last for minutes, and the tests move the electors' clock, so that no outcome rests on speed."""

import asyncio
import json
import logging
from datetime import UTC, datetime, timedelta

import pytest

from windvane._base.errors import Error, NotFound
from windvane._client.transport import Transport
from windvane._lease import clock, lookout
from windvane._lease.elector import Elector
from windvane._plan.election import Election
from windvane.testing import until

ANNOTATION = "control-plane.alpha.kubernetes.io/leader"
BOTH_LOCKS = pytest.mark.parametrize("lock", ["leases", "configmapsleases"])


class Contest:
    def __init__(self, plane, relay, namespace):
        self.plane, self.relay, self.namespace = plane, relay, namespace
        self.leases = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self.config_maps = f"/api/v1/namespaces/{namespace}/configmaps"
        self.skipped = 0
        self.tasks, self.transports = [], []

    def elector(self, identity, *, account=None, direct=False, **timings):
        account = account or self.plane.admin
        self.transports.append(Transport((account if direct else self.relay.route(account)).connection))
        timings = {"duration": 900, "renew_deadline": 600, "retry": 0.05} | timings
        return Elector(self.transports[-1], Election(name="lock", namespace=self.namespace, **timings), identity)

    async def leader(self, identity, **options):
        elector = self.elector(identity, **options)
        await elector.acquire()
        return elector

    def start(self, work):
        self.tasks.append(asyncio.create_task(work))
        return self.tasks[-1]

    async def account(self, *verbs):
        rules = [{"apiGroups": ["", "coordination.k8s.io"], "resources": ["leases", "configmaps"], "verbs": verbs}]
        return await self.plane.service_account(self.namespace, "elector", rules=rules)

    async def lease(self):
        return await self.plane.request("GET", f"{self.leases}/lock")

    async def spec(self):
        return (await self.lease())["spec"]

    async def annotation(self):
        found = await self.plane.request("GET", f"{self.config_maps}/lock")
        return json.loads(found["metadata"]["annotations"][ANNOTATION])

    async def edit(self, **patch):
        await self.plane.request("PATCH", f"{self.leases}/lock", patch)

    async def renewed(self):
        before = (await self.spec())["renewTime"]

        async def moved():
            return (await self.spec())["renewTime"] != before

        await until(moved)

    async def looked_again(self):
        """Waits until the one elector behind the relay has read the Lease afresh and acted on it."""

        def reads():
            return sum(r.method == "GET" and r.path.endswith("/leases/lock") for r in self.relay.requests)

        before = reads()
        await until(lambda: reads() >= before + 2)


@pytest.fixture
async def contest(plane, monkeypatch):
    async with plane.relay() as relay:
        contest = Contest(plane, relay, await plane.namespace())
        real = clock.now
        monkeypatch.setattr(clock, "now", lambda: real() + contest.skipped)
        yield contest
        for task in contest.tasks:
            task.cancel()
        await asyncio.gather(*contest.tasks, return_exceptions=True)
        for transport in contest.transports:
            await transport.close()


def stamp(ago=0):
    return (datetime.now(UTC) - timedelta(seconds=ago)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"duration": 10}, r"lease-duration \(10s\) must be longer than the renew-deadline \(10s\)"),
        ({"retry": 9}, r"renew-deadline \(10s\) must be more than 1.2 times the retry-period \(9s\)"),
        ({"retry": 0}, "retry-period"),
        ({"duration": float("nan")}, "lease-duration"),
        ({"duration": float("inf")}, "at most"),
        ({"lock": "endpoints"}, "'endpoints'"),
        ({"name": "a/../b"}, "resource-name"),
        ({"namespace": ""}, "resource-namespace"),
    ],
)
def test_impossible_settings_are_refused(settings, named):
    with pytest.raises(Error, match=named):
        Election(**{"name": "a.b", "namespace": "c"} | settings)


async def test_both_records_are_written_as_client_go_reads_them(contest):
    leader = await contest.leader("a", lock="configmapsleases", duration=900.5)
    spec, record = await contest.spec(), await contest.annotation()
    for times in (spec, record):
        assert datetime.fromisoformat(times.pop("acquireTime")) == datetime.fromisoformat(times.pop("renewTime"))
    assert spec == {"holderIdentity": "a", "leaseDurationSeconds": 901, "leaseTransitions": 0}
    assert record == {"holderIdentity": "a", "leaseDurationSeconds": 901, "leaderTransitions": 0}
    await leader.release()
    assert (await contest.spec())["holderIdentity"] == (await contest.annotation())["holderIdentity"] == ""
    with pytest.raises(Error, match="does not hold"):
        await leader.fence()


@BOTH_LOCKS
async def test_of_many_contenders_one_leads_at_a_time(contest, lock):
    electors = [contest.elector(name, lock=lock, direct=True, retry=0.2) for name in "abcd"]
    waiting = {contest.start(elector.acquire()) for elector in electors}
    for turn in range(len(electors)):
        _, waiting = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
        await until(lambda: len({elector.holder for elector in electors}) == 1)
        [leader] = [elector for elector in electors if elector.leader]
        spec = await contest.spec()
        assert (spec["holderIdentity"], spec["leaseTransitions"]) == (leader.identity, turn)
        electors.remove(leader)
        await leader.release()


async def test_a_standby_hears_of_a_release_through_its_watch(contest, monkeypatch):
    monkeypatch.setattr(lookout, "_POLL", 400)
    leader = await contest.leader("a", direct=True)
    standby = contest.elector("b", retry=400)
    acquired = contest.start(standby.acquire())
    await until(lambda: any(request.watch for request in contest.relay.requests))
    contest.relay.disconnect()
    await leader.release()
    await asyncio.wait_for(acquired, 60)
    assert (await contest.spec())["holderIdentity"] == "b"


@BOTH_LOCKS
async def test_get_create_and_update_are_enough_whatever_the_retry_period(contest, caplog, lock):
    account = await contest.account("get", "create", "update")
    leader = await contest.leader("a", account=account, direct=True, lock=lock)
    standby = contest.elector("b", account=account, retry=400, lock=lock)
    acquired = contest.start(standby.acquire())
    await until(lambda: any(request.watch for request in contest.relay.requests))
    await leader.release()
    await asyncio.wait_for(acquired, 60)
    assert sum(request.watch for request in contest.relay.requests) == 1
    assert standby.problem is None
    assert not warnings(caplog)


async def test_a_lease_expires_by_its_own_duration_on_our_clock(contest):
    spec = {"holderIdentity": "other", "leaseDurationSeconds": 3000, "renewTime": stamp(ago=86400)}
    await contest.plane.request("POST", contest.leases, {"metadata": {"name": "lock"}, "spec": spec})
    standby = contest.elector("b")
    acquired = contest.start(standby.acquire())
    for ago in (86399, 86398):
        await contest.looked_again()
        contest.skipped += 2000
        await contest.looked_again()
        assert (standby.leader, standby.holder) == (False, "other")
        await contest.edit(spec={"renewTime": stamp(ago)})
    await contest.looked_again()
    contest.skipped += 2000
    await contest.edit(metadata={"labels": {"not": "a-renewal"}})
    await contest.looked_again()
    contest.skipped += 1001
    await asyncio.wait_for(acquired, 60)
    assert (await contest.spec())["leaseDurationSeconds"] == 900


@pytest.mark.parametrize("record", ['{"holderIdentity": "old", "leaseDurationSeconds": 30000}', "not JSON"])
async def test_a_holder_of_the_config_map_alone_keeps_us_out(contest, record):
    metadata = {"name": "lock", "annotations": {ANNOTATION: record, "other": "kept"}}
    await contest.plane.request("POST", contest.config_maps, {"metadata": metadata, "data": {"a": "kept"}})
    standby = contest.elector("b", lock="configmapsleases")
    acquired = contest.start(standby.acquire())
    await contest.looked_again()
    with pytest.raises(NotFound):
        await contest.lease()
    contest.skipped += 30001
    await asyncio.wait_for(acquired, 60)
    assert (await contest.spec())["holderIdentity"] == (await contest.annotation())["holderIdentity"] == "b"
    found = await contest.plane.request("GET", f"{contest.config_maps}/lock")
    assert found["data"]["a"] == found["metadata"]["annotations"]["other"] == "kept"


async def test_a_holder_of_the_lease_alone_keeps_us_out(contest):
    await contest.leader("new", direct=True)
    standby = contest.elector("b", lock="configmapsleases")
    contest.start(standby.acquire())
    await contest.looked_again()
    assert standby.holder == "new"
    assert {request.method for request in contest.relay.requests} == {"GET"}


async def test_renewals_keep_what_others_put_on_the_lease(contest):
    leader = await contest.leader("a")
    acquired = (await contest.spec())["acquireTime"]
    holding = contest.start(leader.hold())
    await contest.edit(metadata={"labels": {"team": "a"}, "finalizers": ["example.com/keep"]})
    await contest.renewed()
    lease = await contest.lease()
    assert (lease["metadata"]["labels"], lease["metadata"]["finalizers"]) == ({"team": "a"}, ["example.com/keep"])
    assert (lease["spec"]["acquireTime"], lease["spec"]["leaseTransitions"]) == (acquired, 0)
    assert not holding.done()


@pytest.mark.parametrize("method", ["POST", "PUT"])
async def test_a_write_whose_answer_was_lost_is_recognised_as_ours(contest, method):
    lost = contest.relay.drop_response(method=method, times=1)
    leader = await contest.leader("a")
    contest.start(leader.hold())
    await until(lambda: lost.hits)
    await contest.renewed()
    await contest.renewed()
    assert (leader.leader, leader.problem, (await contest.spec())["leaseTransitions"]) == (True, None, 0)


async def test_one_hung_renewal_is_given_up_in_time_for_another(contest):
    leader = await contest.leader("a", renew_deadline=6)
    hung = contest.relay.hold(method="PUT", times=1)
    holding = contest.start(leader.hold())
    await contest.renewed()
    await leader.fence()
    assert hung.hits == 1
    assert not holding.done()


async def test_when_every_renewal_hangs_the_leader_gives_up_and_says_so_once(contest, caplog):
    leader = await contest.leader("a", renew_deadline=3)
    contest.relay.hold(method="PUT")
    caplog.clear()
    with pytest.raises(Error, match=r"lost the lease .*/lock: it was not renewed within 3s: no answer"):
        await leader.hold()
    with pytest.raises(Error, match="lost the lease"):
        await leader.fence()
    assert len(warnings(caplog)) <= 1
    assert not leader.leader


async def test_a_valid_fence_costs_no_request_and_a_lapsed_one_a_single_renewal(contest):
    leader = await contest.leader("a")
    before = len(contest.relay.requests)
    await leader.fence()
    contest.skipped += 10_000
    await asyncio.gather(*(leader.fence() for _ in range(20)))
    assert [request.method for request in contest.relay.requests[before:]] == ["PUT"]


async def test_validity_runs_from_when_the_renewal_was_sent(contest):
    leader = await contest.leader("a")
    contest.skipped += 601
    with contest.relay.hold(method="PUT", response=True, times=1) as slow:
        fenced = contest.start(leader.fence())
        await until(lambda: slow.hits)
        contest.skipped += 601
    await fenced
    assert sum(request.method == "PUT" for request in contest.relay.requests) == 2


@BOTH_LOCKS
@pytest.mark.parametrize("successor_left", [False, True])
async def test_a_leader_that_slept_through_a_takeover_is_fenced(contest, lock, successor_left):
    sleeper = await contest.leader("a", lock=lock, retry=400)
    holding = contest.start(sleeper.hold())
    successor = contest.elector("b", lock=lock)
    acquired = contest.start(successor.acquire())
    await until(lambda: successor.holder == "a")
    contest.skipped += 901
    await acquired
    if successor_left:
        await successor.release()
    lease = await contest.lease()
    for step in (sleeper.fence(), asyncio.wait_for(holding, 60)):
        with pytest.raises(Error, match="holder was cleared" if successor_left else "b holds it now"):
            await step
    await sleeper.release()
    assert await contest.lease() == lease


async def test_a_leader_that_is_replaced_while_valid_stops_at_its_next_renewal(contest):
    leader = await contest.leader("a")
    await contest.edit(spec={"holderIdentity": "other"})
    with pytest.raises(Error, match="other holds it now"):
        await leader.hold()
    assert leader.holder == (await contest.spec())["holderIdentity"] == "other"


async def test_a_deleted_lease_is_put_back_by_its_leader_and_not_taken_by_a_standby(contest):
    leader = await contest.leader("a", direct=True)
    standby = contest.elector("b")
    contest.start(standby.acquire())
    await contest.looked_again()
    await contest.plane.request("DELETE", f"{contest.leases}/lock")
    await contest.looked_again()
    contest.start(leader.hold())

    async def holders():
        return [
            lease["spec"]["holderIdentity"] for lease in (await contest.plane.request("GET", contest.leases))["items"]
        ]

    assert await until(holders) == ["a"]
    assert (leader.leader, standby.leader) == (True, False)


async def test_a_lease_that_lapsed_and_was_deleted_goes_to_the_standby(contest):
    sleeper = await contest.leader("a", direct=True)
    contest.skipped += 601
    standby = contest.elector("b")
    acquired = contest.start(standby.acquire())
    await contest.looked_again()
    await contest.plane.request("DELETE", f"{contest.leases}/lock")
    with pytest.raises(Error, match="lapsed and was deleted"):
        await sleeper.fence()
    await contest.looked_again()
    contest.skipped += 901
    await asyncio.wait_for(acquired, 60)
    assert (await contest.spec())["holderIdentity"] == "b"


async def test_a_forbidden_lock_is_reported_once_and_taken_after_the_grant(contest, caplog):
    standby = contest.elector("a", account=await contest.account("get"))
    acquired = contest.start(standby.acquire())
    await until(lambda: standby.problem)
    await contest.looked_again()
    assert warnings(caplog) == [standby.problem]
    assert all(word in standby.problem for word in ("cannot create", "leases", contest.namespace))
    await contest.account("get", "create", "update")
    await asyncio.wait_for(acquired, 60)
    assert standby.problem is None


@pytest.mark.parametrize(("status", "body"), [(500, None), (200, "<html>")])
async def test_a_fault_is_a_problem_only_once_it_has_lasted(contest, caplog, status, body):
    standby = contest.elector("a")
    with contest.relay.refuse(status, body=body):
        acquired = contest.start(standby.acquire())
        await contest.looked_again()
        assert standby.problem is None
        contest.skipped += 601
        await until(lambda: standby.problem)
    await asyncio.wait_for(acquired, 60)
    assert (standby.problem, len(warnings(caplog))) == (None, 1)


async def test_a_claim_that_was_cancelled_in_flight_is_released(contest):
    elector = contest.elector("a")
    with contest.relay.hold(method="POST", response=True):
        acquired = contest.start(elector.acquire())

        async def landed():
            return (await contest.plane.request("GET", contest.leases))["items"]

        await until(landed)
        acquired.cancel()
        await asyncio.wait([acquired])
    await elector.release()
    assert (await contest.spec())["holderIdentity"] == ""


async def test_a_release_that_fails_leaves_the_lease_to_expire(contest, caplog):
    leader = await contest.leader("a")
    contest.relay.partition()
    await leader.release()
    assert not leader.leader
    assert "so it will expire" in warnings(caplog)[0]


async def test_an_elector_can_lead_again(contest):
    elector = await contest.leader("a")
    await elector.release()
    await elector.acquire()
    holding = contest.start(elector.hold())
    await contest.renewed()
    assert not holding.done()
