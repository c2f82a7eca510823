"""`exec`, `logs` and `port_forward`, from a script and under an operator's own role."""

import asyncio
import hashlib
import os
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

import windvane as wv
from e2e.cluster import Cluster
from e2e.images import BUNDLED
from e2e.tools import CHECKOUT
from windvane._manager.operator import declare
from windvane._manifests.rbac import rbac
from windvane.kinds.core_v1 import Pod

IMAGES = [BUNDLED]

ECHO = """
import socketserver
class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(65536):
            self.request.sendall(data)
server = socketserver.ThreadingTCPServer(("", 7000), Echo)
print("first\\n\\nthird é", flush=True)
server.serve_forever()
"""


def start(cluster, namespace, name, code):
    container = {"name": "main", "image": cluster.image(BUNDLED), "command": ["python", "-u", "-c", code]}
    spec = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "containers": [container]}
    cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": namespace, "name": name}, "spec": spec})


@pytest.fixture(scope="module")
def namespace():
    with ExitStack() as undo:
        cluster = Cluster(undo)
        start(cluster, name := cluster.namespace("pods", "baseline"), "echo", ECHO)
        yield name


@pytest.fixture
async def pods(namespace):
    async with wv.connect() as kube:
        await kube.api(Pod, namespace).wait("echo", "Ready", timeout=180)
        yield kube.api(Pod, namespace)


async def test_exec_gives_the_status_and_both_outputs_and_no_shell_reads_the_arguments(pods):
    done = await pods.exec("echo", ["sh", "-c", "echo out; echo err >&2; exit 3"])
    assert (done.status, done.stdout, done.stderr) == (3, "out\n", "err\n")
    odd = ["$(id); `id` *", "a&command=b", "", "é\n+%20"]
    done = await pods.exec("echo", ["printf", "[%s]", *odd], container="main")
    assert (done.status, done.stdout) == (0, "".join(f"[{each}]" for each in odd))


async def test_stdin_ends_and_large_output_is_streamed_or_refused(pods):
    assert (await pods.exec("echo", ["cat"], stdin="é")).stdout == "é"
    assert (await pods.exec("echo", ["cat"], stdin=b"")).stdout == ""
    data, digest = os.urandom(1 << 20), hashlib.sha256()

    async def pieces():
        for _ in range(20):
            yield data

    async def take(piece):
        digest.update(piece)

    done = await pods.exec("echo", ["cat"], stdin=pieces(), stdout=take)
    assert (done.status, done.stdout, digest.digest()) == (0, "", hashlib.sha256(data * 20).digest())
    with pytest.raises(wv.Error, match="more than 16 MiB"):
        await pods.exec("echo", ["head", "-c", "20000000", "/dev/zero"])


async def test_a_deadline_a_missing_program_and_a_missing_container_are_named(pods):
    with pytest.raises(TimeoutError, match="has not ended after 1 s"):
        await pods.exec("echo", ["sleep", "20"], timeout=1)
    with pytest.raises(wv.ApiError, match=r"no-such-program.*not found"):
        await pods.exec("echo", ["no-such-program"])
    for call in (pods.exec("echo", ["true"], container="postgres16"), pods.logs("echo", container="postgres16")):
        with pytest.raises(wv.ApiError, match="container postgres16 is not valid for pod echo"):
            await call


async def test_logs_are_read_and_followed(cluster, namespace, pods):
    async with asyncio.timeout(60):
        async for line in pods.logs("echo", follow=True):
            if line.startswith("third"):
                break
    assert await pods.logs("echo") == await pods.logs("echo", since=3600) == "first\n\nthird é\n"
    assert await pods.logs("echo", tail=1) == "third é\n"
    assert await pods.logs("echo", since=datetime.now(UTC) + timedelta(minutes=1)) == ""
    start(cluster, namespace, "slow", "import time; print('a\\n'); time.sleep(3); print('b', end='')")
    await pods.wait("slow", lambda pod: pod.status and pod.status.phase != "Pending")
    assert [line async for line in pods.logs("slow", follow=True)] == ["a", "", "b"]


async def echoed(port, data):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        writer.write(data)
        return await reader.readexactly(len(data))
    finally:
        writer.close()


async def test_a_forwarded_port_carries_several_connections(pods, caplog):
    sent = [os.urandom(size) for size in (1, 100_000, 3_000_000)]
    async with pods.port_forward("echo", 7000) as port:
        assert await asyncio.gather(*(echoed(port, each) for each in sent)) == sent
    with pytest.raises(ConnectionRefusedError):
        await echoed(port, b"late")
    with pytest.raises((asyncio.IncompleteReadError, ConnectionResetError)):
        async with pods.port_forward("echo", 7001) as port:
            await echoed(port, b"nobody listens")
    assert "port 7001 of pod pods/echo" in caplog.text


async def test_the_declared_verbs_give_the_role_that_an_operator_needs(cluster, namespace, pods):
    seen = []

    def setup(mgr):
        own = mgr.api(Pod, "exec:create", "log:get", "portforward:create", namespace=namespace)

        @mgr.startup
        async def use():
            seen.extend([(await own.exec("echo", ["cat"], stdin="in")).stdout, await own.logs("echo", tail=0)])
            async with own.port_forward("echo", 7000) as port:
                seen.append(await echoed(port, b"ping"))
            mgr.stop("done")

    operator, admin = wv.Operator("reacher", setup), wv.Connection.load()
    cluster.apply(*rbac(declare(operator, [], {}, namespace=namespace, offline=True).plan))
    token = cluster.kubectl("-n", namespace, "create", "token", "reacher").strip()
    await wv.run(operator, cluster=wv.Connection(server=admin.server, ca=admin.ca, ca_file=admin.ca_file, token=token))
    assert seen == ["in", "", b"ping"]


def test_the_example_script_passes_on_the_output_and_the_status(namespace):
    script = [sys.executable, "-B", CHECKOUT / "examples" / "exec_in_pod.py", "-n", namespace]
    done = subprocess.run([*script, "echo", "sh", "-c", "echo hello; exit 7"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (7, "hello\n", "")
