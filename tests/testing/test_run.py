import signal
import urllib.request
from pathlib import Path

import pytest

import windvane as wv
from examples.mirror import Mirror, MirrorSpec
from examples.mirror import operator as mirror
from windvane import pki, testing
from windvane.kinds.core_v1 import ConfigMap, Pod

MIRROR = Path(__file__).parents[2] / "examples" / "mirror.py"
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"


def config_map(name, **data):
    return ConfigMap(metadata=wv.Meta(name=name), data=data)


def fetch(address, path):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}{path}") as response:
        return response.read().decode()


async def allowed(plane, account, verb, resource):
    body = {"spec": {"user": account.user, "resourceAttributes": {"verb": verb, "resource": resource}}}
    return (await plane.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", body))["status"][
        "allowed"
    ]


async def test_an_operator_runs_with_its_crds_under_its_own_roles(plane):
    namespace = await plane.namespace()
    async with plane.run(mirror, namespace=namespace) as running:
        await plane.api(ConfigMap, "shared").create(config_map(namespace, colour="red"))
        wanted = Mirror(metadata=wv.Meta(name="copy"), spec=MirrorSpec(source=namespace))
        wanted = await plane.api(Mirror, namespace).create(wanted)
        await running.settle()

        assert (await plane.api(ConfigMap, namespace).get("copy")).data == {"colour": "red"}
        written = {each.resource for each in running.writes if each.key == wanted.key}
        assert written == {"configmaps", "mirrors.example.com/status"}
        assert running.why(wanted.key)["matches"]
        assert running.metrics()['controller_runtime_reconcile_total{result="success"}'] >= 1
        assert await allowed(plane, running.account, "patch", "configmaps")
        assert not await allowed(plane, running.account, "delete", "configmaps")
        await plane.api(Mirror, namespace).delete(wanted)

    async def revoked():
        return not await allowed(plane, running.account, "patch", "configmaps")

    await testing.until(revoked)


async def test_it_can_run_as_a_given_account_through_a_relay_with_its_ports_moved(plane):
    namespace = await plane.namespace()
    account = await plane.service_account(namespace, "narrow", rules=[])

    def setup(mgr):
        mgr.configure(probes=":80")
        mgr.cache(ConfigMap, namespace=mgr.namespace)
        mgr.serve(":81", {})

    async with (
        plane.relay() as relay,
        plane.run(wv.Operator("a", setup), service_account=account, via=relay) as running,
    ):
        await running.until(lambda: any(each.status == 403 and namespace in each.path for each in relay.requests))
        assert running.addresses.keys() == {"probes", "serve"}
        assert all(each.startswith("127.0.0.1:") and len(each) == 15 for each in running.addresses.values())
        assert "ok" in fetch(running.addresses["probes"], "/healthz")


async def test_only_required_foreign_kinds_get_a_stand_in(plane):
    class Needed(wv.Resource):
        KIND = wv.Kind("stand-in.example.com/v1", "Needed", "neededs")

    class Spare(wv.Resource):
        KIND = wv.Kind("stand-in.example.com/v1", "Spare", "spares")

    def setup(mgr):
        mgr.cache(Needed)
        mgr.cache(Spare, optional=True)

    async with plane.run(wv.Operator("a", setup)):
        served = await plane.request("GET", "/apis/stand-in.example.com/v1")
    assert {each["kind"] for each in served["resources"]} == {"Needed"}


async def test_a_field_that_the_server_does_not_have_is_named(plane):
    class Status(wv.Model):
        pod_ip: str = ""
        mood: str = ""
        phase: str = ""

    class Slim(wv.Resource):
        KIND = Pod.KIND
        status: Status | None = None

    with pytest.raises(wv.Error) as refusal:
        async with plane.run(wv.Operator("a", lambda mgr: mgr.cache(Slim))):
            pass
    assert str(refusal.value) == (
        'Slim does not fit pods: it has no status.podIp, so give Status.pod_ip field(name="podIP"); '
        "it has no status.mood (Status.mood)"
    )


@pytest.mark.parametrize("self_signed", [False, True])
async def test_the_server_calls_its_webhooks_from_the_first_write_to_the_last(plane, self_signed):
    namespace = await plane.namespace()

    def setup(mgr):
        if self_signed:
            pki.serve_self_signed(mgr, service="guard")

        @mgr.validate(ConfigMap, "/validate")
        async def guard(review):
            raise wv.Denied(f"not {review.name}")

    async with plane.run(wv.Operator("guard", setup), namespace=namespace):
        with pytest.raises(wv.ApiError, match="not a"):
            await plane.api(ConfigMap, namespace).create(config_map("a"))
    await plane.api(ConfigMap, namespace).create(config_map("a"))
    assert not [each for each in (await plane.request("GET", WEBHOOKS))["items"] if namespace in str(each)]


async def test_failures_of_the_operator_fail_the_test(plane):
    def failing_start(mgr):
        @mgr.startup
        async def begin():
            raise wv.Error("no database")

    def failing_task(mgr):
        @mgr.task()
        async def work():
            raise wv.Terminal("no cure")

    with pytest.raises(wv.Error, match="no database"):
        async with plane.run(wv.Operator("a", failing_start)):
            pytest.fail("the block began")
    with pytest.raises(wv.Error, match="no cure"):
        async with plane.run(wv.Operator("a", failing_task)) as running:
            await running.until(lambda: False)


async def test_settling_that_never_ends_says_what_is_running(plane):
    def setup(mgr):
        mgr.configure(grace=0)

        @mgr.controller(wv.Keys.of("only"))
        async def stuck(key):
            entered.append(key)
            await testing.until(lambda: False)

    entered = []
    async with plane.run(wv.Operator("a", setup)) as running:
        await running.until(lambda: entered)
        with pytest.raises(TimeoutError, match="controller stuck has 0 keys queued and 1 running"):
            await running.settle(timeout=0.05)


async def test_a_spawned_operator_can_be_frozen_killed_and_restarted(plane):
    namespace = await plane.namespace()
    async with plane.spawn(MIRROR, "--leader-elect=false", namespace=namespace) as process:
        await process.ready()
        process.freeze()
        await plane.api(ConfigMap, "shared").create(config_map(namespace))
        wanted = Mirror(metadata=wv.Meta(name="copy"), spec=MirrorSpec(source=namespace))
        wanted = await plane.api(Mirror, namespace).create(wanted)
        process.kill()
        assert await process.wait() == -signal.SIGKILL
        assert await plane.api(ConfigMap, namespace).get("copy") is None

        await process.restart()
        await testing.until(lambda: plane.api(ConfigMap, namespace).get("copy"))
        assert (await process.metrics())["rest_client_requests_total"] > 0
        await plane.api(Mirror, namespace).delete(wanted)
    assert process.returncode == 0


async def test_a_spawned_operator_reports_its_own_bad_flag(plane):
    async with plane.spawn(MIRROR, "--nonsense") as process:
        with pytest.raises(wv.Error, match=r"exited with status [12]: .*nonsense"):
            await process.ready()
