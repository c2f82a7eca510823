"""A typed handle on one kind, whose every call goes to the server."""

import builtins
from collections.abc import Mapping
from typing import Any, Generic, Literal

from windvane._client import creating, deleting, finalizers, ownership, patching, reading, sending, touched
from windvane._client.cluster import Cluster
from windvane._client.handle import Handle
from windvane._client.scope import Scope
from windvane._model import edits, selectors
from windvane._model.base import Model
from windvane._model.meta import Key, R, Resource


class Api(Generic[R]):
    """Reads and writes one kind, live. `Manager.api` makes one.

    A verb that was not declared raises `Error` before anything is sent. A refusal by the server raises `ApiError`.
    There is no way to write a whole object back: a model may lack fields, and they would be lost.
    """

    def __init__(self, handle: Handle[R]) -> None:
        self._handle = handle

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._handle.scope}>"

    async def get(self, key: Key | str) -> R | None:
        """The object, or None. A bare name is in the handle's namespace. The handle's selectors do not apply."""
        touched.note(self._handle, key)
        return await reading.get(self._handle, key)

    async def list(
        self,
        *,
        namespace: str | None = None,
        labels: selectors.Labels | None = None,
        fields: selectors.Fields | None = None,
        skip_invalid: bool = False,
    ) -> builtins.list[R]:
        """The handle's objects that match. One that does not fit the model raises, unless `skip_invalid` is set."""
        return await reading.list_all(
            self._handle, namespace=namespace, labels=labels, fields=fields, skip_invalid=skip_invalid
        )

    async def served(self) -> bool:
        """Whether the server has this kind, in this version. It needs no verb."""
        return await reading.served(self._handle)

    async def create(self, obj: R, *, owner: Resource | None = None, dry_run: bool = False) -> R:
        """Creates the object, controlled by `owner` if one is given. Raises `Conflict` if the name is taken."""
        return await ownership.create(self._handle, obj, owner, dry_run)

    async def apply(
        self,
        obj: R,
        *,
        owner: Resource | None = None,
        adopt: bool = True,
        subresource: str | None = None,
        field_manager: str | None = None,
        dry_run: bool = False,
    ) -> R:
        """Server-side apply, forced: the object gets these fields, and loses those that an earlier apply had set.

        The field manager is `OPERATOR/CONTROLLER` unless one is given. Fields that others set are left alone.
        With an `owner`, it raises `Error` for an object that another owner controls. One that has no controller is
        adopted, unless `adopt` is false.
        """
        handle = self._handle
        handle.need("apply", subresource)
        manager = field_manager or creating.applier(handle)
        obj = creating.desired(handle, obj, owner)
        touched.note(handle, obj.key)
        return await self._apply(obj, subresource, manager, dry_run, ownership.claim(obj, owner, adopt))

    async def _apply(self, obj: R, subresource: str | None, manager: str, dry_run: bool, claim: ownership.Claim) -> R:
        return await ownership.apply(self._handle, obj, subresource, manager, dry_run, claim)

    async def patch(
        self, old: R, new: R | Mapping[str, Any], *, subresource: str | None = None, dry_run: bool = False
    ) -> R:
        """Makes the change from `old` to `new` and no other. If there is none, sends nothing and returns `old`.

        Raises `Conflict` if the object has changed since `old` was read. With a mapping for `new`, that JSON merge
        patch is made whatever else has changed, though never to another object of the same name.
        """
        touched.note(self._handle, old.key)
        return await patching.patch(self._handle, old, new, subresource=subresource, dry_run=dry_run)

    async def set_status(self, obj: R, status: Model | Mapping[str, Any]) -> R:
        """`patch` for the status subresource: `status` becomes the object's, and nothing is sent if it is already."""
        return await self.patch(obj, edits.with_status(obj, status), subresource="status")

    async def add_finalizer(self, obj: R, name: str, *, if_unchanged: bool = False) -> R | None:
        """Stores the finalizer, unless `obj` has it. Returns the object, or None if it is gone or too late to hold.

        Other programs' finalizers stay. If the object has changed since `obj` was read it is read again, or with
        `if_unchanged` this raises `Conflict`. It needs `patch`. Prefer `finalizer=` on a reconciler where that fits.
        """
        touched.note(self._handle, obj.key)
        return await finalizers.edit(self._handle, obj, add=name, if_unchanged=if_unchanged)

    async def remove_finalizer(self, obj: R, *names: str, if_unchanged: bool = False) -> R | None:
        """Removes those of the finalizers that `obj` has, as `add_finalizer` adds one. None if it was already gone."""
        return await finalizers.edit(self._handle, obj, remove=names, if_unchanged=if_unchanged)

    async def delete(
        self,
        target: R | Key | str,
        *,
        grace: float | None = None,
        propagation: Literal["Background", "Foreground", "Orphan"] = "Background",
        if_unchanged: bool = False,
        dry_run: bool = False,
    ) -> bool:
        """Deletes the object, and its dependants in the background. Returns False if it was already gone.

        Given an object, it spares any other that has since taken the name. `grace` is a pod's grace period,
        rounded up to whole seconds. With `propagation="Foreground"` the object lingers until its dependants have
        gone, and with `"Orphan"` they stay. With `if_unchanged` it raises `Conflict` if the object has changed since
        `target` was read.
        """
        version = deleting.version_of(target) if if_unchanged else ""
        return await deleting.delete(
            self._handle, target, grace=grace, propagation=propagation, dry_run=dry_run, version=version
        )

    async def post(self, key: Key | str, subresource: str, body: Model | Mapping[str, Any]) -> dict[str, Any]:
        """Creates a subresource that is a request of its own, such as `token` or `eviction`, and returns the answer."""
        return await sending.post(self._handle, key, subresource, body)


def handle_of(api: Api[R]) -> Handle[R]:
    return api._handle


def unrestricted(cluster: Cluster, model: type[R], namespace: str | None = None) -> Api[R]:
    """A handle with every verb, for a test's own reads and writes."""
    return Api(Handle(cluster, model, Scope(model.KIND, namespace), None))
