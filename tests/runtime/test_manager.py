"""Start, stop, tasks, files, probes and metrics."""

import asyncio
import threading

import pytest

import windvane as wv
from tests.runtime.support import Widget, config, fetch, run
from windvane import testing
from windvane._manager.executor import Executor
from windvane._manager.operator import declare
from windvane.kinds.coordination_v1 import Lease
from windvane.kinds.core_v1 import ConfigMap, Namespace


def declared(setup, *flags):
    return declare(wv.Operator("subject", setup), flags, {}, offline=True).plan


def process_of(setup, plane):
    return declare(wv.Operator("subject", setup), [], {}, connection=plane.connection).process()


async def test_start_and_stop_keep_their_order(plane, ns):
    steps, leases, entered, finish = [], plane.api(Lease, ns), asyncio.Event(), asyncio.Event()

    async def holder():
        lease = await leases.get("lock")
        return lease and lease.spec.holder_identity

    def setup(mgr):
        mgr.elect("lock", namespace=ns)

        @mgr.startup
        async def connect():
            steps.append(("startup", await holder()))
            yield
            steps.append(("closed", await holder()))

        @mgr.controller(wv.Keys.of("first", "second"), workers=1)
        async def work(key):
            entered.set()
            await finish.wait()
            steps.append((key, bool(await holder())))

    process = process_of(setup, plane)
    running = asyncio.create_task(process.run())
    await entered.wait()
    process.shutdown.stop("test")
    await testing.until(lambda: process.work.state == "stopping")
    finish.set()
    await running
    assert steps == [("startup", None), ("first", True), ("closed", "")]


@pytest.mark.parametrize("in_thread", [False, True])
async def test_work_past_the_grace_is_cancelled_and_a_live_thread_keeps_the_lease(plane, ns, in_thread):
    entered, finish = threading.Event(), threading.Event()
    asyncio.get_running_loop().set_default_executor(Executor())

    def setup(mgr):
        mgr.elect("lock", namespace=ns)
        mgr.configure(grace=0.05)

        @mgr.controller(wv.Keys.of("a"))
        async def work(_):
            entered.set()
            await (asyncio.to_thread(finish.wait) if in_thread else asyncio.Event().wait())

    process = process_of(setup, plane)
    running = asyncio.create_task(process.run())
    try:
        await testing.until(entered.is_set)
        process.shutdown.stop("test")
        await running
    finally:
        finish.set()
    assert bool((await plane.api(Lease, ns).get("lock")).spec.holder_identity) == in_thread


async def test_a_new_leader_catches_up_before_it_trusts_its_cache(plane, relay, ns, configs):
    counts = []

    def setup(mgr):
        mgr.elect("lock", namespace=ns)
        cache = mgr.cache(ConfigMap, namespace=ns)

        @mgr.controller(wv.Keys.of("a"))
        async def count(_):
            counts.append(sorted(each.key.name for each in await cache.list()))

    await configs.create(config(ns, "old"))
    async with run(plane, setup) as leader:
        await leader.settle()
        standby = declare(wv.Operator("subject", setup), [], {}, connection=relay.connection).process()
        running = asyncio.create_task(standby.run())
        await testing.until(lambda: standby.statistics().election.holder)
        lag = relay.hold(watch=True, path="/configmaps")
        await configs.create(config(ns, "new"))
        await configs.delete("old")
        await leader.settle()
        counts.clear()
    await testing.until(lambda: any("PartialObjectMetadata" in str(each.headers) for each in relay.requests))
    lag.clear()
    await testing.until(lambda: counts)
    standby.shutdown.stop("test")
    await running
    assert counts[0] == ["new"]


async def test_a_failing_startup_or_a_terminal_task_ends_the_process(plane):
    def at_startup(mgr):
        @mgr.startup
        async def check():
            raise wv.Error("no datastore")

    def in_task(mgr):
        @mgr.task()
        async def check():
            raise wv.Terminal("no datastore")

    for setup in (at_startup, in_task):
        with pytest.raises(wv.Error, match="no datastore"):
            await process_of(setup, plane).run()


async def test_a_stop_interrupts_a_startup_that_hangs(plane):
    def setup(mgr):
        mgr.configure(probes="127.0.0.1:0")

        @mgr.startup
        async def hang():
            host, port = process.addresses["probes"]
            answers.extend([await fetch(f"{host}:{port}", path) for path in ("/healthz", "/readyz")])
            mgr.stop("test")
            await asyncio.Event().wait()

    answers, process = [], process_of(setup, plane)
    await process.run()
    assert answers == [(200, "ok"), (503, "[-]manager failed: it is starting\n")]


async def test_a_task_is_restarted_until_it_returns_and_a_periodic_one_repeats(plane):
    tries, rounds = [], []

    def setup(mgr):
        @mgr.task()
        async def flaky():
            tries.append(1)
            if len(tries) < 3:
                raise [asyncio.CancelledError(), OSError("down")][len(tries) - 1]

        @mgr.task(every=0.01)
        async def tick():
            rounds.append(len(tries))

    async with run(plane, setup) as running:
        await testing.until(lambda: rounds.count(3) > 5)
        assert running.metrics()['windvane_task_failures_total{task="flaky"}'] == 2
    assert len(tries) == 3


