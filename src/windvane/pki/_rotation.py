"""One replica's self-signed serving certificate, replaced so that no request fails.

The order is always: publish the new CA beside the old, give every API server time to see it, write the new pair,
and only much later withdraw the old CA.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography.exceptions import InvalidSignature

from windvane import Api, Error, Key, replace
from windvane._base.files import read_file, replace_file
from windvane.kinds.core_v1 import Secret
from windvane.pki import _trust
from windvane.pki._authority import Authority, Pair
from windvane.pki._injection import Injector
from windvane.pki._parsing import MALFORMED, Certificate, load_bundle, load_key

log = logging.getLogger("windvane.pki")

_LINGER = 5  # overlaps for which a CA stays published after this replica has stopped serving from it
_SHARED_CA_LIFE = 10  # certificate lifetimes


@dataclass(frozen=True)
class _Identity:
    pair: Pair
    leaf: Certificate
    ca: Certificate

    @classmethod
    def of(cls, pair: Pair) -> "_Identity | None":
        """None unless it is a leaf, the CA that signed it, and its key."""
        try:
            (leaf, parsed), (ca, issuer) = load_bundle(pair.cert)
            parsed.verify_directly_issued_by(issuer)
            return cls(pair, leaf, ca) if parsed.public_key() == load_key(pair.key).public_key() else None
        except (Error, InvalidSignature, *MALFORMED):
            return None


@dataclass(frozen=True, kw_only=True)
class Policy:
    names: tuple[str, ...]
    ca_name: str
    lifetime: float
    renew_before: float
    overlap: float


class Rotation:
    """With `shared`, the CA comes from that Secret. Otherwise each pair has its own, whose key is thrown away."""

    def __init__(self, policy: Policy, injector: Injector, shared: tuple[Api[Secret], Key] | None) -> None:
        self._policy = policy
        self._injector = injector
        self._shared = shared
        self._current: _Identity | None = None
        self._next: _Identity | None = None
        self._published: float | None = None  # since when the next pair's CA has been everywhere
        self._switched = 0.0
        self._retired: list[bytes] = []

    def problem(self) -> str | None:
        if self._current is not None and self._current.leaf.not_after <= datetime.now(UTC):
            return "the serving certificate has expired and could not be renewed: see the log"
        return None

    async def start(self, directory: Path) -> None:
        """Nothing is served yet, so there is nothing to wait for."""
        self._current, self._next, self._retired = None, None, []
        stored = await asyncio.to_thread(_read, directory)
        authority = await self._authority()
        identity = stored if stored is not None and self._will_do(stored, authority) else await self._issue(authority)
        await self._switch(directory, identity)
        await self._injector.publish(self._bundle)

    async def step(self, directory: Path) -> None:
        assert self._current is not None
        stored = await asyncio.to_thread(_read, directory)
        if stored is None:
            await asyncio.to_thread(_write, directory, self._current.pair)
        elif stored != self._current:  # processes may share a directory, and the server follows what is in it
            await self._switch(directory, stored)
        try:
            await self._prepare()
        finally:  # a damaged Secret must not keep new configurations from getting the CA in use
            await self._publish()
        if self._next is not None and self._published is not None:
            waited = time.monotonic() - self._published >= self._policy.overlap
            if waited or self._next.ca == self._current.ca or self.problem():
                await self._switch(directory, self._next)

    async def _prepare(self) -> None:
        assert self._current is not None
        authority = await self._authority()
        if self._will_do(self._current, authority):
            self._next = None
        elif self._next is None or not self._will_do(self._next, authority):
            self._next, self._published = await self._issue(authority), None

    async def _publish(self) -> None:
        since, self._published = self._published, None  # a failure starts the wait again
        await self._injector.publish(self._bundle)
        self._published = since or time.monotonic()

    async def _switch(self, directory: Path, identity: _Identity) -> None:
        await asyncio.to_thread(_write, directory, identity.pair)
        if self._current is None or self._current.ca != identity.ca:
            self._retired = [*self._retired[-2:], self._current.ca.pem] if self._current else []
            self._switched = time.monotonic()
        self._current, self._next = identity, None
        log.info("the serving certificate in %s is valid until %s", directory, identity.leaf.not_after.isoformat())

    def _bundle(self, found: Sequence[bytes]) -> bytes:
        lingering = time.monotonic() - self._switched < _LINGER * self._policy.overlap
        if not lingering:
            self._retired = []
        needed = [*self._retired, *(each.ca.pem for each in (self._current, self._next) if each is not None)]
        # Replicas that share a CA differ only while it changes. After that the old one must stop being trusted.
        peers = self._shared is None or lingering or self._next is not None
        return _trust.bundle(needed, found, peer=self._policy.ca_name if peers else None, now=datetime.now(UTC))

    def _will_do(self, identity: _Identity, authority: Authority | None) -> bool:
        policy, now = self._policy, datetime.now(UTC)
        if authority is not None:
            return authority.renew_in(identity.pair, policy.names, before=policy.renew_before) > 0
        end = min(identity.leaf.not_after, identity.ca.not_after) - timedelta(seconds=policy.renew_before)
        return set(policy.names) <= set(identity.leaf.names) and identity.leaf.not_before <= now < end

    async def _issue(self, authority: Authority | None) -> _Identity:
        policy = self._policy
        authority = authority or await Authority.generate(policy.ca_name, lifetime=policy.lifetime)
        identity = _Identity.of(await authority.issue(policy.names, lifetime=policy.lifetime))
        assert identity is not None
        return identity

    async def _authority(self) -> Authority | None:
        if self._shared is None:
            return None
        (secrets, key), policy = self._shared, self._policy
        name, lifetime = policy.ca_name, policy.lifetime * _SHARED_CA_LIFE
        authority = await Authority.load_or_create(secrets, key, common_name=name, lifetime=lifetime)
        ending = authority.certificate.not_after < datetime.now(UTC) + timedelta(seconds=policy.renew_before)
        # A CA under another name is someone else's to replace.
        if ending and authority.certificate.common_name == name:
            successor = await Authority.generate(name, lifetime=lifetime)
            secret = await secrets.get(key)
            if secret is not None and secret.data.get("ca.crt") == authority.cert:
                data = {**secret.data, "ca.crt": successor.cert, "ca.key": successor.key}
                secret = await secrets.patch(secret, replace(secret, data=data))
            if secret is not None:
                return await asyncio.to_thread(Authority.from_secret, secret)
        return authority


def _read(directory: Path) -> _Identity | None:
    try:
        cert, key = (read_file(directory / name, "the serving certificate") for name in ("tls.crt", "tls.key"))
        return _Identity.of(Pair(cert, key))
    except Error:
        return None


def _write(directory: Path, pair: Pair) -> None:
    """Each file appears whole. Between the two the server sees a mismatch, and keeps the pair it has."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for name, content, mode in (("tls.key", pair.key, 0o600), ("tls.crt", pair.cert, 0o644)):
            with contextlib.suppress(Error):
                if read_file(directory / name, "the serving certificate") == content:
                    continue
            replace_file(directory / name, content, mode)
    except OSError as error:
        raise Error(
            f"cannot write the serving certificate to {directory}: {error.strerror}; give --cert-dir a writable place"
        ) from None
