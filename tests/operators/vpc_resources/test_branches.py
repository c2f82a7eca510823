import json
import time

import pytest

from tests.operators.vpc_resources.world import INSTANCE_TAG, POD_ENI, groups, tags
from windvane.operators._cloud import aws
from windvane.operators.vpc_resources import release
from windvane.testing import until

WRITES = ("CreateNetworkInterface", "CreateNetworkInterfacePermission", "AssociateTrunkInterface")
REMOVALS = ("DisassociateTrunkInterface", "DeleteNetworkInterface")


async def ready_node(world, **options):
    await world.add_node(**options)
    return world.add_trunk("n")


async def test_a_pod_bound_before_its_node_exists_gets_a_tagged_branch_and_the_annotation_the_cni_reads(world):
    wanted = [world.add_group(), world.add_group()]
    await world.add_policy("db", wanted, podSelector={"matchLabels": {"role": "db"}})
    pod = await world.add_pod("p", labels={"role": "db"})
    await world.add_pod("unbound", "")
    await world.add_pod("modest", wants=None)
    await world.add_pod("done")
    await world.finish_pod("done")
    async with world.run() as running:
        await running.settle()
        await world.add_node()
        entry = await world.branch("p")
        await running.settle()
        (branch,), (trunk,) = world.branches().values(), world.trunks()
        (association,) = world.front.associations
        text = await world.annotation("p")
        assert text == (
            f'[{{"eniId":"{branch["NetworkInterfaceId"]}","ifAddress":"{branch["MacAddress"]}",'
            f'"privateIp":"{branch["PrivateIpAddress"]}","ipv6Addr":"","vlanId":1,"subnetCidr":"10.0.0.0/19",'
            f'"subnetV6Cidr":"","associationID":"{association}"}}]'
        )
        marks = {"vpcresources.k8s.aws/trunk-eni-id": trunk["NetworkInterfaceId"], "vpcresources.k8s.aws/vlan-id": "1"}
        assert tags(branch) == world.owned | marks | {INSTANCE_TAG: world.instances["n"]}
        assert groups(branch) == set(wanted)
        assert "InterfaceType" not in world.front.made("CreateNetworkInterface")[-1].params
        assert ", ".join(wanted) in await world.event("p", "SecurityGroupRequested", "Normal")
        assert text in await world.event("p", "ResourceAllocated", "Normal")

        identity = {"TrunkENIID": trunk["NetworkInterfaceId"], "InstanceID": world.instances["n"]}
        detail = {**identity, "PodToBranchENI": {pod["metadata"]["uid"]: [entry]}, "DeleteQueue": []}
        other = "vpc.amazonaws.com/PrivateIPv4Address"
        for path, expected in {
            "/resources": {"n": detail},
            "/resources/all": {"n": detail},
            "/resources/summary": {"n": {**identity, "BranchENICount": 1, "DeleteQueueLen": 0}},
            "/node/n": detail,
            "/node/absent": {},
        }.items():
            assert await world.introspect(running, path) == {POD_ENI: expected, other: {}}

        await world.add_policy("db", [world.node_group], podSelector={})
        await running.settle()
        assert await world.annotation("p") == text and len(world.branches()) == 1


async def test_a_branch_is_released_when_its_pod_ends_and_keeps_its_vlan_id_for_the_cool_down(world):
    await world.configure(branch_eni_cooldown=3600)
    await ready_node(world)
    async with world.run("--min-cooldown-seconds=1") as running:
        served = {}
        for name in ("terminating", "failed", "deleted"):
            await world.add_pod(name)
            served[name] = await world.branch(name)
        assert "node's security groups" in await world.event("failed", "SecurityGroupRequested", "Warning")
        await world.remove_pod("terminating", grace=600)
        await world.finish_pod("failed", "Failed")
        await world.remove_pod("deleted")
        await world.add_pod("deleted")
        assert (await world.branch("deleted"))["vlanId"] == 4 and len(world.front.associations) == 4

        await world.configure(branch_eni_cooldown=0)
        await until(lambda: len(world.branches()) == 2)
        assert served["terminating"]["eniId"] in world.branches() and await world.branch("failed") == served["failed"]
        await running.settle()
        await world.add_pod("next")
        entry = await world.branch("next")
        assert entry["vlanId"] == 2

        world.front.calls.clear()
        released = time.monotonic()
        await world.remove_pod("next")
        await until(lambda: entry["eniId"] not in world.branches())
        assert tuple(call.operation for call in world.front.calls) == REMOVALS
        assert world.front.calls[0].time >= released + 1


async def test_the_whole_request_counts_against_the_limit_and_a_waiting_pod_is_served_when_there_is_room(world):
    await world.configure(branch_eni_cooldown=3600)
    await ready_node(world)
    amounts = {"requests": {POD_ENI: "4"}, "limits": {POD_ENI: "4"}}
    await world.add_pod("big", containers=[{"name": name, "image": "a", "resources": amounts} for name in "ab"])
    async with world.run() as running:
        assert [each["vlanId"] for each in await world.entries("big")] == list(range(1, 9))
        await world.add_pod("pair", count=2)
        await world.add_pod("absurd", count="1E")
        await world.event("pair", "BranchAllocationFailed", "Warning")
        await world.remove_pod("big")
        await running.settle()
        assert len(world.branches()) == 8 and await world.annotation("pair") is None
        await world.configure(branch_eni_cooldown=0)
        assert len(await world.entries("pair")) == 2