async def test_a_file_is_followed_by_content_through_a_swapped_symlink(plane, tmp_path):
    path, seen = tmp_path / "bundle", []

    def swap(name, content):
        (tmp_path / name).write_bytes(content)
        (tmp_path / "next").symlink_to(name)
        (tmp_path / "next").rename(path)

    def setup(mgr):
        bundle = mgr.file(path, every=0.01)

        @mgr.controller(bundle.keys())
        async def note(key):
            seen.append(await bundle.get(key))

    swap("one", b"first")
    async with run(plane, setup) as running:
        await running.settle()
        swap("two", b"second")
        await testing.until(lambda: len(seen) == 2)
        path.unlink()
        await testing.until(lambda: len(seen) == 3)
    assert seen == [b"first", b"second", None]
    path.mkdir()
    with pytest.raises(wv.Error, match="cannot read"):
        await process_of(setup, plane).run()


async def test_probes_give_the_reason_and_metrics_bear_controller_runtimes_names(plane, ns, configs):
    reasons = {"ready": "the pool is empty", "live": None}

    def setup(mgr):
        mgr.configure(probes=":8081", metrics=":8080")
        mgr.elect("lock", namespace=ns)
        mgr.check("pool", lambda: reasons["ready"])
        mgr.check("pulse", lambda: reasons["live"], live=True)

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns))
        async def note(_):
            pass

    await configs.create(config(ns, "a"))
    async with run(plane, setup) as running:
        await running.settle()
        status, body = await fetch(running.addresses["probes"], "/readyz")
        assert (status, body.splitlines()[0]) == (503, "[-]pool failed: the pool is empty")
        assert await fetch(running.addresses["probes"], "/healthz") == (200, "ok")
        reasons.update(ready=None, live="no pulse")
        assert await fetch(running.addresses["probes"], "/readyz") == (200, "ok")
        assert "no pulse" in (await fetch(running.addresses["probes"], "/healthz"))[1]
        _, text = await fetch(running.addresses["metrics"], "/metrics")
    for line in (
        'controller_runtime_reconcile_total{controller="note",result="success"} 1.0',
        'controller_runtime_reconcile_time_seconds_count{controller="note"} 1.0',
        'workqueue_depth{controller="note",name="note"} 0.0',
        'workqueue_adds_total{controller="note",name="note"} 1.0',
        'leader_election_master_status{name="lock"} 1.0',
        'rest_client_requests_total{code="200",host="127.0.0.1:',
        "process_resident_memory_bytes",
    ):
        assert line in text


def test_a_flag_beats_the_operators_choice():
    def setup(mgr):
        mgr.configure(metrics=":8080", debug=":6060", qps=5)
        mgr.elect("lock", enabled=False, duration=30)

    plain = declared(setup)
    assert (plain.settings.metrics, plain.settings.debug, plain.election) == (("", 8080), ("127.0.0.1", 6060), None)
    flagged = declared(setup, "--metrics-bind-address=0", "--leader-elect", "--leader-elect-resource-namespace=x")
    assert (flagged.settings.metrics, flagged.settings.qps) == (None, 5)
    assert (flagged.election.name, flagged.election.namespace, flagged.election.duration) == ("lock", "x", 30)


async def nothing(_):
    pass


def blocking(_):
    pass


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        (lambda mgr: mgr.cache(ConfigMap, "put"), "'put' is not a verb"),
        (lambda mgr: mgr.cache(wv.Meta), "subclass windvane.Resource"),
        (lambda mgr: mgr.cache(wv.Resource), "has no KIND"),
        (lambda mgr: mgr.cache(Namespace, namespace="a"), "cluster-scoped"),
        (lambda mgr: mgr.cache(ConfigMap, labels="a b"), "cannot read the term"),
        (lambda mgr: mgr.reconciler(mgr.api(ConfigMap)), "needs a handle from mgr.cache"),
        (lambda mgr: mgr.controller(mgr.cache(ConfigMap)), "takes keys"),
        (lambda mgr: mgr.reconciler(mgr.cache(ConfigMap))(blocking), "must be `async def`"),
        (lambda mgr: mgr.reconciler(mgr.cache(ConfigMap), condition="Ready")(nothing), "needs `status.conditions`"),
        (lambda mgr: mgr.reconciler(mgr.cache(Widget), workers=0), "at least 1"),
        (lambda mgr: [mgr.controller()(nothing) for _ in "ab"], "two controllers are named 'nothing'"),
        (lambda mgr: mgr.configure(probes="8081"), "--health-probe-bind-address"),
    ],
)
def test_a_mistake_in_setup_is_named(setup, message):
    with pytest.raises(wv.Error, match=message):
        declared(setup)


async def test_reconfigure_opens_moves_and_closes_a_port_unless_a_flag_chose_it(plane):
    managers, first, second = [], testing.free_port(), testing.free_port()
    async with plane.run(wv.Operator("subject", managers.append), "--debug-bind-address=0") as running:
        for port in (first, second, first):
            await managers[-1].reconfigure(metrics=f":{port}", debug=f":{testing.free_port()}")
            assert running.addresses == {"metrics": f"127.0.0.1:{port}"}
            (await asyncio.open_connection("127.0.0.1", port))[1].close()
        await managers[-1].reconfigure(metrics="0")
        with pytest.raises(ConnectionRefusedError):
            await asyncio.open_connection("127.0.0.1", first)
