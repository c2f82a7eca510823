"""Go's names for TLS versions and cipher suites, in OpenSSL's terms."""

import re
import ssl
from collections.abc import Sequence

import windvane as wv

# Versions before 1.2 are accepted, as a cluster's TLS profile may name them, and are still not served.
VERSIONS = {
    "VersionTLS10": ssl.TLSVersion.TLSv1_2,
    "VersionTLS11": ssl.TLSVersion.TLSv1_2,
    "VersionTLS12": ssl.TLSVersion.TLSv1_2,
    "VersionTLS13": ssl.TLSVersion.TLSv1_3,
}
OF_TLS13 = ("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256")  # always on
_EXCHANGES = {"RSA": "", "ECDHE_RSA": "ECDHE-RSA-", "ECDHE_ECDSA": "ECDHE-ECDSA-"}
_CIPHERS = {
    "AES_128_GCM_SHA256": "AES128-GCM-SHA256",
    "AES_256_GCM_SHA384": "AES256-GCM-SHA384",
    "AES_128_CBC_SHA": "AES128-SHA",
    "AES_256_CBC_SHA": "AES256-SHA",
    "AES_128_CBC_SHA256": "AES128-SHA256",
    "CHACHA20_POLY1305": "CHACHA20-POLY1305",  # Go's older name
    "CHACHA20_POLY1305_SHA256": "CHACHA20-POLY1305",
    "3DES_EDE_CBC_SHA": "DES-CBC3-SHA",
    "RC4_128_SHA": "RC4-SHA",
}


def openssl_name(suite: str) -> str:
    """Empty for a suite of TLS 1.3. Raises `ValueError` for an unknown one."""
    if suite in OF_TLS13:
        return ""
    parts = re.fullmatch(r"TLS_(\w+)_WITH_(\w+)", suite)
    if not parts or parts[1] not in _EXCHANGES or parts[2] not in _CIPHERS:
        raise ValueError(f"{suite} is not the IANA name of a known cipher suite")
    return _EXCHANGES[parts[1]] + _CIPHERS[parts[2]]


def iana_name(cipher: str) -> str | None:
    """Of one that OpenSSL names so. None unless Go knows it."""
    if cipher in OF_TLS13:
        return cipher
    if cipher in ("CHACHA20-POLY1305", "ECDHE-ECDSA-DES-CBC3-SHA"):  # the only pairs that Go lacks
        return None
    pairs = ((exchange, name) for exchange in _EXCHANGES for name in _CIPHERS)
    return {_EXCHANGES[a] + _CIPHERS[b]: f"TLS_{a}_WITH_{b}" for a, b in pairs}.get(cipher)


def restrict(version: str | None, suites: Sequence[str], context: ssl.SSLContext) -> None:
    context.minimum_version = VERSIONS[version or "VersionTLS12"]
    if names := ":".join(filter(None, map(openssl_name, suites))):
        try:
            context.set_ciphers(names)
        except ssl.SSLError:
            raise wv.Error(
                "this OpenSSL offers none of the ciphers of --tls-cipher-suites or the TLS profile"
            ) from None
    elif suites:
        context.minimum_version = ssl.TLSVersion.TLSv1_3