@pytest.mark.parametrize("step", WRITES)
async def test_a_failed_step_is_reported_undone_without_a_cool_down_and_retried(world, step):
    await world.configure(branch_eni_cooldown=3600)
    await ready_node(world)
    await world.add_pod("p", count=2)
    world.front.fail(step, "OperationNotPermitted", times=1, where=lambda _: len(world.front.made(step)) == 2)
    async with world.run() as running:
        entries = await world.entries("p")
        assert "OperationNotPermitted" in await world.event("p", "BranchAllocationFailed", "Warning")
        await running.settle()
        assert set(world.branches()) == {each["eniId"] for each in entries} and len(world.front.associations) == 2


@pytest.mark.parametrize("step", WRITES)
async def test_calls_whose_every_answer_is_lost_leak_nothing(world, step):
    await world.configure(branch_eni_cooldown=3600)
    await ready_node(world)
    await world.add_pod("p")
    world.front.fail(step, lose=True, times=3)
    async with world.run() as running:
        entry = await world.branch("p")
        await running.settle()
        assert list(world.branches()) == [entry["eniId"]] and list(world.front.associations) == [entry["associationID"]]


async def test_a_throttled_or_timed_out_call_is_tried_again_within_the_same_attempt(world, monkeypatch):
    await ready_node(world)
    async with world.run() as running:
        await running.settle()
        world.front.fail("AssociateTrunkInterface", "RequestLimitExceeded", status=503, times=2)
        held = world.front.fail("CreateNetworkInterface", times=1)
        with monkeypatch.context() as briefly:
            briefly.setattr(aws, "TIMEOUT", 1.5)
            await world.add_pod("p")
            await until(lambda: held.hits)
        entry = await world.branch("p")
        held.clear()
        await running.settle()
        first, second, *_ = world.front.made("CreateNetworkInterface")
        assert first.params == second.params and list(world.branches()) == [entry["eniId"]]
        assert len(world.front.made("AssociateTrunkInterface")) >= 3


async def test_a_failing_pod_is_retried_without_end_and_at_once_when_a_policy_changes(world):
    await ready_node(world)
    await world.add_policy("a", ["sg-0123456789abcdef0"], podSelector={})
    await world.add_pod("p")
    async with world.run() as running:
        while len(world.front.made("CreateNetworkInterface")) < 9:  # by when the pause is a minute
            await running.settle(advance=60, allow_failing=True)
        await world.add_policy("a", [world.node_group], podSelector={})
        await running.settle()
        assert await world.annotation("p")


async def test_a_refused_annotation_undoes_the_branch_and_an_unanswered_one_keeps_it(world):
    await world.configure(branch_eni_cooldown=3600)
    await ready_node(world)
    async with world.plane.relay() as relay, world.run(via=relay) as running:
        relay.refuse(403, method="PATCH", path="/pods/refused", times=1)
        await world.add_pod("refused")
        kept = [(await world.branch("refused"))["eniId"]]
        await world.event("refused", "BranchENIAnnotationFailed", "Warning")
        with relay.drop_response(method="PATCH", path="/pods/unanswered"):
            await world.add_pod("unanswered")
            kept.append((await world.branch("unanswered"))["eniId"])
            await world.event("unanswered", "BranchENIAnnotationFailed", "Warning")
        with relay.refuse(500, method="PATCH", path="/pods/undecided"):
            await world.add_pod("undecided")
            await world.event("undecided", "BranchENIAnnotationFailed", "Warning")
        kept.append((await world.branch("undecided"))["eniId"])
        await running.settle(advance=60)
        assert set(world.branches()) == set(kept) and len(world.front.made("CreateNetworkInterface")) == 4


async def test_a_namesake_never_receives_its_predecessors_branch(world):
    await ready_node(world)
    held = world.front.fail("AssociateTrunkInterface", times=1)
    await world.add_pod("p")
    async with world.run() as running:
        await until(lambda: held.hits)
        await world.remove_pod("p")
        await world.add_pod("p", wants=None)
        held.clear()
        await until(lambda: not world.branches())
        await running.settle()
        assert await world.annotation("p") is None
        assert running.metrics()["jobs_resource_not_found_count"] == 1


