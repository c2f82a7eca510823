"""What AWS and GCP have in common: the probe, the life of an identity, and interruptions."""

import asyncio
import contextlib
import itertools
import json
import random

import pytest

import windvane as wv
from tests.operators.cloud_credentials.clouds import SEED
from tests.operators.cloud_credentials.support import FAILURE, NS, G, on_both, on_openshift, request_path, secret_path
from windvane._base.errors import Rehearsed
from windvane.operators.cloud_credentials.platforms import aws_formats, gcp_formats, keys
from windvane.testing import until

COPYING = {
    "AWS": aws_formats.TO_PASS_THROUGH,
    "GCP": [*gcp_formats.TO_PASS_THROUGH, "storage.buckets.create", "compute.things1.get"],
}
READ_ONLY = {"AWS": "05-iam-ro-credentialsrequest.yaml", "GCP": "05-gcp-ro-credentialsrequest.yaml"}
CREATE_KEY = {"AWS": "CreateAccessKey", "GCP": "projects.serviceAccounts.keys.create"}


async def assert_minted(cluster, cloud, name, secret=None):
    """Its identity is the only one, and its Secret holds that identity's only key."""
    identity, identities = await cluster.identity(name), cloud.identities()
    assert {each: len(ids) for each, ids in identities.items()} == {identity: 1}
    assert cloud.owner(await cluster.data(secret or name)) == identity
    assert (await cluster.status(name))["provisioned"] is True
    assert await cluster.troubles(name) == {}


async def catch_up(cluster, cloud, running, name):
    """Lets the minutes pass for which the cloud's reads may be behind."""
    cloud.catch_up()
    await cluster.later(name)
    await running.settle()


@on_both
@pytest.mark.parametrize("mode", ["", "Mint"])
async def test_an_identity_is_minted_kept_and_removed(cluster, cloud, mode):
    await cluster.install(cloud.platform, mode, root=cloud.user())
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
        assert await cluster.grade() == "mint"
        probed = {"SimulatePrincipalPolicy", "projects.testIamPermissions"} & set(cloud.calls)
        assert bool(probed) == (mode == "")
        await assert_minted(cluster, cloud, "a")
        data = await cluster.data("a")

        cloud.calls.clear()
        running.writes.clear()
        await running.settle(advance=3000)
        assert (cloud.calls, running.writes) == ([], [])

        await cluster.age("a")
        await running.settle()
        assert cloud.calls and not cloud.writes()
        assert await cluster.data("a") == data

        await cluster.delete(request_path("a"))
        await running.settle()
    assert cloud.identities() == {}
    assert [await cluster.get(path) for path in (request_path("a"), secret_path("a"))] == [None, None]


@on_both
@pytest.mark.parametrize("mode", ["", "Passthrough"])
async def test_a_root_that_is_not_to_mint_is_copied(cluster, cloud, mode):
    root = cloud.user() if mode else cloud.user(COPYING[cloud.platform])
    await cluster.install(cloud.platform, mode, root=root)
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
        assert await cluster.grade() == "passthrough"
        assert root.items() <= (await cluster.data("a")).items()
        await cluster.set_root(root := cloud.user(COPYING[cloud.platform]))
        await running.settle()
    assert root.items() <= (await cluster.data("a")).items()
    assert "providerStatus" not in await cluster.status("a")
    assert cloud.writes() == []


async def test_the_probe_tells_a_refusal_from_an_outage(cluster, cloud):
    await cluster.install(cloud.platform, root=cloud.user([]))
    await cluster.ask("a")
    async with cluster.run() as running:

        async def graded(root):
            await cluster.set_root(root)
            await running.settle(allow_failing=True)
            return await cluster.grade()

        await running.settle(allow_failing=True)
        assert await cluster.grade() == "insufficient"
        assert list(await cluster.troubles("a")) == ["InsufficientCloudCreds"]
        await cluster.delete(request_path("a"))
        assert await graded(cloud.user()) == "mint"
        cloud.faults["*"] = 503, "ServiceUnavailable"
        assert await graded(cloud.user([])) == "mint"
        cloud.faults.clear()
        await running.settle()
        assert await cluster.grade() == "insufficient"
        assert await graded(cloud.user()) == "mint"
        revoked = cloud.user()
        cloud.keys.popitem()
        assert await graded(revoked) == "insufficient"
        assert await graded(cloud.user()) == "mint"
        assert await graded({"other": "x"}) == "insufficient"


