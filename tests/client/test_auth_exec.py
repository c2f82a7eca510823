import asyncio
import json
import os
import pty
import threading
import time
from pathlib import Path

import pytest

from tests.support.connecting import b64, cluster_of, connect, user_of, whoami, write_kubeconfig
from windvane._base.errors import ApiError, Unreachable
from windvane._base.timeouts import Timeouts
from windvane._config.auth import Credentials
from windvane._config.connection import Connection
from windvane.testing import until

V1 = "client.authentication.k8s.io/v1"
V1BETA1 = V1 + "beta1"
ANSWERING = 'echo "$KUBERNETES_EXEC_INFO" >> runs; while [ -e wait ]; do sleep 0.02; done; cat answer'


class Plugin:
    """A shell script beside a kubeconfig."""

    def __init__(self, folder, account):
        self.folder, self.account = folder, account

    def connection(self, script=ANSWERING, *, cluster=None, user=None, **spec):
        (self.folder / "plugin").write_text(f'#!/bin/sh\ncd "{self.folder}"\n{script}\n')
        (self.folder / "plugin").chmod(0o700)
        user = {"exec": {"apiVersion": V1, "command": "./plugin", "interactiveMode": "Never"} | spec} | (user or {})
        return Connection.load(write_kubeconfig(self.folder, cluster or cluster_of(self.account), user), env={})

    def answer(self, version=V1, **status):
        credential = {"apiVersion": version, "kind": "ExecCredential", "status": status}
        (self.folder / "answer").write_text(json.dumps(credential))

    @property
    def runs(self):
        file = self.folder / "runs"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


@pytest.fixture
def plugin(plane, tmp_path):
    plugin = Plugin(tmp_path, plane.admin)
    plugin.answer(token=plane.admin.token)
    return plugin


@pytest.mark.parametrize(("version", "mode"), [(V1, "Never"), (V1BETA1, None)])
async def test_a_plugin_gets_its_arguments_environment_and_cluster(plane, plugin, version, mode):
    plugin.answer(version, token=plane.admin.token)
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    connection = plugin.connection(
        f'[ "$1" = "a b;" ] && [ "$REGION" = north ] && [ -n "$PATH" ] || exit 1; {ANSWERING}',
        cluster=cluster_of(plane.admin, tls_server_name="localhost", extensions=extensions),
        apiVersion=version,
        interactiveMode=mode,
        args=["a b;"],
        env=[{"name": "REGION", "value": "north"}],
        provideClusterInfo=True,
    )
    assert await whoami(connection) == "admin"
    run = plugin.runs[-1]
    assert (run["kind"], run["apiVersion"]) == ("ExecCredential", version)
    assert run["spec"]["cluster"] == {
        "server": plane.admin.server,
        "tls-server-name": "localhost",
        "certificate-authority-data": b64(plane.admin.ca),
        "config": {"audience": "a"},
    }


async def test_a_bare_command_is_found_on_the_path_and_told_nothing_of_the_cluster(plugin, monkeypatch):
    monkeypatch.setenv("PATH", f"{plugin.folder}{os.pathsep}{os.environ['PATH']}")
    assert await whoami(plugin.connection(command="plugin")) == "admin"
    assert plugin.runs[-1]["spec"] == {"interactive": False}


async def test_one_run_serves_all_waiters_even_if_the_first_gives_up(plugin):
    (plugin.folder / "wait").touch()
    async with connect(plugin.connection()) as transport:
        first, *others = [asyncio.create_task(user_of(transport)) for _ in range(20)]
        await until(lambda: plugin.runs)
        first.cancel()
        (plugin.folder / "wait").unlink()
        assert await asyncio.gather(*others) == ["admin"] * 19
        assert await user_of(transport) == "admin"
    assert len(plugin.runs) == 1


async def test_the_plugin_runs_again_on_expiry_and_its_new_certificate_is_used(plane, plugin):
    def issue(user, expiry):
        cert, key = plane.certificate(user)
        plugin.answer(clientCertificateData=cert.decode(), clientKeyData=key.decode(), expirationTimestamp=expiry)

    issue("old", "2001-01-01T00:00:00Z")
    async with connect(plugin.connection()) as transport:
        assert await user_of(transport) == "old"
        issue("new", "2999-01-01T00:00:00+02:00")
        assert [await user_of(transport), await user_of(transport)] == ["new", "new"]
    assert len(plugin.runs) == 2


async def test_many_401s_cause_one_more_run(plane, plugin):
    plugin.answer(token="revoked")
    async with connect(plugin.connection()) as transport:
        with pytest.raises(ApiError, match="401"):
            await user_of(transport)
        assert len(plugin.runs) == 2
        plugin.answer(token=plane.admin.token)
        assert await asyncio.gather(*(user_of(transport) for _ in range(10))) == ["admin"] * 10
    assert len(plugin.runs) == 3


async def test_a_401_that_comes_just_as_the_plugin_ends_does_not_run_it_again(plugin):
    credentials = Credentials(plugin.connection(), Timeouts(), lambda: None)
    old = await credentials.renew()
    plugin.answer(token="new")
    requests = [asyncio.create_task(credentials.replace(old))]
    while not requests[0].done():  # one more in every step of the loop, so that no moment is missed
        requests.append(asyncio.create_task(credentials.replace(old)))
        await asyncio.sleep(0)
    assert all(await asyncio.gather(*requests)) and len(plugin.runs) == 2


