"""A sharded cache: which objects are this replica's, and which of those a watch has listed."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec

from windvane._base.errors import Error
from windvane._base.slices import in_slices
from windvane._cache.barrier import Barriers
from windvane._cache.store import Name, Store
from windvane._cache.tracking import Change, Readers
from windvane._client.cluster import Stamped
from windvane._client.watch import UNREADABLE, TypedEvent
from windvane._model.meta import Key


class Share:
    """The shards that this process holds, those that it is draining included. Until `divide`, it holds every key."""

    def __init__(self) -> None:
        self.shard_of: Callable[[Name], int] = lambda _: 0
        self.held = {0}
        self.sieves: set[Sieve] = set()  # of the watches that are running
        self._readers = Readers("shards", lambda shard: f"shard {shard}")
        self._gains = Readers("shards", lambda _: "any that this replica gains")

    def divide(self, shard_of: Callable[[Name], int]) -> None:
        self.shard_of, self.held = shard_of, set()

    def check(self, cache: str, key: Key) -> None:
        """Raises `Error` for another replica's object. The running key is woken when that shard comes or goes."""
        self._readers.track(shard := self.shard_of(key))
        if shard not in self.held:
            raise Error(
                f"{key} is in shard {shard}, which this replica does not hold, so the sharded cache of {cache} "
                "lacks it: read it through `live`, or through a cache that is not sharded"
            )

    def follow(self) -> frozenset[int]:
        """The shards that are held now. The running key is woken when another is gained."""
        self._gains.track(None)
        return frozenset(self.held)

    def gain(self, shards: set[int]) -> None:
        self.held |= shards
        for sieve in self.sieves:
            sieve.relist()
        for shard in shards:
            self._readers.wake(shard, change := Change("shards", shard, False, True, None))
            self._gains.wake(None, change)

    async def lose(self, shard: int) -> None:
        """Call it once the shard's work has ended. The shard must not be gained again before this returns."""
        self.held.remove(shard)
        for sieve in self.sieves:
            sieve.kept.discard(shard)
            sieve.listed.discard(shard)
            sieve.barriers.notify()
        self._readers.wake(shard, Change("shards", shard, True, False, None))
        for store in [sieve.store for sieve in self.sieves]:
            async for key in in_slices(store.names()):
                if self.shard_of(key) == shard:
                    store.remove(key, unwatched=True)


class Stranger(NamedTuple):
    """All that a watch needs to know of another replica's object."""

    key: Key
    version: str
    uid: str


_read_item, _read_event = msgspec.json.Decoder(Stamped).decode, msgspec.json.Decoder(TypedEvent[Stamped]).decode
# How an object of a built-in, namespaced kind begins. Matching that takes a tenth as long as skipping through a pod.
_HEAD = re.compile(
    rb'(?:\{"type":"[A-Z]+","object":)?\{(?:"kind":"\w+","apiVersion":"[\w./-]+",)?"metadata":\{"name":"([\w.:-]+)",'
    rb'(?:"generateName":"[\w.:-]+",)?"namespace":"([\w-]+)","uid":"([\w-]+)","resourceVersion":"(\d+)"'
)


class Sieve:
    """One watch's view of a `Share`. Always `listed <= kept <= share.held`, and only a new list adds to `kept`."""

    def __init__(self, share: Share, store: Store[Any], barriers: Barriers, relist: Callable[[], object]) -> None:
        self.share, self.store, self.barriers, self.relist = share, store, barriers, relist
        self.kept: set[int] = set()  # the shards that the latest list, and the watch after it, let through
        self.listed: set[int] = set()  # those of which the store has every object

    @contextmanager
    def following(self) -> Iterator[None]:
        self.share.sieves.add(self)
        try:
            yield
        finally:
            self.share.sieves.remove(self)

    def listing(self) -> bool:
        """A list begins. Returns whether any object is wanted from it."""
        self.kept = set(self.share.held)
        return bool(self.kept)

    def keeps(self, key: Name) -> bool:
        return self.share.shard_of(key) in self.kept

    def awaits(self, key: Key | None) -> bool:
        """Whether the key's shard, or with no key any shard, has been gained and is not listed yet."""
        gained = self.share.held - self.listed
        return bool(gained) and (key is None or self.share.shard_of(key) in gained)

    def stranger(self, data: bytes | msgspec.Raw) -> Stranger | None:
        """For an event or a list's item that can be dropped without decoding it. `keeps` must still judge the rest."""
        if (head := _HEAD.match(data)) is not None:
            name, namespace, uid, version = map(bytes.decode, head.groups())
        else:
            try:
                meta = (_read_event(data).object if isinstance(data, bytes) else _read_item(data)).metadata
            except UNREADABLE:
                return None
            name, namespace, uid, version = meta.name, meta.namespace, meta.uid, meta.resource_version
        return (
            None
            if not (name and version) or self.keeps((namespace, name))
            else Stranger(Key(namespace, name), version, uid)
        )
