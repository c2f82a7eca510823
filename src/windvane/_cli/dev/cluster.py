"""The developer's hands on the cluster, and the ledger of what was lent to it."""

from collections.abc import Iterable
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

from windvane._base.errors import Error, NotFound
from windvane._config.connection import Connection
from windvane._rehearsal.clients import Client

MANAGER = "windvane-dev"  # the server takes the field manager from the user agent
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1"

_LENT = ("webhookconfigurations", "rolebindings", "roles", "serviceaccounts")


class Developer(Client):
    def __init__(self, connection: Connection, ledger: Path | None = None) -> None:
        super().__init__(connection, MANAGER)
        self.connection, self._ledger = connection, ledger

    async def request(self, method: str, path: str, body: Any = None, content_type: str | None = None) -> Any:
        collection = path.partition("?")[0]
        if method == "POST" and self._ledger is not None and collection.endswith(_LENT):
            with self._ledger.open("a") as ledger:  # first, as we may be killed before the answer comes
                ledger.write(f"{collection}/{body['metadata']['name']}\n")
        return await super().request(method, path, body, content_type)

    async def remove(self, paths: Iterable[str]) -> None:
        """Webhooks first. Tries them all, and then raises `Error` naming those that remain."""
        left: dict[str, Error] = {}
        for path in sorted(set(paths), key=lambda path: (not path.startswith(WEBHOOKS), path)):
            try:
                with suppress(NotFound):
                    await self.transport.request("DELETE", path, timeout=10, retry=not left)
            except Error as error:
                left[path] = error
        if left:
            first = next(iter(left.values()))
            raise Error(f"cannot clean up ({first}); run `kubectl delete --raw` on each of: {' '.join(left)}")


async def remove(connection: Connection, paths: Iterable[str]) -> None:
    async with aclosing(Developer(connection)) as developer:
        await developer.remove(paths)
