"""IAM, called with one key from a Secret and never with whatever credentials the SDK could find."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import windvane as wv
from windvane.operators._cloud import aws
from windvane.operators._cloud.errors import CloudError
from windvane.operators.cloud_credentials.platforms.aws_formats import KEY_ID, SECRET_KEY
from windvane.operators.cloud_credentials.platforms.base import Data, Facts
from windvane.operators.cloud_credentials.platforms.cloud import CloudHttp
from windvane.operators.cloud_credentials.platforms.keys import State

CLOUD_CONFIG = wv.Key("openshift-config-managed", "kube-cloud-config")
READ_ONLY = "cloud-credential-operator-iam-ro-creds"


@cache
def _session() -> Any:
    """Slow: it imports the SDK and reads IAM's model."""
    nothing = (None, None, os.devnull, None)
    variables = {"profile": (None, None, None, None), "config_file": nothing, "credentials_file": nothing}
    return aws.session(aws.loader("iam"), variables)


@cache
def _signing_region(region: str) -> str:
    """IAM takes one in each partition. The SDK substitutes it only where it also chooses the endpoint."""
    from botocore.regions import EndpointResolver

    found = EndpointResolver(aws.loader("iam").load_data("endpoints")).construct_endpoint("iam", region) or {}
    return str(found.get("credentialScope", {}).get("region", region))


@dataclass(frozen=True, repr=False)
class _Body:
    """An answer's body, as the SDK reads one."""

    raw: bytes

    async def read(self) -> bytes:
        return self.raw


class Iam:
    """Connects at the first call. Every failure is a `CloudError`."""

    def __init__(self, http: CloudHttp, facts: Facts, key: Data, source: str, stack: AsyncExitStack) -> None:
        self._http, self._facts, self._stack = http, facts, stack
        self._stored, self._source = key, source
        self._client: aws.Client | None = None

    async def call(self, operation: str, **arguments: object) -> dict[str, Any]:
        """One that had no answer is not repeated: CreateAccessKey would make a second key."""
        self._client = self._client or await self._connect()
        return await self._client.call(operation, arguments, subject=f"for the user {arguments.get('UserName')}")

    async def find(self, operation: str, **arguments: object) -> dict[str, Any] | None:
        """As `call`, but None where what it names does not exist."""
        try:
            return await self.call(operation, **arguments)
        except CloudError as error:
            if error.code != "NoSuchEntity":
                raise
            return None

    async def keys(self, user: str) -> dict[str, State]:
        found: dict[str, State] = {}
        marker: dict[str, str] = {}
        while page := await self.find("ListAccessKeys", UserName=user, **marker):
            for each in page["AccessKeyMetadata"]:
                found[each["AccessKeyId"]] = "off" if each.get("Status") == "Inactive" else "active"
            if not page.get("IsTruncated"):
                break
            marker = {"Marker": page["Marker"]}
        return found

    async def denied(self, actions: Sequence[str], *, region: str = "") -> list[str]:
        """Those of the actions that the caller's policies do not allow."""
        user = (await self.call("GetUser"))["User"]
        if not actions or user["UserId"] == user["Arn"].split(":")[4]:  # the account's root user has no policies
            return []
        arguments: dict[str, object] = {"PolicySourceArn": user["Arn"], "ActionNames": list(actions)}
        if region:
            entry = {"ContextKeyName": "aws:RequestedRegion", "ContextKeyType": "string", "ContextKeyValues": [region]}
            arguments["ContextEntries"] = [entry]
        denied = []
        while True:
            page = await self.call("SimulatePrincipalPolicy", **arguments)
            denied += [
                each["EvalActionName"] for each in page["EvaluationResults"] if each["EvalDecision"] != "allowed"
            ]
            if not page.get("IsTruncated"):
                return denied
            arguments["Marker"] = page["Marker"]

    def _word(self, name: str) -> str:
        value = self._stored.get(name, b"").strip()
        if not re.fullmatch(rb"[!-~]+", value):
            raise CloudError(f"{name} in {self._source} is missing, or is not one word of ASCII text", refused=True)
        return value.decode()

    async def _connect(self) -> aws.Client:
        key, facts = [self._word(KEY_ID), self._word(SECRET_KEY)], self._facts
        session, authorities = await asyncio.to_thread(_session), await self._authorities()
        opening = session.create_client(
            "iam",
            region_name=await asyncio.to_thread(_signing_region, facts.region) if facts.iam_endpoint else facts.region,
            endpoint_url=facts.iam_endpoint,
            aws_access_key_id=key[0],
            aws_secret_access_key=key[1],
            config=aws.config(defaults_mode="legacy"),  # "auto" asks the instance metadata service
        )
        try:
            sdk = await self._stack.enter_async_context(opening)
        except ValueError as error:
            raise CloudError(f"the region or the endpoint of IAM is not valid ({type(error).__name__})") from None
        sdk.meta.events.register_last("before-send", partial(self._send, authorities))
        return aws.Client(sdk, self._http.fence, hidden=key)

    async def _send(self, authorities: bytes, request: Any, event_name: str, **_: object) -> Any:
        """Sends what the SDK has signed. Its own transport cannot join several CA bundles, or the system's store."""
        from aiobotocore.awsrequest import AioAWSResponse

        action = event_name.rpartition(".")[2]
        headers = {name: text.decode() if isinstance(text, bytes) else text for name, text in request.headers.items()}
        answer = await self._http.send(
            action, request.method, request.url, authorities=authorities, headers=headers, data=request.body
        )
        return AioAWSResponse(request.url, answer.status, {}, _Body(answer.body))

    async def _authorities(self) -> bytes:
        bundle, path = await self._http.authorities(CLOUD_CONFIG), self._http.options.aws_ca_bundle
        if bundle or path is None:
            return bundle
        try:
            return await asyncio.to_thread(path.read_bytes)
        except OSError as error:
            raise wv.Error(f"cannot read AWS_CA_BUNDLE, {path}: {error.strerror}") from None


@asynccontextmanager
async def clients(
    http: CloudHttp, facts: Facts, root: Data | None, read_only: Data | None = None
) -> AsyncIterator[list[Iam]]:
    """A client for each key that there is, the root's last."""
    keys = {f"the Secret {READ_ONLY}": read_only, "the root credential": root}
    async with AsyncExitStack() as stack:
        yield [Iam(http, facts, key, source, stack) for source, key in keys.items() if key is not None]