async def test_a_root_that_can_mint_is_not_handed_out_under_the_annotation_of_the_one_before(cluster, cloud):
    await cluster.install(cloud.platform, root=cloud.user(COPYING[cloud.platform]))
    await cluster.ask("a")
    async with cluster.plane.relay() as relay, cluster.run(via=relay) as running:
        await running.settle()
        copy = await cluster.data("a")
        held = relay.hold(method="PATCH", path="/kube-system/secrets/")
        await cluster.set_root(cloud.user())
        await running.until(lambda: held.hits and running.metrics()["controller_runtime_active_workers"] == 1)
        assert (await cluster.grade(), await cluster.data("a")) == ("passthrough", copy)
        held.clear()
        await running.settle()
    await assert_minted(cluster, cloud, "a")


@pytest.mark.parametrize(("mode", "stale"), [("Mint", "passthrough"), ("Passthrough", "mint")])
async def test_the_annotation_of_an_earlier_mode_is_not_followed(cluster, iam, mode, stale):
    await cluster.install("AWS", mode, root=iam.user())
    await cluster.patch(cluster.root_path, metadata={"annotations": {f"{G}/mode": stale}})
    await cluster.ask("a")
    async with cluster.plane.relay() as relay:
        held = relay.hold(method="PATCH", path="/kube-system/secrets/")
        async with cluster.run(via=relay) as running:

            async def has_been_looked_at():
                finalized = (await cluster.get(request_path("a")))["metadata"].get("finalizers")
                return held.hits and finalized and running.metrics()["controller_runtime_active_workers"] == 1

            await running.until(has_been_looked_at)
            assert (await cluster.data("a"), iam.calls) == (None, [])
            held.clear()
            await running.settle()
    assert (await cluster.status("a"))["provisioned"] is True
    assert len(iam.identities()) == (mode == "Mint")


async def test_a_throttled_call_is_repeated(cluster, cloud):
    await cluster.install(cloud.platform, "Mint", root=cloud.user())
    cloud.faults[CREATE_KEY[cloud.platform]] = (
        (400, "Throttling") if cloud.platform == "AWS" else (429, "RESOURCE_EXHAUSTED")
    )
    refusal = cloud.refusal

    def once(*arguments):
        cloud.faults.pop(cloud.calls[-1], None)
        return refusal(*arguments)

    cloud.refusal = once
    async with cluster.run() as running:
        await running.settle()
        await cluster.ask("a")
        await running.settle()
    await assert_minted(cluster, cloud, "a")
    assert cloud.calls.count(CREATE_KEY[cloud.platform]) == 2
    assert await cluster.conditions("a") == {}


async def test_a_restart_calls_no_cloud_and_writes_nothing(cluster, cloud):
    await cluster.install(cloud.platform, "Mint", root=cloud.user())
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
    cloud.calls.clear()
    async with cluster.run() as running:
        await running.settle()
    assert (cloud.calls, running.writes) == ([], [])


async def test_a_lost_or_swapped_key_is_replaced_and_a_moved_one_is_kept(cluster, cloud):
    await cluster.install(cloud.platform, "Mint", root=cloud.user())
    await cluster.ask("a")
    await cluster.ask("b")
    async with cluster.run() as running:
        await running.settle()
        another = await cluster.data("b")
        await cluster.delete(request_path("b"))
        for harm in (lambda: cluster.delete(secret_path("a")), lambda: cluster.edit("a", **another)):
            before = await cluster.data("a")
            await harm()
            await running.settle()
            await assert_minted(cluster, cloud, "a")
            assert await cluster.data("a") != before
        before = await cluster.data("a")
        await cluster.patch(request_path("a"), spec={"secretRef": {"name": "moved"}})
        await running.settle()
    assert (await cluster.data("a"), await cluster.data("moved")) == (None, before)
    await assert_minted(cluster, cloud, "a", "moved")


async def test_a_secret_that_the_cache_does_not_show_keeps_its_key(cluster, cloud):
    await cluster.install(cloud.platform, "Mint", root=cloud.user())
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
        before = await cluster.data("a")
        await cluster.patch(secret_path("a"), metadata={"labels": None})
        await running.settle()
    assert (await cluster.get(secret_path("a")))["metadata"]["labels"]
    assert await cluster.data("a") == before


async def test_a_cloud_error_is_one_steady_condition_and_the_secret_stays(cluster, cloud):
    await cluster.install(cloud.platform, "Mint", root=cloud.user())
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
        before = await cluster.get(secret_path("a"))
        cloud.faults["*"] = 500, "InternalFailure"
        await cluster.age("a")
        await running.settle(allow_failing=True)
        message = (await cluster.troubles("a"))[FAILURE]
        assert message.startswith("failed to grant creds: ") and "InternalFailure" in message
        running.writes.clear()
        await running.settle(allow_failing=True)
        assert running.writes == []

        await cluster.delete(request_path("a"))
        await running.settle(allow_failing=True)
        message = (await cluster.troubles("a"))["CredentialsDeprovisionFailure"]
        assert message.startswith("failed to deprovision resource: ")
        assert await cluster.get(secret_path("a")) == before
        cloud.faults.clear()
        await running.settle()
    assert (await cluster.get(request_path("a")), cloud.identities()) == (None, {})


