import asyncio
import itertools
import time
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

import windvane as wv
from examples.sharded import operator as stamper
from tests.runtime.support import config, many, run
from windvane import testing
from windvane._lease.shards import quota, shard_of
from windvane._manager.operator import declare
from windvane.kinds.coordination_v1 import Lease, LeaseSpec
from windvane.kinds.core_v1 import ConfigMap

WORKER = str(Path(__file__).with_name("worker.py"))


def test_a_keys_shard_is_fixed_for_good_and_keys_spread_evenly():
    assert [shard_of(key, 256) for key in (wv.Key("shop", "web"), "web", 7, object())] == [18, 199, 130, 0]
    spread = Counter(shard_of(wv.Key("default", f"pod-{index}"), 8) for index in range(8000))
    assert all(900 < count < 1100 for count in spread.values())


@pytest.mark.parametrize(("count", "members"), [(6, "abc"), (4, "abc"), (2, "abc"), (5, "a")])
def test_quotas_cover_every_shard_evenly(count, members):
    quotas = [quota(count, [*members], member) for member in members]
    assert sum(quotas) == count
    assert max(quotas) - min(quotas) <= 1


def test_sharded_work_needs_a_number_of_shards():
    async def work(_):
        pass

    with pytest.raises(wv.Error, match=r"needs mgr\.elect\(shards=N\)"):
        declare(wv.Operator("x", lambda mgr: mgr.controller(on="shards")(work)), [], {}, offline=True)


@pytest.mark.parametrize("flags", [[], ["--leader-elect=false"]])
async def test_one_replica_alone_does_all_the_work(plane, flags):
    ns = await plane.namespace()
    configs = plane.api(ConfigMap, ns)
    await many(20, lambda index: configs.create(config(ns, f"c{index}", {"stamp": "yes"})))
    async with plane.run(stamper, *flags, namespace=ns) as running:
        await running.settle()
    assert all("example.com/digest" in each.metadata.annotations for each in await configs.list())
    assert not any(each.spec.holder_identity for each in await plane.api(Lease, ns).list())


async def test_replicas_join_leave_and_die_under_load_and_no_key_runs_in_two(plane, tmp_path):
    ns, journal = await plane.namespace(), tmp_path / "journal"
    configs, leases = plane.api(ConfigMap, ns), plane.api(Lease, ns)
    objects = await many(24, lambda index: configs.create(config(ns, f"c{index}", wanted="0")))

    async def churn():
        for turn in itertools.count(1):
            await configs.patch(objects[turn % len(objects)], {"data": {"wanted": str(turn)}})
            await asyncio.sleep(0.02)

    async def shared(shares):
        stored = await leases.list()
        holders = Counter(each.spec.holder_identity for each in stored if "-shard-" in each.key.name)
        members = {each.spec.holder_identity for each in stored if "-member-" in each.key.name}
        return sorted(holders.values()) == shares and holders.keys() == members

    async def converged():
        return all(each.data.get("done") == each.data["wanted"] for each in await configs.list())

    async def join():
        env = {"JOURNAL": str(journal)}
        process = await stack.enter_async_context(plane.spawn(WORKER, env=env, namespace=ns))
        await testing.until(lambda: journal.exists() and f" {process.pid} end " in journal.read_text())
        return process

    load = asyncio.create_task(churn())
    async with AsyncExitStack() as stack:
        stack.callback(load.cancel)
        first, second, third = await join(), await join(), await join()
        await testing.until(lambda: shared([2, 2, 2]))
        first.terminate()
        assert await first.wait() == 0
        await testing.until(lambda: shared([3, 3]))
        fourth = await join()
        await testing.until(lambda: shared([2, 2, 2]))
        second.kill()
        killed = time.monotonic()
        await testing.until(lambda: shared([3, 3]))
        load.cancel()
        await testing.until(converged)
        assert (third.returncode, fourth.returncode) == (None, None)

    running, workers = {}, set()
    entries = [line.split() for line in journal.read_text().splitlines()]
    for moment, pid, word, name in sorted(entries, key=lambda entry: float(entry[0])):
        if word == "end":
            assert running.pop(name) == pid
        else:
            assert name not in running or (running[name] == str(second.pid) and float(moment) > killed)
            running[name] = pid
            workers.add((name, pid))
    assert len(workers) > len(objects)  # keys did move


