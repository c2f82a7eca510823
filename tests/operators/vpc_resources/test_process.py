import json
import re
import time
from datetime import UTC, datetime, timedelta
from urllib.error import HTTPError

import pytest
import yaml

import windvane as wv
from tests.operators.vpc_resources.world import fetch
from tests.support.commands import command
from tests.support.moto import ACCOUNT
from windvane.operators.vpc_resources import health
from windvane.operators.vpc_resources.setup import operator
from windvane.testing import free_port, until

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cp-vpc-resource-controller"
ROLE = f"arn:aws:iam::{ACCOUNT}:role/vpc"


def test_a_missing_cluster_name_is_one_line_and_status_1():
    result = command("run", "vpc-resources")
    assert result.returncode == 1 and result.stderr == "windvane: --cluster-name is required\n"


@pytest.mark.parametrize(
    ("unset", "flag", "complaint"),
    [
        ("AWS_REGION", "--aws-region=CLUSTER_REGION", "no AWS region"),
        ("AWS_ACCESS_KEY_ID", "--vpc-id=", "no AWS credentials"),
        ("AWS_SECRET_ACCESS_KEY", "--vpc-id=", "cannot set up AWS access"),
        ("", "--instance-limits-file=/absent.csv", "--instance-limits-file /absent.csv: No such file"),
    ],
)
async def test_it_does_not_start_without_what_it_needs(world, monkeypatch, unset, flag, complaint):
    monkeypatch.delenv(unset, raising=False)
    with pytest.raises(wv.Error, match=complaint):
        async with world.run(flag):
            pass
    assert world.front.calls == []


async def test_it_does_not_start_without_a_certificate(world, tmp_path):
    placement = {"service_account": world.account, "namespace": "kube-system", "crds": False, "webhooks": False}
    with pytest.raises(wv.Error, match=r"tls\.crt"):
        async with world.plane.run(operator, *world.flags(f"--cert-dir={tmp_path}", webhooks=True), **placement):
            pass


async def test_the_role_makes_every_call_but_those_on_associations_and_calls_keep_to_the_rate(world, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    for service in ("EC2", "STS"):
        monkeypatch.setenv(f"AWS_ENDPOINT_URL_{service}", world.front.url)
    await world.add_node()
    await world.add_pod("p")
    world.front.region = "eu-west-1"
    flags = f'--role-arn="{ROLE}"', "--aws-region=eu-west-1", "--user-client-qps=10", "--user-client-burst=1"
    async with world.run(*flags):
        await world.branch("p")
        await world.remove_pod("p")
        await until(lambda: not world.branches())
    (assumed,) = world.front.made("AssumeRole")
    assert assumed.params == {
        "RoleArn": ROLE,
        "RoleSessionName": "amazon-vpc-resource-controller-k8s",
        "DurationSeconds": "3600",
    }
    assert assumed.headers["x-amz-source-account"] == ACCOUNT
    assert assumed.headers["x-amz-source-arn"] == f"arn:aws:eks:eu-west-1:{ACCOUNT}:cluster/{world.cluster}"
    own = {"AssumeRole", "GetCallerIdentity", "AssociateTrunkInterface", "DisassociateTrunkInterface"}
    assert {call.operation for call in world.front.calls if call.key == "testing"} == own
    by_role = [call for call in world.front.calls if call.key != "testing"]
    assert own.isdisjoint(call.operation for call in by_role)
    assert by_role[-1].time - world.began >= (len(by_role) - 1) / 10


async def test_the_role_is_assumed_again_before_it_expires_and_a_failure_is_one_line_without_keys(world, caplog):
    secrets = []

    def cut_short(status, body):
        secrets.append(secret := re.search(b"<SecretAccessKey>(.*?)<", body)[1].decode())
        return status, f"<AssumeRoleResponse><SecretAccessKey>{secret}".encode()

    def refused(*_):
        return 403, b"<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"

    def short_lived(status, body):  # the SDK renews with 15 minutes left, and insists with 10
        expiry = datetime.now(UTC) + timedelta(minutes=14.9)
        return status, re.sub(b"(?<=<Expiration>)[^<]*", expiry.isoformat().encode(), body)

    async def serve(pod):
        world.front.calls.clear()
        await world.add_pod(pod)
        await world.branch(pod)
        return world.front.made("CreateNetworkInterface")[-1].key

    await world.add_node()
    world.front.sts = cut_short
    async with world.run(f"--role-arn={ROLE}"):
        assert "UnreadableAnswer" in await world.event("n", "TrunkENICreationFailed", "Warning")
        world.front.sts = refused
        await until(lambda: "AssumeRole failed: AccessDenied" in caplog.text)
        world.front.sts = short_lived
        first = await serve("a")
        world.front.sts = refused
        await serve("b")  # with the keys that it still has
        world.front.sts = lambda *answer: answer
        renewed = await serve("c")
        assert renewed not in (first, "testing")
        assert await serve("d") == renewed and world.front.made("AssumeRole") == []
    said = "\n".join(caplog.handler.format(each) for each in caplog.records if each.levelname != "DEBUG")
    assert "Traceback" not in said and not any(secret in said for secret in secrets)


async def test_a_missing_token_file_is_reported_on_the_node(world, monkeypatch, tmp_path):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_ROLE_ARN", ROLE)
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "absent"))
    await world.add_node()
    async with world.run():
        assert "FileNotFoundError" in await world.event("n", "TrunkENICreationFailed", "Warning")


