import pytest

import windvane as wv
from tests.operators.vpc_resources.world import NODES, POD_ENI, PRIVATE_IP, TRUNK_LABEL
from windvane.kinds.core_v1 import Node, Pod
from windvane.testing import until

FARGATE_GROUPS = "fargate.amazonaws.com/pod-sg"
FARGATE = {"eks.amazonaws.com/fargate-profile": "a"}


async def admit(world, labels=None, annotations=None, resources=None, **spec):
    first = {"name": "a", "image": "a", "env": [{"name": "A"}], "resources": resources or {}}
    metadata = {"generateName": "p", "labels": labels or {}, "annotations": annotations or {}}
    pod = {"metadata": metadata, "spec": {"containers": [first, {"name": "b", "image": "b"}], **spec}}
    return await world.request("POST", f"{world.pods}?dryRun=All", pod)


async def requested(world, *labels, **options):
    first, second = (await admit(world, *labels, **options))["spec"]["containers"]
    assert first["env"] == [{"name": "A"}] and second["resources"] == {}
    assert first["resources"].get("requests") == first["resources"].get("limits")
    return first["resources"].get("requests", {})


async def matched(world, labels=None, **spec):
    """The annotation for Fargate shows the matched groups themselves."""
    pod = await admit(world, FARGATE | (labels or {}), {FARGATE_GROUPS: "forged"}, **spec)
    return pod["metadata"].get("annotations", {}).get(FARGATE_GROUPS)


async def add_account(world, name, **labels):
    path = f"/api/v1/namespaces/{world.namespace}/serviceaccounts"
    await world.request("POST", path, {"metadata": {"name": name, "labels": labels}})


async def patch_as(world, user, model, key, patch):
    """Makes the patch as a ServiceAccount of kube-system that RBAC lets do it."""
    rules = [{"apiGroups": [""], "resources": ["pods", "nodes"], "verbs": ["get", "patch"]}]
    account = await world.plane.service_account("kube-system", user, rules=rules)
    handles = []
    tool = wv.Operator("tool", lambda mgr: handles.append(mgr.api(model, "get", "patch")))
    async with world.plane.run(tool, service_account=account, check_models=False):
        await handles[0].patch(await handles[0].get(key), patch)


async def test_pods_are_given_the_resource_that_they_need_without_a_call_to_ec2(world):
    await world.add_policy("db", ["sg-1"], podSelector={"matchLabels": {"role": "db"}})
    db, windows = {"role": "db"}, {"kubernetes.io/os": "windows"}
    world.front.fail("*", "InternalError", status=500)
    async with world.run(webhooks=True) as running:
        assert await requested(world) == {}
        assert await requested(world, db) == {POD_ENI: "1"}
        amounts = {"cpu": "1", POD_ENI: "3"}
        given = {"requests": amounts, "limits": amounts}
        assert await requested(world, db, resources=given) == {"cpu": "1", POD_ENI: "1"}
        assert await requested(world, db, hostNetwork=True) == {}
        assert await requested(world, db | FARGATE) == {}
        assert await requested(world, db, nodeSelector=windows) == {}
        await world.configure(enable_windows_ipam="true")
        await running.settle()
        for selector in (windows, {"beta.kubernetes.io/os": "windows"}):
            assert await requested(world, db, nodeSelector=selector) == {PRIVATE_IP: "1"}


async def test_groups_come_from_every_sound_policy_of_the_namespace_whose_selectors_all_match(world, caplog):
    team = {"matchExpressions": [{"key": "team", "operator": "In", "values": ["a"]}]}
    await world.add_policy("z", ["sg-3", "sg-1"], podSelector={"matchLabels": {"role": "db"}})
    await world.add_policy("b", ["sg-2", "sg-1"], podSelector={"matchLabels": {"role": "db"}})
    await world.add_policy("both", ["sg-4"], podSelector={"matchLabels": {"tier": "1"}}, serviceAccountSelector=team)
    await world.add_policy("any-account", ["sg-5"], serviceAccountSelector={})
    await world.add_policy("no-selector", ["sg-x"])
    await world.add_policy("no-groups", [], podSelector={})
    await world.add_policy("malformed", ["sg-x"], podSelector={"matchExpressions": [{"key": "a", "operator": "Like"}]})
    world.namespace, own = await world.plane.namespace(), world.namespace
    await world.add_policy("elsewhere", ["sg-x"], podSelector={})
    world.namespace = own
    await add_account(world, "other", team="b")
    async with world.plane.relay() as relay, world.run(webhooks=True, via=relay):
        assert await matched(world) is None
        assert await matched(world, {"role": "db"}) == "sg-2,sg-1,sg-3"
        assert await matched(world, {"role": "db"}, serviceAccountName="absent") == "sg-2,sg-1,sg-3"
        assert await matched(world, {"tier": "1"}, serviceAccountName="other") == "sg-5"
        with relay.hold(path="serviceaccounts", watch=True):
            await add_account(world, "brand-new", team="a")
            assert await matched(world, {"tier": "1"}, serviceAccountName="brand-new") == "sg-5,sg-4"
        await until(lambda: "malformed matches no pod" in caplog.text)


async def test_an_api_error_denies_only_the_pods_whose_match_depends_on_it(world):
    await world.add_policy("a", ["sg-1"], podSelector={"matchLabels": {"role": "db"}}, serviceAccountSelector={})
    async with world.plane.relay() as relay, world.run(webhooks=True, via=relay):
        relay.refuse(403, path="serviceaccounts/new")
        assert await requested(world, serviceAccountName="new") == {}
        with pytest.raises(wv.ApiError, match="Failed to get Matching SGP for Pods, rejecting event, error") as denial:
            await admit(world, {"role": "db"}, serviceAccountName="new")
        assert denial.value.code == 403


async def test_only_the_controller_may_set_the_annotations(world):
    await world.add_node()
    await world.add_policy("all", [world.node_group], podSelector={})

    async def annotate(key, value):
        await world.request("PATCH", f"{world.pods}/p", {"metadata": {"annotations": {key: value}}})

    async with world.run(webhooks=True) as running:
        await running.settle()
        await world.add_pod("p", wants=None)
        await world.branch("p")
        await annotate("other", "a")
        await annotate(PRIVATE_IP, "unguarded while IPAM is off")
        await world.configure(enable_windows_ipam="true")
        await running.settle()
        for key in (POD_ENI, PRIVATE_IP):
            with pytest.raises(wv.ApiError, match=f"pod cannot be created with {key} annotation"):
                await admit(world, annotations={key: ""})
            for value in ("[]", None):
                with pytest.raises(wv.ApiError, match="annotation is not set by vpc-resource-controller"):
                    await annotate(key, value)
        key, other_name = wv.Key(world.namespace, "p"), "eks-vpc-resource-controller"
        await patch_as(world, other_name, Pod, key, {"metadata": {"annotations": {PRIVATE_IP: None}}})
        with pytest.raises(wv.ApiError, match="annotation is not set by mutating webhook"):
            await patch_as(world, other_name, Pod, key, {"metadata": {"annotations": {FARGATE_GROUPS: "sg-1"}}})

        ours = {TRUNK_LABEL: "true", "vpc.amazonaws.com/eniConfig": "a"}
        await patch_as(world, "aws-node", Node, "n", {"metadata": {"labels": ours}})
        for change in ({"metadata": {"labels": {"a": "b"}}}, {"spec": {"unschedulable": True}}):
            with pytest.raises(wv.ApiError, match="aws-node can only update limited fields on the Node Object"):
                await patch_as(world, "aws-node", Node, "n", change)
            await world.request("PATCH", f"{NODES}/n", change)
