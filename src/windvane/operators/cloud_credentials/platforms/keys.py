"""Which of an identity's keys to keep, although the cloud's list of them may be minutes behind. No I/O.

A Secret that is given a new key is stamped with the time. Until the lag has passed, the stamp outweighs a list that
lacks the key. After that the identity is looked at once more, for any key whose creation we never heard of.
"""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal

import windvane as wv

STAMP = "windvane/key-minted"
LAG = 300.0

State = Literal["active", "off", "expired"]
Annotations = Mapping[str, str]


def stamp(identity: str, key_id: str) -> dict[str, str]:
    return {STAMP: f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {_mark(identity, key_id)}"}


def carried(annotations: Annotations) -> dict[str, str]:
    """The stamp, for a key that may be moving to another Secret."""
    return {STAMP: annotations[STAMP]} if STAMP in annotations else {}


def visible_at(annotations: Annotations) -> datetime | None:
    """When the cloud is sure to list the Secret's key, and all that were made before it."""
    try:
        minted = datetime.strptime(annotations.get(STAMP, "").partition(" ")[0], "%Y-%m-%dT%H:%M:%S%z")
    except ValueError:
        return None
    lag = timedelta(seconds=LAG)
    return minted + lag if minted < datetime.now(UTC) + lag else None  # clocks differ, but not by that much


def is_new(annotations: Annotations) -> bool:
    moment = visible_at(annotations)
    return moment is not None and datetime.now(UTC) < moment


def choose(
    identity: str, held: Sequence[str | None], annotations: Sequence[Annotations], listed: Mapping[str, State]
) -> int | None:
    """The index of the first held key that is good. Raises `Error` for one that an administrator has turned off."""
    for index, key_id in enumerate(held):
        if key_id is None:
            continue
        ours = is_new(annotations[index]) and annotations[index][STAMP].endswith(_mark(identity, key_id))
        state = listed.get(key_id, "active" if ours else None)
        if state == "off":
            cure = "turn it on again, or delete the Secret to get another"
            raise wv.Error(f"the key of {identity} in the Secret has been deactivated: {cure}")
        if state == "active":
            return index
    return None


def roots_own(identity: str) -> wv.Error:
    """To manage that identity would revoke the root's key, which nothing could put back."""
    cure = "give the root another identity, or remove status.providerStatus from the request"
    return wv.Error(f"the root credential signs in as {identity}, which is therefore left alone: {cure}")


def _mark(identity: str, key_id: str) -> str:
    return hashlib.sha256(f"{identity}/{key_id}".encode()).hexdigest()[:16]
