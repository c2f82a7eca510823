"""The operator as a process: its start, its lock, its ports, its output and its manifests."""

import asyncio
import base64
import http.client
import json
import re
import socket
import ssl

import pytest
import yaml

import windvane as wv
from tests.operators.cloud_credentials import graph as azure
from tests.operators.cloud_credentials.support import NS, G, on_both, on_openshift, request_path, secret_path
from tests.support.commands import command
from windvane import pki, testing
from windvane.operators.cloud_credentials import kinds, trust

LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{NS}/leases/cloud-credential-operator-leader"
ELECTING = {"CCO_SKIP_LEADER_ELECTION": ""}
ROOT = {"vc.username": "u"}


def get(address, path, token=None, tls=None):
    kind = http.client.HTTPSConnection if tls else http.client.HTTPConnection
    connection = kind(address, timeout=60, **({"context": tls} if tls else {}))
    try:
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


@on_both
async def test_a_replica_that_could_never_work_says_why_before_it_waits_for_the_lock(cluster, tmp_path):
    for flags, words in [([], "pass --platform"), (["--platform=aws", f"--trusted-ca-file={tmp_path}"], "cannot read")]:
        with pytest.raises(wv.Error, match=words):
            async with cluster.run(*flags, env=ELECTING):
                pass
    assert await cluster.get(LEASE) is None


async def test_a_missing_namespace_is_one_line_and_status_1(cluster):
    flags = ["--platform=vsphere", "--namespace=absent", "--metrics-bind-address=0", "--pprof-bind-address=0"]
    ended = command("run", "cloud-credentials", *flags, f"--kubeconfig={cluster.plane.kubeconfig}")
    (line,) = ended.stderr.splitlines()
    assert (ended.returncode, "the namespace absent does not exist" in line) == (1, True)


