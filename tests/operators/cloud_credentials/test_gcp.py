"""What is particular to GCP."""

import json
import re
from urllib.parse import urlsplit

import pytest

from tests.operators.cloud_credentials.gcp import FILE, MANY, PROJECT
from tests.operators.cloud_credentials.support import FAILURE, G, on_openshift, request_path
from windvane.operators.cloud_credentials.platforms.cloud import CloudHttp

ROLE = f"projects/{PROJECT}/roles/myproject_imageregistryv2"


@on_openshift
async def test_an_account_gets_its_id_role_and_exactly_its_bindings(cluster, google):
    name = "image.registry-v2"
    await cluster.install("GCP", "Mint", root=google.user(), details={"gcp": {"projectID": PROJECT}})
    await cluster.ask(name, secret="a")
    async with cluster.run() as running:
        await running.settle()
        account = await cluster.identity(name)
        email = f"{account}@{PROJECT}.iam.gserviceaccount.com"
        assert re.fullmatch("prod-x7k2p-image-regis-[a-z0-9]{5}", account)
        recorded = {"kind": "GCPProviderStatus", "serviceAccountID": account, "roleID": "myproject_imageregistryv2"}
        assert (await cluster.status(name))["providerStatus"] == {"apiVersion": f"{G}/v1", **recorded}
        assert google.accounts[email]["displayName"] == f"prod-x7k2p-{name}"
        assert (google.roles[ROLE]["stage"], google.roles[ROLE]["title"]) == ("GA", f"{PROJECT}-{name}")
        assert google.bound(account) == [ROLE, "roles/storage.admin"]


@on_openshift
async def test_bindings_follow_the_request_and_spare_those_of_others(cluster, google):
    name = "image.registry-v2"
    await cluster.install("GCP", "Mint", root=google.user(), details={"gcp": {"projectID": PROJECT}})
    await cluster.ask(name, secret="a")
    async with cluster.run() as running:
        await running.settle()
        account = await cluster.identity(name)
        email = f"{account}@{PROJECT}.iam.gserviceaccount.com"
        conditional = {"role": "roles/dns.admin", "members": [f"serviceAccount:{email}"], "condition": {"title": "t"}}
        google.policy["bindings"].append(conditional)
        google.roles[ROLE]["deleted"] = True

        async def meddle(call):
            if call == "projects.getIamPolicy" and google.calls.count(call) == 1:
                google.policy["etag"] = "changed="

        google.calls.clear()
        google.after = meddle
        change = {"predefinedRoles": ["roles/compute.viewer"], "permissions": ["compute.things2.get"]}
        await cluster.patch(request_path(name), spec={"providerSpec": change})
        await running.settle()
        assert google.calls.count("projects.setIamPolicy") == 2
        assert await cluster.conditions(name) == {}
        assert google.bound(account) == [ROLE, "roles/compute.viewer", "roles/dns.admin"]
        assert conditional in google.policy["bindings"]
        assert google.roles[ROLE]["includedPermissions"] == ["compute.things1.get", "compute.things2.get"]

        google.policy["bindings"].remove(conditional)
        google.remove(email)
        await cluster.delete(request_path(name))
        await running.settle()
    assert (await cluster.get(request_path(name)), google.bound(account)) == (None, [])
    assert not google.roles[ROLE]["deleted"]


async def test_an_account_that_upstream_minted_is_taken_over_as_it_is(cluster, google):
    await cluster.install("GCP", "Mint", root=google.user())
    email, role = f"old-account@{PROJECT}.iam.gserviceaccount.com", f"projects/{PROJECT}/roles/prod_a_x1y2z"
    google.accounts[email] = {"email": email}
    google.roles[role] = {"includedPermissions": ["compute.things1.get", "compute.things9.get"], "etag": "ZQ=="}
    google.policy["bindings"] += [
        {"role": each, "members": [f"serviceAccount:{email}"]} for each in (role, "roles/storage.admin")
    ]
    await cluster.put_secret("a", data := {FILE: google.new_key(email)})
    await cluster.ask("a", status={"providerStatus": {"serviceAccountID": "old-account", "roleID": "prod_a_x1y2z"}})
    async with cluster.run() as running:
        await running.settle()
    assert await cluster.data("a") == data
    assert google.calls and google.writes() == []


async def test_unknown_roles_and_disabled_services_fail_before_anything_is_made(cluster, google):
    await cluster.install("GCP", "Mint", root=google.user())
    refused = {
        "roles/unknown": "does not exist",
        "roles/../x?y": "not the name of a role",
        "roles/dns.admin": "dns.googleapis.com",
    }
    for number, role in enumerate(refused):
        await cluster.ask(f"r{number}", {"predefinedRoles": [role]})
    async with cluster.run() as running:
        await running.settle(allow_failing=True)
        for number, words in enumerate(refused.values()):
            assert words in (await cluster.troubles(f"r{number}"))[FAILURE]
        assert google.writes() == []
        await cluster.patch(request_path("r2"), spec={"providerSpec": {"skipServiceCheck": True}})
        await running.settle(allow_failing=True)
    assert google.bound(await cluster.identity("r2")) == ["roles/dns.admin"]
    assert "roleID" not in (await cluster.status("r2"))["providerStatus"]


