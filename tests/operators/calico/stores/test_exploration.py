"""Each datastore under `explore`. Only one crash is tried here, unless EXPLORE_ALL is set."""

import os

import pytest

from tests.operators.calico.stores.world import block, configuration, handle_of, of_pod, of_tunnel, pool, whole
from tests.operators.calico.support import ALL, R, core, endpoint, policy
from windvane.operators.calico import balancer_rules
from windvane.operators.calico.setup import operator

EVERY_TRIAL = bool(os.environ.get("EXPLORE_ALL"))
# A freed address is the last to be given out again, and no CNI plugin or calico-node sets up a new pod or node here.
NOT_AS_BEFORE = ["recreate:Service", "recreate:Pod", "recreate:Node"]
# The blocks are the only record of addresses, and a block, its affinity and its handles are made and deleted together.
PRIMARY = [
    f"{trial}:{kind}"
    for trial in ("recreate", "child-deleted", "child-changed")
    for kind in ("IPAMBlock", "IPAMHandle", "BlockAffinity")
]


async def addresses(world):
    """Who holds each address, with a Service's name for its handle, which is a digest of its uid."""
    services = (await world.plane.request("GET", "/api/v1/namespaces/shop/services"))["items"]
    names = {handle_of(each): each["metadata"]["name"] for each in services}
    counted, held = await world.counts()
    holders = {address: names.get(name, name) for address, name in (await world.holders()).items()}
    return {"holders": holders, "the handles count what the blocks hold": counted == held}


async def explore(world, *steps, controllers, crash, folder, **options):
    env = world.env | {"ENABLED_CONTROLLERS": controllers, "COMPACTION_PERIOD": "0"}
    flags, trial = [f"--status-file={folder / 'status.json'}"], None if EVERY_TRIAL else crash
    await world.plane.explore(operator, *steps, flags=flags, env=env, namespace="kube-system", trial=trial, **options)


def setting(grace):
    return (
        configuration(node={"leakGracePeriod": grace, "hostEndpoint": {"autoCreate": "Enabled"}}),
        pool("pods", "10.0.0.0/24", 29),
        pool("services", "192.0.2.0/29", 29, "LoadBalancer"),
    )


def ipam_steps(world):
    async def create():
        await world.node("a", {"zone": "east"}, "192.0.2.10/24")
        await world.pod("web", "10.0.0.1")
        await world.apply(*whole(block("10.0.0.0/29", "a", {0: of_tunnel("a"), 1: of_pod("web")})))
        await world.service("front")

    async def change():
        await world.plane.request("PATCH", "/api/v1/nodes/a", {"metadata": {"labels": {"zone": "west"}}})
        await world.delete_pod("web")
        await world.edit_service("front", {"spec": {"loadBalancerIP": "192.0.2.5"}})

    return create, change


@pytest.mark.parametrize("world", ["etcd"], indirect=True)
async def test_etcd_comes_to_the_same_values_whatever_disturbs_it(world, store, tmp_path):
    create_ipam, change_ipam = ipam_steps(world)

    async def create():
        await create_ipam()
        store.put(*endpoint("shop", "web", "a"))
        await world.plane.apply(core("ServiceAccount", "cart", "shop"), policy("shop", "closed"))

    async def change():
        await change_ipam()
        await world.plane.apply(policy("shop", "closed", podSelector={"matchLabels": {"app": "web"}}))

    async def observe():
        affinities = await world.specs("BlockAffinity")
        if not await world.ingress():
            affinities.pop("load-balancer-192-0-2-0-29", None)  # the load balancers' blocks are never given back
        return await addresses(world) | {"affinities": affinities} | store.dump(R)

    async def reset():
        store.clear()
        await world.apply(*setting("1ms"))  # a timer that is fired early does not move the operator's clock

    crash = "crash-before:1:update/services/status/shop/front/1"
    await explore(
        world,
        create,
        change,
        controllers=f"{ALL},loadbalancer",
        crash=crash,
        folder=tmp_path,
        observe=observe,
        reset=reset,
        skip=[*NOT_AS_BEFORE, "direct"],  # the endpoint of a pod that the operator never saw has no labels
    )


@pytest.mark.parametrize("world", ["v1"], indirect=True)
async def test_the_custom_resources_come_to_the_same_state_whatever_disturbs_it(world, tmp_path, monkeypatch):
    # A handle is an object here, and a write to one that is named after a uid could not be found in the next run.
    monkeypatch.setattr(balancer_rules, "digest", lambda name_and_uid: name_and_uid.partition("-")[0])
    # The handle is written before its block, and a short grace would take it for a leak in between. With this one,
    # a count that a crash leaves too high is not corrected in time to be seen.
    await world.apply(*setting("15m"))

    async def leave():
        await world.plane.request("DELETE", "/api/v1/nodes/a")

    async def uncounted():
        counted, held = await world.counts()
        return sorted(held - counted)

    await explore(
        world,
        *ipam_steps(world),
        leave,
        controllers="node,loadbalancer",
        crash="crash:1:create/ipamblocks/192-0-2-0-29/1",
        folder=tmp_path,
        observe=uncounted,
        ignore=["IPAMHandle"],
        skip=["leftovers:IPAMBlock", "leftovers:BlockAffinity", *PRIMARY, *NOT_AS_BEFORE],
    )