async def test_each_of_upstreams_health_checks_answers_by_name_and_follows_its_controller(world, monkeypatch):
    await world.configure(enable_windows_ipam="true")
    await world.add_node(os="windows")
    held = world.front.fail("AssignPrivateIpAddresses")
    async with world.run() as running:
        probes, pools = running.addresses["probes"], ["health-ipv4-provider", "health-ipv4-prefix-provider"]
        await until(lambda: held.hits)
        assert len(re.findall(r"\[\+\]health-[a-z0-9-]+ ok", await fetch(probes, "/healthz?verbose"))) == 16
        await running.until(lambda: running.metrics()["controller_runtime_active_workers"] == 1)
        monkeypatch.setattr(health, "_WEDGED_AFTER", 0)
        for path, status in {"": 503, f"/{pools[0]}": 503, f"?exclude={pools[0]}": 503, "/health-other": 404}.items():
            with pytest.raises(HTTPError, match=str(status)):
                await fetch(probes, f"/healthz{path}")
        others = [f"exclude={each}" for each in (*pools, "health-interface-cleaner", "health-node-controller")]
        for path in ("/health-root-manager-ping", f"?{'&'.join(others)}"):
            assert await fetch(probes, f"/healthz{path}") == "ok"
        held.clear()


async def test_only_the_leader_writes_and_it_stops_calling_ec2_when_it_loses_the_lease(world):
    election = "--enable-leader-election", "--leader-lease-renew-deadline=3", "--leader-lease-retry-period=0.3"
    await world.configure(branch_eni_cooldown=3600)
    await world.add_node()
    await world.add_pod("a")
    async with world.spawn(*election) as leader:
        await world.branch("a")
        async with world.run("--leader-elect", "--leader-lease-retry-period=0.3") as standby:
            held = world.front.fail("CreateNetworkInterface", times=1)
            await world.add_pod("b")
            await until(lambda: held.hits)
            assert standby.writes == [] and standby.metrics()["ec2_api_req_count"] == 0
            assert await fetch(standby.addresses["probes"], "/healthz")

            # It is paused in mid-work, and wakes to find that the standby has taken over.
            leader.freeze()
            held.clear()
            expiry = time.monotonic() + 3  # a lease is never free while its holder may still act
            await until(lambda: time.monotonic() > expiry)
            await world.request("PATCH", LEASE, {"spec": {"holderIdentity": ""}})
            await world.branch("b")
            await until(lambda: len(world.branches()) == 3)
            world.front.calls.clear()
            leader.thaw()
            assert await leader.wait() == 1
            assert world.front.made("CreateNetworkInterfacePermission", "AssociateTrunkInterface") == []


