"""A typed handle on one kind, whose every call goes to the server."""

import asyncio
import builtins
from collections.abc import Mapping
from typing import Any, Generic

import msgspec

from windvane._base.errors import ApiError, Conflict, Error, NotFound, Undecodable, Unreachable
from windvane._base.run import current_fence, current_run
from windvane._client import watch
from windvane._client.cluster import Cluster, Write
from windvane._client.scope import Scope, addressable
from windvane._model import codec, diff, edits, nesting, selectors
from windvane._model.base import M, Model
from windvane._model.meta import Key, Meta, R, Resource

_MERGE = "application/merge-patch+json"
_APPLY = "application/apply-patch+yaml"
_ATTEMPTS = 5


class _Details(Model):
    uid: str = ""


class _Served(Model):
    name: str = ""


class _Answer(Resource):
    """Whatever a write returns: the object, a subresource's own kind, or a Status."""

    kind: str


class _Status(Model):
    details: _Details = _Details()


class _Discovery(Model):
    group_version: str
    resources: tuple[_Served, ...] = ()


class Api(Generic[R]):
    """Reads and writes one kind, live. `Manager.api` makes one.

    A verb that was not declared raises `Error` before anything is sent. A refusal by the server raises `ApiError`.
    There is no way to write a whole object back: a model may lack fields, and they would be lost.
    """

    def __init__(
        self,
        cluster: Cluster,
        model: type[R],
        scope: Scope,
        verbs: frozenset[str] | None,
        *,
        metadata_only: bool = False,
        page_size: int = 500,
    ) -> None:
        self._cluster = cluster
        self._model = model
        self._scope = scope
        self._verbs = verbs
        self._metadata_only = metadata_only
        self._page_size = page_size
        self._followers = cluster.followers(scope.kind)
        self._resource = str(scope.kind)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._scope}>"

    async def get(self, key: Key | str) -> R | None:
        """The object, or None. A bare name is in the handle's namespace. The handle's selectors do not apply."""
        self._need("get")
        key = self._scope.key(key)
        if not addressable(key.name) or (self._scope.kind.namespaced and not addressable(key.namespace)):
            return None
        try:
            raw = await self._cluster.transport.request(
                "GET", self._scope.path(*key), accept=watch.accept(self._metadata_only)
            )
        except NotFound:
            return None
        if not (found := self._decode(raw)).metadata.name:
            raise self._garbled()
        return found

    async def list(
        self,
        *,
        namespace: str | None = None,
        labels: selectors.Labels | None = None,
        fields: selectors.Fields | None = None,
        skip_invalid: bool = False,
    ) -> builtins.list[R]:
        """The handle's objects that match. One that does not fit the model raises, unless `skip_invalid` is set."""
        self._need("list")
        scope = self._scope.narrowed(namespace, selectors.parse_labels(labels), selectors.parse_fields(fields))
        attempts = 0
        while True:
            try:
                return await self._list(scope, skip_invalid)
            except ApiError as error:
                attempts += 1
                if error.code != 410 or attempts == _ATTEMPTS:
                    raise

    async def _list(self, scope: Scope, skip_invalid: bool) -> builtins.list[R]:
        found = []
        transport = self._cluster.transport
        async for page in watch.pages(transport, scope, size=self._page_size, metadata_only=self._metadata_only):
            for item in page.items or ():
                try:
                    found.append(self._decode(item))
                except Undecodable:
                    if not skip_invalid:
                        raise
        return found

    async def served(self) -> bool:
        """Whether the server has this kind, in this version. It needs no verb."""
        try:
            raw = await self._cluster.transport.request("GET", self._scope.base)
        except NotFound:
            return False
        return any(each.name == self._scope.kind.plural for each in self._answer(raw, _Discovery).resources)

    async def create(self, obj: R, *, owner: Resource | None = None, dry_run: bool = False) -> R:
        """Creates the object, controlled by `owner` if one is given. Raises `Conflict` if the name is taken."""
        self._need("create")
        obj = self._desired(obj, owner)
        path = self._scope.path(obj.metadata.namespace)
        try:
            return self._decode(await self._send("create", "POST", path, edits.body(obj), dry_run=dry_run))
        except (ApiError, asyncio.CancelledError) as error:
            if not dry_run and _may_have_landed(error):
                # A second attempt that trusted the cache would make a second object.
                for follower in self._followers:
                    follower.doubt()
            raise

    async def apply(
        self,
        obj: R,
        *,
        owner: Resource | None = None,
        subresource: str | None = None,
        field_manager: str | None = None,
        dry_run: bool = False,
    ) -> R:
        """Server-side apply, forced: the object gets these fields, and loses those that an earlier apply had set.

        The field manager is `OPERATOR/CONTROLLER` unless one is given. Fields that others set are left alone.
        """
        self._need("apply", subresource)
        return await self._apply(self._desired(obj, owner), subresource, field_manager or self._applier(), dry_run)

    async def _apply(self, obj: R, subresource: str | None, manager: str, dry_run: bool) -> R:
        path = self._scope.path(*obj.key, subresource)
        query = {"fieldManager": manager, "force": "true"}
        _note_blind_write()
        return self._decode(
            await self._send("apply", "PATCH", path, edits.body(obj), _APPLY, subresource, dry_run, query)
        )

    async def patch(
        self, old: R, new: R | Mapping[str, Any], *, subresource: str | None = None, dry_run: bool = False
    ) -> R:
        """Makes the change from `old` to `new` and no other. If there is none, sends nothing and returns `old`.

        Raises `Conflict` if the object has changed since `old` was read. With a mapping for `new`, that JSON merge
        patch is made whatever else has changed, though never to another object of the same name.
        """
        by_update = not self._allowed("patch", subresource) and self._allowed("update", subresource)
        if not by_update:
            self._need("patch", subresource)
        key, meta = self._scope.key(old.key), old.metadata
        if isinstance(new, Mapping):
            return await self._patch_anyway(key, meta.uid, codec.to_json(new), by_update, subresource, dry_run)
        if type(new) is not type(old):
            raise Error(f"patch {self._resource} {key}: cannot compare {type(old).__name__} with {type(new).__name__}")
        before, after = edits.views(old, new)
        patch = diff.merge_patch(before, after)
        if patch and (by_update or diff.replaces_records(before, patch)):
            whole = await self._whole(key)
            if meta.resource_version not in ("", whole["metadata"]["resourceVersion"]):
                raise Conflict(f"patch {self._resource} {key}: it has changed since it was read", code=409)
            edited = diff.graft(whole, before, after)
            patch = diff.merge_patch(whole, edited)
            if patch and by_update:
                return await self._put(key, edited, subresource, dry_run)
        if not patch:
            self._skipped("patch", key, subresource)
            return old
        if meta.resource_version:
            patch.setdefault("metadata", {})["resourceVersion"] = meta.resource_version
        return await self._merge(key, patch, subresource, dry_run)

    async def _patch_anyway(
        self, key: Key, uid: str, patch: dict[str, Any], by_update: bool, subresource: str | None, dry_run: bool
    ) -> R:
        _note_blind_write()
        if uid:
            patch["metadata"] = {"uid": uid, **patch.get("metadata", {})}
        if not by_update:
            return await self._merge(key, patch, subresource, dry_run)
        attempts = 0
        while True:
            try:
                return await self._put(key, diff.merged(await self._whole(key), patch), subresource, dry_run)
            except Conflict:
                attempts += 1
                if attempts == _ATTEMPTS:
                    raise

    async def _merge(self, key: Key, patch: object, subresource: str | None, dry_run: bool) -> R:
        path = self._scope.path(*key, subresource)
        return self._decode(await self._send("patch", "PATCH", path, codec.encode(patch), _MERGE, subresource, dry_run))

    async def _put(self, key: Key, whole: object, subresource: str | None, dry_run: bool) -> R:
        path, body = self._scope.path(*key, subresource), codec.encode(whole)
        return self._decode(await self._send("update", "PUT", path, body, subresource=subresource, dry_run=dry_run))

    async def _whole(self, key: Key) -> dict[str, Any]:
        """The object with all its fields, known or not."""
        kind, transport = self._scope.kind, self._cluster.transport
        if self._allowed("get"):
            found = [await transport.request("GET", self._scope.path(*key))]
            self._answer(found[0], _Answer)
        else:
            scope = Scope(kind, key.namespace or None, key.name)
            listed = watch.pages(transport, scope, size=self._page_size, metadata_only=False)
            found = [bytes(item) async for page in listed for item in page.items or ()]
        if not found:
            raise NotFound(f"{self._resource} {key} does not exist", code=404, reason="NotFound")
        return {"apiVersion": kind.api_version, "kind": kind.name, **self._document(found[0], key)}

    async def set_status(self, obj: R, status: Model | Mapping[str, Any]) -> R:
        """`patch` for the status subresource: `status` becomes the object's, and nothing is sent if it is already."""
        return await self.patch(obj, edits.with_status(obj, status), subresource="status")

    async def delete(self, target: R | Key | str, *, grace: float | None = None, dry_run: bool = False) -> bool:
        """Deletes the object, and its dependants in the background. Returns False if it was already gone.

        Given an object, it spares any other that has since taken the name. `grace` is a pod's grace period.
        """
        self._need("delete")
        options: dict[str, object] = {"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": "Background"}
        uid = target.metadata.uid if isinstance(target, Resource) else ""
        key = self._scope.key(target.key if isinstance(target, Resource) else target)
        if uid:
            options["preconditions"] = {"uid": uid}
        if grace is not None:
            options["gracePeriodSeconds"] = int(grace)
        if dry_run:
            options["dryRun"] = ["All"]  # with a body, the server does not read the query
        path = self._scope.path(*key)
        try:
            await self._send("delete", "DELETE", path, codec.encode(options), dry_run=dry_run, query={}, key=key)
        except (NotFound, Conflict) as error:
            if isinstance(error, Conflict) and not (uid and "UID in" in str(error)):
                raise
            if uid:
                for follower in self._followers:
                    follower.expect_removal(key, uid)
            return False
        return True

    async def post(self, key: Key | str, subresource: str, body: Model | Mapping[str, Any]) -> dict[str, Any]:
        """Creates a subresource that is a request of its own, such as `token` or `eviction`, and returns the answer."""
        self._need("create", subresource)
        path = self._scope.path(*self._scope.key(key), subresource)
        raw = await self._cluster.transport.request(
            "POST", path, body=codec.encode(codec.to_json(body)), fence=current_fence.get()
        )
        self._answer(raw, _Answer)
        if subresource in ("eviction", "binding"):  # they change the object, and the answer does not say how
            for follower in self._followers:
                follower.doubt()
        return self._document(raw, key)

    async def _send(
        self,
        verb: str,
        method: str,
        path: str,
        body: bytes,
        content_type: str = "application/json",
        subresource: str | None = None,
        dry_run: bool = False,
        query: Mapping[str, str] | None = None,
        key: Key | None = None,
    ) -> bytes:
        """Makes one write, then tells the caches and the running reconcile of it."""
        if query is None:
            query = {"fieldManager": self._cluster.field_manager}
        if dry_run:
            query = {**query, "dryRun": "All"}
        raw = await self._cluster.transport.request(
            method, path, query=query, body=body, content_type=content_type, fence=current_fence.get()
        )
        answer = self._answer(raw, _Answer)
        if dry_run:
            return raw
        meta, key = answer.metadata, key or answer.key
        removed: str | None
        if verb == "delete" and answer.kind == "Status":
            removed = self._answer(raw, _Status).details.uid
        else:
            removed = meta.uid if self._is_removed(meta, verb) else None
        for follower in self._followers:
            if removed is not None:
                follower.expect_removal(key, removed)
            elif meta.resource_version:
                follower.expect_version(meta, raw if answer.kind == self._scope.kind.name else None)
        resource = self._resource if subresource is None else f"{self._resource}/{subresource}"
        if (run := current_run.get()) is not None:
            run.wrote(verb, f"{resource} {key}", (meta.resource_version, removed or ""))
        for observer in self._cluster.writes_observers:
            observer(Write(verb, resource, key))
        return raw

    def _is_removed(self, meta: Meta, verb: str) -> bool:
        """Whether the write removed the object. The response then bears a version that no event will."""
        if verb != "delete" and meta.deletion_timestamp is None:
            return False
        # A Namespace lingers on finalizers of its own, in its spec.
        return not meta.finalizers and not meta.deletion_grace_period_seconds and self._resource != "namespaces"

    def _skipped(self, verb: str, key: Key, subresource: str | None) -> None:
        if (run := current_run.get()) is not None:
            run.wrote(verb, f"{self._resource}{f'/{subresource}' if subresource else ''} {key}", ())

    def _desired(self, obj: R, owner: Resource | None) -> R:
        if not isinstance(obj, Resource) or obj.KIND.name != self._scope.kind.name:
            raise Error(f"a handle on {self._scope} cannot write a {type(obj).__name__}")
        key = self._scope.key(obj.key)
        if self._scope.kind.namespaced and not key.namespace:
            raise Error(f"{self._scope.kind.name} {key.name or obj.metadata.generate_name} needs a namespace")
        return edits.desired(obj, key.namespace, owner)

    def _applier(self) -> str:
        run = current_run.get()
        return self._cluster.field_manager if run is None else f"{self._cluster.field_manager}/{run.controller}"

    def _decode(self, raw: bytes | msgspec.Raw) -> R:
        try:
            return codec.decode(raw, self._model)
        except Undecodable as error:
            if not (key := self._answer(raw, Resource).key).name:
                raise self._garbled() from None
            raise Undecodable(f"{self._resource} {key} {error}") from None

    def _answer(self, raw: bytes | msgspec.Raw, envelope: type[M]) -> M:
        try:
            return codec.decode(raw, envelope)
        except Undecodable:
            raise self._garbled() from None

    def _garbled(self) -> ApiError:
        """A proxy's error page, say. Unlike an object that does not fit its model, it may be gone at the next try."""
        return ApiError(f"{self._resource}: the answer is not a Kubernetes object")

    def _document(self, raw: bytes, key: Key | str) -> dict[str, Any]:
        if nesting.too_deep(raw):
            raise Undecodable(f"{self._resource} {key} {nesting.TOO_DEEP}")
        document: dict[str, Any] = codec.loads(raw)
        return document

    def _allowed(self, verb: str, subresource: str | None = None) -> bool:
        return self._verbs is None or (verb if subresource is None else f"{subresource}:{verb}") in self._verbs

    def _need(self, verb: str, subresource: str | None = None) -> None:
        if not self._allowed(verb, subresource):
            word = verb if subresource is None else f"{subresource}:{verb}".replace("status:patch", "status")
            raise Error(
                f'"{word}" is not declared for {self._scope}: '
                f"add it to the verbs in mgr.api({self._model.__name__}, ...) or mgr.cache({self._model.__name__}, ...)"
            )


def _may_have_landed(error: ApiError | asyncio.CancelledError) -> bool:
    if isinstance(error, Unreachable):
        return error.sent
    return not isinstance(error, ApiError) or not 0 < error.code < 500


def _note_blind_write() -> None:
    if (run := current_run.get()) is not None:
        run.blind = True


def unrestricted(cluster: Cluster, model: type[R], namespace: str | None = None) -> Api[R]:
    """A handle with every verb, for a test's own reads and writes."""
    return Api(cluster, model, Scope(model.KIND, namespace), None)