@on_openshift
async def test_the_lock_is_released_on_sigterm_and_taken_at_once(cluster):
    await cluster.install("VSphere", root=ROOT)
    glog = ["-v", "9", "--logtostderr", "--vmodule=a=1", "--log_dir", "x", "--stderrthreshold=2"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        debug = f"--debug-bind-address=127.0.0.1:{taken.getsockname()[1]}"
        async with cluster.spawn(*glog, debug, env=ELECTING) as first:
            await testing.until(cluster.grade, timeout=120)
            lease = (await cluster.get(LEASE))["spec"]
            assert lease["leaseDurationSeconds"] == 360
            async with cluster.run(env=ELECTING) as second:
                await second.settle()
                assert second.writes == []
                first.terminate()
                assert await first.wait() == 0
                await cluster.ask("a")
                await second.until(lambda: cluster.data("a"))
            output = first.output
    assert "no debug port" in output and '"level":"debug"' not in output
    assert not (await cluster.get(LEASE))["spec"].get("holderIdentity")
    assert (await cluster.get(f"/api/v1/namespaces/{NS}/configmaps"))["items"] == []


async def test_any_value_skips_the_election(cluster):
    await cluster.install("VSphere", root=ROOT)
    async with cluster.run(env={"CCO_SKIP_LEADER_ELECTION": "false"}) as running:
        await running.settle()
    assert (await cluster.grade(), await cluster.get(LEASE)) == ("passthrough", None)


async def test_a_changed_or_vanished_bundle_stops_it_and_a_new_one_does_not(cluster, tmp_path, monkeypatch):
    await cluster.install("VSphere")
    changed, vanished, new = (tmp_path / name for name in ("changed", "vanished", "new"))
    changed.write_text("one")
    vanished.write_text("")
    async with (
        cluster.run(f"--trusted-ca-file={new}") as unmoved,
        cluster.run(f"--trusted-ca-file={changed}") as first,
        cluster.run(f"--trusted-ca-file={vanished}") as second,
    ):
        monkeypatch.setattr(trust, "CLUSTER_BUNDLE", clusters := tmp_path / "clusters")
        clusters.write_text("")
        async with cluster.run() as third:
            for path in (new, changed, clusters):
                path.write_text("two")
            vanished.unlink()
            reasons = [await each.wait() for each in (first, second, third)]
        assert reasons == [f"{each} has changed" for each in (changed, vanished, clusters)]
        await unmoved.settle()


@on_both
async def test_the_tls_port_serves_metrics_to_those_who_may_get_them(cluster, tmp_path):
    authority = await pki.Authority.generate("metrics")
    pair = await authority.issue(["127.0.0.1"])
    (tmp_path / "tls.crt").write_bytes(pair.cert)
    (tmp_path / "tls.key").write_bytes(pair.key)
    await cluster.install("VSphere")
    scraper = await cluster.plane.service_account(
        "app", "scraper", rules=[{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]
    )
    stranger = await cluster.plane.service_account("app", "stranger")

    def client(ciphers=None):
        context = ssl.create_default_context(cadata=authority.cert.decode())
        if ciphers:
            context.maximum_version = ssl.TLSVersion.TLSv1_2
            context.set_ciphers(ciphers)
        return context

    async def scrape(token, ciphers=None):
        return await asyncio.to_thread(get, running.addresses["serve"], "/metrics", token, client(ciphers))

    folder, allowed = f"--metrics-cert-dir={tmp_path}", "ECDHE-RSA-AES128-GCM-SHA256"
    async with cluster.run(folder, "--tls-cipher-suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256") as running:
        assert [(await scrape(token))[0] for token in (None, "nonsense", stranger.token)] == [401, 401, 403]
        assert "cco_credentials_mode" in (await scrape(scraper.token, allowed))[1]
        assert "cco_credentials_mode" in (await asyncio.to_thread(get, running.addresses["metrics"], "/metrics"))[1]
        with pytest.raises((ssl.SSLError, ConnectionError)):
            await scrape(scraper.token, "ECDHE-RSA-AES256-GCM-SHA384")
    async with cluster.run(folder, "--tls-min-version=VersionTLS13") as running:
        assert (await scrape(scraper.token))[0] == 200
        with pytest.raises((ssl.SSLError, ConnectionError)):
            await scrape(scraper.token, allowed)
    async with cluster.run(folder, "--metrics-bind-address=0") as running:
        assert running.addresses == {}


@pytest.mark.parametrize("platform", ["AWS", "GCP", "Azure"])
async def test_no_credential_is_in_the_most_verbose_output(cluster, iam, google, graph, platform):
    cloud = {"AWS": iam, "GCP": google}.get(platform)
    root = cloud.user() if cloud else azure.ROOT
    await cluster.install(platform, root=root)
    await cluster.ask("a", status={"providerStatus": {"name": "old"}} if cloud is None else None)
    shown = []
    async with cluster.spawn("--log-level=TRACE", "-v=10") as process:

        async def becomes(provisioned):
            async def reached():
                status = await cluster.status("a")
                return status.get("provisioned") is provisioned and status.get("lastSyncTimestamp") and status

            shown.append(json.dumps(await testing.until(reached, timeout=120)))

        await becomes(True)
        held = list((await cluster.data("a")).values()) if cloud else []
        # A root that the cloud refuses, and then one that cannot even be sent.
        for change in (
            lambda text: text.replace("AKIA", "AKIB").replace("admin-", "nobody-"),
            lambda text: f"{text}\r\n\0x",
        ):
            await cluster.set_root(
                {
                    name: value if name.endswith(("tenant_id", "client_id")) else change(value)
                    for name, value in root.items()
                }
            )
            await cluster.delete(secret_path("a"))
            if cloud is None:
                await cluster.patch(cluster.root_path, metadata={"annotations": {f"{G}/mode": None}})
                await cluster.patch(f"{request_path('a')}/status", status={"providerStatus": {"name": "old"}})
                await testing.until(lambda: cluster.data("a"))
                continue
            await becomes(False)
            await cluster.set_root(root)
            await becomes(True)
        await cluster.set_root(root)
        for port, path in [("metrics", "/metrics"), ("debug", f"/debug/why?key={NS}/a"), ("debug", "/debug/pprof/")]:
            status, text = await asyncio.to_thread(get, process.addresses[port], path)
            assert status == 200
            shown.append(text)
        await cluster.delete(request_path("a"))

        async def gone():
            return await cluster.get(request_path("a")) is None

        await testing.until(gone)
        output = process.output
    assert '"level":"debug"' in output and "calling " in output and "Traceback" not in output
    everything = "".join([output, *shown])
    for secret in [*cloud.issued, *held, *root.values()] if cloud else [root["azure_client_secret"], azure.TOKEN]:
        # Inside a longer value, base64 may start at any of three offsets.
        forms = [secret, *(base64.b64encode(secret[shift:].encode())[:-4].decode() for shift in range(3))]
        assert [each for each in forms if each in everything] == []


async def test_the_manifests_are_accepted_by_a_plain_cluster_and_suffice(cluster):
    printed = command("manifests", "--namespace=credentials", "cloud-credentials", "--platform=vsphere")
    documents = list(yaml.safe_load_all(printed.stdout))
    assert {each["metadata"].get("namespace") for each in documents} == {None, "credentials"}
    await cluster.plane.apply(documents, strict=True)
    (pod,) = [each["spec"]["template"]["spec"] for each in documents if each["kind"] == "Deployment"]
    assert pod["containers"][0]["args"][:2] == ["cloud-credentials", "--platform=vsphere"]
    account = await cluster.plane.service_account("credentials", pod["serviceAccountName"])
    await cluster.install("VSphere", root=ROOT)
    await cluster.ask("a")
    env = ELECTING | {"POD_NAMESPACE": "credentials"}
    async with cluster.run(env=env, service_account=account, namespace="credentials", check_models=True) as running:
        await running.settle()
    assert await cluster.data("a") == ROOT


@on_openshift
async def test_the_models_fit_openshifts_schemas_but_for_a_field_that_is_newer(cluster):
    for model in (kinds.CloudCredential, kinds.Authentication, kinds.ClusterVersion, kinds.ClusterOperator):
        await cluster.plane._local.schemas.check(model)
    with pytest.raises(wv.Error, match=r"openshift\.io: it has no [\w.]+universeDomain [^;]+$"):
        await cluster.plane._local.schemas.check(kinds.Infrastructure)


async def test_a_plain_cluster_is_named_after_its_system_namespace(cluster, google):
    await cluster.install("GCP", root=google.user())
    cluster.flags = ["--platform=gcp"]
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
    uid = (await cluster.get("/api/v1/namespaces/kube-system"))["metadata"]["uid"]
    assert re.fullmatch(f"k8s-{uid[:8]}-a-.....", await cluster.identity("a"))
