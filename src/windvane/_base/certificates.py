"""A throwaway certificate authority for servers on loopback and their clients. It needs cryptography."""

import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID


def new_key() -> bytes:
    return _pem(ec.generate_private_key(ec.SECP256R1()))


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )


class Authority:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "windvane-throwaway-ca")])
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        self.key = _pem(self._key)
        self.cert = self._sign(self._name, self._key, x509.BasicConstraints(ca=True, path_length=None), usage)

    def client(self, user: str, groups: Sequence[str]) -> tuple[bytes, bytes]:
        """A certificate and key that the API server reads as this user."""
        key = ec.generate_private_key(ec.SECP256R1())
        parts = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
        return self._sign(x509.Name([*parts, x509.NameAttribute(NameOID.COMMON_NAME, user)]), key), _pem(key)

    def serve(self, folder: Path) -> None:
        """Writes tls.crt and tls.key for loopback, and ca.crt."""
        key = ec.generate_private_key(ec.SECP256R1())
        addresses = [x509.IPAddress(ipaddress.ip_address(each)) for each in ("127.0.0.1", "::1")]
        name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "localhost")])
        cert = self._sign(name, key, x509.SubjectAlternativeName([x509.DNSName("localhost"), *addresses]))
        (folder / "tls.key").write_bytes(_pem(key))
        (folder / "tls.crt").write_bytes(cert)
        (folder / "ca.crt").write_bytes(self.cert)

    def _sign(self, name: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType) -> bytes:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            self._name, name, key.public_key(), x509.random_serial_number(), now - timedelta(1), now + timedelta(3650)
        )
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
