"""A Kubernetes control plane for tests: real servers, and an administrator's hands on them."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack, final

from windvane._base.errors import Error, NotFound
from windvane._base.files import read_file
from windvane._base.timeouts import Timeouts
from windvane._base.yaml import load_yaml
from windvane._client.api import Api, unrestricted
from windvane._client.cluster import Cluster
from windvane._client.scope import Scope
from windvane._config.connection import Connection
from windvane._local.accounts import Account, grant
from windvane._local.admin import Json
from windvane._local.etcd import Etcd
from windvane._local.plane import LocalPlane
from windvane._local.readiness import ready_status
from windvane._manager.operator import Operator, declare
from windvane._model import codec
from windvane._model.meta import R, Resource
from windvane._model.readiness import is_ready
from windvane._model.rendered import flattened, is_list
from windvane._rehearsal.choices import Choices
from windvane._rehearsal.explorer import explore
from windvane._rehearsal.findings import exploration_json, exploration_lines
from windvane._rehearsal.masking import Mask
from windvane.testing._placement import Placement
from windvane.testing._process import Process, spawn
from windvane.testing._relay import Relay
from windvane.testing._running import Running, run

Manifests = Mapping[str, Any] | Path | str | Iterable["Manifests"]


@final
class Plane:
    """etcd and kube-apiserver on loopback, with RBAC on, running for the length of a `with` or `async with` block.

    `version` picks another Kubernetes release, such as `"1.18.8"`. `flags` are added to the API server's command
    line. `controllers` starts kube-controller-manager with those of its controllers, such as `["garbagecollector",
    "namespace"]`, or `["*"]`. A plane belongs to no event loop, so tests that each have their own can share one.
    Entering raises `Error` if a server cannot be installed or started.
    """

    admin: Account
    """The administrator, who is in `system:masters`."""
    etcd: Etcd
    """The API server's store."""

    def __init__(
        self, *, version: str | None = None, flags: Sequence[str] = (), controllers: Sequence[str] = ()
    ) -> None:
        self._version, self._flags, self._controllers = version, tuple(flags), tuple(controllers)
        self._cleanup = contextlib.ExitStack()
        self._clusters: dict[asyncio.AbstractEventLoop, tuple[Cluster, AsyncGenerator[None, None]]] = {}

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as cleanup:
            self._local = LocalPlane(cleanup, version=self._version, flags=self._flags, controllers=self._controllers)
            self.admin, self.etcd = self._local.account, self._local.etcd
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def connection(self) -> Connection:
        """The administrator's connection."""
        return self.admin.connection

    @property
    def kubeconfig(self) -> Path:
        """The administrator's kubeconfig file."""
        return self.admin.kubeconfig

    @property
    def output(self) -> str:
        """All that the API server has logged."""
        return self._local.apiserver.output()

    async def stop(self, *, kill: bool = True) -> None:
        """Kills the API server, or with `kill=False` first gives it three seconds to shut down. etcd stays up."""
        await asyncio.to_thread(self._local.apiserver.stop, grace=0 if kill else 3)

    async def start(self) -> None:
        """Starts the API server again on the same port and data, and returns once it is ready."""
        await asyncio.to_thread(self._local.start_apiserver)

    def api(self, model: type[R], namespace: str | None = None) -> Api[R]:
        """The administrator's typed, uncached handle on a kind, for use in the running event loop."""
        loop = asyncio.get_running_loop()
        if loop not in self._clusters:
            cluster = Cluster(self.connection, field_manager="admin")
            cluster.transport.verbatim = True

            async def closer() -> AsyncGenerator[None, None]:
                try:
                    yield
                finally:
                    del self._clusters[loop]
                    await cluster.close()

            # A loop finishes the async generators begun in it as it shuts down: the only hook that it offers.
            self._clusters[loop] = cluster, (generator := closer())
            with contextlib.suppress(StopIteration):
                generator.asend(None).send(None)
        return unrestricted(self._clusters[loop][0], model, namespace)

    async def make_ready(self, obj: R) -> R:
        """Plays the object's controller: writes the status of a finished rollout of its stored spec, and returns it.

        Afterwards `wv.is_ready` holds, until the spec changes. A Job completes, a claim is bound, and a custom
        resource gets a true `Ready` condition. No pods are made. Raises `NotFound` if the object does not exist.
        """
        if not isinstance(obj, Resource):
            raise Error(f"make_ready takes an object, not {'None' if obj is None else type(obj).__name__}")
        path = Scope(obj.KIND).path(*obj.key)
        stored = await self.request("GET", path)
        if not is_ready(stored):
            try:
                stored = await self.request("PATCH", f"{path}/status", {"status": ready_status(stored)})
            except NotFound:  # with no status subresource, this write is itself a new generation
                stored["metadata"]["generation"] += 1
                stored = await self.request("PATCH", path, {"status": ready_status(stored)})
            if not is_ready(stored):
                why = "it is being deleted" if "deletionTimestamp" in stored["metadata"] else "it keeps no such status"
                raise Error(f"{obj.KIND.name} {obj.key} cannot be made ready: {why}")
        return codec.from_json(stored, type(obj))

    async def request(self, method: str, path: str, body: object = None, *, content_type: str | None = None) -> Any:
        """Sends JSON as the administrator, once, and returns the decoded answer (or its text, if it is not JSON).

        A PATCH is a merge patch, or a JSON patch when `body` is a list. Raises `ApiError`, `NotFound` or `Conflict`.
        """
        return await self._local.admin.request(method, path, body, content_type)

    async def apply(
        self, *manifests: Manifests, namespace: str = "default", strict: bool = False, dry_run: bool = False
    ) -> list[Json]:
        """Creates or replaces objects of any kind, in order, and returns them as stored.

        Give mappings, paths of YAML or JSON files or of folders of them, or lists of these. It returns once CRDs are
        served and role bindings and webhooks are in effect. `namespace` is for objects that name none. With `strict`,
        a field that the server does not know is an error.

        Raises `ApiError` for a refused object and `Error` for a bad file.
        """
        return await self._local.apply(_documents(manifests), namespace, strict=strict, dry_run=dry_run)

    async def namespace(self, name: str | None = None) -> str:
        """Makes sure that a namespace exists and returns its name. Without a name, it is a fresh one."""
        await self._local.admin.make_namespace(name := name or f"test-{secrets.token_hex(4)}")
        return name

    async def service_account(
        self, namespace: str, name: str, *, rules: Iterable[Mapping[str, Any]] | None = None
    ) -> Account:
        """A new token for a ServiceAccount, which is made, with its namespace, if it is missing.

        `rules` are RBAC policy rules that it is given in the whole cluster, in place of those of an earlier call.
        """
        account = await self._local.service_account(namespace, name)
        if rules is not None:
            await self.apply(grant(f"test:{namespace}:{name}", namespace, name, rules))
        return account

    def certificate(self, user: str, *, groups: Sequence[str] = ()) -> tuple[bytes, bytes]:
        """A client certificate and its key, in PEM, that the API server accepts as this user."""
        return self._local.authority.client(user, groups)

    def relay(self) -> Relay:
        """A fault injector in front of this plane's API server. Enter it with `with` or `async with`."""
        return Relay(self._local)

    def run(
        self,
        operator: Operator,
        *flags: str,
        env: Mapping[str, str] | None = None,
        timeouts: Timeouts | None = None,
        wait: bool = True,
        **placement: Unpack[Placement],
    ) -> contextlib.AbstractAsyncContextManager[Running]:
        """Runs an operator in this event loop for the length of an `async with` block.

        Its CRDs are installed, with schemaless ones for other projects' kinds (`crds=False` installs none), and its
        models are checked against the server's schemas (`check_models=False`). It runs in `namespace` under exactly
        the roles that it declares, or as `service_account`, and through the relay `via`. The API server calls its
        webhooks (`webhooks=False`). Its ports move to free ones on loopback, unless they came from `free_port`.
        `env` is all that its flags see of an environment.

        The block begins once its startup hooks have run, or at once with `wait=False`. Entering raises `Error` if it
        cannot start, and leaving raises `Error` if it failed and `Running.wait` has not already said so.
        """
        return run(self._local, operator, flags, env or {}, timeouts, wait, placement)

    async def explore(
        self,
        operator: Operator,
        *steps: Callable[[], Awaitable[object]] | Path | str,
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        namespace: str | None = None,
        observe: Callable[[], object] | None = None,
        reset: Callable[[], object] | None = None,
        skip: Sequence[str] = (),
        ignore: Sequence[str] = (),
        trial: str | None = None,
    ) -> None:
        """Runs the steps under crashes and other faults, and raises `AssertionError` if any trial ends differently.

        A step is an async function that edits the user's objects without waiting for the operator, or a file that
        holds all of them. A last step deletes them. Between trials the whole plane is put back as it is now.
        `observe` returns the state of an outside system as JSON values, and `reset` empties it; each may be async.
        `skip` takes `TRIAL` or `TRIAL:KIND`, `ignore` takes `KIND`, `PATH` or `KIND:PATH`, and `trial` replays one.

        Raises `Error` if it could not tell, and prints what it could not try.
        """
        __tracebackhide__ = True
        choices, mask = Choices(skip=skip, ignore=ignore, trial=trial, observe=observe, reset=reset), Mask()
        afresh = partial(declare, operator, flags, env or {}, namespace=namespace or "default")
        result = await explore(self._local, afresh, steps, choices, mask)
        text = "\n".join(exploration_lines(exploration_json(result, mask, lambda name: f"add trial={name!r}")))
        if result.findings:
            raise AssertionError(f"\n{text}")
        print(text)

    def spawn(
        self, operator: str | Path, *flags: str, env: Mapping[str, str] | None = None, **placement: Unpack[Placement]
    ) -> contextlib.AbstractAsyncContextManager[Process]:
        """As `run`, but starts `windvane run OPERATOR FLAGS` as a process, whose environment is ours plus `env`.

        The variables that the operator's options name are never inherited: they come from `env` alone.
        The block begins as soon as the process exists and its webhooks, if any, are served: see `Process.ready`.
        Leaving it ends the process. The operator is also imported here, to learn what it needs.
        """
        return spawn(self._local, [str(operator), *flags], env or {}, placement)


def _documents(source: Manifests) -> Iterator[Mapping[str, Any]]:
    if isinstance(source, Mapping):
        yield from flattened(source) if is_list(source) else [source]
    elif isinstance(source, str | Path):
        path = Path(source)
        if path.is_dir():
            yield from _documents(sorted(each for each in path.iterdir() if each.suffix in (".yaml", ".yml", ".json")))
            return
        documents = [each for each in load_yaml(read_file(path, "the file"), str(path)) if each is not None]
        if not all(isinstance(each, Mapping) for each in documents):
            raise Error(f"{path} holds something that is not a Kubernetes object")
        yield from _documents(documents)
    else:
        for each in source:
            yield from _documents(each)
