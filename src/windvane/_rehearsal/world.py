"""All that a local control plane holds: seen at any moment, put back as it was, and kept as a cluster would keep it."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

from windvane._base.errors import ApiError, Conflict, Error, NotFound
from windvane._local.admin import Json
from windvane._local.readiness import ready_status
from windvane._rehearsal.clients import Client, Store, type_of
from windvane._rehearsal.masking import Mask
from windvane._rehearsal.objects import Ref, Target

Objects = dict[Ref, Json]

_ROOT = "/registry/"
_LEFT_ALONE = tuple(_ROOT + each for each in ("events/", "masterleases/", "leases/kube-system/apiserver-"))
# The server's own accounts. They are put back with the rest, and are no part of a state.
_OWN = ("ranges/", "ipaddresses/", "apiregistration.k8s.io/", "flowschemas/", "prioritylevelconfigurations/")
_UNSEEN = _LEFT_ALONE + tuple(_ROOT + each for each in _OWN)
_WORKLOADS = {("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")}
_WORKLOADS |= {("batch", "Job"), ("", "Pod"), ("", "PersistentVolumeClaim")}
_PROTECTIONS = ("kubernetes.io/pvc-protection", "kubernetes.io/pv-protection")


def is_workload(ref: Ref) -> bool:
    return (ref.group, ref.kind) in _WORKLOADS


class World:
    """etcd says which objects have changed, whatever their kinds, and the API server says what they are now."""

    def __init__(self, client: Client, store: Store, mask: Mask) -> None:
        self.client, self._store, self._mask = client, store, mask
        self.base: Objects = {}
        self._base_values: dict[str, bytes] = {}
        self._base_objects: dict[str, tuple[Ref, Json]] = {}
        self._values: dict[str, bytes] = {}
        self._objects: dict[str, tuple[Ref, Json]] = {}
        self._seen: tuple[int, Objects] = 0, {}
        self._revision = 0
        self._targets: dict[tuple[str, str], tuple[Target, bool]] = {}
        self._made_ready: set[tuple[str, int]] = set()

    async def mark(self) -> None:
        """`reset` comes back to this moment."""
        self.base = await self.objects()
        self._base_values, self._base_objects = dict(self._values), dict(self._objects)

    async def reset(self) -> None:
        await self._read_store()
        keys = (key for key in {**self._base_values, **self._values} if not key.startswith(_LEFT_ALONE))
        wanted = {key: self._base_values.get(key) for key in keys}
        await self._store.write({key: value for key, value in wanted.items() if value != self._values.get(key)})
        await self._read_store()
        self._objects, self._seen = dict(self._base_objects), (self._revision, self.base)
        self._made_ready.clear()

    async def objects(self) -> Objects:
        """An object that has not changed is the same dictionary as last time."""
        if await self._store.revision() == self._seen[0]:
            return self._seen[1]
        changed = [key for key in await self._read_store() if not key.startswith(_UNSEEN)]
        for start in range(0, len(changed), 16):
            await asyncio.gather(*map(self._read_object, changed[start : start + 16]))
        self._seen = self._revision, dict(each for key, each in self._objects.items() if key in self._values)
        return self._seen[1]

    async def target(self, obj: Json, namespace: str = "") -> Target:
        """Where it is served. Raises `Error` if its kind is not."""
        name = obj["apiVersion"], obj["kind"]
        if name not in self._targets:
            if (served := await self.client.resource(*name)) is None:
                raise Error(f"the server has no kind {name[1]} in {name[0]}")
            self._targets[name] = Target(name[0], served["name"]), served["namespaced"]
        target, namespaced = self._targets[name]
        meta = obj["metadata"]
        return target._replace(namespace=(meta.get("namespace") or namespace) if namespaced else "", name=meta["name"])

    async def send(self, method: str, obj: Json, body: object = None, subresource: str = "") -> None:
        """An object that has gone, or has changed under a guarded write, is left for the next look."""
        with suppress(NotFound, Conflict):
            await self.client.request(method, (await self.target(obj))._replace(subresource=subresource).path, body)

    async def delete(self, obj: Json) -> None:
        options = {"propagationPolicy": "Background", "preconditions": {"uid": obj["metadata"]["uid"]}}
        await self.send("DELETE", obj, options)

    async def play_controllers(self, users: set[Ref]) -> bool:
        """Does what the garbage collector and the other built-in controllers would. False if there was nothing.

        The real ones would do it at their own pace, and never say when they had finished.
        """
        objects = await self.objects()
        by_uid = {obj["metadata"]["uid"]: obj for obj in objects.values()}
        at_first = {obj["metadata"]["uid"] for obj in self.base.values()}
        for ref, obj in objects.items():
            meta, own = obj["metadata"], obj is not self.base.get(ref)
            owners = meta.get("ownerReferences", [])
            if "deletionTimestamp" in meta:
                if own:
                    await self._finish_deleting(obj, objects)
            elif owners and (own or any(each["uid"] in at_first for each in owners)):
                solid = [each for each in owners if _holds(by_uid.get(each["uid"]), ref)]
                if not solid:
                    await self.delete(obj)
                    continue
                if solid != owners:
                    await self._edit_meta(obj, ownerReferences=solid)
            mark = meta["uid"], meta.get("generation", 0)
            if own and is_workload(ref) and ref not in users and mark not in self._made_ready:
                self._made_ready.add(mark)
                with suppress(ApiError):  # such as a Job that a step has failed
                    await self.send("PATCH", obj, {"status": ready_status(obj)}, "status")
        return await self.objects() != objects

    async def _finish_deleting(self, obj: Json, objects: Objects) -> None:
        meta = obj["metadata"]
        finalizers, dependants = meta.get("finalizers", []), list(_dependants(meta["uid"], objects))
        done: set[str] = {*_PROTECTIONS, "orphan"}
        if not any(reference.get("blockOwnerDeletion") for _, reference in dependants):
            done.add("foregroundDeletion")
        for dependant, reference in dependants if "orphan" in finalizers else ():
            kept = [each for each in dependant["metadata"]["ownerReferences"] if each != reference]
            await self._edit_meta(dependant, ownerReferences=kept)
        if done.intersection(finalizers):
            await self._edit_meta(obj, finalizers=[each for each in finalizers if each not in done])
        elif meta.get("deletionGracePeriodSeconds"):  # a kubelet would have stopped it by now
            await self.send("DELETE", obj, {"gracePeriodSeconds": 0})
        elif Ref.of(obj) == Ref("Namespace", name=meta["name"]) and obj["spec"].get("finalizers"):
            for each in (inside := [each for ref, each in objects.items() if ref.namespace == meta["name"]]):
                await self.delete(each)
            if not inside:
                await self.send("PUT", obj, {**obj, "spec": {"finalizers": []}}, "finalize")

    async def _edit_meta(self, obj: Json, **fields: object) -> None:
        await self.send("PATCH", obj, {"metadata": {"resourceVersion": obj["metadata"]["resourceVersion"], **fields}})

    async def _read_store(self) -> list[str]:
        """The keys that have new values."""
        self._revision, count, changed = await self._store.values(_ROOT, self._revision)
        self._values |= changed
        if count != len(self._values):
            present = await self._store.revisions(_ROOT)
            self._values = {key: value for key, value in self._values.items() if key in present}
        return [key for key in changed if key in self._values]

    async def _read_object(self, key: str) -> None:
        self._objects.pop(key, None)
        if (found := type_of(self._values[key])) is not None:
            *_, namespace, name = key.split("/")
            with suppress(Error):  # it has gone meanwhile, or its CRD has
                stub = {"apiVersion": found[0], "kind": found[1], "metadata": {"name": name}}
                obj = await self.client.request("GET", (await self.target(stub, namespace)).path)
                self._objects[key] = Ref.of(obj), obj
                self._mask.learn(obj)


def _holds(owner: Json | None, dependant: Ref) -> bool:
    """To the garbage collector, an owner in another namespace does not exist."""
    if owner is None or "foregroundDeletion" in owner["metadata"].get("finalizers", ()):
        return False
    return not dependant.namespace or owner["metadata"].get("namespace", "") in ("", dependant.namespace)


def _dependants(uid: str, objects: Objects) -> Iterator[tuple[Json, Json]]:
    for obj in objects.values():
        yield from ((obj, each) for each in obj["metadata"].get("ownerReferences", ()) if each["uid"] == uid)
