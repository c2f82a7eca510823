import ipaddress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.x509.oid import ExtendedKeyUsageOID as Purpose

from tests.operators.cluster_proxy.support import (
    AGENT_NS,
    IMAGE,
    NAME,
    NS,
    PORT_FORWARD,
    G,
    P,
    conditions,
    containers,
    documents,
    encoded,
    merge,
    message,
    subjects,
)
from windvane import pki

SECRETS = {
    "proxy-server": Purpose.SERVER_AUTH,
    "agent-server": Purpose.SERVER_AUTH,
    "proxy-client": Purpose.CLIENT_AUTH,
}
NAMES = {"127.0.0.1", "localhost", f"proxy-entrypoint.{NS}", f"proxy-entrypoint.{NS}.svc"}
OBJECTS = [
    ("service", "proxy-entrypoint"),
    ("secret", "proxy-server-ca"),
    ("role", PORT_FORWARD),
    ("rolebinding", PORT_FORWARD),
    ("deployment", NAME),
]
SIGNED = ("True", "SuccessfullySigned")
HEALTHY = {
    "ProxyServerDeployed": ("True", "SuccessfullyDeployed"),
    "ProxyServerSecretSigned": SIGNED,
    "AgentServerSecretSigned": SIGNED,
}


async def names_in(hub, secret, namespace=NS):
    return set(pki.certificates((await hub.secret(secret, namespace))["tls.crt"])[0].names)


async def template(hub):
    return (await hub.get("deployment", NAME, NS))["spec"]["template"]


async def authority(hub):
    data = await hub.secret("cluster-proxy-signer")
    return pki.Authority(data["ca.crt"], data["ca.key"])


def owner_of(configuration):
    owner = {"apiVersion": f"{P}/v1alpha1", "kind": "ManagedProxyConfiguration", "name": NAME}
    return owner | {"uid": configuration["metadata"]["uid"], "blockOwnerDeletion": True}


async def leaf_of(hub, secret):
    return x509.load_pem_x509_certificates((await hub.secret(secret))["tls.crt"])[0]


async def test_certificates_are_issued_by_the_ca_for_180_days(hub):
    for name in SECRETS:
        await hub.delete("secret", name, NS)
    await hub.configuration()
    await hub.run_once()
    for name in SECRETS:
        data = await hub.secret(name)
        leaf, issuer = x509.load_pem_x509_certificates(data["tls.crt"])
        leaf.verify_directly_issued_by(issuer)
        assert data["tls.crt"].endswith((await authority(hub)).cert)
        assert serialization.load_pem_private_key(data["tls.key"], None).key_size == 2048
        assert leaf.not_valid_before_utc < datetime.now(UTC)
        assert timedelta(days=179) < leaf.not_valid_after_utc - datetime.now(UTC) <= timedelta(days=180)


async def test_each_certificate_is_in_an_owned_tls_secret_with_one_purpose(new):
    await new.delete("secret", "proxy-client", NS)
    owner = owner_of(await new.configuration())
    await new.run_once()
    for name, purpose in SECRETS.items():
        secret = await new.get("secret", name, NS)
        assert (secret["type"], secret["metadata"]["ownerReferences"]) == ("kubernetes.io/tls", [owner])
        usage = (await leaf_of(new, name)).extensions.get_extension_for_class(x509.ExtendedKeyUsage)
        assert list(usage.value) == [purpose]


async def test_certificates_name_the_service_and_the_additional_hosts(new):
    extra = {"signer": {"selfSigned": {"additionalSANs": ["proxy.example", "10.1.2.3"]}}}
    await new.configuration(authentication=extra)
    await new.run_once()
    for name in SECRETS:
        alternatives = (await leaf_of(new, name)).extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        assert set(alternatives.get_values_for_type(x509.DNSName)) == NAMES | {"proxy.example", "10.1.2.3"}
        addresses = set(map(ipaddress.ip_address, ["127.0.0.1", "10.1.2.3"]))
        assert set(alternatives.get_values_for_type(x509.IPAddress)) == addresses


