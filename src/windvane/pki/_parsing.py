"""Reading PEM: certificates, signing requests and private keys. No message quotes what it was given."""

import base64
import functools
import ssl
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar, final

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import NameOID

from windvane import Error
from windvane._base.pem import BEGIN, CERTIFICATE

E = TypeVar("E", bound=x509.ExtensionType)
PrivateKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey

# cryptography parses lazily, and has no common base for what it then raises.
MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    UnsupportedAlgorithm,
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
)


@final
@dataclass(frozen=True, kw_only=True)
class Certificate:
    """What one certificate says. `certificates` makes these; nothing here has been verified."""

    pem: bytes = field(repr=False)
    """In lines of 64 with a final newline, however it was written, so that equal certificates compare equal."""
    common_name: str
    organizations: tuple[str, ...]
    names: tuple[str, ...]
    """Its DNS names, then its IP addresses."""
    not_before: datetime
    not_after: datetime


def certificates(pem: bytes) -> tuple[Certificate, ...]:
    """Each certificate of a PEM bundle, in order. Raises `Error` if there is none, or one is damaged."""
    return tuple(summary for summary, _ in load_bundle(pem))


def load_bundle(pem: bytes) -> list[tuple[Certificate, x509.Certificate]]:
    blocks = list(CERTIFICATE.finditer(pem))
    if not blocks:
        raise Error("no PEM certificate was found")
    if len(blocks) != pem.count(BEGIN):
        raise Error("a PEM certificate is cut short or damaged")
    try:
        return [_load(base64.b64decode(block[1])) for block in blocks]
    except MALFORMED:
        raise Error("a PEM certificate is damaged") from None


def _load(der: bytes) -> tuple[Certificate, x509.Certificate]:
    parsed = x509.load_der_x509_certificate(_with_positive_serial(der))
    parsed.public_key()
    dns_names, addresses, _ = alternative_names(parsed.extensions)
    summary = Certificate(
        pem=ssl.DER_cert_to_PEM_cert(der).encode(),
        common_name=_common_name(parsed.subject),
        organizations=_values(parsed.subject, NameOID.ORGANIZATION_NAME),
        names=dns_names + addresses,
        not_before=parsed.not_valid_before_utc,
        not_after=parsed.not_valid_after_utc,
    )
    return summary, parsed


def _with_positive_serial(der: bytes) -> bytes:
    """client-go gave CAs the serial 0 until 2023, and cryptography turns those away.

    Only the parsed copy is changed, and a CA's own signature is never checked here.
    """
    at = 0
    for _ in range(2):  # into Certificate, then into TBSCertificate
        at += 2 + (der[at + 1] & 0x7F if der[at + 1] & 0x80 else 0)
    if der[at] == 0xA0:  # the version
        at += 5
    return der[: at + 2] + b"\x01" + der[at + 3 :] if der[at : at + 3] == b"\x02\x01\x00" else der


@final
class SigningRequest:
    """A PEM certificate signing request. Raises `Error` unless it parses and its signature verifies.

    `Authority.sign` copies the subject and every alternative name, so check them all first: `common_name`,
    `organizations`, `dns_names`, `addresses`, and `other_names`, which counts names of any other type.
    """

    def __init__(self, pem: bytes) -> None:
        try:
            self._parsed = x509.load_pem_x509_csr(pem)
            self._parsed.public_key()
            genuine = self._parsed.is_signature_valid
            self.common_name: str = _common_name(self._parsed.subject)
            self.organizations: tuple[str, ...] = _values(self._parsed.subject, NameOID.ORGANIZATION_NAME)
            self.dns_names, self.addresses, self.other_names = alternative_names(self._parsed.extensions)
        except MALFORMED:
            raise Error("the request is not a PEM certificate signing request") from None
        if not genuine:
            raise Error("the request's signature does not verify")
        # Verifiers disagree about which of several counts, so whoever approves could be shown the wrong one.
        if len(_values(self._parsed.subject, NameOID.COMMON_NAME)) > 1:
            raise Error("the request has more than one common name")


def _values(name: x509.Name, oid: x509.ObjectIdentifier) -> tuple[str, ...]:
    return tuple(str(attribute.value) for attribute in name.get_attributes_for_oid(oid))


def _common_name(name: x509.Name) -> str:
    return ("", *_values(name, NameOID.COMMON_NAME))[-1]


def alternative_names(extensions: x509.Extensions) -> tuple[tuple[str, ...], tuple[str, ...], int]:
    """DNS names, IP addresses, and how many others."""
    names = extension(extensions, x509.SubjectAlternativeName)
    if names is None:
        return (), (), 0
    dns_names = tuple(names.get_values_for_type(x509.DNSName))
    addresses = tuple(map(str, names.get_values_for_type(x509.IPAddress)))
    return dns_names, addresses, len(names) - len(dns_names) - len(addresses)


def extension(extensions: x509.Extensions, kind: type[E]) -> E | None:
    return next((each.value for each in extensions if isinstance(each.value, kind)), None)


@functools.lru_cache(maxsize=32)  # checking an RSA key takes some 50 ms, and reconcilers ask about the same few
def load_key(pem: bytes) -> PrivateKey:
    try:
        key = serialization.load_pem_private_key(pem, password=None)
    except MALFORMED:
        raise Error("the key is not an unencrypted PEM private key") from None
    if not isinstance(key, PrivateKey):
        raise Error("the key is not RSA, ECDSA or Ed25519")
    return key
