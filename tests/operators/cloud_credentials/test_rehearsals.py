"""Minting under `explore` and `diff`. Only one crash is tried here, unless EXPLORE_ALL is set."""

import asyncio
import os

from tests.operators.cloud_credentials.support import APP, NS, G, encoded, request_path
from tests.support.commands import command

ALL = bool(os.environ.get("EXPLORE_ALL"))
OTHER_RIGHTS = {
    "AWS": {"statementEntries": [{"effect": "Allow", "action": ["s3:PutObject"], "resource": "*"}]},
    "GCP": {"predefinedRoles": ["roles/compute.viewer"]},
}
WRITES = {
    "AWS": ("IAM CreateUser for the user {new}", "IAM DeleteUserPolicy for the user {old}"),
    "GCP": ("creating the account {new}", "setting the policy"),
}


async def test_a_request_gets_one_identity_with_one_key_whatever_disturbs_it(cluster, cloud):
    cloud.lag, cloud.bucket = 0, (1000, 1000)  # a timer that is fired early does not move any clock
    await cluster.install(cloud.platform, root=cloud.user())

    async def create():
        await cluster.ask("a")

    async def change():
        spec = {"providerSpec": OTHER_RIGHTS[cloud.platform], "secretRef": {"name": "moved"}}
        await cluster.patch(request_path("a"), spec=spec)

    async def observe():
        """An identity's name is random, so this shows who knows it."""
        requests = (await cluster.get(f"/apis/{G}/v1/credentialsrequests"))["items"]
        recorded = {await cluster.identity("a"): await cluster.troubles("a")} if requests else {}
        held = {name: cloud.owner(data) for name in ("a", "moved") if (data := await cluster.data(name))}
        return [
            {
                "keys": len(keys),
                "rights": cloud.rights(identity),
                "troubles": recorded.get(identity, "no request records it"),
                "held in": [name for name in held if held[name] == identity],
            }
            for identity, keys in cloud.identities().items()
        ]

    trial = None if ALL else f"crash-before:1:create/secrets/{APP}/a/1"
    ignore = ["CredentialsRequest:status.conditions"]  # a failure's stays afterwards, as False
    await cluster.explore(create, change, observe=observe, reset=cloud.forget, ignore=ignore, trial=trial)


async def test_diff_describes_the_writes_to_the_cloud_makes_none_and_prints_no_key(cluster, cloud):
    await cluster.install(cloud.platform, root=cloud.user())
    for name in ("moving", "old"):
        await cluster.ask(name)
    async with cluster.run() as running:
        await running.until(lambda: cluster.data("moving"))
        await running.until(lambda: cluster.data("old"))
        await running.settle()
    await cluster.ask("new")
    await cluster.patch(request_path("moving"), spec={"secretRef": {"name": "moved"}})
    await cluster.delete(request_path("old"))
    before, key = cloud.identities(), await cluster.data("moving")
    cloud.catch_up()
    cloud.calls.clear()

    flags, options = cluster.arguments([], None, {})
    env = options["env"] | {"KUBECONFIG": str(cluster.plane.kubeconfig)}
    done = await asyncio.to_thread(command, "diff", "--allow-outside", "-n", NS, "cloud-credentials", *flags, **env)
    printed = done.stdout + done.stderr
    assert done.returncode == 1 and "Incomplete" not in printed, printed
    for write in WRITES[cloud.platform]:
        assert write.format(new="prod-x7k2p-new-", old=await cluster.identity("old")) in done.stdout
    assert f"create Secret {APP}/moved" in done.stdout and f"delete Secret {APP}/moving" in done.stdout
    assert cloud.calls and not cloud.writes() and cloud.identities() == before
    assert await cluster.data("moving") == key and await cluster.data("moved") is None
    assert [each for each in (*cloud.issued, *encoded(key).values()) if each in printed] == []
