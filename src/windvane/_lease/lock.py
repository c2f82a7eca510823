"""The objects that hold an election's record, in client-go's formats, and what this replica last saw of each.

Only get, create and update are used, which is all that many roles grant. An update sends back the object as it was
read, so it is a compare-and-swap and keeps whatever else is on it.
"""

import math
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from typing import Any

import msgspec

from windvane._base.errors import ApiError, NotFound
from windvane._client.transport import Transport
from windvane._lease import clock
from windvane._plan.election import Election

Json = dict[str, Any]

_ANNOTATION = "control-plane.alpha.kubernetes.io/leader"


class Lock(ABC):
    api_version: str
    kind: str
    _collection: str
    _transitions: str
    _time_format: str

    def __init__(self, transport: Transport, election: Election) -> None:
        self._transport = transport
        self._election = election
        self.collection = self._collection.format(election.namespace)
        self._object: Json | None = None
        self._record: Json = {}
        self._changed = 0.0

    @abstractmethod
    def _extract(self, obj: Json) -> Json: ...

    @abstractmethod
    def _embed(self, obj: Json, record: Json) -> Json: ...

    @property
    def exists(self) -> bool:
        return self._object is not None

    @property
    def holder(self) -> str:
        return str(self._record.get("holderIdentity") or "")

    @property
    def expires(self) -> float:
        """When the record will have stood unchanged for its own duration. Its timestamps are another clock's."""
        duration = self._record.get("leaseDurationSeconds")
        return self._changed + (duration if isinstance(duration, int) and duration > 0 else self._election.duration)

    async def read(self) -> None:
        try:
            self.saw(await self._request("GET", f"{self.collection}/{self._election.name}"))
        except NotFound:
            # The record is remembered: deleting the object does not stop its holder from acting.
            if self._object is not None:
                self._object, self._changed = None, clock.now()

    async def claim(self, identity: str) -> None:
        """Takes or renews the lock. Raises `Conflict` or `NotFound` if it is not as it was last read."""
        now = datetime.now(UTC).strftime(self._time_format)
        changes: Json = {"leaseDurationSeconds": math.ceil(self._election.duration), "renewTime": now}
        if self.holder != identity:
            before = self._record.get(self._transitions)
            transitions = before + 1 if isinstance(before, int) else 0
            changes |= {"holderIdentity": identity, "acquireTime": now, self._transitions: transitions}
        await self._write(changes)

    async def vacate(self) -> None:
        now = datetime.now(UTC).strftime(self._time_format)
        await self._write({"holderIdentity": "", "leaseDurationSeconds": 1, "acquireTime": now, "renewTime": now})

    async def _write(self, changes: Json) -> None:
        record = self._record | changes
        if self._object is None:
            metadata = {"namespace": self._election.namespace, "name": self._election.name}
            new = {"apiVersion": self.api_version, "kind": self.kind, "metadata": metadata}
            self.saw(await self._request("POST", self.collection, self._embed(new, record)))
        else:
            path = f"{self.collection}/{self._election.name}"
            self.saw(await self._request("PUT", path, self._embed(self._object, record)))

    async def _request(self, method: str, path: str, obj: Json | None = None) -> Json:
        body = None if obj is None else msgspec.json.encode(obj)
        answer = await self._transport.request(method, path, body=body, urgent=True, retry=False)
        try:
            found = msgspec.json.decode(answer, type=Json)
        except (ValueError, RecursionError):
            found = {}
        if found.get("kind") != self.kind:
            raise ApiError(f"the answer to {method} {path} is not a {self.kind}")
        return found

    def saw(self, obj: Json) -> None:
        self._object = obj
        if (record := self._extract(obj)) != self._record:
            self._record, self._changed = record, clock.now()


class LeaseLock(Lock):
    api_version = "coordination.k8s.io/v1"
    kind = "Lease"
    _collection = "/apis/coordination.k8s.io/v1/namespaces/{}/leases"
    _transitions = "leaseTransitions"
    _time_format = "%Y-%m-%dT%H:%M:%S.%fZ"

    def _extract(self, obj: Json) -> Json:
        return obj.get("spec") or {}

    def _embed(self, obj: Json, record: Json) -> Json:
        if labels := self._election.labels:
            obj = obj | {"metadata": obj["metadata"] | {"labels": {**obj["metadata"].get("labels", {}), **labels}}}
        return obj | {"spec": record}


class ConfigMapLock(Lock):
    api_version = "v1"
    kind = "ConfigMap"
    _collection = "/api/v1/namespaces/{}/configmaps"
    _transitions = "leaderTransitions"
    _time_format = "%Y-%m-%dT%H:%M:%SZ"

    def _extract(self, obj: Json) -> Json:
        text = (obj["metadata"].get("annotations") or {}).get(_ANNOTATION) or "{}"
        try:
            return msgspec.json.decode(text, type=Json)
        except (msgspec.DecodeError, RecursionError):
            # Somebody may be behind it, so it counts as held for as long as the object keeps changing.
            return {"holderIdentity": "an unknown holder", "renewTime": obj["metadata"].get("resourceVersion")}

    def _embed(self, obj: Json, record: Json) -> Json:
        annotations = (obj["metadata"].get("annotations") or {}) | {_ANNOTATION: msgspec.json.encode(record).decode()}
        return obj | {"metadata": obj["metadata"] | {"annotations": annotations}}


def locks_for(transport: Transport, election: Election) -> list[Lock]:
    """In the order of writing, which is client-go's. The Lease comes last, so a change to it ends a hand-over."""
    lease = LeaseLock(transport, election)
    return [ConfigMapLock(transport, election), lease] if election.lock == "configmapsleases" else [lease]
