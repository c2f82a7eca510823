"""The TLS profile of APIServer `cluster`."""

import asyncio
import ssl

import pytest

import windvane as wv
from tests.operators.cloud_credentials.support import NS, on_openshift
from tests.operators.cloud_credentials.test_process import get
from tests.operators.cloud_credentials.test_status import IMAGE
from windvane import pki
from windvane.operators.cloud_credentials.kinds import APIServer
from windvane.operators.cloud_credentials.tls_profile import demanded, in_iana_names

STRICT = {"tlsAdherence": "StrictAllComponents"}
MODERN = {"tlsSecurityProfile": {"type": "Modern"}}
OF_TLS13 = "TLS_AES_128_GCM_SHA256,TLS_AES_256_GCM_SHA384,TLS_CHACHA20_POLY1305_SHA256"


@on_openshift
async def test_it_rules_the_port_and_the_webhook_only_under_adherence_and_an_edit_ends_the_process(cluster, tmp_path):
    authority = await pki.Authority.generate("metrics")
    pair = await authority.issue(["127.0.0.1"])
    (tmp_path / "tls.crt").write_bytes(pair.cert)
    (tmp_path / "tls.key").write_bytes(pair.key)

    async def serves(version):
        context = ssl.create_default_context(cadata=authority.cert.decode())
        context.maximum_version = version
        try:
            return (await asyncio.to_thread(get, running.addresses["serve"], "/metrics", None, context))[0] == 401
        except (ssl.SSLError, ConnectionError):
            return False

    async def state():
        await running.settle()
        deployment = await cluster.get(f"/apis/apps/v1/namespaces/{NS}/deployments/pod-identity-webhook")
        command = deployment["spec"]["template"]["spec"]["containers"][0]["command"]
        assert await serves(ssl.TLSVersion.TLSv1_3)
        return await serves(ssl.TLSVersion.TLSv1_2), [
            each for each in command if each.startswith(("--tls-m", "--tls-ci"))
        ]

    await cluster.install("AWS", "Manual")
    await cluster.singleton("APIServer", MODERN)
    folder = f"--metrics-cert-dir={tmp_path}"
    async with cluster.run(folder, env=IMAGE) as running:
        assert await state() == (True, [])
        await cluster.singleton("APIServer", MODERN | STRICT)
        assert "TLS profile" in await running.wait()
    async with cluster.run(folder, env=IMAGE) as running:
        assert await state() == (False, ["--tls-min-version=VersionTLS13", f"--tls-cipher-suites={OF_TLS13}"])
        await cluster.singleton("APIServer", STRICT)
        assert "TLS profile" in await running.wait()
    flags = "--tls-min-version=VersionTLS13", f"--tls-cipher-suites={OF_TLS13}"
    async with cluster.run(folder, *flags, env=IMAGE) as running:
        assert await state() == (False, [flags[0]])


def resolved(**profile):
    server = wv.from_json({"metadata": {}, "spec": STRICT | {"tlsSecurityProfile": profile}}, APIServer)
    return in_iana_names(demanded(server)[1])


def test_ciphers_get_the_names_that_go_knows_and_the_others_are_skipped(caplog):
    custom = {"minTLSVersion": "VersionTLS11", "ciphers": ["ECDHE-RSA-CHACHA20-POLY1305", "DHE-RSA-AES128-SHA"]}
    assert resolved(type="Custom", custom=custom) == ("VersionTLS11", ("TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",))
    assert "DHE-RSA-AES128-SHA" in caplog.text
    assert resolved() == resolved(type="Future") == resolved(type="Intermediate")
    assert (resolved().version, resolved().ciphers[3]) == ("VersionTLS12", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256")
    version, ciphers = resolved(type="Old")
    assert (version, len(ciphers), ciphers[-1]) == ("VersionTLS10", 21, "TLS_RSA_WITH_3DES_EDE_CBC_SHA")
    with pytest.raises(wv.Error, match="minTLSVersion"):
        resolved(type="Custom")