async def test_nothing_is_minted_without_a_place_for_it(cluster, cloud):
    await cluster.install(cloud.platform, "Mint", root=cloud.user())
    await cluster.put_secret("frozen", {"a": "b"}, immutable=True)
    await cluster.ask("frozen")
    await cluster.ask("homeless", into="absent")
    await cluster.ask("misnamed", secret="Not/A name")
    async with cluster.plane.relay() as relay, cluster.run(via=relay) as running:
        await running.settle(allow_failing=True)
        assert "immutable" in (await cluster.troubles("frozen"))[FAILURE]
        with relay.refuse(403, method="PATCH", path="/unrecorded/status"):
            await cluster.ask("unrecorded")
            await running.settle(allow_failing=True)
            assert cloud.writes() == []


async def test_of_requests_that_race_for_one_secret_only_one_mints(cluster, cloud):
    await cluster.install(cloud.platform, "Mint", root=cloud.user())
    for name in "abc":
        await cluster.ask(name, secret="shared")
    async with cluster.run() as running:
        await running.settle(allow_failing=True)
    (winner,) = [name for name in "abc" if await cluster.identity(name)]
    await assert_minted(cluster, cloud, winner, "shared")


@on_openshift
async def test_minted_requests_outlive_the_root_and_the_mode(cluster, cloud, upstream):
    await cluster.install(cloud.platform, "Mint", root=(root := cloud.user()))
    await cluster.plane.apply(upstream / "cloud-credentials/samples" / READ_ONLY[cloud.platform])
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
        minted, identity = await cluster.data("a"), await cluster.identity("a")

        await cluster.delete(cluster.root_path)
        await cluster.age("a")
        await cluster.ask("late")
        await running.settle(allow_failing=True)
        assert await cluster.troubles("a") == {}
        assert not (await cluster.status("a"))["lastSyncTimestamp"].startswith("2020")
        assert "does not exist" in (await cluster.troubles("late"))[FAILURE]

        await cluster.set_mode("Passthrough")
        await running.settle(allow_failing=True)
        await cluster.set_root(root)
        await running.settle()
        assert await cluster.data("a") == minted
        cloud.faults["*"] = 500, "InternalFailure"
        await cluster.age("a")
        await running.settle(allow_failing=True)
        assert await cluster.data("a") == minted
        cloud.faults.clear()

        await cluster.delete(secret_path("a"))
        await running.settle()
        assert root.items() <= (await cluster.data("a")).items()
        assert identity in cloud.identities()
        await cluster.delete(request_path("a"))
        await running.settle()
        assert identity not in cloud.identities()


async def test_a_read_only_credential_that_is_refused_gives_way_to_the_root(cluster, cloud):
    await cluster.install(cloud.platform, "Mint", root=cloud.user())
    name = f"cloud-credential-operator-{'iam' if cloud.platform == 'AWS' else 'gcp'}-ro-creds"
    await cluster.put_secret(name, cloud.user([]), NS)
    cloud.keys.popitem()
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
    await assert_minted(cluster, cloud, "a")


async def test_deleting_a_request_whose_identity_never_came_to_be_succeeds(cluster, cloud):
    await cluster.install(cloud.platform, "Mint", root=cloud.user())
    field = "user" if cloud.platform == "AWS" else "serviceAccountID"
    await cluster.ask("a", status={"providerStatus": {"apiVersion": f"{G}/v1", field: "never-made"}})
    await cluster.delete(request_path("a"))
    async with cluster.run() as running:
        await running.settle()
    assert await cluster.get(request_path("a")) is None


def quickly(cluster):
    """For a test that starts the operator dozens of times, and is not about its roles."""
    return {"service_account": cluster.plane.admin, "crds": False}


async def die_after(cluster, cloud, count):
    """Runs the operator until the cloud has carried out so many calls, and cuts it off before it has the answer.

    Returns False if it finished in fewer.
    """
    reached, over = asyncio.Event(), asyncio.Event()

    async def after(_):
        if len(cloud.calls) < count:
            return False
        reached.set()
        await over.wait()
        return True

    cloud.calls.clear()
    cloud.after = after
    async with cluster.run("--shutdown-grace=0s", **quickly(cluster)) as running:
        waits = [asyncio.ensure_future(each) for each in (reached.wait(), running.settle())]
        done, pending = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for each in pending:
            each.cancel()
        for each in done:
            each.result()
    cloud.after = None
    over.set()
    return reached.is_set()


