"""Against an EC2 that lags, throttles and pages as its documentation says that it may."""

import pytest
from aiobotocore.session import AioSession

import windvane as wv
from tests.operators.vpc_resources.world import POD_ENI
from tests.support.moto import ACCOUNT
from windvane.operators._cloud import aws
from windvane.testing import until


def planted(world, name, **more):
    place = {"VpcId": world.vpc, "SubnetId": world.subnet, "Status": "in-use", "PrivateIpAddresses": []}
    return {"NetworkInterfaceId": f"eni-{name}", "InterfaceType": "interface", **place, **more}


async def test_a_restart_with_500_nodes_and_5000_interfaces_searches_once(world):
    await world.configure(branch_eni_cooldown=3600)
    world.front.buckets["Describe"] = 2000, 20
    for node in range(500):
        primary, trunk = (
            planted(world, f"{node}-{kind}", InterfaceType=kind, Attachment={"AttachmentId": "a", "DeviceIndex": index})
            for index, kind in enumerate(["interface", "trunk"])
        )
        trunk["Attachment"]["Status"] = "attached"
        mark = {"Key": "vpcresources.k8s.aws/trunk-eni-id", "Value": trunk["NetworkInterfaceId"]}
        branches = [
            planted(world, f"{node}-{vlan}", TagSet=[mark, {"Key": "vpcresources.k8s.aws/vlan-id", "Value": str(vlan)}])
            for vlan in range(1, 9)
        ]
        instance = {"InstanceId": f"i-{node}", "InstanceType": "m5.large", "NetworkInterfaces": [primary, trunk]}
        world.front.plant([primary, trunk, *branches], instance)
        await world.add_node(f"n{node}", instance=f"i-{node}")
    world.front.fail("*", "RequestLimitExceeded", status=503, times=2, where=lambda call: "NextToken" in call.params)
    async with world.plane.relay() as relay:
        for unneeded in ("/events", "/cninodes"):
            relay.hold(method="POST", path=unneeded)
        async with world.run("--shutdown-grace=0s", via=relay) as running:
            leaked = 'branch_eni_opeartions_success_count{operation="leaked_branch_enis"}'
            await running.until(lambda: running.metrics().get(leaked) == 4000, timeout=240)
            summary = (await world.introspect(running, "/resources/summary"))[POD_ENI]
    assert [each["DeleteQueueLen"] for each in summary.values()] == [8] * 500
    pages = [
        each.params for each in world.front.made("DescribeNetworkInterfaces") if "'status'" not in str(each.params)
    ]
    assert sum("NextToken" not in each for each in pages) == 1 and len(pages) < 20
    assert pages[0]["MaxResults"] == 1000 and {"Name": "vpc-id", "Values": [world.vpc]} in pages[0]["Filters"]


async def test_a_lag_of_seconds_costs_no_second_interface_and_no_call_to_sts(world):
    await world.add_node()
    world.add_trunk("n")
    await world.add_pod("p")
    world.front.lag = 2
    async with world.run():
        entry = await world.branch("p")
    assert list(world.branches()) == [entry["eniId"]] and len(world.front.made("CreateNetworkInterface")) == 1
    assert world.front.made("GetCallerIdentity") == []


async def test_a_new_interface_that_ec2_says_is_gone_is_deleted_all_the_same(world, monkeypatch):
    monkeypatch.setattr(aws, "PATIENCE", 0)
    await world.add_node()
    world.add_trunk("n")
    await world.add_pod("p")
    world.front.lag = 3600
    async with world.run():
        await until(lambda: [each for each in world.front.made("DeleteNetworkInterface") if each.refusal])
        await world.remove_pod("p")
        world.front.lag = 0
        await until(lambda: not world.branches())


async def test_a_branch_that_the_first_listing_came_too_early_for_is_found_by_a_second(world):
    await world.add_node()
    world.front.hidden.add(world.add_branch(world.add_trunk("n"), 1)["eniId"])
    async with world.run("--ec2-lag-seconds=2"):
        await until(world.capacity)
        world.front.hidden.clear()
        await until(lambda: not world.branches())


async def test_throttling_slows_the_calls_and_undoes_nothing(world):
    await world.add_node()
    world.add_trunk("n")
    world.front.buckets = {"Associate": (1, 4), **world.front.buckets}
    for number in range(8):
        await world.add_pod(f"p{number}")
    async with world.run():
        for number in range(8):
            await world.branch(f"p{number}")
    refused = [each for each in world.front.made("AssociateTrunkInterface") if each.refusal == "RequestLimitExceeded"]
    assert 0 < len(refused) < 20 and len(world.front.made("CreateNetworkInterface")) == 8


async def test_web_identity_turns_to_the_regions_sts(world, monkeypatch, tmp_path):
    (token := tmp_path / "token").write_text("a-token")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_ROLE_ARN", f"arn:aws:iam::{ACCOUNT}:role/vpc")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(token))
    regions, create = [], AioSession._create_client

    async def spying(session, *given, **named):
        regions.append((client := await create(session, *given, **named)).meta.region_name)
        return client

    monkeypatch.setattr(AioSession, "_create_client", spying)
    world.front.region = "cn-north-1"
    async with world.run("--aws-region=cn-north-1"):
        await until(lambda: world.front.made("DescribeNetworkInterfaces"))
    assert world.front.made("AssumeRoleWithWebIdentity") and set(regions) == {"cn-north-1"}


async def test_a_branch_gets_the_connection_tracking_of_its_nodes_primary_interface(world):
    tracking = {"TcpEstablishedTimeout": 350, "UdpTimeout": 45}
    for name in ("plain", "tuned"):
        await world.add_node(name)
        world.add_trunk(name)
        await world.add_pod(name, name)
    world.front.amend(world.primary("tuned")["NetworkInterfaceId"], ConnectionTrackingConfiguration=tracking)
    async with world.run():
        made = [(await world.branch(name))["eniId"] for name in ("plain", "tuned")]
    assert [world.branches()[each].get("ConnectionTrackingConfiguration") for each in made] == [None, tracking]


async def test_no_write_gets_past_a_fence_that_raises_and_its_error_stays_as_it_is(world, monkeypatch):
    asked, stop = set(), wv.Error("stopped")

    async def fence(_, description=""):
        asked.add(description)
        raise stop

    monkeypatch.setattr(wv.Manager, "fence", fence)
    for name in ("bare", "n"):
        await world.add_node(name)
    association = world.add_branch(world.add_trunk("n"), 1)
    await world.add_pod("p")
    async with world.run() as running:
        await running.settle(allow_failing=True)
        with pytest.raises(wv.Error) as caught:
            await running.settle()
    assert caught.value is stop and all(each.operation.startswith("Describe") for each in world.front.calls)
    assert asked == {
        f"EC2 CreateNetworkInterface for the trunk of instance {world.instances['bare']}",
        f"EC2 CreateNetworkInterface for pod {world.namespace}/p",
        f"EC2 DeleteNetworkInterface of {association['eniId']}",
    }
    assert await world.events("p", "BranchAllocationFailed") == await world.events("bare", "NodeTrunkFailedInit") == []
