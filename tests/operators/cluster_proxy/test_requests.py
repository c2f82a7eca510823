import asyncio
import base64
import ipaddress
import ssl
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

import windvane as wv
from tests.operators.cluster_proxy.support import (
    HUB_SIGNER,
    NAME,
    OCM,
    TUNNEL_SIGNER,
    A,
    G,
    Hub,
    decoded,
    manifests,
    signing_request,
)
from windvane import pki, testing
from windvane.kinds.certificates_v1 import CertificateSigningRequest, CertificateSigningRequestSpec
from windvane.operators.cluster_proxy.requests import objection

AGENT = f"{G}:proxy-agent"
GRPC = "system:serviceaccount:open-cluster-management-hub:grpc-server-sa"
PENDING, APPROVED = ([], b""), (["Approved"], b"")


async def handshake(hub, folder, cert, key):
    """The common name that the proxy server's certificate and CA let in, or None."""
    served, ca = await hub.secret("agent-server"), (await hub.secret("proxy-server-ca"))["ca.crt"].decode()
    (folder / "server.pem").write_bytes(served["tls.crt"] + served["tls.key"])
    (folder / "agent.pem").write_bytes(cert + key)
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=ca)
    server.verify_mode = ssl.CERT_REQUIRED
    server.load_cert_chain(folder / "server.pem")
    client = ssl.create_default_context(cadata=ca)
    client.load_cert_chain(folder / "agent.pem")

    def greet(_, writer):
        subject = dict(each[0] for each in writer.get_extra_info("peercert")["subject"])
        writer.write(subject["commonName"].encode())
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0, ssl=server) as listener:
        with suppress(ssl.SSLError, ConnectionError):
            reader, writer = await asyncio.open_connection(*listener.sockets[0].getsockname(), ssl=client)
            try:
                return (await reader.read()).decode() or None
            finally:
                writer.close()


async def test_an_agents_requests_are_approved_and_its_tunnel_certificate_gets_it_in(hub, tmp_path):
    await hub.configuration()
    cluster, (pem, key) = await hub.enable(await hub.cluster()), signing_request(AGENT)
    async with hub.run() as running:
        tunnel, client = (
            await hub.request(cluster, pem=pem, expirationSeconds=600),
            await hub.request(cluster, HUB_SIGNER),
        )
        await running.settle()
    assert await hub.outcome(client) == APPROVED
    (approval,) = (await hub.get("request", tunnel))["status"]["conditions"]
    assert (approval["status"], approval["reason"]) == ("True", "AutoApprovedByHubCSRApprovingController")
    assert approval["message"] == "Auto approving addon agent certificate."
    _, certificate = await hub.outcome(tunnel)
    (leaf,) = x509.load_pem_x509_certificates(certificate)
    assert leaf.subject == x509.load_pem_x509_csr(pem).subject
    assert (leaf.not_valid_after_utc - datetime.now(UTC)).days == 179
    assert list(leaf.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value) == [
        ExtendedKeyUsageOID.CLIENT_AUTH
    ]
    assert pki.certificates(certificate)[0].names == (f"{NAME}.{A}",)

    assert await handshake(hub, tmp_path, certificate, key) == AGENT
    namesake = await pki.Authority.generate(G)
    assert await handshake(hub, tmp_path, namesake.sign(pki.SigningRequest(pem)), key) is None