async def test_passthrough_tests_every_permission_even_when_it_was_chosen(cluster, google):
    await cluster.install("GCP", "Passthrough", root=google.user(sorted(MANY)[:-1]))
    await cluster.ask("a", {"predefinedRoles": ["roles/compute.viewer"]})
    async with cluster.run() as running:
        await running.settle(allow_failing=True)
    assert (await cluster.troubles("a"))[FAILURE].endswith(f"lacks {max(MANY)}")
    assert await cluster.data("a") is None
    assert google.calls.count("permissions.queryTestablePermissions") == 3  # its pages, once for every try


async def test_the_probe_needs_the_services_to_be_enabled(cluster, google):
    google.enabled.remove("iam")
    await cluster.install("GCP", root=google.user())
    async with cluster.run() as running:
        await running.settle()
    assert await cluster.grade() == "insufficient"


async def test_the_flag_chooses_the_project(cluster, google):
    await cluster.install("GCP", "Mint", root=google.user())
    await cluster.ask("a")
    async with cluster.run("--gcp-project=another") as running:
        await running.settle(allow_failing=True)
    assert "getting the project: HTTP 404" in (await cluster.troubles("a"))[FAILURE]


async def test_a_new_account_that_takes_long_to_show_is_waited_for_and_is_no_failure(cluster, google):
    await cluster.install("GCP", "Mint", root=google.user())
    for name in ("kept", "regretted"):
        await cluster.ask(name)
    google.lag = 3600
    async with cluster.run() as running:
        await running.settle()
        assert (await cluster.conditions("kept"), await cluster.data("kept")) == ({}, None)
        await cluster.delete(request_path("regretted"))
        await running.settle()
        google.lag = 0
        await running.settle(advance=5)
    assert list(google.identities()) == [google.owner(await cluster.data("kept"))]
    assert await cluster.conditions("kept") == {}


async def test_an_expired_key_is_replaced(cluster, google):
    await cluster.install("GCP", "Mint", root=google.user())
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
        ((old,),) = google.identities().values()
        google.key_facts[old] = {"validBeforeTime": "2020-01-01T00:00:00Z"}
        google.catch_up()
        await cluster.age("a")
        await running.settle()
    assert old not in google.keys and google.owner(await cluster.data("a"))


@pytest.fixture
def hosts(google, monkeypatch):
    """Sends every call to the stand-in, and collects the hosts that they were meant for."""
    seen, send = set(), CloudHttp.send

    def on_loopback(http, what, method, url, **parts):
        seen.add(urlsplit(url).hostname)
        return send(http, what, method, google.url + urlsplit(url).path, **parts)

    monkeypatch.setattr(CloudHttp, "send", on_loopback)
    return seen


async def test_a_root_of_another_universe_signs_its_own_token_and_calls_that_universes_hosts(cluster, google, hosts):
    key = json.loads(google.user()[FILE]) | {"universe_domain": "apis.example"}
    del key["token_uri"], cluster.endpoints["gcp"]
    await cluster.install("GCP", root={FILE: json.dumps(key)})
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
        assert google.owner(await cluster.data("a")) and "token" not in google.calls
        assert hosts == {f"{each}.apis.example" for each in ("iam", "cloudresourcemanager", "serviceusage")}
        await cluster.set_root({FILE: json.dumps(key | {"universe_domain": ""})})
        await running.settle()
    assert "oauth2.googleapis.com" in hosts and await cluster.grade() == "mint"


@pytest.mark.parametrize("kind", ["authorized_user", "external_account", "impersonation"])
async def test_other_kinds_of_root_sign_in_and_one_that_would_run_a_program_is_refused(
    cluster, google, hosts, kind, tmp_path, caplog
):
    key = json.loads(google.user()[FILE])
    google.grants["the-grant"] = "federated" if kind == "impersonation" else key["private_key_id"]
    (token := tmp_path / "token").write_text("the-grant")
    external = {"type": "external_account", "audience": "pool", "subject_token_type": "jwt"}
    external |= {"token_url": key["token_uri"], "credential_source": {"file": str(token)}}
    account = f"https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/{key['client_email']}"
    user = {"type": kind, "client_id": "a", "client_secret": "b", "refresh_token": "the-grant"}
    file = {
        "authorized_user": user | {"token_uri": key["token_uri"]},
        "external_account": external,
        "impersonation": external | {"service_account_impersonation_url": f"{account}:generateAccessToken"},
    }[kind]
    await cluster.install("GCP", root={FILE: json.dumps(file)})
    await cluster.ask("a")
    async with cluster.run(f"--gcp-project={PROJECT}") as running:
        await running.settle()
        assert google.owner(await cluster.data("a")) == await cluster.identity("a")
        source = {"credential_source": {"executable": {"command": "true"}}}
        await cluster.set_root({FILE: json.dumps(external | source)})
        await running.settle(allow_failing=True)
    assert await cluster.grade() == "insufficient" and "external_account with a token file" in caplog.text
