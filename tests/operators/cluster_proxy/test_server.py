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


async def test_a_configuration_gets_certificates_objects_and_status(hub):
    for name in SECRETS:
        await hub.delete("secret", name, NS)
    await hub.plane.service_account(NS, NAME)
    await hub.patch("serviceaccount", NAME, NS, metadata={"labels": {"by": "helm"}}, imagePullSecrets=[{"name": "a"}])
    extra = {"signer": {"selfSigned": {"additionalSANs": ["proxy.example", "10.1.2.3"]}}}
    uid = (await hub.configuration(authentication=extra))["metadata"]["uid"]
    owner = {"apiVersion": f"{P}/v1alpha1", "kind": "ManagedProxyConfiguration", "name": NAME, "uid": uid}
    owner["blockOwnerDeletion"] = True
    async with hub.run() as running:
        await running.settle()
        ca = await authority(hub)
        for name, purpose in SECRETS.items():
            secret, data = await hub.get("secret", name, NS), await hub.secret(name)
            assert (secret["type"], secret["metadata"]["ownerReferences"]) == ("kubernetes.io/tls", [owner])
            leaf, issuer = x509.load_pem_x509_certificates(data["tls.crt"])
            leaf.verify_directly_issued_by(issuer)
            assert data["tls.crt"].endswith(ca.cert)
            assert serialization.load_pem_private_key(data["tls.key"], None).key_size == 2048
            extension = leaf.extensions.get_extension_for_class
            assert list(extension(x509.ExtendedKeyUsage).value) == [purpose]
            alternatives = extension(x509.SubjectAlternativeName).value
            assert set(alternatives.get_values_for_type(x509.DNSName)) == NAMES | {"proxy.example", "10.1.2.3"}
            addresses = set(map(ipaddress.ip_address, ["127.0.0.1", "10.1.2.3"]))
            assert set(alternatives.get_values_for_type(x509.IPAddress)) == addresses
            assert leaf.not_valid_before_utc < datetime.now(UTC)
            assert timedelta(days=179) < leaf.not_valid_after_utc - datetime.now(UTC) <= timedelta(days=180)

        found = {kind: await hub.get(kind, name, NS) for kind, name in [*OBJECTS, ("serviceaccount", NAME)]}
        for each in found.values():
            assert owner in each["metadata"]["ownerReferences"]
            assert each["metadata"]["annotations"][f"{P}/configuration-generation"] == "1"
        assert found["serviceaccount"]["metadata"]["labels"] == {"by": "helm"}
        assert found["serviceaccount"]["imagePullSecrets"] == [{"name": "a"}]
        service = found["service"]["spec"]
        assert (service["type"], service["selector"]) == ("ClusterIP", {f"{P}/component-name": "proxy-server"})
        assert {port["name"]: port["port"] for port in service["ports"]} == {"proxy-server": 8090, "agent-server": 8091}
        assert await hub.secret("proxy-server-ca") == {"ca.crt": ca.cert}
        verbs = {rule["resources"][0]: rule["verbs"] for rule in found["role"]["rules"]}
        assert verbs == {"pods": ["get", "list", "watch"], "pods/portforward": ["get", "create"]}
        assert subjects(found["rolebinding"]) == {("Group", G)}

        await hub.patch("deployment", NAME, NS, status={"replicas": 1})
        await running.settle()
        stored = await hub.get("configuration")
        assert (conditions(stored), stored["status"]["lastObservedGeneration"]) == (HEALTHY, 1)
        assert message(stored, "ProxyServerDeployed") == "Replicas: 1"
        end = pki.certificates((await hub.secret("agent-server"))["tls.crt"])[0].not_after
        assert message(stored, "AgentServerSecretSigned") == f"Expiry:{end:%Y-%m-%d %H:%M:%S} +0000 UTC"
    async with hub.run() as running:
        await running.settle()
        assert running.writes == []


async def test_upstreams_deployment_is_ours_but_for_the_restart_annotation_and_a_tls_flag(new, upstream):
    sample = documents(upstream / "cluster-proxy/samples/observed-hub.yaml")[1]
    await new.configuration()
    async with new.run() as running:
        await running.settle()
    ours = await new.get("deployment", NAME, NS)
    assert list(ours["spec"]["template"]["metadata"].pop("annotations")) == [f"{P}/certificates-hash"]
    sample["spec"]["template"]["spec"]["containers"][0]["args"].remove("--tls-min-version=VersionTLS12")
    assert (ours["spec"], ours["metadata"]["labels"]) == (sample["spec"], sample["metadata"]["labels"])