def sharded(count, ran):
    def setup(mgr):
        mgr.elect("counted", shards=count, retry=0.1)

        @mgr.controller(wv.Keys.of("key"), on="shards")
        async def work(_):
            ran.append(count)

    return setup


async def test_a_replica_with_another_number_of_shards_refuses_to_start_beside_a_live_one(plane):
    ns, ran = await plane.namespace(), []
    async with run(plane, sharded(2, ran), namespace=ns) as established:
        await established.settle()
        with pytest.raises(wv.Error, match="with 2 shards, not 3: stop every replica"):
            async with run(plane, sharded(3, ran), namespace=ns) as newcomer:
                await newcomer.wait()
        await established.settle()
    assert ran == [2]
    async with run(plane, sharded(3, ran), namespace=ns) as successor:
        await successor.settle()
    assert ran == [2, 3]


async def test_a_dead_replicas_leases_of_another_number_are_waited_out_and_removed(plane):
    ns, ran = await plane.namespace(), []
    leases = plane.api(Lease, ns)
    meta = wv.Meta(name="counted-shard-9", labels={"windvane/election": "counted", "windvane/shards": "10"})
    await leases.create(Lease(metadata=meta, spec=LeaseSpec(holder_identity="dead", lease_duration_seconds=1)))
    async with run(plane, sharded(2, ran), namespace=ns):
        await testing.until(lambda: ran)
        assert await leases.get("counted-shard-9") is None


async def test_sharded_work_that_would_miss_keys_or_deletions_is_refused(plane):
    async def work(_):
        pass

    def setup(mgr):
        mgr.elect("strict", shards=2)
        with pytest.raises(wv.Error, match="use a finalizer in place of gone="):
            mgr.reconciler(mgr.cache(ConfigMap), on="shards", gone=work)(work)

        @mgr.task()
        async def mount_on_the_leader():
            with pytest.raises(wv.Error, match='mount it from work that has on="all"') as raised:
                await mgr.mount("child", lambda child: child.controller(on="shards")(work))
            refusals.append(raised)

    refusals = []
    async with run(plane, setup, namespace=await plane.namespace()):
        await testing.until(lambda: refusals)


async def test_a_shard_is_kept_while_an_unmounted_child_still_runs_its_key(plane):
    ns, managers, steps, finish = await plane.namespace(), [], [], asyncio.Event()
    key, leases = next(each for each in range(99) if shard_of(each, 2) == 1), plane.api(Lease, ns)

    def child(mgr):
        @mgr.controller(wv.Keys.of(key), on="shards")
        async def work(_):
            steps.append("begin")
            await finish.wait()
            steps.append("end")

    def setup(mgr):
        managers.append(mgr)
        mgr.elect("draining", shards=2, retry=0.1)
        mgr.task(on="all")(lambda: mgr.mount("child", child))

    async def renewed():
        return (await leases.get("draining-shard-1")).spec.renew_time

    async with run(plane, setup, namespace=ns):
        await testing.until(lambda: steps)
        unmounting = asyncio.create_task(managers[0].unmount("child"))
        async with run(plane, setup, namespace=ns):
            await testing.until(lambda: managers[0]._draft.work.shared.leadership.shards.owned == {0})
            seen = set()

            async def many_renewals():
                seen.add(await renewed())
                return len(seen) > 8

            await testing.until(many_renewals)
            finish.set()
            await unmounting
            await testing.until(lambda: len(steps) == 4)
    assert steps == ["begin", "end", "begin", "end"]


async def test_a_replica_that_stops_during_a_renewal_leaves_no_member_lease(plane):
    ns = await plane.namespace()
    async with plane.relay() as relay, run(plane, sharded(2, []), namespace=ns, via=relay) as running:
        await running.settle()
        held = relay.hold(method="PUT", path="-member-", times=1)
        await testing.until(lambda: held.hits)
        leaving = asyncio.create_task(running._process.leadership.shards.leave())
        await asyncio.wait([leaving], timeout=0.3)  # time for a delete to overtake it, if one could
        held.clear()
        await leaving
    assert not [each for each in await plane.api(Lease, ns).list() if "-member-" in each.key.name]