@pytest.mark.parametrize("step", ["minting", "replacing a key", "deprovisioning"])
async def test_dying_after_any_cloud_call_leaks_nothing(cluster, cloud, step):
    await cluster.install(cloud.platform, "Mint", root=cloud.user())
    fields = {"permissions": ["compute.things1.get"], "skipServiceCheck": True} if cloud.platform == "GCP" else None
    interrupted = []
    while True:
        # This run finishes what the last one left, and sets the scene for the next.
        async with cluster.run(**quickly(cluster)) as running:
            await running.settle()
            if interrupted and step != "deprovisioning":
                await catch_up(cluster, cloud, running, "a")
                await assert_minted(cluster, cloud, "a")
            if step == "minting":
                await cluster.delete(request_path("a"))
                await running.settle()
                cloud.roles = {}
            if step != "replacing a key" or not interrupted:
                assert cloud.identities() == {}
                assert [await cluster.get(path) for path in (request_path("a"), secret_path("a"))] == [None, None]
                assert cloud.platform == "AWS" or len(cloud.policy["bindings"]) == 1
                if step != "minting":
                    await cluster.ask("a", fields)
                    await running.settle()
        if step == "minting":
            await cluster.ask("a", fields)
        else:
            await cluster.delete(secret_path("a") if step == "replacing a key" else request_path("a"))
        if not await die_after(cluster, cloud, len(interrupted) + 1):
            break
        interrupted.append(cloud.calls[-1])
    assert interrupted == cloud.calls
    assert len(cloud.writes()) >= 2


async def test_dying_after_any_call_of_a_spec_change_keeps_the_key(cluster, cloud):
    await cluster.install(cloud.platform, "Mint", root=cloud.user())
    await cluster.ask("a")
    assert not await die_after(cluster, cloud, float("inf"))
    data, count = await cluster.data("a"), 1
    entry = {"effect": "Allow", "action": ["s3:PutObject"], "resource": "*"}
    change = {"statementEntries": [entry], "predefinedRoles": None, "skipServiceCheck": True}
    await cluster.patch(request_path("a"), spec={"providerSpec": change})
    while await die_after(cluster, cloud, count):
        count += 1
    assert count > 3
    assert await cluster.data("a") == data
    await assert_minted(cluster, cloud, "a")


async def test_a_lost_answer_to_making_a_key_leaves_one_key(cluster, cloud):
    await cluster.install(cloud.platform, "Mint", root=cloud.user())
    await cluster.ask("a")

    async def lose_first(name):
        return name == CREATE_KEY[cloud.platform] and cloud.calls.count(name) == 1

    cloud.after = lose_first
    async with cluster.run() as running:
        await running.settle()
        await catch_up(cluster, cloud, running, "a")
    await assert_minted(cluster, cloud, "a")


async def test_a_new_key_is_believed_even_after_a_restart_and_any_other_is_revoked(cluster, cloud):
    await cluster.install(cloud.platform, "Mint", root=cloud.user())
    await cluster.ask("a")

    async def fall_behind(name):
        if name == CREATE_KEY[cloud.platform]:
            cloud.lag = 3600
            for each in [each for each in cloud._past if "keys" not in str(each).lower()]:
                del cloud._past[each]

    cloud.after = fall_behind
    async with cluster.run() as running:
        await running.settle()
    data = await cluster.data("a")
    await cluster.age("a")
    async with cluster.run() as running:
        await running.settle()
        assert cloud.calls.count(CREATE_KEY[cloud.platform]) == 1
        cloud.new_key(cloud.owner(data) if cloud.platform == "AWS" else json.loads(*data.values())["client_email"])
        await catch_up(cluster, cloud, running, "a")
    assert await cluster.data("a") == data
    await assert_minted(cluster, cloud, "a")


async def test_a_key_that_was_turned_off_is_reported_and_not_replaced(cluster, cloud):
    await cluster.install(cloud.platform, "Mint", root=cloud.user())
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
        before = await cluster.data("a"), cloud.identities()
        cloud.turn_off(*before[1][await cluster.identity("a")])
        cloud.catch_up()
        await cluster.age("a")
        await running.settle(allow_failing=True)
        assert "deactivated" in (await cluster.troubles("a"))[FAILURE]
        assert (await cluster.data("a"), cloud.identities()) == before
        await cluster.delete(secret_path("a"))
        await running.settle()
    await assert_minted(cluster, cloud, "a")


