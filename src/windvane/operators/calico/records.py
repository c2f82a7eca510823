"""What goes to etcd and what comes back, faults included."""

from typing import NamedTuple

import windvane as wv


class Entry(NamedTuple):
    """A key as it was read. An absent key has the value `None` and, unless a watch reports it, the revision 0."""

    key: str
    value: bytes | None
    revision: int

    def becomes(self, value: bytes | None) -> "Change":
        return Change(self.key, value, self.revision)


class Change(NamedTuple):
    """Puts `value`, or deletes for `None`, provided that the key's mod revision is still `revision`."""

    key: str
    value: bytes | None
    revision: int


class Swap(NamedTuple):
    """The outcome of a put that depends on a key's version: the key's version and the store's revision afterwards."""

    won: bool
    version: int
    revision: int


class EtcdError(wv.Error):
    """A call to etcd failed."""


class Unavailable(EtcdError):
    """This member did not answer. Another may."""


class TokenRefused(EtcdError):
    """Signing in again may help."""


class Forbidden(EtcdError):
    """The key is outside the user's roles."""


class Compacted(EtcdError):
    """The revision is no longer in etcd's history."""
