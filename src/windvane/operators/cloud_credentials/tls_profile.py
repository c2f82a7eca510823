"""The TLS settings of the metrics port and the webhook: the flags, or else the profile of APIServer `cluster`."""

import logging
import ssl
import weakref
from typing import NamedTuple

import windvane as wv
from windvane.operators.cloud_credentials import tls
from windvane.operators.cloud_credentials.kinds import APIServer
from windvane.operators.cloud_credentials.options import Options

log = logging.getLogger(__name__)


def _ecdhe(*ciphers: str) -> tuple[str, ...]:
    return tuple(f"ECDHE-{signature}-{each}" for each in ciphers for signature in ("ECDSA", "RSA"))


class Profile(NamedTuple):
    version: str | None = None
    ciphers: tuple[str, ...] = ()


_INTERMEDIATE = (*tls.OF_TLS13, *_ecdhe("AES128-GCM-SHA256", "AES256-GCM-SHA384", "CHACHA20-POLY1305"))
_OLD = (
    *_INTERMEDIATE,
    *_ecdhe("AES128-SHA256", "AES128-SHA", "AES256-SHA384", "AES256-SHA"),
    *("AES128-GCM-SHA256", "AES256-GCM-SHA384", "AES128-SHA256", "AES256-SHA256", "AES128-SHA", "AES256-SHA"),
    "DES-CBC3-SHA",
)
_PROFILES = {
    "Modern": Profile("VersionTLS13", tls.OF_TLS13),
    "Intermediate": Profile("VersionTLS12", _INTERMEDIATE),
    "Old": Profile("VersionTLS10", _OLD),
}


def demanded(server: APIServer | None) -> tuple[str, Profile] | None:
    """The adherence, and the profile with OpenSSL's names. None where the profile is not to be applied."""
    if server is None or server.spec.tls_adherence in ("", "LegacyAdheringComponentsOnly"):
        return None
    chosen = server.spec.tls_security_profile
    if chosen.type == "Custom":
        return server.spec.tls_adherence, Profile(chosen.custom.min_version, chosen.custom.ciphers)
    return server.spec.tls_adherence, _PROFILES.get(chosen.type, _PROFILES["Intermediate"])


def in_iana_names(profile: Profile) -> Profile:
    """Without the ciphers that Go does not know. Raises `Error` for a Custom profile that lacks a part."""
    if profile.version not in tls.VERSIONS or not (profile.ciphers or profile.version == "VersionTLS13"):
        raise wv.Error("the Custom TLS profile of APIServer cluster needs a known minTLSVersion, and ciphers")
    known = {each: tls.iana_name(each) for each in profile.ciphers}
    if unknown := [each for each, name in known.items() if name is None]:
        log.warning("skipping the unknown ciphers of the cluster's TLS profile: %s", ", ".join(unknown))
    return Profile(profile.version, tuple(filter(None, known.values())))


class TlsSettings:
    def __init__(self, mgr: wv.Manager, options: Options) -> None:
        self._by_flags = bool(options.tls_min_version or options.tls_cipher_suites)
        # The port opens before the profile can be read, and is at its strictest until then.
        self._profile = Profile(
            options.tls_min_version if self._by_flags else "VersionTLS13", options.tls_cipher_suites
        )
        self._contexts: weakref.WeakSet[ssl.SSLContext] = weakref.WeakSet()
        if self._by_flags:
            return
        servers = mgr.cache(APIServer, "get", name="cluster", optional=True)
        at_start: list[tuple[str, Profile] | None] = []

        @mgr.startup
        async def read_tls_profile() -> None:
            at_start.append(found := demanded(await _read(servers.live)))
            self._profile = in_iana_names(found[1]) if found else Profile()
            for context in self._contexts:
                tls.restrict(*self._profile, context)

        @mgr.singleton(on="all")
        async def tls_profile() -> None:
            if [demanded(await servers.get("cluster"))] != at_start:
                mgr.stop("the TLS profile of APIServer cluster has changed")

    def restrict(self, context: ssl.SSLContext) -> None:
        self._contexts.add(context)
        tls.restrict(*self._profile, context)

    def webhook_flags(self) -> list[str]:
        version, ciphers = self._profile
        if self._by_flags and version == "VersionTLS13":
            ciphers = ()
        flags = {"tls-min-version": version, "tls-cipher-suites": ",".join(ciphers)}
        return [f"--{name}={value}" for name, value in flags.items() if value]


async def _read(servers: wv.Api[APIServer]) -> APIServer | None:
    try:
        return await servers.get("cluster") if await servers.served() else None
    except wv.ApiError as error:
        if error.code != 403:
            raise
        log.warning("going without the cluster's TLS profile: this account may not read APIServer cluster")
        return None
