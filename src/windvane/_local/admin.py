"""The administrator's client: raw JSON over urllib3.

It shares no code with the runtime's client, so that a test's view of the server does not depend on what it tests,
and it belongs to no event loop.
"""

import asyncio
import contextlib
import json
import ssl
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from windvane._base.errors import ApiError, Conflict, Error, NotFound, Unreachable, describe
from windvane._base.names import prefix
from windvane._local.waiting import until

Json = dict[str, Any]
_ATTEMPT = 3


class RawClient(ABC):
    """What can be done with objects of any kind, given a way to send JSON."""

    def __init__(self) -> None:
        self._resources: dict[tuple[str, str], Json] = {}

    @abstractmethod
    async def request(self, method: str, path: str, body: object = None) -> Any:
        """Gives the decoded answer, or raises `ApiError`."""

    async def find(self, path: str) -> Any:
        """The object at `path`, or None."""
        try:
            return await self.request("GET", path)
        except NotFound:
            return None

    async def resource(self, api_version: str, kind: str) -> Json | None:
        """What discovery says of a kind, or None if it is not served."""
        listing = await self.find(prefix(api_version)) or {"resources": ()}
        return next((each for each in listing["resources"] if each["kind"] == kind and "/" not in each["name"]), None)

    async def path(self, manifest: Mapping[str, Any], namespace: str) -> str:
        try:
            api_version, kind, name = manifest["apiVersion"], manifest["kind"], manifest["metadata"]["name"]
        except (KeyError, TypeError) as error:
            raise Error("a manifest needs apiVersion, kind and metadata.name") from error
        resource = self._resources.get((api_version, kind)) or await self.resource(api_version, kind)
        if resource is None:
            raise Error(f"cannot apply {kind} {name}: the server has no such kind in {api_version}")
        if "storageVersionHash" in resource and "." not in api_version:  # a CRD may come back with another scope
            self._resources[api_version, kind] = resource
        namespace = manifest["metadata"].get("namespace") or namespace
        scope = f"/namespaces/{quote(namespace, safe='')}" if resource["namespaced"] else ""
        return f"{prefix(api_version)}{scope}/{resource['name']}/{quote(name, safe='')}"

    async def apply(self, manifest: Mapping[str, Any], namespace: str, *, strict: bool, dry_run: bool = False) -> Json:
        """Creates the object, or replaces it if it exists."""
        path = await self.path(manifest, namespace)
        query = f"?fieldValidation={'Strict' if strict else 'Ignore'}{'&dryRun=All' if dry_run else ''}"
        while True:
            try:
                return dict(await self.request("POST", path.rpartition("/")[0] + query, manifest))
            except ApiError:
                # Admission and allocation run before the name is checked, so an existing object shows in many ways.
                if (old := await self.find(path)) is None:
                    raise
            metadata = {**manifest["metadata"], "resourceVersion": old["metadata"]["resourceVersion"]}
            if "finalizers" in old["metadata"]:
                metadata.setdefault("finalizers", old["metadata"]["finalizers"])
            try:
                return dict(await self.request("PUT", path + query, {**manifest, "metadata": metadata}))
            except Conflict as error:
                if "has been modified" not in str(error):
                    raise

    async def make_namespace(self, name: str) -> bool:
        """True if it was missing. It looks first, since a developer may be allowed to use one and not to make it."""
        if missing := await self.find(f"/api/v1/namespaces/{quote(name, safe='')}") is None:
            with contextlib.suppress(Conflict):
                await self.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        return missing

    async def token(self, account: str) -> str:
        """A week's token for the ServiceAccount at this path."""
        issued = await self.request("POST", f"{account}/token", {"spec": {"expirationSeconds": 7 * 86400}})
        return str(issued["status"]["token"])

    async def established(self, crd: Json) -> None:
        """Returns once each served version of the CRD is in discovery and can be listed."""
        spec = crd["spec"]

        async def served(api_version: str) -> bool:
            assert await self.resource(api_version, spec["names"]["kind"]), f"{crd['metadata']['name']} is not served"
            try:
                await self.request("GET", f"{prefix(api_version)}/{spec['names']['plural']}?limit=1")
            except ApiError as error:
                return "conversion webhook" in str(error)  # which is served only once its operator has started
            return True

        for version in spec["versions"]:
            if version["served"]:
                await until(lambda: served(f"{spec['group']}/{version['name']}"))  # noqa: B023


def media_type(method: str, body: object) -> str:
    """A PATCH is a merge patch, or a JSON patch if it is a list."""
    if method != "PATCH":
        return "application/json"
    return f"application/{'json' if isinstance(body, list) else 'merge'}-patch+json"


class Admin(RawClient):
    def __init__(self, port: int, ca: bytes, token: str) -> None:
        import urllib3  # `dev --existing` runs without it

        super().__init__()
        self._fault = urllib3.exceptions.HTTPError
        self._headers = {"Authorization": f"Bearer {token}", "User-Agent": "admin"}
        tls = ssl.create_default_context(cadata=ca.decode())
        self._pool = urllib3.HTTPSConnectionPool("127.0.0.1", port, 120, maxsize=256, retries=False, ssl_context=tls)

    def disconnect(self) -> None:
        self._pool.close()

    def call(self, method: str, path: str, body: object = None, content_type: str | None = None) -> Any:
        """One blocking request. Gives the decoded JSON, or the text of any other answer."""
        headers = self._headers | {"Content-Type": content_type or media_type(method, body)}
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            response = self._pool.urlopen(method, path, data, headers, redirect=False)
        except self._fault as error:
            raise Unreachable(f"{method} {path}: {describe(error)}", sent=True) from error
        text = response.data.decode(errors="replace")
        answer = json.loads(text) if text and "json" in response.headers.get("Content-Type", "") else text
        if response.status < 400:
            return answer
        status: Json = answer if isinstance(answer, dict) else {"message": text.strip()}
        raise {404: NotFound, 409: Conflict}.get(response.status, ApiError)(
            f"{method} {path}: {response.status} {status.get('message', '')}",
            code=response.status,
            reason=status.get("reason", ""),
            causes=[cause.get("reason", "") for cause in status.get("details", {}).get("causes", ())],
        )

    def answers(self, path: str) -> bool:
        """A server that is starting accepts connections long before it shakes hands, so one attempt waits briefly."""
        with contextlib.suppress(self._fault):
            return self._pool.urlopen("GET", path, headers=self._headers, timeout=_ATTEMPT).status == 200
        return False

    async def request(self, method: str, path: str, body: object = None, content_type: str | None = None) -> Any:
        return await asyncio.to_thread(self.call, method, path, body, content_type)