async def test_a_request_that_fails_a_check_stays_pending_with_the_reason_logged(hub, caplog):
    await hub.configuration()
    cluster = await hub.enable(await hub.cluster())
    own = f"system:open-cluster-management:{cluster}"

    def asking(*subject, **names):
        return {"pem": signing_request(*subject, **names)[0]}

    def via(sender, user):
        return {"sender": sender, "metadata": {"annotations": {f"{OCM}/csr-user": user}}}

    refused = [
        (asking("admin"), "it asks for the user 'admin'"),
        (asking(AGENT) | {"signer": HUB_SIGNER}, "it asks for the user"),
        (asking(AGENT, [G, "admins"]), "it asks for the groups"),
        (asking(AGENT, []), "it asks for the groups"),
        (asking(AGENT, names=["localhost"]), "it asks for an alternative name"),
        (asking(AGENT, names=[x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), "it asks for an alternative name"),
        (asking(AGENT, names=[x509.UniformResourceIdentifier("spiffe://a")]), "it asks for an alternative name"),
        ({"signer": "example.com/other"}, "its signer"),
        ({"sender": f"{own}2:agent", "groups": [f"{own}2"]}, "its sender"),
        (via(GRPC, f"{own}2:agent"), "its sender"),
        (via("someone", f"{own}:agent"), "its sender"),
    ]
    allowed = [
        {"sender": "someone", "groups": [own]},
        {"sender": "someone", "groups": [own.removeprefix("system:")]},
        via(GRPC, f"{own}:agent"),
        asking(AGENT, names=[]),
    ]
    foreign = [{"name": "other"}, {"labels": {f"{OCM}/addon-name": "other"}}, {"labels": {f"{OCM}/cluster-name": None}}]
    pending = {await hub.request(cluster, **options): said for options, said in refused}
    signed = [await hub.request(cluster, **options) for options in allowed]
    ignored = [await hub.request(cluster, metadata=metadata) for metadata in foreign]
    await hub.decide(denied := await hub.request(cluster), "Denied")
    async with hub.run() as running:
        await running.settle()
    for name, said in pending.items():
        assert f"request {name} stays pending: {said}" in caplog.text
    assert {each.key.name for each in running.writes if "signingrequests" in each.resource} == set(signed)
    assert [await hub.outcome(name) for name in [*pending, *ignored]] == [PENDING] * (len(pending) + len(ignored))
    assert all([(await hub.outcome(name))[1] for name in signed])
    assert await hub.outcome(denied) == (["Denied"], b"")


def test_a_request_must_parse_and_verify():
    der = x509.load_pem_x509_csr(signing_request(AGENT)[0]).public_bytes(Encoding.DER)
    body = base64.encodebytes(der[:-1] + bytes([der[-1] ^ 1]))
    damaged = b"-----BEGIN CERTIFICATE REQUEST-----\n" + body + b"-----END CERTIFICATE REQUEST-----\n"
    for pem, said in ((damaged, "signature does not verify"), (b"junk", "not a PEM")):
        spec = CertificateSigningRequestSpec(request=pem, signer_name=TUNNEL_SIGNER)
        assert said in objection(CertificateSigningRequest(spec=spec), "a")


async def test_a_pending_request_is_taken_up_when_its_cluster_and_addon_are_ready(new, caplog):
    cluster = await new.plane.namespace()
    async with new.run(own_role=True) as running:
        request, by_hand = await new.request(cluster), await new.request(cluster, pem=signing_request("vouched")[0])
        await new.decide(by_hand, "Approved")
        for said, step in [
            ("there is no ManagedCluster", lambda: new.cluster(cluster, accepted=False)),
            ("the hub has not accepted", lambda: new.patch("cluster", cluster, spec={"hubAcceptsClient": True})),
            (f"the cluster {cluster} does not have the add-on", lambda: new.create("addon", NAME, cluster, spec={})),
        ]:
            await running.settle()
            assert (await new.outcome(request), await new.outcome(by_hand)) == (PENDING, APPROVED)
            assert f"request {request} stays pending: {said}" in caplog.text
            await step()
        await running.settle()
    assert pki.certificates((await new.outcome(request))[1])[0].common_name == AGENT
    assert pki.certificates((await new.outcome(by_hand))[1])[0].common_name == "vouched"


async def test_a_hub_with_only_v1beta1_requests_ships_a_shared_certificate(files, tmp_path):
    async with testing.Plane(version="1.18.8") as plane:
        hub = await Hub(plane, "v1alpha1", files, requests="v1beta1").install()
        await hub.configuration()
        cluster = await hub.enable(await hub.cluster())
        client, tunnel = await hub.request(cluster, HUB_SIGNER), await hub.request(cluster)
        stranger = await hub.request(cluster, HUB_SIGNER, sender="someone")
        async with hub.run("--signer-secret-namespace=default") as running:
            await running.settle()
        assert [await hub.outcome(each) for each in (client, tunnel, stranger)] == [APPROVED, APPROVED, PENDING]
        assert [each["signerName"] for each in (await hub.addon(cluster))["status"]["registrations"]] == [HUB_SIGNER]
        shipped = decoded(manifests(await hub.work(cluster))["Secret", f"{NAME}-{OCM}-proxy-agent-signer-client-cert"])
        assert shipped == await hub.secret("agent-client")
        assert await handshake(hub, tmp_path, shipped["tls.crt"], shipped["tls.key"])

        unnamed, serving = await hub.request(cluster, None), await hub.request(cluster, None, usages=["server auth"])
        async with hub.run("--signer-secret-namespace=default", own_role=True) as running:
            await running.settle()
        assert (await hub.outcome(unnamed), await hub.outcome(serving)) == (APPROVED, PENDING)
        assert not [each for each in running.writes if each.resource.startswith(("manifestworks", "secrets"))]


async def test_a_hub_without_certificate_requests_stops_start_up(new):
    async with new.plane.relay() as relay:
        relay.refuse(404, path="/apis/certificates.k8s.io")
        with pytest.raises(wv.Error, match="neither v1 nor v1beta1"):
            async with new.run(via=relay):
                pass