async def test_every_object_names_its_configuration(hub):
    owner = owner_of(await hub.configuration())
    await hub.run_once()
    for kind, name in [*OBJECTS, ("serviceaccount", NAME)]:
        meta = (await hub.get(kind, name, NS))["metadata"]
        assert owner in meta["ownerReferences"]
        assert meta["annotations"][f"{P}/configuration-generation"] == "1"


async def test_what_helm_put_on_the_service_account_stays(hub):
    await hub.plane.service_account(NS, NAME)
    await hub.patch("serviceaccount", NAME, NS, metadata={"labels": {"by": "helm"}}, imagePullSecrets=[{"name": "a"}])
    await hub.configuration()
    await hub.run_once()
    account = await hub.get("serviceaccount", NAME, NS)
    assert (account["metadata"]["labels"], account["imagePullSecrets"]) == ({"by": "helm"}, [{"name": "a"}])


async def test_clients_find_the_service_and_the_ca(new):
    await new.configuration()
    await new.run_once()
    service = (await new.get("service", "proxy-entrypoint", NS))["spec"]
    assert (service["type"], service["selector"]) == ("ClusterIP", {f"{P}/component-name": "proxy-server"})
    assert {port["name"]: port["port"] for port in service["ports"]} == {"proxy-server": 8090, "agent-server": 8091}
    assert await new.secret("proxy-server-ca") == {"ca.crt": (await authority(new)).cert}


async def test_agents_may_only_find_pods_and_forward_their_ports(new):
    await new.configuration()
    await new.run_once()
    verbs = {rule["resources"][0]: rule["verbs"] for rule in (await new.get("role", PORT_FORWARD, NS))["rules"]}
    assert verbs == {"pods": ["get", "list", "watch"], "pods/portforward": ["get", "create"]}
    assert subjects(await new.get("rolebinding", PORT_FORWARD, NS)) == {("Group", G)}


async def test_the_status_follows_the_deployment_and_the_certificates(hub):
    await hub.configuration()
    async with hub.settled() as running:
        await hub.patch("deployment", NAME, NS, status={"replicas": 1})
        await running.settle()
        stored = await hub.get("configuration")
        assert (conditions(stored), stored["status"]["lastObservedGeneration"]) == (HEALTHY, 1)
        assert message(stored, "ProxyServerDeployed") == "Replicas: 1, available: 0"
        await hub.patch("deployment", NAME, NS, status={"readyReplicas": 1, "availableReplicas": 1})
        await running.settle()
        assert message(await hub.get("configuration"), "ProxyServerDeployed") == "Replicas: 1"
        end = pki.certificates((await hub.secret("agent-server"))["tls.crt"])[0].not_after
        assert message(stored, "AgentServerSecretSigned") == f"Expiry:{end:%Y-%m-%d %H:%M:%S} +0000 UTC"


async def test_a_restart_writes_nothing(hub):
    await hub.configuration()
    await hub.run_once()
    assert await hub.run_once() == []


async def test_upstreams_deployment_is_ours_but_for_the_restart_annotation_and_a_tls_flag(new, upstream):
    sample = documents(upstream / "cluster-proxy/samples/observed-hub.yaml")[1]
    await new.configuration()
    async with new.run() as running:
        await running.settle()
    ours = await new.get("deployment", NAME, NS)
    assert list(ours["spec"]["template"]["metadata"].pop("annotations")) == [f"{P}/certificates-hash"]
    sample["spec"]["template"]["spec"]["containers"][0]["args"].remove("--tls-min-version=VersionTLS12")
    assert (ours["spec"], ours["metadata"]["labels"]) == (sample["spec"], sample["metadata"]["labels"])


PLACEMENT = {"nodeSelector": {"zone": "a"}, "tolerations": [{"key": "k", "operator": "Exists", "value": ""}]}


