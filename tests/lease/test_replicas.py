"""Two real processes. Unless a test shortens it the lease lasts 15 minutes, so a takeover cannot come from expiry."""

import http.client
import os
import signal
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.support import commands
from tests.support.commands import started
from windvane.testing import free_port, until

SHORT_LEASE = ("--leader-elect-lease-duration=7s", "--leader-elect-renew-deadline=4s", "--leader-elect-retry-period=1s")


class Replicas:
    def __init__(self, plane, namespace, folder, stack):
        self.plane, self.namespace, self.folder, self.stack = plane, namespace, folder, stack
        self.config_maps = f"/api/v1/namespaces/{namespace}/configmaps"

    async def start(self, name, *flags, saying):
        port = free_port()
        flags += (f"--name={name}", f"--namespace={self.namespace}", f"--gate={self.folder / name}")
        flags += (f"--kubeconfig={self.plane.kubeconfig}", f"--health-probe-bind-address=127.0.0.1:{port}")
        process = self.stack.enter_context(started("run", Path(__file__).with_name("replica.py"), *flags))
        process.port = port
        await process.says(saying)
        return process

    async def pair(self, *flags):
        """A leader that waits at its gate, and a standby that will not."""
        self.open_gate("b")
        return await self.start("a", *flags, saying="became the leader"), await self.start("b", saying="standing by")

    def open_gate(self, name):
        (self.folder / name).touch()

    async def job(self, name):
        await self.plane.request("POST", self.config_maps, {"metadata": {"name": name, "labels": {"job": ""}}})

    async def signatures(self):
        found = await self.plane.request("GET", f"{self.config_maps}?labelSelector=signed")
        return {item["metadata"]["name"]: int(item["metadata"]["resourceVersion"]) for item in found["items"]}

    async def signed(self, *names):
        async def exactly():
            signatures = await self.signatures()
            assert signatures.keys() == set(names)
            return signatures

        return await until(exactly)


@pytest.fixture
async def replicas(plane, tmp_path):
    with ExitStack() as stack:
        yield Replicas(plane, await plane.namespace(), tmp_path, stack)


def probe(process, path):
    with closing(http.client.HTTPConnection("127.0.0.1", process.port, timeout=60)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


async def test_one_acts_both_are_ready_and_sigterm_hands_over_after_the_running_work(replicas):
    a, b = await replicas.pair("--shutdown-grace=5m")
    await until(lambda: probe(a, "/readyz") == probe(b, "/readyz") == 200)
    await replicas.job("first")
    await a.says("working on first")
    a.terminate()
    await a.says("stopping: SIGTERM")
    await replicas.job("second")
    await until(lambda: probe(a, "/readyz") != 200)
    assert "working on" not in b.output
    replicas.open_gate("a")
    assert await a.status() == 0
    order = await replicas.signed("first-by-a", "first-by-b", "second-by-b")
    assert min(order, key=order.get) == "first-by-a"
    assert "working on second" not in a.output


async def test_work_that_outlasts_the_grace_period_is_cancelled_and_the_lease_released(replicas):
    a, _ = await replicas.pair("--shutdown-grace=100ms")
    await replicas.job("job")
    await a.says("working on job")
    a.send_signal(signal.SIGINT)
    assert await a.status() == 0
    await replicas.signed("job-by-b")


async def test_a_leader_frozen_past_its_lease_starts_no_write_and_exits_1(replicas):
    a, _ = await replicas.pair(*SHORT_LEASE)
    await replicas.job("job")
    await a.says("working on job")
    a.send_signal(signal.SIGSTOP)
    await replicas.signed("job-by-b")
    replicas.open_gate("a")
    a.send_signal(signal.SIGCONT)
    assert await a.status() == 1
    assert list(await replicas.signatures()) == ["job-by-b"]
    assert a.records[-1]["msg"].startswith(f"lost the lease {replicas.namespace}/lock")
    assert "Traceback" not in a.output


async def test_a_leader_that_blocks_its_loop_stays_live_but_is_replaced_and_writes_nothing(replicas):
    a, _ = await replicas.pair("--block", *SHORT_LEASE)
    await replicas.job("job")
    await a.says("working on job")
    await a.says("replica.py")
    assert probe(a, "/healthz") == 200
    await replicas.signed("job-by-b")
    replicas.open_gate("a")
    assert await a.status() == 1
    assert list(await replicas.signatures()) == ["job-by-b"]
    assert [record["level"] for record in a.records].count("error") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="pods run on Linux")
async def test_in_a_pod_a_restart_takes_its_lease_back_but_a_second_process_does_not(replicas, monkeypatch):
    monkeypatch.setattr(commands, "environment", lambda: os.environ | {"KUBERNETES_SERVICE_HOST": "127.0.0.1"})
    first, _ = await replicas.pair()
    first.kill()
    await first.status()
    await replicas.start("again", saying="became the leader")
