"""Which CAs belong in the published bundle. No I/O."""

import contextlib
from collections.abc import Iterable, Sequence
from datetime import datetime

from windvane import Error
from windvane.pki._parsing import Certificate, certificates

# Each pod with a CA of its own leaves one behind when it goes, so the bundle needs a bound.
MAX_AUTHORITIES = 8


def bundle(needed: Iterable[bytes], found: Sequence[bytes], *, peer: str | None, now: datetime) -> bytes:
    """The `needed` CAs, and those of `found` that have the common name `peer` and so may be another replica's.

    Replicas that each need a different CA reach the same bytes and then stop writing: the order is fixed, and a CA
    is pushed out (oldest first) only to make room.
    """
    kept = {each.pem: each for pem in needed for each in certificates(pem)}
    peers = {
        each.pem: each
        for pem in set(found)
        for each in _readable(pem)
        if each.common_name == peer and each.not_after > now and each.pem not in kept
    }
    room = max(MAX_AUTHORITIES - len(kept), 0)
    chosen = [*kept.values(), *sorted(peers.values(), key=_age, reverse=True)[:room]]
    return b"".join(each.pem for each in sorted(chosen, key=_age, reverse=True))


def _age(certificate: Certificate) -> tuple[datetime, bytes]:
    return certificate.not_before, certificate.pem


def _readable(pem: bytes) -> Sequence[Certificate]:
    with contextlib.suppress(Error):
        return certificates(pem)
    return ()