async def test_the_server_gets_its_placement_arguments_and_pull_policy(new):
    await new.configuration(proxyServer={"nodePlacement": PLACEMENT, "additionalArgs": ["--v=4"]})
    await new.run_once("-image-pull-policy", "Always")
    pod = (await template(new))["spec"]
    (container,) = pod["containers"]
    assert (container["args"][-1], container["imagePullPolicy"]) == ("--v=4", "Always")
    assert (pod["nodeSelector"], pod["tolerations"]) == ({"zone": "a"}, [{"key": "k", "operator": "Exists"}])


async def test_deleted_objects_are_made_again(hub):
    await hub.configuration()
    async with hub.settled() as running:
        for kind, name in OBJECTS:
            await hub.delete(kind, name, NS)
        await running.settle()
        assert all([await hub.get(kind, name, NS) for kind, name in OBJECTS])


async def test_drift_in_the_deployment_is_repaired_but_other_writers_fields_stay(hub):
    await hub.configuration(proxyServer={"nodePlacement": PLACEMENT})
    async with hub.settled() as running:
        before = await template(hub)
        (container,) = before["spec"]["containers"]
        limits = {"resources": {"limits": {"cpu": "1"}}}
        edit = {"containers": [container | limits | {"image": "other", "args": []}], "nodeSelector": {"disk": "b"}}
        edit = {"metadata": {"annotations": {"data": "theirs"}}, "spec": edit}
        await hub.patch("deployment", NAME, NS, spec={"replicas": 7, "strategy": None, "template": edit})
        await running.settle()
        spec = (await hub.get("deployment", NAME, NS))["spec"]
        assert (spec["replicas"], spec["strategy"]) == (1, {"type": "Recreate"})
        assert spec["template"]["spec"] == before["spec"] | {"containers": [container | limits]}
        assert spec["template"]["metadata"]["annotations"]["data"] == "theirs"


async def test_drift_in_the_other_objects_is_repaired(hub):
    await hub.configuration()
    async with hub.settled() as running:
        await hub.patch("service", "proxy-entrypoint", NS, spec={"type": "NodePort", "selector": {"a": "b"}})
        await hub.patch("secret", "proxy-server-ca", NS, data=encoded(ca_crt=b"x", more=b"y"))
        await hub.patch("rolebinding", PORT_FORWARD, NS, subjects=[{"kind": "User", "name": "someone"}])
        await running.settle()
        service = (await hub.get("service", "proxy-entrypoint", NS))["spec"]
        assert (service["type"], list(service["selector"])) == ("ClusterIP", [f"{P}/component-name"])
        assert await hub.secret("proxy-server-ca") == {"ca.crt": (await authority(hub)).cert}
        assert subjects(await hub.get("rolebinding", PORT_FORWARD, NS)) == {("Group", G)}


async def test_a_setting_that_is_taken_away_leaves_the_deployment(new):
    await new.configuration(proxyServer={"nodePlacement": PLACEMENT})
    async with new.settled() as running:
        await new.patch("configuration", spec={"proxyServer": {"nodePlacement": None, "replicas": 0}})
        await running.settle()
    spec = (await new.get("deployment", NAME, NS))["spec"]
    assert spec["replicas"] == 0
    assert not {"nodeSelector", "tolerations"} & set(spec["template"]["spec"])


async def test_a_certificate_is_issued_again_only_when_it_is_unfit_and_then_restarts_the_server(new):
    await new.configuration()
    async with new.run() as running:
        await running.settle()
        ca, other = await authority(new), await pki.Authority.generate("other")
        good = await ca.issue(NAMES)  # without the addresses among its DNS names
        unfit = [
            pki.Pair(b"junk", b"junk"),
            await other.issue(NAMES),
            await ca.issue(["localhost"]),
            pki.Pair(good.cert, other.key),
        ]
        for pair in [good, *unfit]:
            before = await template(new)
            await new.patch("secret", "agent-server", NS, data=encoded(tls_crt=pair.cert, tls_key=pair.key))
            await running.settle()
            now = await new.secret("agent-server")
            assert (now["tls.crt"] == pair.cert) == (pair is good)
            assert ca.renew_in(pki.Pair(now["tls.crt"], now["tls.key"]), NAMES) > 0
            assert await template(new) != before


