"""Each datastore under `explore`. Only one crash is tried here, unless EXPLORE_ALL is set."""

import os

import pytest

from tests.operators.calico.stores.world import block, configuration, handle_of, of_pod, of_tunnel, pool, whole
from tests.operators.calico.support import ALL, R, core, endpoint, policy
from windvane.operators.calico.setup import operator

EVERY_TRIAL = bool(os.environ.get("EXPLORE_ALL"))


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
    )
