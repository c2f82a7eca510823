"""`apply` on a cache, which sends nothing while the object is as the same apply left it."""

from hashlib import blake2b
from typing import Generic

import msgspec

from windvane._base import threads
from windvane._base.errors import Error
from windvane._cache import managed
from windvane._cache.share import Share
from windvane._cache.spread import AnyInformer
from windvane._cache.store import Name, version_of
from windvane._cache.tracking import Readers
from windvane._client import ownership, sending
from windvane._client.handle import Handle
from windvane._model import codec, grafting, notes, selectors
from windvane._model.meta import Key, Meta, R

_FIRST_SWEEP = 1024
_REMEMBERED = 7


class Applier(Generic[R]):
    """Remembers, for each object, which applies are known to change nothing at its present version.

    It learns that from the applies that it sends, and from the managedFields in a list, which spare a restart.
    """

    def __init__(self, handle: Handle[R], informer: AnyInformer[R], readers: Readers, share: Share | None) -> None:
        self._handle = handle
        self._informer = informer
        self._store = informer.store
        self._by_key = readers
        self._share = share
        self._applied: dict[Name, tuple[str, tuple[bytes, ...]]] = {}  # a version, and the applies' digests
        self._listed: dict[Name, tuple[str, tuple[managed.Standing, ...]]] = {}
        self._confirmed: set[managed.Premise] = set()  # by an apply that rested on them, and changed nothing
        self._sweep_at = _FIRST_SWEEP
        if handle.allowed("apply") or handle.allowed("apply", "status"):
            self._reader = managed.Reader(handle.scope.kind, handle.cluster.field_manager)
            self._store.on_listed = self._note
            handle.cluster.memories(handle.scope.kind).add(self)

    def forget(self, key: Key) -> None:
        self._applied.pop(key, None)
        self._listed.pop(key, None)

    def _note(self, meta: Meta, raw: msgspec.Raw) -> None:
        name, version = (meta.namespace, meta.name), meta.resource_version
        known = self._applied.get(name) or self._listed.get(name)
        if (known is None or known[0] != version) and (standing := self._reader.standing(raw)):
            self._listed[name] = (version, standing)

    def _standing(self, obj: R, subresource: str | None, manager: str, version: str) -> managed.Standing | None:
        """What the list said of this very apply, if the object is still as it was then. Each is given out once."""
        listed, entries = self._listed.pop(obj.key)
        if listed != version:
            return None
        digest = managed.digest_of(grafting.describe(obj), manager, subresource)
        if others := tuple(each for each in entries if each.digest != digest):
            self._listed[obj.key[:]] = (version, others)
        return next((each for each in entries if each.digest == digest), None)

    async def apply(self, obj: R, subresource: str | None, manager: str, dry_run: bool, claim: ownership.Claim) -> R:
        """Skips the request while the object is as the very same one left it.

        That the object already has every desired field would prove nothing: a field may have been dropped.
        """
        if dry_run:
            return await ownership.apply(self._handle, obj, subresource, manager, dry_run, claim)
        key = obj.key
        if subresource is None and not selectors.matches(self._handle.scope.labels, obj.metadata.labels):
            raise Error(f"{key} lacks the labels of the cache of {self._handle.scope}, so drift in it would go unseen")
        if not self._informer.readable(key):
            await self._informer.wait(key)
        if self._share is not None:
            self._share.check(self._store.name, key)
        self._by_key.track(key[:])
        entry = self._store.entry(key)
        said = codec.encode((manager, subresource, obj, notes.all_given(obj)))
        digest, standing = blake2b(said, digest_size=12).digest(), None
        if isinstance(entry, bytes):
            version = version_of(entry)
            known = digest in self._digests(key, version)
            if not known and key in self._listed and not threads.is_large(said):
                standing = self._standing(obj, subresource, manager, version)
                if known := standing is not None and standing.premises <= self._confirmed:
                    self._remember(key, version, digest)
            if known:
                sending.skipped(self._handle, "apply", key, subresource)
                return self._store.decode(entry)
        cached = entry if isinstance(entry, bytes) else entry is not None
        result = await ownership.apply(self._handle, obj, subresource, manager, dry_run, claim, cached)
        if standing is not None and result.metadata.resource_version == version:
            self._confirmed |= standing.premises
        self._remember(key, result.metadata.resource_version, digest)
        return result

    def _digests(self, key: Key, version: str) -> tuple[bytes, ...]:
        known, digests = self._applied.get(key, ("", ()))
        return digests if known == version else ()

    def _remember(self, key: Key, version: str, digest: bytes) -> None:
        if len(self._applied) >= self._sweep_at:
            # No deletion comes for an object that the watch never showed, or that went before the answer came.
            self._applied = {each: memory for each, memory in self._applied.items() if self._store.entry(each)}
            self._listed = {each: memory for each, memory in self._listed.items() if self._store.entry(each)}
            self._sweep_at = _FIRST_SWEEP + 2 * len(self._applied)
        # If this changed nothing, what the others would do is still known. So two appliers of one object both rest.
        self._applied[key[:]] = (version, (digest, *self._digests(key, version)[:_REMEMBERED]))