async def test_a_branch_that_will_not_be_deleted_frees_its_vlan_id_and_is_not_forgotten(world, monkeypatch):
    monkeypatch.setattr(release, "retry_delay", lambda _: 0.2)
    await ready_node(world)
    await world.add_pod("a")
    async with world.run("--ec2-lag-seconds=1") as running:
        await world.branch("a")
        fault = world.front.fail("DeleteNetworkInterface", "OperationNotPermitted")
        await world.remove_pod("a")
        await until(lambda: fault.hits)
        await world.add_pod("b")
        assert (await world.branch("b"))["vlanId"] == 1
        await until(lambda: fault.hits > 3)
        assert running.metrics()['branch_eni_opeartions_failure_count{operation="delete_branch_error"}'] >= 3
        fault.clear()
        world.front.fail("DisassociateTrunkInterface", "OperationNotPermitted")
        await world.remove_pod("b")
        await until(lambda: not world.branches())

        world.front.heal()
        await world.add_pod("c")
        world.front.do("DeleteNetworkInterface", NetworkInterfaceId=(await world.branch("c"))["eniId"])
        await world.remove_pod("c")
        await running.settle()

        async def forgotten():
            return (await world.introspect(running, "/node/n"))[POD_ENI]["DeleteQueue"] == []

        await until(forgotten)


async def test_a_restart_adopts_annotated_branches_and_cools_the_rest_on_every_page_and_in_any_subnet(world, caplog):
    await world.configure(branch_eni_cooldown=3600)
    trunk = await ready_node(world, type="m5.xlarge")
    branch = {vlan: world.add_branch(trunk, vlan) for vlan in (1, 2, 3, 4, 5, 500, 600)}
    branch[6] = world.add_branch(trunk, 6, SubnetId=world.add_subnet("10.0.64.0/20"))
    world.front.hidden.add(branch[2]["eniId"])
    foreign = world.add_interface({})
    texts = {
        "five-keys": json.dumps([branch[1]]),
        "unlisted": json.dumps([branch[2]]),
        "damaged": json.dumps([branch[3]])[:-9],
        "out-of-range": json.dumps([branch[500]]),
        "finished": json.dumps([branch[4]]),
        "mistaken": json.dumps([{**branch[1], "eniId": foreign, "vlanId": 99}]),
    }
    for name, text in texts.items():
        await world.add_pod(name, annotations={POD_ENI: text})
    await world.finish_pod("finished")
    await world.add_pod("new")
    async with world.run("--describe-eni-page-size=5") as running:
        new = await world.branch("new")
        assert new["vlanId"] == 7 and world.front.made(*REMOVALS) == []
        assert {name: await world.annotation(name) for name in texts} == texts
        assert "damaged has an unreadable" in caplog.text and "out of range" in caplog.text
        await world.remove_pod("mistaken")
        await world.configure(branch_eni_cooldown=0)
        await running.settle()
        assert set(world.branches()) == {new["eniId"], *(branch[vlan]["eniId"] for vlan in (1, 2, 3, 500))}
        assert foreign in world.interfaces() and len(world.front.made("AssociateTrunkInterface")) == 1


async def test_a_vlan_id_that_ec2_says_is_taken_is_skipped_and_the_trunk_listed_again(world):
    await world.configure(branch_eni_cooldown=3600)
    trunk = await ready_node(world)
    async with world.run() as running:
        await running.settle()
        unseen = world.add_branch(trunk, 1)
        await world.add_pod("p")
        entry = await world.branch("p")
        await running.settle()
        assert entry["vlanId"] == 2 and set(world.branches()) == {entry["eniId"], unseen["eniId"]}
        await world.configure(branch_eni_cooldown=0)
        await running.settle()
        await world.add_pod("q")
        assert (await world.branch("q"))["vlanId"] == 1


async def test_no_node_is_touched_until_the_last_page_of_pods_is_in(world):
    trunk = await ready_node(world)
    for vlan in (1, 2, 3):
        await world.add_pod(f"p{vlan}", annotations={POD_ENI: json.dumps([world.add_branch(trunk, vlan)])})
    async with world.plane.relay() as relay:
        held = relay.hold(path="/api/v1/pods", where=lambda request: "continue" in request.query)
        async with world.run("--page-limit=2", via=relay) as running:
            await until(lambda: held.hits)
            await until(lambda: world.find("/apis/vpcresources.k8s.aws/v1alpha1/cninodes/n"))
            assert world.front.made("DescribeInstances") == []
            held.clear()
            await running.settle()
            assert await world.capacity() == "9" and len(world.branches()) == 3
        lists = [each.query for each in relay.requests if each.path == "/api/v1/pods" and not each.watch]
        assert all(each["limit"] == "2" and each.get("resourceVersion") != "0" for each in lists)


async def test_a_branch_that_the_cache_calls_unowned_is_spared_if_a_live_list_shows_its_pod(world):
    await world.configure(branch_eni_cooldown=3600)
    trunk = await ready_node(world)
    owned, _ = world.add_branch(trunk, 1), world.add_branch(trunk, 2)
    async with world.plane.relay() as relay, world.run(via=relay) as running:
        await running.settle()
        with relay.hold(path="/api/v1/pods", watch=True):
            await world.add_pod("unseen", annotations={POD_ENI: json.dumps([owned])})
            await world.configure(branch_eni_cooldown=0)
            await until(lambda: len(world.branches()) < 2)
        await running.settle(advance=60)
        assert list(world.branches()) == [owned["eniId"]]
