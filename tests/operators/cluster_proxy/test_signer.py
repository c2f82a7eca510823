import asyncio
import base64
import hashlib
import json
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

import windvane as wv
from tests.operators.cluster_proxy.support import NS, G, conditions, decoded, encoded, manifests
from windvane import pki


async def store(hub, name, ca, **metadata):
    await hub.create("secret", name, NS, metadata=metadata, data=encoded(ca_crt=ca.cert, ca_key=ca.key))
    return f"--signer-secret-name={name}"


async def test_replicas_that_start_together_make_one_ca(new):
    async def start():
        async with new.run("--signer-secret-name=fresh") as running:
            return [each for each in running.writes if each.key.name == "fresh"]

    assert sorted(map(len, await asyncio.gather(start(), start()))) == [0, 1]
    secret = await new.get("secret", "fresh", NS)
    assert secret["type"] == "Opaque"
    assert "ownerReferences" not in secret["metadata"]
    assert decoded(secret)["ca.key"].startswith(b"-----BEGIN PRIVATE KEY-----")
    ca = x509.load_pem_x509_certificate(decoded(secret)["ca.crt"])
    assert (ca.subject.rfc4514_string(), ca.public_key().key_size) == (f"CN={G}", 2048)
    assert (ca.not_valid_after_utc - datetime.now(UTC)).days == 3649
    usage = ca.extensions.get_extension_for_class(x509.KeyUsage).value
    assert (usage.digital_signature, usage.key_encipherment, usage.key_cert_sign) == (True, True, True)


async def test_a_stored_ca_is_used_untouched_and_a_changed_one_reaches_everything(hub, caplog):
    first = await pki.Authority.generate("theirs", lifetime=timedelta(days=30).total_seconds())
    second = await pki.Authority.generate("next")
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "theirs", "uid": "1"}
    flag = await store(hub, "own", first, ownerReferences=[owner])
    stored = await hub.get("secret", "own", NS)
    await hub.configuration()
    cluster = await hub.enable(await hub.cluster())

    async def in_use(ca):
        assert (await hub.secret("proxy-server"))["tls.crt"].endswith(ca.cert)
        assert await hub.secret("proxy-server-ca") == {"ca.crt": ca.cert}
        assert decoded(manifests(await hub.work(cluster))["Secret", "cluster-proxy-ca"]) == {"ca.crt": ca.cert}
        unit = "signer-" + base64.b64encode(hashlib.sha256(ca.cert).digest()).hex()
        assert len(unit) == 95
        assert unit in json.dumps((await hub.addon(cluster))["status"]["registrations"])

    async with hub.run(flag) as running:
        await running.settle()
        await in_use(first)
        assert await hub.get("secret", "own", NS) == stored
        assert (
            pki.certificates((await hub.secret("proxy-server"))["tls.crt"])[0].not_after == first.certificate.not_after
        )

        await hub.patch("secret", "own", NS, data=encoded(ca_crt=second.cert))  # the key is still the old one
        await running.settle(allow_failing=True)
        await in_use(first)
        assert "the previous CA stays in use" in caplog.text

        await hub.patch("secret", "own", NS, data=encoded(ca_key=second.key))
        await running.settle()
        await in_use(second)

        running.writes.clear()
        await hub.delete("secret", "own", NS)
        await running.settle()
        assert running.writes == []


async def test_an_expired_ca_signs_nothing(new):
    ca = await pki.Authority.generate("brief", lifetime=1)
    await new.delete("secret", "proxy-server", NS)
    async with new.run(await store(new, "expired", ca)) as running:
        await running.until(lambda: datetime.now(UTC) > ca.certificate.not_after)
        await new.configuration()
        request = await new.request(await new.enable(await new.cluster()))
        await running.settle(allow_failing=True)
        assert await new.outcome(request) == (["Approved"], b"")
        assert conditions(await new.get("configuration"))["ProxyServerSecretSigned"] == ("False", "NotYetSigned")


async def test_a_ca_that_does_not_parse_ends_the_process_with_one_line(new):
    stored = await new.create("secret", "broken", NS, data=encoded(ca_crt=b"not a certificate", ca_key=b"hunter2"))
    flags = f"--signer-secret-namespace={NS}", "--signer-secret-name=broken", "--leader-elect"
    async with new.plane.spawn("cluster-proxy", *flags, **new.placement()) as process:
        assert await process.wait() == 1
        (line,) = process.output.splitlines()
    assert f"Secret {NS}/broken does not hold a usable CA" in line
    assert "hunter2" not in line
    assert await new.get("secret", "broken", NS) == stored


async def test_a_ca_that_cannot_be_stored_stops_start_up(new):
    async with new.plane.relay() as relay:
        relay.refuse(403, method="POST", path="/secrets")
        with pytest.raises(wv.Error, match=f"cannot load or create the CA in Secret {NS}/refused"):
            async with new.run("--signer-secret-name=refused", via=relay):
                pass
