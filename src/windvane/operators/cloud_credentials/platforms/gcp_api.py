"""Google's IAM, Resource Manager and Service Usage APIs over REST, as one caller in one project."""

import hashlib
import json
import re
import time
from collections.abc import Mapping, Set
from typing import Any
from urllib.parse import quote

from windvane.operators._cloud.errors import CloudError
from windvane.operators._cloud.recent import Recent
from windvane.operators.cloud_credentials.platforms import gcp_formats as formats
from windvane.operators.cloud_credentials.platforms.cloud import CloudHttp
from windvane.operators.cloud_credentials.platforms.gcp_auth import SignIn

IAM, PROJECTS, SERVICES = "iam", "cloudresourcemanager", "serviceusage"

_HOUR = 3600
_BATCH = 100
_UNTESTABLE = re.compile(r"Permission (\S+) is not valid for this resource")


class Memory:
    """What is worth keeping between syncs, each with the time until which it is good."""

    def __init__(self) -> None:
        self.sign_ins: Recent[SignIn] = Recent(_HOUR)
        self.testable: dict[str, tuple[float, frozenset[str]]] = {}


class Google:
    """Every failure is a `CloudError`. Without a usable credentials `file`, every call is refused."""

    def __init__(self, http: CloudHttp, memory: Memory, file: Mapping[str, Any], project: str) -> None:
        self._http, self._memory, self.project = http, memory, project
        self._universe = formats.universe_of(file)
        digest = hashlib.sha256(json.dumps(file, sort_keys=True).encode()).hexdigest()
        self._sign_in = memory.sign_ins.get(digest) or SignIn(http, file)
        memory.sign_ins.put(digest, self._sign_in)

    async def call(
        self,
        what: str,
        api: str,
        method: str,
        path: str,
        body: object = None,
        query: Mapping[str, str] | None = None,
        *,
        write: bool = False,
    ) -> dict[str, Any]:
        if self._universe is None:
            raise CloudError(f"the universe_domain in {formats.FILE} is not a domain", refused=True)
        base = self._http.options.gcp_endpoint or f"https://{api}.{self._universe}"
        url, headers = f"{base}/v1/{quote(path, safe='/:@')}", await self._sign_in.headers()
        try:
            return await self._http.request(what, method, url, headers=headers, json=body, params=query, write=write)
        except CloudError as error:
            if error.status == 401:
                self._sign_in.forget()
            raise

    async def find(self, what: str, path: str, query: Mapping[str, str] | None = None) -> dict[str, Any] | None:
        """Something of IAM's, or None."""
        return await self._unless_gone(what, "GET", path, query)

    async def delete(self, what: str, path: str) -> None:
        await self._unless_gone(what, "DELETE", path, None)

    async def _unless_gone(
        self, what: str, method: str, path: str, query: Mapping[str, str] | None
    ) -> dict[str, Any] | None:
        try:
            return await self.call(what, IAM, method, path, query=query, write=method != "GET")
        except CloudError as error:
            if error.code != "NOT_FOUND":  # a bare 404 may come from a wrong endpoint, and proves nothing
                raise
            return None

    async def policy(self) -> dict[str, Any]:
        body = {"options": {"requestedPolicyVersion": 3}}
        return await self.call("getting the policy", PROJECTS, "POST", f"projects/{self.project}:getIamPolicy", body)

    async def lacking(self, permissions: Set[str]) -> list[str]:
        """Those that the caller does not have, of those that can be tested on a project."""
        asked, lacking = sorted(permissions & await self._testable()), list[str]()
        path = f"projects/{self.project}:testIamPermissions"
        while batch := asked[:_BATCH]:
            try:
                answer = await self.call("testing permissions", PROJECTS, "POST", path, {"permissions": batch})
            except CloudError as error:
                # Google lists some as testable that it then refuses to test.
                named = _UNTESTABLE.search(error.said)
                if error.status != 400 or not named or named[1] not in batch:
                    raise
                asked.remove(named[1])
            else:
                lacking += [each for each in batch if each not in answer.get("permissions", ())]
                del asked[:_BATCH]
        return lacking

    async def disabled(self, permissions: Set[str]) -> list[str]:
        """The services of these permissions that are not enabled."""
        project = await self.call("getting the project", PROJECTS, "GET", f"projects/{self.project}")
        path, query = f"projects/{project['projectNumber']}/services", {"filter": "state:ENABLED", "pageSize": "200"}
        missing = formats.services(permissions)
        while True:
            page = await self.call("listing services", SERVICES, "GET", path, query=query)
            missing -= {each["name"].rpartition("/")[2] for each in page.get("services", ())}
            if not (missing and page.get("nextPageToken")):
                return sorted(missing)
            query["pageToken"] = page["nextPageToken"]

    async def _testable(self) -> frozenset[str]:
        until, known = self._memory.testable.get(self.project, (0.0, frozenset[str]()))
        if known and time.monotonic() < until:
            return known
        body = {"fullResourceName": f"//cloudresourcemanager.googleapis.com/projects/{self.project}", "pageSize": 1000}
        names: set[str] = set()
        while True:
            page = await self.call("listing permissions", IAM, "POST", "permissions:queryTestablePermissions", body)
            names.update(each["name"] for each in page.get("permissions", ()))
            if not page.get("nextPageToken"):
                break
            body["pageToken"] = page["nextPageToken"]
        if not names:  # every test would pass
            raise CloudError("listing permissions: the answer names none")
        self._memory.testable = {self.project: (time.monotonic() + _HOUR, frozenset(names))}
        return frozenset(names)
