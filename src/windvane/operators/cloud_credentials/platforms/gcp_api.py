"""Google's IAM, Resource Manager and Service Usage APIs over REST, as one service account in one project."""

import base64
import hashlib
import json
import time
from collections.abc import Mapping, Set
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from windvane.operators.cloud_credentials.platforms import gcp_formats as formats
from windvane.operators.cloud_credentials.platforms.cloud import CloudError, CloudHttp

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

IAM, PROJECTS, SERVICES = "iam", "cloudresourcemanager", "serviceusage"

_HOUR = 3600
_BATCH = 100


class Memory:
    """What is worth keeping between syncs, each with the time until which it is good."""

    def __init__(self) -> None:
        self.tokens: dict[bytes, tuple[float, str]] = {}
        self.testable: dict[str, tuple[float, frozenset[str]]] = {}


class Google:
    """Every failure is a `CloudError`. Without a `key`, every call is refused."""

    def __init__(self, http: CloudHttp, memory: Memory, key: Mapping[str, str] | None, project: str) -> None:
        self._http, self._memory, self._key, self.project = http, memory, key, project
        self._digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).digest()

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
        base = self._http.options.gcp_endpoint or f"https://{api}.googleapis.com"
        url, token = f"{base}/v1/{quote(path, safe='/:@')}", await self._token()
        try:
            return await self._http.request(what, method, url, token=token, body=body, query=query, write=write)
        except CloudError as error:
            if error.status == 401:
                self._memory.tokens.pop(self._digest, None)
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
        asked, granted = sorted(permissions & await self._testable()), set()
        for start in range(0, len(asked), _BATCH):
            path, body = f"projects/{self.project}:testIamPermissions", {"permissions": asked[start : start + _BATCH]}
            granted.update(
                (await self.call("testing permissions", PROJECTS, "POST", path, body)).get("permissions", ())
            )
        return [each for each in asked if each not in granted]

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

    async def _token(self) -> str:
        tokens, now = self._memory.tokens, time.monotonic()
        for digest in [digest for digest, (until, _) in tokens.items() if until <= now]:
            del tokens[digest]
        if self._digest in tokens:
            return tokens[self._digest][1]
        signer = self._key and private_key(self._key)
        if not (self._key and signer):
            raise CloudError(f"{formats.FILE} is not a service account's key file", refused=True)
        form = {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": _jwt(self._key, signer)}
        answer = await self._http.request("signing in", "POST", self._key["token_uri"], form=form)
        token, lifetime = answer.get("access_token"), answer.get("expires_in")
        if not isinstance(token, str) or not token:
            raise CloudError("signing in: the answer holds no token")
        tokens[self._digest] = now + (lifetime if isinstance(lifetime, int) else 0) * 0.8, token
        return token


def private_key(key: Mapping[str, str]) -> "RSAPrivateKey | None":
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        # Testing the primes would hold up the event loop, for each Secret. A wrong key only fails to sign in.
        loaded = load_pem_private_key(key["private_key"].encode(), None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return None
    return loaded if isinstance(loaded, RSAPrivateKey) else None


def _jwt(key: Mapping[str, str], signer: "RSAPrivateKey") -> str:
    from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
    from cryptography.hazmat.primitives.hashes import SHA256

    now = int(time.time())
    header = {"alg": "RS256", "typ": "JWT", "kid": key["private_key_id"]}
    scope = "https://www.googleapis.com/auth/cloud-platform"
    claims = {"iss": key["client_email"], "scope": scope, "aud": key["token_uri"], "iat": now, "exp": now + _HOUR}
    signed = b".".join(_encoded(json.dumps(each).encode()) for each in (header, claims))
    return (signed + b"." + _encoded(signer.sign(signed, PKCS1v15(), SHA256()))).decode()


def _encoded(raw: bytes) -> bytes:
    return base64.urlsafe_b64encode(raw).rstrip(b"=")
