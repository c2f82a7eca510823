import ipaddress
import itertools
import json
import random
import time

import pytest

from tests.operators.vpc_resources.front import SEED
from tests.operators.vpc_resources.test_cleaner import sweeps
from tests.operators.vpc_resources.world import CNI_NODES, POD_ENI, PRIVATE_IP
from windvane.testing import until

NODES = {"l1": POD_ENI, "l2": POD_ENI, "l3": POD_ENI, "w1": PRIVATE_IP, "w2": PRIVATE_IP}
CHANGES = "DeleteNetworkInterface", "AssignPrivateIpAddresses", "UnassignPrivateIpAddresses"
ROUNDS, STEPS, PODS_PER_NODE = 3, 24, 4


async def check(world, live):
    """Whatever a live pod has been given is its alone, has never changed, and is still there in EC2.

    Returns how many pods have nothing yet.
    """
    pods = [each for each in (await world.request("GET", world.pods))["items"] if each["metadata"]["name"] in live]
    interfaces, associations, held = world.interfaces(), world.front.associations, []
    for pod in pods:
        name, node = pod["metadata"]["name"], pod["spec"]["nodeName"]
        value = pod["metadata"].get("annotations", {}).get(NODES[node])
        assert live[name][1] in (None, value)
        live[name] = node, value
        on_node = [e for e in interfaces.values() if e.get("Attachment", {}).get("InstanceId") == world.instances[node]]
        if value and NODES[node] == POD_ENI:
            (entry,), (trunk,) = json.loads(value), [e for e in on_node if e["InterfaceType"] == "trunk"]
            found = associations[entry["associationID"]]
            assert (found["BranchInterfaceId"], found["VlanId"]) == (entry["eniId"], entry["vlanId"])
            assert found["TrunkInterfaceId"] == trunk["NetworkInterfaceId"]
            assert interfaces[entry["eniId"]]["PrivateIpAddress"] == entry["privateIp"]
            held += [(node, entry["vlanId"]), entry["privateIp"]]
        elif value:
            held.append(value.partition("/")[0])
            blocks = world.prefixes(node) if value.endswith("/32") else world.secondaries(node)
            assert any(ipaddress.ip_address(held[-1]) in ipaddress.ip_network(each) for each in blocks)
    assert len(held) == len(set(held))
    return sum(value is None for _, value in live.values())


async def served_down_to(world, live, waiting):
    async def reached():
        try:
            return await check(world, live) <= waiting
        except AssertionError as error:  # `until` would take it for "not yet"
            raise RuntimeError(f"seed {SEED}: a live pod lost or shares what it was given") from error

    await until(reached, timeout=180)


@pytest.mark.timeout(900)
async def test_pods_churn_through_ec2_faults_and_kills_and_then_it_comes_to_rest(world):
    dice, chaos, names = random.Random(SEED), random.Random(-SEED - 1), (f"p{n}" for n in itertools.count())
    settings = {"enable_windows_ipam": "true", "branch_eni_cooldown": 0, "warm_ip_target": 2}
    world.front.lag, world.front.buckets = 0.3, {"Describe": (20, 20), "": (3, 5)}
    for node, resource in NODES.items():
        await world.add_node(node, os="linux" if resource == POD_ENI else "windows")
    faults = [
        world.front.fail("*", where=lambda _: chaos.random() < 0.06, **how)
        for how in (
            {"code": "RequestLimitExceeded", "status": 503},
            {"code": "InternalError", "status": 500},
            {"code": "OperationNotPermitted"},
            {"lose": True},
        )
    ]
    live = {}
    flags = "--min-cooldown-seconds=0.3", "--eni-cleanup-interval-seconds=1", "--enable-windows-prefix-delegation"
    async with world.spawn(*flags, "--ec2-lag-seconds=3") as process:
        for turn in range(ROUNDS):
            await world.configure(**settings, enable_windows_prefix_delegation=turn == 1)
            await process.ready()
            for step in range(STEPS):
                node = dice.choice(list(NODES))
                here = [name for name in live if live[name][0] == node]
                if len(here) < PODS_PER_NODE and (not here or dice.random() < 0.6):
                    live[name := next(names)] = node, None
                    await world.add_pod(name, node, wants=NODES[node])
                else:
                    await check(world, live)  # two that share something are both live until the first is released
                    del live[name := dice.choice(here)]
                    await dice.choice([world.remove_pod, world.finish_pod])(name)
                if step % 6 == 5:
                    await served_down_to(world, live, 2)
            # Killed with a branch that EC2 makes, and that it never hears of.
            made = world.front.fail(dice.choice(["CreateNetworkInterface", "AssociateTrunkInterface"]), times=1)
            live[name := next(names)] = "l1", None
            await world.add_pod(name, "l1")
            await until(lambda made=made: made.hits, timeout=180)
            await process.restart()
            made.clear()
        assert all(fault.hits for fault in faults)
        world.add_interface(world.owned)
        world.front.heal()
        await process.ready()
        await served_down_to(world, live, 0)

        async def nothing_leaked():
            branches = {json.loads(value)[0]["eniId"] for node, value in live.values() if NODES[node] == POD_ENI}
            assert set(world.branches()) == branches and len(world.front.associations) == len(branches)
            assert len(world.interfaces()) == len(branches) + len(NODES) + 3 and len(world.trunks()) == 3
            for node in ("w1", "w2"):
                held = [ipaddress.ip_interface(value) for each, value in live.values() if each == node]
                in_prefixes = [each.ip for each in held if each.network.prefixlen == 32]
                assert world.prefixes(node) == {str(ipaddress.ip_network((each, 28), False)) for each in in_prefixes}
                assert len(world.secondaries(node)) == len(held) - len(in_prefixes) + 2
            return len((await world.request("GET", CNI_NODES))["items"]) == len(NODES)

        await until(nothing_leaked, timeout=180)
        await check(world, live)
        assert "stacktrace" not in process.output
        await until(lambda: time.monotonic() > world.front.made(*CHANGES)[-1].time + world.front.lag)
    assert "InvalidVlanId.Duplicate" not in {call.refusal for call in world.front.calls}

    # A successor finds nothing to change, and then only sweeps and renews its lease.
    election = "--leader-elect", "--leader-lease-retry-period=0.2"
    world.front.calls.clear()
    async with world.plane.relay() as relay, world.run(*flags, *election, via=relay) as running:
        await until(lambda: sweeps(world))
        await running.settle()
        assert all(call.operation.startswith("Describe") for call in world.front.calls)
        world.front.calls.clear()
        since = len(relay.requests)
        await until(lambda: len(sweeps(world)) > 2)
        assert all("'status'" in str(call.params) for call in world.front.calls)
        written = {each.path.rpartition("/")[2] for each in relay.requests[since:] if each.method != "GET"}
        assert written == {"cp-vpc-resource-controller"}
