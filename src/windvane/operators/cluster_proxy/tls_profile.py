"""The hub's ConfigMap `ocm-tls-profile`, which sets the proxy server's TLS version and cipher suites."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256

import windvane as wv
from windvane.kinds.apps_v1 import Deployment
from windvane.kinds.core_v1 import ConfigMap
from windvane.operators.cluster_proxy import names

log = logging.getLogger(__name__)

HASH = f"{names.PROXY_GROUP}/tls-config-hash"

_NAME = "ocm-tls-profile"
_SUITES_FLAG, _VERSION_FLAG = "--cipher-suites", "--tls-min-version"
_VERSIONS = {form % minor: f"VersionTLS1{minor}" for minor in range(4) for form in ("VersionTLS1%d", "TLSv1.%d")}
_AES = ("AES_128_CBC_SHA", "AES_256_CBC_SHA", "AES_128_CBC_SHA256", "AES_128_GCM_SHA256", "AES_256_GCM_SHA384")
# All that Go implements, and so all that the proxy server starts with.
_SUITES = frozenset(
    (
        *("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"),
        *(f"TLS_{key}_WITH_{each}" for key in ("RSA", "ECDHE_RSA", "ECDHE_ECDSA") for each in (*_AES, "RC4_128_SHA")),
        *(f"TLS_{key}_WITH_CHACHA20_POLY1305_SHA256" for key in ("ECDHE_RSA", "ECDHE_ECDSA")),
        *(f"TLS_{key}_WITH_3DES_EDE_CBC_SHA" for key in ("RSA", "ECDHE_RSA")),
    )
)


@dataclass(frozen=True, kw_only=True)
class Profile:
    version: str
    suites: str

    @property
    def arguments(self) -> tuple[str, ...]:
        version = f"{_VERSION_FLAG}={self.version}"
        return (f"{_SUITES_FLAG}={self.suites}", version) if self.suites else (version,)

    @property
    def hash(self) -> str:
        return sha256(f"{self.suites}\0{self.version}".encode()).hexdigest()[:16]


def _parse(data: Mapping[str, str]) -> tuple[Profile, list[str]]:
    """Also returns the suites that it left out. Raises `ValueError` if the profile cannot be used."""
    if (version := data.get("minTLSVersion", "").strip() or "VersionTLS12") not in _VERSIONS:
        raise ValueError(f"minTLSVersion {version[:40]!r} is none of VersionTLS10 to VersionTLS13")
    given = [name for each in data.get("cipherSuites", "").split(",") if (name := each.strip())]
    known = [each for each in given if each in _SUITES]
    if given and not known:
        raise ValueError("cipherSuites has no IANA name of a suite that the proxy server knows")
    return Profile(version=_VERSIONS[version], suites=",".join(known)), [each for each in given if each not in _SUITES]


def _deployed(deployment: Deployment | None) -> Profile | None:
    """The hash tells a profile's flags, which come last, from the same flags among `additionalArgs`."""
    if deployment is None or deployment.spec is None or (pod := deployment.spec.template.spec) is None:
        return None
    flags = dict(each.partition("=")[::2] for container in pod.containers[:1] for each in container.args)
    candidates = (
        Profile(version=flags.get(_VERSION_FLAG, ""), suites=each) for each in (flags.get(_SUITES_FLAG, ""), "")
    )
    return next((each for each in candidates if each.hash == deployment.metadata.annotations.get(HASH)), None)


class Profiles:
    def __init__(self, mgr: wv.Manager, namespace: str) -> None:
        # The chart of 2024 does not allow ConfigMaps to be listed.
        self._config_maps = mgr.cache(ConfigMap, namespace=namespace, name=_NAME, optional=True)
        self._once = wv.LogOnce(log)
        self._last_good: Profile | None = None

    async def current(self, deployment: Deployment | None) -> Profile | None:
        """None without the ConfigMap. While it is unusable, the last good one: a restart finds it deployed."""
        if (source := await self._config_maps.get(_NAME)) is None:
            self._last_good = None
            return None
        try:
            self._last_good, unknown = _parse(source.data)
        except ValueError as error:
            self._once.log(
                logging.ERROR, "ConfigMap %s: %s, so the TLS settings stay as they are", source.key, str(error)
            )
            return self._last_good or _deployed(deployment)
        if unknown:
            self._once.log(
                logging.WARNING, "ConfigMap %s: ignoring the unknown suites %.300r", source.key, ", ".join(unknown)
            )
        return self._last_good
