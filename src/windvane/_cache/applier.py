"""`apply` on a cache, which sends nothing while the object is as the same apply left it."""

from hashlib import blake2b
from typing import Generic

from windvane._base.errors import Error
from windvane._cache.share import Share
from windvane._cache.spread import AnyInformer
from windvane._cache.store import Name, version_of
from windvane._cache.tracking import Readers
from windvane._client import ownership, sending
from windvane._client.handle import Handle
from windvane._model import codec, notes, selectors
from windvane._model.meta import Key, R

_FIRST_SWEEP = 1024
_REMEMBERED = 7


class Applier(Generic[R]):
    """Remembers, for each object, which applies are known to change nothing at its present version."""

    def __init__(self, handle: Handle[R], informer: AnyInformer[R], readers: Readers, share: Share | None) -> None:
        self._handle = handle
        self._informer = informer
        self._store = informer.store
        self._by_key = readers
        self._share = share
        self._applied: dict[Name, tuple[str, tuple[bytes, ...]]] = {}  # a version, and the applies' digests
        self._sweep_at = _FIRST_SWEEP

    def forget(self, key: Key) -> None:
        self._applied.pop(key, None)

    async def apply(self, obj: R, subresource: str | None, manager: str, dry_run: bool, claim: ownership.Claim) -> R:
        """Skips the request while nothing has touched the object since the very same one.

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
        digest = blake2b(codec.encode((manager, subresource, obj, notes.all_given(obj))), digest_size=12).digest()
        version, digests = self._applied.get(key, ("", ()))
        if isinstance(entry, bytes) and version == version_of(entry) and digest in digests:
            sending.skipped(self._handle, "apply", key, subresource)
            return self._store.decode(entry)
        cached = entry if isinstance(entry, bytes) else entry is not None
        result = await ownership.apply(self._handle, obj, subresource, manager, dry_run, claim, cached)
        if len(self._applied) >= self._sweep_at:
            # No deletion comes for an object that the watch never showed, or that went before the answer came.
            self._applied = {each: memory for each, memory in self._applied.items() if self._store.entry(each)}
            self._sweep_at = _FIRST_SWEEP + 2 * len(self._applied)
        newest = result.metadata.resource_version
        # If this changed nothing, what the others would do is still known. So two appliers of one object both rest.
        self._applied[key[:]] = (newest, (digest, *digests[:_REMEMBERED]) if newest == version else (digest,))
        return result