async def test_a_certificate_is_renewed_when_its_time_comes(new):
    await new.configuration()
    async with new.run() as running:
        await running.settle()
        brief = await (await authority(new)).issue(NAMES, lifetime=3)
        await new.patch("secret", "proxy-server", NS, data=encoded(tls_crt=brief.cert, tls_key=brief.key))

        async def renewed():
            return (await new.secret("proxy-server"))["tls.crt"] != brief.cert

        await running.until(renewed)


BALANCER = "proxy-agent-entrypoint"
RANGES = {"key": "example.com/ranges", "value": "10.0.0.0/8, 192.168.0.0/16"}


def balanced(*annotations):
    return {"entrypoint": {"type": "LoadBalancerService", "loadBalancerService": {"annotations": annotations}}}


async def test_a_load_balancer_has_its_annotations_and_no_owner(hub):
    await hub.configuration(proxyServer=balanced(RANGES))
    await hub.run_once()
    balancer = await hub.get("service", BALANCER, NS)
    assert balancer["spec"]["type"] == "LoadBalancer"
    assert "ownerReferences" not in balancer["metadata"]
    assert balancer["metadata"]["annotations"][RANGES["key"]] == RANGES["value"]


async def test_a_load_balancer_without_an_address_holds_the_rest_back(new):
    await new.delete("secret", "proxy-server", NS)
    await new.configuration(proxyServer=balanced())
    cluster = await new.enable(await new.cluster())
    await new.run_once(allow_failing=True)
    assert (await new.get("secret", "proxy-server", NS), await new.work(cluster)) == (None, None)
    waiting = conditions(await new.get("configuration"))
    assert waiting["ProxyServerDeployed"] == ("False", "NotYetDeployed")
    assert waiting["ProxyServerSecretSigned"] == ("False", "NotYetSigned")
    assert conditions(await new.addon(cluster))["ManifestApplied"] == ("False", "ManifestWorkApplyFailed")


async def test_a_load_balancers_address_reaches_the_certificates_and_the_agents(hub):
    await hub.configuration(proxyServer=balanced())
    cluster, name = await hub.enable(await hub.cluster()), BALANCER
    async with hub.settled(allow_failing=True) as running:
        for ingress in ({"hostname": "lb.example"}, {"ip": "192.0.2.7", "hostname": "lb.example"}):
            address = ingress.get("ip", "lb.example")
            await hub.patch("service", name, NS, status={"loadBalancer": {"ingress": [ingress]}})
            await running.settle()
            assert await names_in(hub, "proxy-server") == NAMES | {address}
            assert f"--proxy-server-host={address}" in containers(await hub.work(cluster))["proxy-agent"]["args"]
        assert "ManifestApplied" not in conditions(await hub.addon(cluster))


async def test_a_load_balancer_loses_only_the_annotations_that_we_copied(new):
    await new.configuration(proxyServer=balanced(RANGES, {"key": "gone", "value": "x"}))
    async with new.settled() as running:
        ours = (await new.get("service", BALANCER, NS))["spec"]["ports"]
        ports = [*ours, {"name": "https", "port": 443, "targetPort": 8091}]
        await new.patch("service", BALANCER, NS, metadata={"annotations": {"theirs": "1"}}, spec={"ports": ports})
        await new.patch("configuration", spec={"proxyServer": balanced(RANGES)})
        await running.settle()
    balancer = await new.get("service", BALANCER, NS)
    assert set(balancer["metadata"]["annotations"]) == {"example.com/ranges", "theirs", f"{P}/copied-annotations"}
    assert [port["port"] for port in balancer["spec"]["ports"]] == [8090, 8091, 443]