async def test_a_written_token_beats_the_plugin(plane, plugin):
    assert await whoami(plugin.connection(user={"token": plane.admin.token})) == "admin"
    assert plugin.runs == []


async def test_a_failed_run_is_not_remembered(plugin):
    async with connect(plugin.connection(f"[ -e ready ] || exit 1; {ANSWERING}")) as transport:
        with pytest.raises(Unreachable, match="status 1"):
            await user_of(transport)
        (plugin.folder / "ready").touch()
        assert await user_of(transport) == "admin"


def printing(**status):
    return f"echo '{json.dumps({'apiVersion': V1, 'kind': 'ExecCredential', 'status': status})}'"


@pytest.mark.parametrize(
    ("script", "spec", "message"),
    [
        ("echo hunter2; echo 'please\nsign in' >&2; exit 3", {}, "failed with status 3: please sign in$"),
        ("echo got eyJhbGciOiJSUzI1NiJ9.hunter2 >&2; exit 1", {}, r"got \(redacted\)"),
        ("", {"command": "no-such-plugin", "installHint": "Try\napt."}, "no-such-plugin was not found: Try apt."),
        ("", {"command": "./config"}, "cannot be run: Permission denied"),
        ("echo hunter2", {}, "did not print an ExecCredential"),
        ("yes hunter2", {}, "more than the limit"),
        (printing(), {}, "neither a token nor"),
        (printing(token="hunter2"), {"apiVersion": V1BETA1}, "not the configured .*v1beta1"),
        (printing(token="hunter2", expirationTimestamp="soon"), {}, "expirationTimestamp"),
        (printing(clientKeyData="hunter2"), {}, "only one of"),
        (printing(clientKeyData="hunter2", clientCertificateData="x"), {}, "unusable certificate"),
    ],
)
async def test_a_failing_plugin_is_explained_without_its_secrets(plugin, script, spec, message):
    with pytest.raises(Unreachable, match=message) as caught:
        await whoami(plugin.connection(script, **spec))
    assert not caught.value.sent and "hunter2" not in str(caught.value)


def is_gone(pid):
    try:
        os.kill(pid, 0)
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except (ProcessLookupError, FileNotFoundError):
        return True


async def test_a_hung_plugin_times_out(plugin):
    async with connect(plugin.connection("sleep 600"), request=0.02) as transport:
        with pytest.raises(Unreachable, match="did not finish within"):
            await user_of(transport)


async def test_closing_ends_a_plugin_and_its_children(plugin):
    async with connect(plugin.connection("sleep 600 & echo $! >> runs; wait")) as transport:
        waiting = asyncio.create_task(user_of(transport))
        [child] = await until(lambda: plugin.runs)
    with pytest.raises(Unreachable, match="closed"):
        await waiting
    await until(lambda: is_gone(child))


@pytest.mark.parametrize("steps", range(6))
async def test_closing_ends_them_at_each_step_of_the_plugins_start(plugin, steps):
    starter = Path(f"/proc/self/task/{threading.get_native_id()}/children")
    if not starter.exists():
        pytest.skip("this system does not list a thread's child processes")
    others = set(starter.read_text().split())
    credentials = Credentials(plugin.connection("sleep 600 & echo $! >> runs; wait"), Timeouts(), lambda: None)
    waiting = asyncio.create_task(credentials.renew())
    while not set(starter.read_text().split()) - others:
        await asyncio.sleep(0)
    while not plugin.runs:
        time.sleep(0.005)  # the loop stands still while the plugin starts its child
    for _ in range(steps):
        await asyncio.sleep(0)
    closing = asyncio.create_task(credentials.close())
    await until(lambda: is_gone(plugin.runs[0]) and closing.done())
    with pytest.raises(Unreachable, match="closed"):
        await waiting
    assert set(starter.read_text().split()) <= others


def test_a_plugin_runs_on_uvloop(plugin):
    uvloop = pytest.importorskip("uvloop")
    assert uvloop.run(whoami(plugin.connection())) == "admin"
    with pytest.raises(Unreachable, match="more than the limit"):
        uvloop.run(whoami(plugin.connection("yes")))


@pytest.fixture
def stdin():
    """Lets a test put another descriptor in place of standard input."""
    saved = os.dup(0)
    yield lambda descriptor: os.dup2(descriptor, 0)
    os.dup2(saved, 0)
    os.close(saved)


async def test_an_interactive_plugin_needs_a_terminal_and_talks_to_it(plugin, stdin, capfd):
    connection = plugin.connection(f'echo code? >&2; read c; [ "$c" = 42 ] && {ANSWERING}', interactiveMode="Always")
    with Path(os.devnull).open() as nothing:
        stdin(nothing.fileno())
    with pytest.raises(Unreachable, match="needs a terminal"):
        await whoami(connection)
    keyboard, terminal = pty.openpty()
    stdin(terminal)
    os.write(keyboard, b"42\n")
    assert await whoami(connection) == "admin"
    assert plugin.runs[-1]["spec"] == {"interactive": True} and "code?" in capfd.readouterr().err
    os.close(keyboard), os.close(terminal)