async def test_deletion_and_drift_are_repaired_and_other_writers_fields_stay(hub):
    placement = {"nodeSelector": {"zone": "a"}, "tolerations": [{"key": "k", "operator": "Exists", "value": ""}]}
    await hub.configuration(proxyServer={"nodePlacement": placement, "additionalArgs": ["--v=4"]})
    async with hub.run("-image-pull-policy", "Always") as running:
        await running.settle()
        before = await template(hub)
        (container,) = before["spec"]["containers"]
        assert (container["args"][-1], container["imagePullPolicy"]) == ("--v=4", "Always")
        assert before["spec"]["nodeSelector"] == {"zone": "a"}
        assert before["spec"]["tolerations"] == [{"key": "k", "operator": "Exists"}]
        for kind, name in OBJECTS:
            await hub.delete(kind, name, NS)
        await running.settle()
        assert all([await hub.get(kind, name, NS) for kind, name in OBJECTS])

        limits = {"resources": {"limits": {"cpu": "1"}}}
        edit = {"containers": [container | limits | {"image": "other", "args": []}], "nodeSelector": {"disk": "b"}}
        edit = {"metadata": {"annotations": {"data": "theirs"}}, "spec": edit}
        await hub.patch("deployment", NAME, NS, spec={"replicas": 7, "strategy": None, "template": edit})
        await hub.patch("service", "proxy-entrypoint", NS, spec={"type": "NodePort", "selector": {"a": "b"}})
        await hub.patch("secret", "proxy-server-ca", NS, data=encoded(ca_crt=b"x", more=b"y"))
        await hub.patch("rolebinding", PORT_FORWARD, NS, subjects=[{"kind": "User", "name": "someone"}])
        await running.settle()
        spec = (await hub.get("deployment", NAME, NS))["spec"]
        assert (spec["replicas"], spec["strategy"]) == (1, {"type": "Recreate"})
        assert spec["template"]["spec"] == before["spec"] | {"containers": [container | limits]}
        assert spec["template"]["metadata"]["annotations"]["data"] == "theirs"
        service = (await hub.get("service", "proxy-entrypoint", NS))["spec"]
        assert (service["type"], list(service["selector"])) == ("ClusterIP", [f"{P}/component-name"])
        assert await hub.secret("proxy-server-ca") == {"ca.crt": (await authority(hub)).cert}
        assert subjects(await hub.get("rolebinding", PORT_FORWARD, NS)) == {("Group", G)}

        await hub.patch("configuration", spec={"proxyServer": {"nodePlacement": None, "replicas": 0}})
        await running.settle()
        spec = (await hub.get("deployment", NAME, NS))["spec"]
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


async def test_a_load_balancer_gets_its_annotations_and_holds_the_rest_back_until_it_has_an_address(hub):
    await hub.delete("secret", "proxy-server", NS)
    annotations = [{"key": "example.com/ranges", "value": "10.0.0.0/8, 192.168.0.0/16"}, {"key": "gone", "value": "x"}]
    entrypoint = {"type": "LoadBalancerService", "loadBalancerService": {"annotations": annotations}}
    await hub.configuration(proxyServer={"entrypoint": entrypoint})
    cluster, name = await hub.enable(await hub.cluster()), "proxy-agent-entrypoint"
    async with hub.run() as running:
        await running.settle(allow_failing=True)
        balancer = await hub.get("service", name, NS)
        assert balancer["spec"]["type"] == "LoadBalancer"
        assert "ownerReferences" not in balancer["metadata"]
        assert balancer["metadata"]["annotations"]["example.com/ranges"] == annotations[0]["value"]
        assert (await hub.get("secret", "proxy-server", NS), await hub.work(cluster)) == (None, None)
        waiting = conditions(await hub.get("configuration"))
        assert waiting["ProxyServerDeployed"] == ("False", "NotYetDeployed")
        assert waiting["ProxyServerSecretSigned"] == ("False", "NotYetSigned")
        assert conditions(await hub.addon(cluster))["ManifestApplied"] == ("False", "ManifestWorkApplyFailed")

        for ingress in ({"hostname": "lb.example"}, {"ip": "192.0.2.7", "hostname": "lb.example"}):
            address = ingress.get("ip", "lb.example")
            await hub.patch("service", name, NS, status={"loadBalancer": {"ingress": [ingress]}})
            await running.settle()
            assert await names_in(hub, "proxy-server") == NAMES | {address}
            assert f"--proxy-server-host={address}" in containers(await hub.work(cluster))["proxy-agent"]["args"]
        assert "ManifestApplied" not in conditions(await hub.addon(cluster))

        added = {"name": "https", "port": 443, "targetPort": 8091}
        ports = [*balancer["spec"]["ports"], added]
        await hub.patch("service", name, NS, metadata={"annotations": {"theirs": "1"}}, spec={"ports": ports})
        entrypoint["loadBalancerService"]["annotations"].pop()
        await hub.patch("configuration", spec={"proxyServer": {"entrypoint": entrypoint}})
        await running.settle()
        balancer = await hub.get("service", name, NS)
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
