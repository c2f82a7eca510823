"""Objects that have left a filtered cache while they held our finalizer.

Several installations of an operator may split a kind between them by selector, all with one finalizer. Each must
leave the others' objects alone. So the finalizer is written under a field manager that stands for the selector, and
an object that nobody saw leave is judged by that name in its managedFields.
"""

import copy
import logging
from dataclasses import replace
from hashlib import blake2b
from typing import Any, Generic

from msgspec import Struct

from windvane._base.errors import ApiError, NotFound
from windvane._cache.share import Share
from windvane._cache.store import Store
from windvane._cache.table import Table
from windvane._client.cluster import Stamped
from windvane._client.handle import Handle
from windvane._model import codec
from windvane._model.meta import Key, R

log = logging.getLogger("windvane.controller")

_MARK = "/selector-"


class Departure(Struct, Generic[R], frozen=True):
    last: R | None  # the last state that fitted the model


class Strays(Generic[R]):
    def __init__(self, handle: Handle[R], store: Store[R], finalizers: frozenset[str]) -> None:
        self._handle, self._store, self._finalizers = handle, store, finalizers
        digest = blake2b(codec.encode(handle.scope.query()), digest_size=4).hexdigest()
        self.marking = copy.copy(handle)
        """The handle with which to add the finalizer."""
        self.marking.field_manager = handle.field_manager + _MARK + digest
        self.found: Table[Key, None] = Table(f"strays of {handle.scope}")
        self.found.reset({})
        self._searched: set[Key] = set()
        self._left: dict[Key, Departure[R]] = {}

    def saw_leave(self, key: Key, last: R | None) -> None:
        self._left[key] = Departure(last)

    def departure(self, key: Key) -> Departure[R] | None:
        return self._left.get(key)

    def forget(self, key: Key) -> None:
        self._left.pop(key, None)
        if key in self._searched:
            self._searched.remove(key)
            self.found.remove(key)

    async def read(self, key: Key) -> dict[str, Any] | None:
        """The object that the cache lacks, if it is still there and ours to clean up."""
        if key not in self._left and key not in self._searched:
            return None
        try:
            stored = await self._handle.whole(key)
        except NotFound:
            return None
        meta = stored["metadata"]
        held = not self._finalizers.isdisjoint(meta.get("finalizers") or ())
        ours = held and (key in self._left or self._left_unseen(meta))
        return stored if ours and not await self._selected(key) else None

    async def _selected(self, key: Key) -> bool:
        """The cache may only be behind, so the server is asked whether the selector still matches."""
        scope = replace(self._handle.scope, namespace=key.namespace or None, name=key.name)
        return any([page.items async for page in self._handle.pages(scope, metadata_only=True)])

    async def search(self, share: Share) -> None:
        """Finds those of `share` that left while we were not watching, in one list of metadata with no selector.

        Nobody sees an object leave while its shard is between replicas, so this runs again when a shard is gained.
        """
        if not (held := share.follow()):
            return
        handle, found = self._handle, set[Key]()
        scope = handle.unfiltered().scope
        await self._store.synced.wait()
        try:
            async for raw in handle.items(scope, metadata_only=True):
                if not self._finalizers.isdisjoint((meta := codec.decode(raw, Stamped).metadata).finalizers):
                    key = Key(meta.namespace, meta.name)
                    missing = share.shard_of(key) in held and self._store.entry(key) is None
                    if missing and self._left_unseen(codec.loads(raw)["metadata"]):
                        found.add(key)
        except ApiError as error:
            if error.code not in (403, 404):
                raise
            log.info("cannot look for objects that have left %s: %s", handle.scope, error)
        self._searched = found
        self.found.reset(dict.fromkeys(found))

    def _left_unseen(self, metadata: dict[str, Any]) -> bool:
        entries = {f'v:"{name}"' for name in self._finalizers}
        writers = {
            each.get("manager", "")
            for each in metadata.get("managedFields") or ()
            if not entries.isdisjoint(each.get("fieldsV1", {}).get("f:metadata", {}).get("f:finalizers", ()))
        }
        if self.marking.field_manager in writers:
            return True
        if any(_MARK in each for each in writers):
            return False
        # This operator wrote it under some selector, before there were marks. It may be another installation's.
        return self._handle.field_manager not in writers or "deletionTimestamp" in metadata