async def test_an_invalid_configuration_becomes_a_condition_and_changes_nothing_else(hub):
    sound = (await hub.configuration())["spec"]
    cluster = await hub.enable(await hub.cluster())

    def secret(name):
        return {"authentication": {"dump": {"secrets": {"signingProxyClientSecretName": name}}}}

    async with hub.run() as running:
        await running.settle()
        for change, said in [
            ({"proxyServer": {"entrypoint": {"type": "Hostname"}}}, "no hostname.value"),
            ({"proxyServer": {"entrypoint": {"type": "Hostname", "hostname": {"value": "hub:443"}}}}, "not a bare"),
            ({"proxyServer": {"namespace": "a/b"}}, "cannot name a namespace"),
            ({"proxyServer": {"entrypoint": {"port": 70000}}}, "is not a port"),
            ({"proxyServer": {"nodePlacement": {"tolerations": [{"operator": "Perhaps"}]}}}, "tolerations[0].operator"),
            ({"proxyAgent": {"replicas": -1}}, "negative"),
            ({"authentication": {"signer": {"selfSigned": {"additionalSANs": ["a b"]}}}}, "'a b' is neither"),
            (secret("cluster-proxy-signer"), "cannot be both the CA itself"),
            (secret("proxy-server"), "cannot be both a server certificate and a client"),
        ]:
            running.writes.clear()
            stored = await hub.get("configuration")
            path = hub.path("configuration", NAME)
            await hub.plane.request("PUT", path, stored | {"spec": merge(sound, change)})
            await running.settle(allow_failing=True)
            stored = await hub.get("configuration")
            assert conditions(stored)["ProxyServerDeployed"] == ("False", "InvalidConfiguration")
            assert said in message(stored, "ProxyServerDeployed")
            assert said in message(await hub.addon(cluster), "ManifestApplied")
            assert all(each.resource.endswith("/status") for each in running.writes)
        await hub.plane.request("PUT", path, stored | {"spec": sound})
        await running.settle()
        assert conditions(await hub.get("configuration")) == HEALTHY


async def test_a_ca_or_a_service_that_is_not_ours_is_never_taken_over(new):
    theirs = await pki.Authority.generate("theirs")
    web = {"selector": {"app": "web"}, "ports": [{"port": 80}]}
    await new.configuration()
    for kind, name, body in [
        ("secret", "proxy-server-ca", {"data": encoded(ca_crt=theirs.cert, ca_key=theirs.key)}),
        ("secret", "proxy-client", {"data": encoded(tls_crt=theirs.cert, tls_key=theirs.key)}),
        ("service", "proxy-entrypoint", {"spec": web}),
    ]:
        await new.delete(kind, name, NS)
        stored = await new.create(kind, name, NS, **body)
        async with new.run() as running:
            await running.settle(allow_failing=True)
            refused = await new.get("configuration")
            assert conditions(refused)["ProxyServerDeployed"] == ("False", "InvalidConfiguration")
            assert f"{NS}/{name}" in message(refused, "ProxyServerDeployed")
            assert await new.get(kind, name, NS) == stored
            await new.delete(kind, name, NS)
            await running.settle()
            assert conditions(await new.get("configuration")) == HEALTHY


