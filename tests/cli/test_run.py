import json
import signal

import pytest

from tests.support.commands import command, started
from windvane._cli.main import main
from windvane.testing import free_port, until

OPERATOR = """
import asyncio, logging, signal, threading, time
import windvane as wv
from windvane.kinds.core_v1 import ConfigMap

log = logging.getLogger("example")

def setup(mgr):
{}

operator = wv.Operator("example", setup)
"""


@pytest.fixture
def argv(plane, tmp_path):
    def argv(setup, *flags):
        (tmp_path / "example.py").write_text(OPERATOR.format(setup))
        return "run", tmp_path / "example.py", f"--kubeconfig={plane.kubeconfig}", *flags

    return argv


@pytest.mark.parametrize(
    "setup",
    [
        """
    print("here", flush=True)
    for _ in range(18000):  # a signal that comes just before a sleep begins is not acted on until it ends
        time.sleep(0.05)""",
        """
    @mgr.startup
    async def wait():
        log.info("here")
        await asyncio.sleep(900)""",
        """
    @mgr.task()
    async def stuck():
        threading.Thread(target=time.sleep, args=(900,)).start()
        log.info("here")
        await asyncio.to_thread(time.sleep, 900)""",
    ],
    ids=["in setup", "in a start-up step", "with stuck threads"],
)
async def test_sigterm_exits_0(argv, setup):
    with started(*argv(setup)) as process:
        await process.says("here")
        process.terminate()
        assert await process.status() == 0
        assert "Traceback" not in process.output


async def test_a_second_signal_exits_1_even_while_the_loop_is_blocked(argv):
    setup = """
    @mgr.task()
    async def block():
        # As in a long call into C, the main thread runs no signal handler.
        threading.Thread(target=time.sleep, args=(900,)).start()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGINT])
        log.info("here")
        time.sleep(900)"""
    with started(*argv(setup, "--shutdown-grace=1h")) as process:
        await process.says("here")
        process.terminate()
        process.send_signal(signal.SIGINT)
        assert await process.status() == 1
        assert "Traceback" not in process.output


def test_an_error_at_run_time_is_one_record_and_status_1_despite_a_stuck_thread(argv):
    setup = """
    @mgr.startup
    async def fail():
        threading.Thread(target=time.sleep, args=(900,)).start()
        raise wv.Error("no datastore")"""
    result = command(*argv(setup))
    record = json.loads(result.stderr)
    assert (result.returncode, record["level"], record["msg"]) == (1, "error", "no datastore")


def test_what_setup_logs_follows_the_settings_that_it_chooses(argv, tmp_path):
    setup = f"""
    log.debug("early")
    logging.getLogger("botocore").debug("credentials")
    mgr.configure(log_level="error", log_file="{tmp_path}/log")
    @mgr.task()
    async def fail():
        raise wv.Terminal("the end")"""
    result = command(*argv(setup, "--log-level=debug"))
    messages = [json.loads(line)["msg"] for line in (tmp_path / "log").read_text().splitlines()]
    assert (result.returncode, messages[0], "credentials" in messages) == (1, "early", False)
    assert result.stderr == f"windvane: {messages[-1]}\n"
    assert "the end" in messages[-1]


def test_an_extra_that_is_imported_late_is_named_too(plane, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['grpc'] = None")
    env = {"PYTHONPATH": str(tmp_path), "ETCD_ENDPOINTS": "http://127.0.0.1:9"}
    result = command("run", "calico", f"--kubeconfig={plane.kubeconfig}", **env)
    [line] = result.stderr.splitlines()
    assert (result.returncode, "windvane[calico]" in line) == (1, True)


async def test_why_tells_what_a_key_did_and_waits_for(argv, plane, capsys):
    namespace, address = await plane.namespace(), f"127.0.0.1:{free_port()}"
    setup = f"""
    jobs = mgr.cache(ConfigMap, "patch", namespace="{namespace}")
    @mgr.reconciler(jobs)
    async def finish(job):
        await jobs.get("settings")
        await jobs.patch(job, wv.replace(job, data=dict(done="private")))
        log.info("finished")
        if job.data:
            raise wv.Terminal("no \\x1b[2J settings")"""
    await plane.request("POST", f"/api/v1/namespaces/{namespace}/configmaps", {"metadata": {"name": "job"}})

    def why(*words):
        return main(["why", "--address", address, *words]), *capsys.readouterr()

    with started(*argv(setup, f"--debug-bind-address={address}")) as process:
        await process.says("finished")
        await until(lambda: "failed in a row" in why("job")[1])
        status, text, _ = why(f"{namespace}/job")
        assert status == 0
        assert text.startswith(f"{namespace}/job in finish: ")
        assert all(
            word in text for word in ("because", "own write", "wrote", "skipped", "error", f"{namespace}/settings")
        )
        assert "private" not in text
        assert "\x1b" not in text
        assert json.loads(why("--json", "job")[1])["matches"][0]["controller"] == "finish"
        assert why("a&key=job") == (1, "", 'windvane: no controller knows the key "a&key=job"\n')
        record = next(record for record in process.records if record["msg"] == "finished")
        assert (record["controller"], record["key"]) == ("finish", f"{namespace}/job")
    status, _, error = why("job")
    assert (status, error.count("\n")) == (1, 1)
    assert "--debug-bind-address" in error


async def test_watching_chosen_namespaces_raises_the_limit_on_open_files(argv):
    setup = """
    import resource
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 512))

    @mgr.startup
    async def tell():
        log.info("the limits are %s", resource.getrlimit(resource.RLIMIT_NOFILE))"""
    with started(*argv(setup, "--watch-namespaces=default")) as process:
        await process.says("the limits are (512, 512)")
