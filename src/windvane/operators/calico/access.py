"""Where etcd is and how to prove who we are: the ETCD_* variables, checked."""

import ipaddress
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import windvane as wv

_ENDPOINT = re.compile(
    r"(?:(?P<scheme>https?)://)?(?P<address>(?:\[(?P<ipv6>[0-9a-f:.]+)\]|[a-z0-9_][a-z0-9_.-]*):(?P<port>[0-9]{1,5}))/?",
    re.IGNORECASE | re.ASCII,
)
_CIPHERS = {"AES_128_GCM_SHA256": "AES128-GCM-SHA256", "AES_256_GCM_SHA384": "AES256-GCM-SHA384"}
_CIPHERS |= {"AES_128_CBC_SHA": "AES128-SHA", "AES_256_CBC_SHA": "AES256-SHA"}
_SUITES = {f"TLS_RSA_WITH_{iana}": name for iana, name in _CIPHERS.items()} | {
    f"TLS_ECDHE_{key}_WITH_{iana}": f"ECDHE-{key}-{name}"
    for key in ("ECDSA", "RSA")
    for iana, name in (_CIPHERS | {"CHACHA20_POLY1305_SHA256": "CHACHA20-POLY1305"}).items()
}
_SUITES_OF_1_3 = ("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256")  # always on
# gRPC has no setting for the lowest version. With only a suite that needs a pre-shared key, 1.2 cannot be agreed.
_NO_SUITE = "ECDHE-PSK-CHACHA20-POLY1305"


class Endpoint(NamedTuple):
    """One member. With no scheme, it is reached over TLS if any TLS file is set."""

    scheme: str
    address: str

    def __str__(self) -> str:
        return f"{self.scheme}://{self.address}" if self.scheme else self.address


def parse_endpoints(text: str) -> tuple[Endpoint, ...]:
    """Raises `ValueError` unless `text` is a comma list of `[http[s]://]host:port`."""
    endpoints = []
    for item in filter(None, map(str.strip, text.split(","))):
        found = _ENDPOINT.fullmatch(item)
        if found is None or not 0 < int(found["port"]) < 65536:
            raise ValueError("each endpoint must be http://host:port, https://host:port or host:port")
        if found["ipv6"]:
            ipaddress.IPv6Address(found["ipv6"])
        endpoints.append(Endpoint((found["scheme"] or "").lower(), found["address"]))
    if not endpoints:
        raise ValueError("it names no endpoint")
    return tuple(dict.fromkeys(endpoints))


def parse_cipher_suites(text: str) -> tuple[str, ...]:
    names = tuple(filter(None, map(str.strip, text.split(","))))
    for name in names:
        if name not in _SUITES and name not in _SUITES_OF_1_3:
            raise ValueError(f"{name!r} is not the IANA name of a cipher suite that is supported")
    return names


@dataclass(frozen=True)
class Tls:
    """The contents of the TLS files, in PEM."""

    ca: bytes | None
    cert: bytes | None
    key: bytes | None = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Access:
    endpoints: tuple[Endpoint, ...]
    domain: str = ""  # whose SRV records name the endpoints
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""
    username: str = ""
    password: str = field(default="", repr=False)
    cipher_suites: tuple[str, ...] = ()

    @property
    def grpc_cipher_suites(self) -> str:
        """Those for TLS 1.2, as gRPC names them."""
        return ":".join(_SUITES[name] for name in self.cipher_suites if name in _SUITES) or _NO_SUITE

    def check(self) -> None:
        """Raises `Error`, naming the variable, for anything that could never connect."""
        if self.endpoints and self.domain:
            raise wv.Error(f"ETCD_DISCOVERY_SRV is {self.domain!r}, so ETCD_ENDPOINTS must not be set")
        if self.domain and not wv.is_dns_subdomain(self.domain.lower().removesuffix(".")):
            raise wv.Error(f"ETCD_DISCOVERY_SRV is {self.domain!r}, which is not a domain name")
        if not (self.endpoints or self.domain):
            raise wv.Error("ETCD_ENDPOINTS is required: give Calico's etcd, such as https://10.0.0.1:2379")
        for variable, value in {"ETCD_USERNAME": self.username, "ETCD_PASSWORD": self.password}.items():
            try:
                value.encode()
            except UnicodeEncodeError:
                raise wv.Error(f"{variable} is not UTF-8 text") from None
        files = {"ETCD_CA_CERT_FILE": self.ca_file, "ETCD_CERT_FILE": self.cert_file, "ETCD_KEY_FILE": self.key_file}
        for variable, path in files.items():
            if "-----BEGIN" in path:  # it may be a private key, so it is not quoted
                raise wv.Error(f"{variable} must be the path of a file, not PEM text")
        if self.cert_file and not self.key_file:
            raise wv.Error(f"ETCD_CERT_FILE is {self.cert_file!r}, so ETCD_KEY_FILE must be set too")
        if self.key_file and not self.cert_file:
            raise wv.Error(f"ETCD_KEY_FILE is {self.key_file!r}, so ETCD_CERT_FILE must be set too")
        self._read_files()

    def tls_for(self, endpoint: Endpoint) -> Tls | None:
        """What a new connection should use, read afresh; `None` for plain text. Raises `Error` for a bad file."""
        if endpoint.scheme == "http" or not (endpoint.scheme or self.ca_file or self.cert_file):
            return None
        tls = self._read_files()
        return tls if tls.ca else Tls(_system_roots(), tls.cert, tls.key)

    def _read_files(self) -> Tls:
        # gRPC takes any bytes, and later says only that it cannot connect. OpenSSL says which file is wrong.
        ca = _certificates("ETCD_CA_CERT_FILE", self.ca_file) if self.ca_file else None
        if not self.cert_file:
            return Tls(ca, None, None)
        cert, key = _certificates("ETCD_CERT_FILE", self.cert_file), _read("ETCD_KEY_FILE", self.key_file)
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(self.cert_file, self.key_file, password=bytes)
        except OSError:
            raise wv.Error(
                f"ETCD_KEY_FILE: {self.key_file!r} is not the unencrypted PEM key of the certificate in ETCD_CERT_FILE"
            ) from None
        return Tls(ca, cert, key)


def _read(variable: str, path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise wv.Error(f"{variable}: cannot read {path!r}: {error.strerror}") from None


def _certificates(variable: str, path: str) -> bytes:
    pem = _read(variable, path)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cafile=path)
    except OSError:
        raise wv.Error(f"{variable}: {path!r} holds no PEM certificate, or a damaged one") from None
    return pem


def _system_roots() -> bytes | None:
    """The machine's bundle, which knows a company's own CA where the one built into gRPC does not."""
    bundle = ssl.get_default_verify_paths().cafile
    return _read("SSL_CERT_FILE", bundle) if bundle else None
