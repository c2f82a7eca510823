"""A typed handle on one kind, whose every call goes to the server."""

import builtins
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from typing import Any, Generic, Literal, Protocol, TypeVar, overload

from windvane._client import (
    creating,
    deleting,
    executing,
    finalizers,
    following,
    forwarding,
    ownership,
    patching,
    pod_logs,
    reading,
    sending,
    touched,
)
from windvane._client.cluster import Cluster
from windvane._client.discovery import Discovery
from windvane._client.executing import Completed
from windvane._client.handle import Handle, check_object
from windvane._client.ownership import Claim
from windvane._client.scope import Scope
from windvane._model import edits, selectors
from windvane._model.base import Model
from windvane._model.meta import Key, R, Resource

S = TypeVar("S")
T_co = TypeVar("T_co", covariant=True)


# A checker learns the status's type from the handle, through these two, before it looks at the arguments.
class _HasStatus(Protocol[T_co]):
    @property
    def status(self) -> T_co | None: ...


class _Reads(Protocol[T_co]):
    async def get(self, key: Key | str) -> T_co | None: ...


class Api(Generic[R]):
    """Reads and writes one kind, live. `Manager.api` and `Client.api` make one.

    A verb that was not declared raises `Error` before anything is sent. A refusal by the server raises `ApiError`.
    There is no way to write a whole object back: a model may lack fields, and they would be lost.
    """

    def __init__(self, handle: Handle[R]) -> None:
        self._handle = handle

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._handle.scope}>"

    async def get(self, key: Key | str) -> R | None:
        """The object, or None. A bare name is in the handle's namespace. The handle's selectors do not apply.

        It is also None if the server lacks the whole kind, which `served` tells.
        """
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
        scope = self._handle.scope.narrowed(namespace, labels, fields)
        return await reading.list_all(self._handle, scope, skip_invalid)

    def watch(
        self,
        *,
        namespace: str | None = None,
        labels: selectors.Labels | None = None,
        fields: selectors.Fields | None = None,
    ) -> AsyncIterator[tuple[Literal["ADDED", "MODIFIED", "DELETED"], R]]:
        """Each object that matches as `ADDED`, and then each change, for as long as you read. It is never tracked.

        It needs `list` and `watch`. Once it has begun it outlasts a cut connection, and tells what it missed as one
        change for each object.
        """
        return following.changes(self._handle, self._handle.scope.narrowed(namespace, labels, fields))

    @overload
    async def wait(self, key: Key | str, until: str | Callable[[R], object], *, timeout: float = 300) -> R: ...
    @overload
    async def wait(self, key: Key | str, until: None, *, timeout: float = 300) -> None: ...
    async def wait(
        self, key: Key | str, until: str | Callable[[R], object] | None, *, timeout: float = 300
    ) -> R | None:
        """Watches the object until the condition of this type is True, or this function of it is, and returns it.

        It need not exist yet. The function may be async. With None, it waits until the object is gone. Raises
        `TimeoutError`. A reconciler should raise `Waiting` instead, which holds no worker.
        """
        return await following.wait(self._handle, self._handle.scope.key(key), until, timeout)

    async def served(self) -> bool:
        """Whether the server has this kind, in this version. It needs no verb."""
        return await Discovery(self._handle.cluster).serves(self._handle.scope.kind)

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
        touched.note(handle, obj)
        return await self._apply(obj, subresource, manager, dry_run, ownership.claim(obj, owner, adopt))

    def _apply(self, obj: R, subresource: str | None, manager: str, dry_run: bool, claim: Claim) -> Awaitable[R]:
        return ownership.apply(self._handle, obj, subresource, manager, dry_run, claim)

    async def patch(
        self,
        old: R,
        new: R | Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        subresource: str | None = None,
        strategic: bool = False,
        dry_run: bool = False,
    ) -> R:
        """Makes the change from `old` to `new` and no other. If there is none, sends nothing and returns `old`.

        Raises `Conflict` if the object has changed since `old` was read. With a mapping for `new`, that JSON merge
        patch is made whatever else has changed, though never to another object of the same name. So is a list of
        JSON patch operations, and with `strategic`, a strategic merge patch of a built-in kind.
        """
        check_object("patch", old)
        touched.note(self._handle, old)
        return await patching.patch(self._handle, old, new, subresource, dry_run, strategic)

    async def set_status(self: "_Reads[_HasStatus[S]]", obj: R, status: S) -> R:
        """`patch` for the status subresource: `status` becomes the object's, and nothing is sent if it is already.

        What `condition=` keeps on this handle's objects stays, unless `status` has its own.
        """
        check_object("set_status", obj)
        handle: Handle[R] = self._handle  # type: ignore[attr-defined]
        touched.note(handle, obj)
        return await patching.patch(handle, obj, edits.with_status(obj, status, handle.reported), "status")

    async def add_finalizer(self, obj: R, name: str, *, if_unchanged: bool = False) -> R | None:
        """Stores the finalizer, unless `obj` has it. Returns the object, or None if it is gone or too late to hold.

        Other programs' finalizers stay. If the object has changed since `obj` was read it is read again, or with
        `if_unchanged` this raises `Conflict`. It needs `patch`. Prefer `finalizer=` on a reconciler where that fits.
        """
        check_object("add_finalizer", obj)
        touched.note(self._handle, obj)
        return await finalizers.edit(self._handle, obj, add=name, if_unchanged=if_unchanged)

    async def remove_finalizer(self, obj: R, *names: str, if_unchanged: bool = False) -> R | None:
        """Removes those of the finalizers that `obj` has, as `add_finalizer` adds one. None if it was already gone."""
        check_object("remove_finalizer", obj)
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

        Given an object, it sends a UID precondition, so a later object of the same name is safe.

        `grace` is a pod's grace period, rounded up to whole seconds. With `propagation="Foreground"` the object lingers
        until its dependants have gone, and with `"Orphan"` they stay. With `if_unchanged` it raises `Conflict` if the
        object has changed since `target` was read.
        """
        return await deleting.delete(self._handle, target, if_unchanged, propagation, grace, dry_run)

    async def post(self, key: Key | str, subresource: str, body: Model | Mapping[str, Any]) -> dict[str, Any]:
        """Creates a subresource that is a request of its own, such as `token` or `eviction`, and returns the answer."""
        return await sending.post(self._handle, key, subresource, body)

    async def exec(
        self,
        key: Key | str,
        command: Sequence[str],
        *,
        container: str | None = None,
        stdin: str | bytes | AsyncIterable[bytes] | None = None,
        stdout: Callable[[bytes], object] | None = None,
        stderr: Callable[[bytes], object] | None = None,
        timeout: float | None = 300,
    ) -> Completed:
        """Runs a command in a pod, with no shell. It needs `exec:create`. A status other than 0 does not raise.

        `stdout` and `stderr` are functions, plain or async, that get the bytes as they come. Without them the output
        is returned, and more than 16 MiB raises `Error`. After `timeout` it raises `TimeoutError`; Kubernetes has
        no way to end the command. `stdin` needs Kubernetes 1.30.
        """
        return await executing.execute(self._handle, key, command, container, stdin, (stdout, stderr), timeout)

    @overload
    def logs(
        self,
        key: Key | str,
        *,
        container: str | None = None,
        tail: int | None = None,
        since: float | datetime | None = None,
        follow: Literal[False] = False,
    ) -> Coroutine[Any, Any, str]: ...
    @overload
    def logs(
        self,
        key: Key | str,
        *,
        container: str | None = None,
        tail: int | None = None,
        since: float | datetime | None = None,
        follow: Literal[True],
    ) -> AsyncIterator[str]: ...
    def logs(
        self,
        key: Key | str,
        *,
        container: str | None = None,
        tail: int | None = None,
        since: float | datetime | None = None,
        follow: bool = False,
    ) -> Coroutine[Any, Any, str] | AsyncIterator[str]:
        """A pod's log: await it for the text, or with `follow` read lines with `async for`. It needs `log:get`.

        `tail` counts lines, and `since` is a time or seconds ago. Text of more than 16 MiB raises `Error`. Lines come
        without their line feed, until the container ends.
        """
        _, path = executing.pod_path(self._handle, key, "log", "get")
        query = pod_logs.query_for(container, tail, since)
        return pod_logs.follow(self._handle, path, query) if follow else pod_logs.read(self._handle, path, query)

    def port_forward(self, key: Key | str, port: int) -> AbstractAsyncContextManager[int]:
        """For an `async with` block, gives a port on 127.0.0.1 that leads to the pod's. It needs `portforward:create`.

        Entering raises `ApiError` if there is no such pod. A connection that the pod refuses is closed and logged.
        """
        return forwarding.forward(self._handle, key, port)


def handle_of(api: Api[R]) -> Handle[R]:
    return api._handle


def unrestricted(cluster: Cluster, model: type[R], namespace: str | None = None) -> Api[R]:
    """A handle with every verb, for a test's own reads and writes."""
    return Api(Handle(cluster, model, Scope(model.KIND, namespace), None))