async def test_anothers_load_balancer_only_lends_its_address_and_our_own_is_repaired(new):
    spec = {"type": "LoadBalancer", "selector": {"app": "gateway"}, "ports": [{"port": 443}]}
    await new.create("service", "gateway", NS, spec=spec)
    stored = await new.patch("service", "gateway", NS, status={"loadBalancer": {"ingress": [{"ip": "192.0.2.9"}]}})
    entrypoint = {"type": "LoadBalancerService", "loadBalancerService": {"name": "gateway"}}
    await new.configuration(proxyServer={"entrypoint": entrypoint})
    async with new.run() as running:
        await running.settle()
        assert await new.get("service", "gateway", NS) == stored
        assert await names_in(new, "agent-server") == NAMES | {"192.0.2.9"}

        await new.delete("service", "gateway", NS)
        await running.settle()
        await new.patch("service", "gateway", NS, spec={"selector": {f"{P}/component-name": "other"}})
        await running.settle()
        assert (await new.get("service", "gateway", NS))["spec"]["selector"] == {f"{P}/component-name": "proxy-server"}


async def test_defaults_apply_without_their_parents_and_the_namespace_is_made(new):
    spec = {"authentication": {}, "proxyServer": {"image": IMAGE, "namespace": ""}, "proxyAgent": {"image": IMAGE}}
    await new.create("configuration", spec=spec)
    cluster = await new.enable(await new.cluster())
    async with new.run(own_role=True) as running:
        await running.settle()
        assert (await new.get("deployment", NAME, AGENT_NS))["spec"]["replicas"] == 3
        assert f"proxy-entrypoint.{AGENT_NS}.svc" in await names_in(new, "proxy-client", AGENT_NS)
        dialling = containers(await new.work(cluster))["proxy-agent"]["args"][:2]
        assert dialling == [f"--proxy-server-host=proxy-entrypoint.{AGENT_NS}", "--proxy-server-port=8091"]


async def test_configurations_in_one_namespace_share_without_fighting(new):
    await new.configuration()
    entrypoint = {"type": "Hostname", "hostname": {"value": "edge.example"}}
    await new.configuration("edge", proxyServer={"entrypoint": entrypoint})
    await new.patch("configuration", "edge", spec={"proxyAgent": {"replicas": 2}})
    async with new.run() as running:
        await running.settle()
        assert await names_in(new, "agent-server") == NAMES | {"edge.example"}
        assert (
            conditions(await new.get("configuration", "edge")) == conditions(await new.get("configuration")) == HEALTHY
        )
    async with new.run() as running:
        await running.settle()
        assert running.writes == []


async def test_the_user_server_gets_a_certificate_while_it_is_asked_for(new):
    extra = ["*.user.example", "user.example:443", "fd00::1"]
    await new.configuration(userServer={"additionalSANs": extra})
    async with new.run() as running:
        await running.settle()
        scopes = ("", f".{NS}", f".{NS}.svc", f".{NS}.svc.cluster.local")
        expected = {"127.0.0.1", "localhost", *extra, *(f"cluster-proxy-addon-user{each}" for each in scopes)}
        assert await names_in(new, "cluster-proxy-user-serving-cert") == expected
        assert conditions(await new.get("configuration")) == HEALTHY | {"UserServerSecretSigned": SIGNED}
        await new.patch("configuration", spec={"userServer": None})
        await running.settle()
        assert conditions(await new.get("configuration")) == HEALTHY


async def test_secrets_are_watched_only_where_they_are_needed(new):
    await new.configuration()
    async with new.plane.relay() as relay, new.run(via=relay) as running:
        await running.settle()

        def watched():
            return [each.path for each in relay.requests if each.watch and each.open and "secrets" in each.path]

        assert watched() == [f"/api/v1/namespaces/{NS}/secrets"] * 2
        await new.delete("configuration")
        await running.until(lambda: len(watched()) == 1)


@pytest.mark.usefixtures("upstream")
async def test_a_namespace_that_the_charts_role_cannot_write_delays_no_other(old):
    await old.configuration("elsewhere", proxyServer={"namespace": "elsewhere"})
    await old.configuration()
    async with old.run() as running:
        await running.settle(allow_failing=True)
        assert conditions(await old.get("configuration")) == HEALTHY
        assert conditions(await old.get("configuration", "elsewhere"))["ProxyServerDeployed"][1] == "NotYetDeployed"