async def test_upstreams_flags_give_its_logs_and_metrics_and_sigterm_leaves_ec2_as_it_is(world, tmp_path):
    await world.add_node()
    await world.add_pod("a")
    world.front.fail("AssociateTrunkInterface", "OperationNotPermitted", times=1)
    log, metrics = tmp_path / "log", f"127.0.0.1:{free_port()}"
    flags = "-metrics-addr", metrics, "--log-file", str(log), "--log-level=verbose", "--enable-dev-logging=true"
    async with world.spawn(*flags) as process:
        await world.branch("a")
        await until(lambda: len(world.branches()) == 1)
        text = await fetch(metrics, "/metrics")
        for sample in (
            "ec2_create_network_interface_api_req_count 3.0",
            "ec2_associate_trunk_interface_api_err_count 1.0",
            "ec2_create_network_interface_permission_api_call_count 3.0",
            "ec2_detach_network_interface_api_req_count 0.0",
            "ec2_api_err_count 1.0",
            'aws_nw_call_latency_count{api="attach_network_interface"} 1.0',
            'advertise_resource_request_call_count{resource_name="vpc.amazonaws.com/pod-eni"} 1.0',
            'annotate_pod_request_call_count{annotate_key="vpc.amazonaws.com/pod-eni"} 1.0',
            'jobs_failed_count{resource="vpc.amazonaws.com/pod-eni"} 1.0',
            "windows_ipam_enabled 0.0",
            "sgp_enabled 1.0",
            'branch_eni_opeartions_success_count{operation="created_branch_eni_succeeded"} 1.0',
            'branch_eni_opeartions_success_count{operation="deleted_branch_succesfully"} 1.0',
            'branch_eni_opeartions_failure_count{operation="creating_branch_eni_failed"} 1.0',
        ):
            assert f"\n{sample}\n" in text
        assert not re.search(r"_count_total\b", text)

        held = world.front.fail("AssociateTrunkInterface")
        await world.add_pod("b")
        await until(lambda: held.hits)
        process.terminate()
        assert await process.wait() == 0 and len(world.branches()) == 2
    records = [json.loads(line) for line in log.read_text().splitlines()]
    assert all({"level", "timestamp", "logger", "msg"} <= each.keys() for each in records)
    assert {each["level"]: "stacktrace" in each for each in records} == {"info": False, "warning": True}


async def test_its_manifests_are_accepted_and_their_roles_let_it_issue_its_own_certificate(world):
    printed = command("manifests", "vpc-resources", "--cluster-name=a", "--leader-elect")
    documents = {each["kind"]: each for each in yaml.safe_load_all(printed.stdout)}
    deployment, pod = documents["Deployment"], documents["Deployment"]["spec"]["template"]["spec"]
    assert deployment["metadata"]["name"] != pod["serviceAccountName"] == "vpc-resource-controller"
    assert deployment["metadata"]["namespace"] == "kube-system"
    hooks = [hook for each in documents.values() for hook in each.get("webhooks", ())]
    assert {each["name"] for each in hooks} == {f"{name}.vpc.k8s.aws" for name in ("mpod", "vpod", "vnode")}
    assert {each["failurePolicy"] for each in hooks} == {"Ignore"}
    await world.plane.apply(documents.values(), strict=True, dry_run=True)

    account = await world.plane.service_account("kube-system", "deployed", rules=documents["ClusterRole"]["rules"])
    env = {each["name"]: each["value"] for each in pod["containers"][0]["env"] if "value" in each}
    await world.add_policy("all", ["sg-1"], podSelector={})
    async with world.plane.run(operator, *world.flags(webhooks=True), env=env, service_account=account, crds=False):
        pod = await world.add_pod("p", wants=None)
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"vpc.amazonaws.com/pod-eni": "1"}