async def test_the_roots_own_identity_is_neither_changed_nor_deleted(cluster, cloud):
    await cluster.install(cloud.platform, "Mint", root=(root := cloud.user()))
    field = {"AWS": "user", "GCP": "serviceAccountID"}[cloud.platform]
    await cluster.ask("a", status={"providerStatus": {field: cloud.owner(root)}})
    async with cluster.run() as running:
        await running.settle(allow_failing=True)
        assert "root credential signs in as" in (await cluster.troubles("a"))[FAILURE]
        await cluster.delete(request_path("a"))
        await running.settle(allow_failing=True)
        assert "root credential signs in as" in (await cluster.troubles("a"))["CredentialsDeprovisionFailure"]
        await cluster.patch(f"{request_path('a')}/status", status={"providerStatus": None})
        await running.settle(advance=60)
    assert await cluster.get(request_path("a")) is None
    assert cloud.writes() == []


async def test_requests_churn_through_lag_throttles_lost_answers_and_restarts(cluster, cloud, monkeypatch):
    dice, chaos, live, count = random.Random(SEED), random.Random(-SEED), [], itertools.count()
    monkeypatch.setattr(keys, "LAG", 3)
    await cluster.install(cloud.platform, "Mint", root=cloud.user())

    async def lose(_):
        return chaos.random() < 0.08

    cloud.lag, cloud.bucket, cloud.after = 0.4, (30, 30), lose
    for _ in range(3):
        async with cluster.run("--shutdown-grace=0s", **quickly(cluster)) as running:
            for _ in range(5):
                if len(live) < 2 or (roll := dice.random()) < 0.3:
                    live.append(f"r{next(count)}")
                    await cluster.ask(live[-1])
                elif roll < 0.7:
                    await cluster.delete(secret_path(dice.choice(live)))
                else:
                    await cluster.delete(request_path(live.pop(dice.randrange(len(live)))))
                goal = len(cloud.calls) + dice.randrange(16)
                with contextlib.suppress(TimeoutError):  # it may have had less than that to do
                    await until(lambda goal=goal: len(cloud.calls) >= goal, timeout=0.7)
    cloud.after = None
    async with cluster.run(**quickly(cluster)) as running:

        async def one_key_each():
            await running.settle(allow_failing=True)
            wanted = {await cluster.identity(name): await cluster.data(name) for name in live}
            held = all(data and cloud.owner(data) == identity for identity, data in wanted.items())
            return held and {each: len(ids) for each, ids in cloud.identities().items()} == dict.fromkeys(wanted, 1)

        await until(one_key_each)


async def test_no_write_gets_past_a_fence_that_raises_and_it_is_no_failure_of_the_request(cluster, cloud, monkeypatch):
    asked = set()

    async def fence(_, description=""):
        asked.add(description)
        raise Rehearsed("stopped")

    monkeypatch.setattr(wv.Manager, "fence", fence)
    await cluster.install(cloud.platform, "Mint", root=cloud.user())
    await cluster.ask("a")
    async with cluster.run() as running:
        with pytest.raises(Rehearsed):
            await running.settle()
    (description,) = asked
    assert await cluster.identity("a") in description
    assert (cloud.writes(), await cluster.conditions("a")) == ([], {})


async def test_a_replica_that_has_lost_the_lock_writes_to_no_cloud(cluster, cloud):
    await cluster.install(cloud.platform, "Mint", root=cloud.user())
    timing = [
        "--leader-elect-lease-duration=60s",
        "--leader-elect-renew-deadline=2s",
        "--leader-elect-retry-period=200ms",
    ]
    async with (
        cluster.plane.relay() as relay,
        cluster.run(*timing, env={"CCO_SKIP_LEADER_ELECTION": ""}, via=relay) as running,
    ):
        await running.settle()
        written = []

        async def lose_the_lock(name):
            if not written and cloud.writes():
                written.extend(cloud.writes())
                held = relay.hold(path="/leases/")
                await asyncio.sleep(2.1)  # the lock is now past its renew deadline
                lease = f"/apis/coordination.k8s.io/v1/namespaces/{NS}/leases/cloud-credential-operator-leader"
                await cluster.patch(lease, spec={"holderIdentity": "another"})
                asyncio.get_running_loop().call_later(0.5, held.clear)

        cloud.after = lose_the_lock
        await cluster.ask("a")
        with pytest.raises(wv.Error, match=r"lease|lock|lead"):
            await running.wait()
    assert cloud.writes() == written
