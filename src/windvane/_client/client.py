"""The typed client on its own, for a script, a Job or a notebook."""

from os import PathLike
from pathlib import Path
from typing import Self, final

from windvane._base.errors import Error
from windvane._client.api import Api, unrestricted
from windvane._client.cluster import Cluster
from windvane._client.handle import kind_of
from windvane._config.connection import Connection
from windvane._model.meta import R


@final
class Client:
    """What `connect` gives. Use it on one event loop, in an `async with` block or until `close`."""

    namespace: str
    """The pod's namespace, or the context's."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.namespace = connection.namespace
        self._cluster = Cluster(connection, field_manager=name)

    def api(self, model: type[R], namespace: str | None = None) -> Api[R]:
        """A live handle with every verb, on one namespace or on all of them."""
        kind_of(model)
        return unrestricted(self._cluster, model, namespace)

    async def close(self) -> None:
        """Closes every connection. Calls that are under way raise `ApiError`."""
        await self._cluster.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def connect(
    cluster: Connection | str | Path | None = None, *, context: str | None = None, field_manager: str = "windvane"
) -> Client:
    """A client for a `Connection` or a kubeconfig file. With neither, it finds the cluster as `windvane run` does.

    It calls no server yet. Raises `Error` if there is no configuration, or a bad one.
    """
    if not isinstance(cluster, Connection | str | PathLike | None):
        raise Error(f"connect takes a Connection or a kubeconfig's path, not a {type(cluster).__name__}")
    if not isinstance(cluster, Connection):
        cluster = Connection.load(cluster, context=context)
    elif context is not None:
        raise Error("context= chooses from a kubeconfig, so it cannot go with a Connection")
    return Client(cluster, field_manager)
