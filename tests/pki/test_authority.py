import asyncio
import base64
import ssl
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

import windvane as wv
from windvane import pki, testing
from windvane.kinds.core_v1 import Secret

NAMES = ["b.example", "10.0.0.1", "::1"]


@pytest.fixture(scope="module")
def ca():
    return asyncio.run(pki.Authority.generate("test"))


def request(subject="CN=user,O=b,O=a"):
    names = x509.SubjectAlternativeName([x509.DNSName("agent"), x509.UniformResourceIdentifier("spiffe://x")])
    builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name.from_rfc4514_string(subject))
    builder = builder.add_extension(names, False).add_extension(x509.BasicConstraints(True, None), True)
    return builder.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256())


async def test_a_pair_is_due_after_four_fifths_or_as_soon_as_anything_is_wrong(ca):
    pair = await ca.issue(NAMES, lifetime=100 * 86400, addresses_as_dns=True)
    assert 79 * 86400 < ca.renew_in(pair, ["B.example", "10.0.0.1", "0::1"]) < 80 * 86400
    other = await pki.Authority.generate("test")
    assert other.renew_in(pair, NAMES) == ca.renew_in(pair, NAMES[1:]) == ca.renew_in(pair, NAMES, usage="client") == 0
    for damaged in [pki.Pair(pair.cert, other.key), pki.Pair(pair.cert[:300], pair.key), pki.Pair(pair.cert, b"")]:
        assert ca.renew_in(damaged, NAMES) == 0


async def test_nothing_outlives_the_ca_and_an_expired_one_signs_nothing(ca):
    assert pki.certificates((await ca.issue(NAMES, lifetime=1e9)).cert)[0].not_after == ca.certificate.not_after
    brief = await pki.Authority.generate("brief", lifetime=1)
    await testing.until(lambda: datetime.now(UTC) > brief.certificate.not_after)
    with pytest.raises(wv.Error, match="expired"):
        await brief.issue(NAMES)


@pytest.mark.parametrize("name", ["", "two words", "bücher.example"])
async def test_a_bad_name_is_refused(ca, name):
    with pytest.raises(wv.Error, match="neither a DNS name"):
        await ca.issue([name])


def test_signing_copies_the_subject_and_names_and_grants_no_more(ca):
    asked = pki.SigningRequest(request().public_bytes(serialization.Encoding.PEM))
    assert (asked.common_name, asked.organizations) == ("user", ("a", "b"))
    assert (asked.dns_names, asked.addresses, asked.other_names) == (("agent",), (), 1)
    (signed,) = x509.load_pem_x509_certificates(ca.sign(asked))
    signed.verify_directly_issued_by(x509.load_pem_x509_certificate(ca.cert))
    extension = signed.extensions.get_extension_for_class
    assert signed.subject == request().subject and not extension(x509.BasicConstraints).value.ca
    assert list(extension(x509.ExtendedKeyUsage).value) == [ExtendedKeyUsageOID.CLIENT_AUTH]


def test_a_damaged_altered_or_ambiguous_request_is_refused():
    altered = request().public_bytes(serialization.Encoding.DER).replace(b"user", b"root")
    for pem, said in [
        (b"junk", "not a PEM"),
        (x509.load_der_x509_csr(altered).public_bytes(serialization.Encoding.PEM), "signature"),
        (request("CN=a,CN=b").public_bytes(serialization.Encoding.PEM), "more than one"),
    ]:
        with pytest.raises(wv.Error, match=said):
            pki.SigningRequest(pem)


@pytest.mark.filterwarnings("error")
async def test_a_ca_with_serial_zero_is_used(ca):
    parsed = x509.load_pem_x509_certificate(ca.cert)
    builder = x509.CertificateBuilder(
        parsed.subject, parsed.subject, parsed.public_key(), 1, datetime(2020, 1, 1), datetime(2099, 1, 1)
    ).add_extension(x509.BasicConstraints(True, None), True)
    signed = builder.sign(serialization.load_pem_private_key(ca.key, None), hashes.SHA256())
    der = signed.public_bytes(serialization.Encoding.DER).replace(b"\x02\x02\x01\x01", b"\x02\x02\x01\x00", 1)
    assert der != base64.b64decode(b"".join(signed.public_bytes(serialization.Encoding.PEM).splitlines()[1:-1]))
    old = pki.Authority(ssl.DER_cert_to_PEM_cert(der).encode(), ca.key)
    pair = await old.issue(NAMES)
    assert pair.cert.endswith(old.cert) and old.renew_in(pair, NAMES) > 0


async def test_racing_replicas_share_one_ca_and_a_damaged_one_is_left_alone(plane):
    namespace = await plane.namespace()
    secrets = plane.api(Secret, namespace)

    def load(name):
        return pki.Authority.load_or_create(secrets, wv.Key(namespace, name), common_name="shared")

    first, second = await asyncio.gather(load("ca"), load("ca"))
    assert first.cert == second.cert == (await secrets.get("ca")).data["ca.crt"]
    bad = await secrets.create(Secret(metadata=wv.Meta(name="bad"), data={"ca.crt": first.cert, "ca.key": b"x"}))
    with pytest.raises(wv.Error, match=f"Secret {namespace}/bad does not hold a usable CA"):
        await load("bad")
    assert await secrets.get("bad") == bad


async def test_an_authority_gives_its_own_certificate_in_one_spelling(ca):
    other = await pki.Authority.generate("other")
    first, *body, last = ca.cert.splitlines()
    respelt = b"\r\n".join([first, b"".join(body), last])
    assert pki.Authority(other.cert + respelt, ca.key).certificate.pem == ca.cert
