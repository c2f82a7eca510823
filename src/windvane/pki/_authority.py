"""A certificate authority: making one, keeping it in a Secret, and what it signs."""

import asyncio
import ipaddress
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from secrets import randbits
from typing import Literal, final

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from windvane import Api, Cache, Conflict, Error, Key, Meta
from windvane.kinds.core_v1 import Secret
from windvane.pki._parsing import (
    MALFORMED,
    Certificate,
    PrivateKey,
    SigningRequest,
    alternative_names,
    extension,
    load_bundle,
    load_key,
)

DAY = 86400.0
Usage = Literal["server", "client"]

_PURPOSES = {"server": ExtendedKeyUsageOID.SERVER_AUTH, "client": ExtendedKeyUsageOID.CLIENT_AUTH}


@final
@dataclass(frozen=True)
class Pair:
    """A certificate followed by its CA, and its private key, in PEM: `tls.crt` and `tls.key`."""

    cert: bytes = field(repr=False)
    key: bytes = field(repr=False)


@final
class Authority:
    """A CA's certificate and key, in PEM. Raises `Error` unless they parse and belong together.

    Nothing that it signs outlives it, and once it has expired it signs nothing. New keys are RSA 2048, made off the
    event loop. Certificates are back-dated by an hour, or a tenth of a short life, for clocks that run behind.
    """

    cert: bytes
    key: bytes
    certificate: Certificate
    """The CA's own, whatever else `cert` holds."""

    def __init__(self, cert: bytes, key: bytes) -> None:
        self.cert = cert
        self.key = key
        self._signer = load_key(key)
        own = [each for each in load_bundle(cert) if each[1].public_key() == self._signer.public_key()]
        if not own:
            raise Error("the key does not belong to the certificate")
        self.certificate, self._parsed = max(own, key=lambda each: each[0].not_after)
        constraints = extension(self._parsed.extensions, x509.BasicConstraints)
        if self._parsed.version is x509.Version.v3 and not (constraints and constraints.ca):
            raise Error("the certificate is not a CA's")

    @classmethod
    async def generate(cls, common_name: str, *, lifetime: float = 3650 * DAY) -> "Authority":
        """A new self-signed CA."""
        subject = _subject(common_name, ())

        def make() -> Authority:
            key, key_pem = _new_key()
            builder = _start(subject, key.public_key(), lifetime, authority=True).issuer_name(subject)
            identifier = x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key())
            return cls(_finish(builder.add_extension(identifier, critical=False), key), key_pem)

        return await asyncio.to_thread(make)

    @classmethod
    def from_secret(cls, secret: Secret) -> "Authority":
        """The CA in a Secret's `ca.crt` and `ca.key`. Raises `Error`, naming the Secret."""
        try:
            if missing := [name for name in ("ca.crt", "ca.key") if not secret.data.get(name)]:
                raise Error(f"it has no {' or '.join(missing)}")
            return cls(secret.data["ca.crt"], secret.data["ca.key"])
        except Error as error:
            raise Error(
                f"Secret {secret.key} does not hold a usable CA: {error}; correct it, or delete it to get a new CA"
            ) from None

    @classmethod
    async def load_or_create(
        cls,
        secrets: Api[Secret],
        key: Key,
        *,
        common_name: str,
        lifetime: float = 3650 * DAY,
        labels: Mapping[str, str] | None = None,
    ) -> "Authority":
        """The CA in this Secret, which is created if absent and never changed. Needs `get` and `create`.

        Replicas that race all end with the same CA. Raises `Error` if the Secret holds no usable one.
        """
        if (secret := await secrets.get(key)) is None:
            made = await cls.generate(common_name, lifetime=lifetime)
            metadata = Meta(namespace=key.namespace, name=key.name, labels=labels or {})
            try:
                secret = await secrets.create(
                    Secret(metadata=metadata, type="Opaque", data={"ca.crt": made.cert, "ca.key": made.key})
                )
            except Conflict:
                if (secret := await (secrets.live if isinstance(secrets, Cache) else secrets).get(key)) is None:
                    raise
        return await asyncio.to_thread(cls.from_secret, secret)

    async def issue(
        self,
        names: Iterable[str],
        *,
        usage: Usage = "server",
        lifetime: float = 180 * DAY,
        common_name: str | None = None,
        organizations: Iterable[str] = (),
        addresses_as_dns: bool = False,
    ) -> Pair:
        """A new key and its certificate for these DNS names and IP addresses.

        The common name defaults to the first name in sort order. `addresses_as_dns` repeats each address among the
        DNS names, for programs that look for it there. Raises `Error` for a bad name or an expired CA.
        """
        dns_names, addresses = _sorted_out(names)
        subject = _subject(common_name or min(dns_names + addresses, default="")[:64], organizations)
        alternatives = [
            *map(x509.DNSName, dns_names + addresses if addresses_as_dns else dns_names),
            *(x509.IPAddress(ipaddress.ip_address(address)) for address in addresses),
        ]
        key, key_pem = await asyncio.to_thread(_new_key)
        return Pair(
            self._certify(subject, key.public_key(), alternatives, usage, lifetime) + self.certificate.pem, key_pem
        )

    def sign(self, request: SigningRequest, *, usage: Usage = "client", lifetime: float = 180 * DAY) -> bytes:
        """One PEM certificate with the request's subject, key and alternative names, and nothing else it asks for.

        Whether the request deserves it is the caller's to decide. Raises `Error` if the CA has expired.
        """
        asked = request._parsed
        alternatives = list(extension(asked.extensions, x509.SubjectAlternativeName) or ())
        return self._certify(asked.subject, asked.public_key(), alternatives, usage, lifetime)

    def renew_in(
        self, pair: Pair, names: Iterable[str], *, usage: Usage = "server", before: float | None = None
    ) -> float:
        """Seconds until `pair` should be issued again: `before` its end, by default a fifth of its life.

        0 means now. That is also the answer if it does not parse, another CA signed it, its key does not match, or
        its names or usage differ. A pair that ends with the CA is kept to the end, since a new one would too.
        """
        try:
            dns_names, addresses = _sorted_out(names)
            summary, leaf = load_bundle(pair.cert)[0]
            leaf.verify_directly_issued_by(self._parsed)
            has_dns_names, has_addresses, others = alternative_names(leaf.extensions)
            fits = (
                {*_sorted_out(has_dns_names)[0]} == {*dns_names}
                and {*has_addresses} == {*addresses}
                and not others
                and list(extension(leaf.extensions, x509.ExtendedKeyUsage) or ()) == [_PURPOSES[usage]]
                and leaf.public_key() == load_key(pair.key).public_key()
            )
        except (Error, InvalidSignature, *MALFORMED):
            return 0
        now = datetime.now(UTC)
        if not fits or summary.not_before > now + timedelta(hours=1):
            return 0
        if summary.not_after >= self.certificate.not_after:
            return max((self.certificate.not_after - now).total_seconds(), 0)
        if before is None:
            before = (summary.not_after - summary.not_before).total_seconds() / 5
        return max((summary.not_after - now).total_seconds() - before, 0)

    def _certify(
        self,
        subject: x509.Name,
        key: CertificatePublicKeyTypes,
        alternatives: list[x509.GeneralName],
        usage: Usage,
        lifetime: float,
    ) -> bytes:
        if (end := self.certificate.not_after) <= datetime.now(UTC):
            raise Error(f"the CA {self.certificate.common_name!r} expired on {end:%Y-%m-%d} and signs nothing")
        if usage not in _PURPOSES:
            raise Error(f"usage must be 'server' or 'client', not {usage!r}")
        # Verifiers match the CA's stated identifier, however it was derived.
        own = extension(self._parsed.extensions, x509.SubjectKeyIdentifier)
        own = own or x509.SubjectKeyIdentifier.from_public_key(self._signer.public_key())
        builder = (
            _start(subject, key, lifetime, authority=False, limit=self.certificate.not_after)
            .issuer_name(self._parsed.subject)
            .add_extension(x509.ExtendedKeyUsage([_PURPOSES[usage]]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(own), critical=False)
        )
        if alternatives:
            builder = builder.add_extension(x509.SubjectAlternativeName(alternatives), critical=not len(subject))
        return _finish(builder, self._signer)


def _new_key() -> tuple[rsa.RSAPrivateKey, bytes]:
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    load_key(pem)  # the first load is slow, and this is not the event loop
    return key, pem


def _subject(common_name: str, organizations: Iterable[str]) -> x509.Name:
    if not 1 <= len(common_name.encode()) <= 64:
        raise Error(f"a certificate needs a common name of 1 to 64 bytes, not {common_name!r}")
    groups = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, each) for each in _several(organizations)]
    return x509.Name([*groups, x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _several(values: Iterable[str]) -> Iterable[str]:
    return [values] if isinstance(values, str) else values


def _sorted_out(names: Iterable[str]) -> tuple[list[str], list[str]]:
    """DNS names and IP addresses, each in its one spelling."""
    dns_names, addresses = set(), set()
    for name in _several(names):
        try:
            addresses.add(str(ipaddress.ip_address(ipaddress.ip_address(name).packed)))
        except ValueError:
            if not name or len(name) > 253 or not all("!" <= character <= "~" for character in name):
                raise Error(f"{name!r} is neither a DNS name in ASCII nor an IP address") from None
            dns_names.add(name.lower())
    return sorted(dns_names), sorted(addresses)


def _start(
    subject: x509.Name,
    key: CertificatePublicKeyTypes,
    lifetime: float,
    *,
    authority: bool,
    limit: datetime | None = None,
) -> x509.CertificateBuilder:
    if not 1 <= lifetime <= 1000 * 365 * DAY:
        raise Error(f"a certificate's lifetime must be from a second to a thousand years, not {lifetime} seconds")
    now = datetime.now(UTC)
    end = now + timedelta(seconds=lifetime)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_encipherment=True,
        key_cert_sign=authority,
        content_commitment=False,
        data_encipherment=False,
        key_agreement=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key)
        .serial_number(randbits(127) | 1 << 126)
        .not_valid_before(now - timedelta(seconds=min(max(lifetime / 10, 1), 3600)))
        .not_valid_after(min(end, limit or end))
        .add_extension(x509.BasicConstraints(ca=authority, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _finish(builder: x509.CertificateBuilder, signer: PrivateKey) -> bytes:
    digest = None if isinstance(signer, ed25519.Ed25519PrivateKey) else hashes.SHA256()
    return builder.sign(signer, digest).public_bytes(serialization.Encoding.PEM)
