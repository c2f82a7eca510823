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
from windvane.operators.cloud_credentials.platforms.aws_formats import KEY_ID, SECRET_KEY
from windvane.operators.cloud_credentials.platforms.base import Data, Facts
from windvane.operators.cloud_credentials.platforms.cloud import CloudError, CloudHttp, retry_throttled, scrubbed

CLOUD_CONFIG = wv.Key("openshift-config-managed", "kube-cloud-config")
READ_ONLY = "cloud-credential-operator-iam-ro-creds"

_READS = ("Get", "List", "Simulate")
_THROTTLES = ("Throttling", "ThrottlingException", "RequestLimitExceeded")


@cache
def _session() -> Any:
    """Slow: it imports the SDK and reads IAM's model."""
    from aiobotocore.session import AioSession

    nothing = (None, None, os.devnull, None)
    session = AioSession({"profile": (None, None, None, None), "config_file": nothing, "credentials_file": nothing})
    session.get_component("data_loader").load_service_model("iam", "service-2", api_version=None)
    return session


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
        self._key: list[str] = []
        self._client: Any = None

    async def call(self, operation: str, **arguments: object) -> dict[str, Any]:
        what = "iam:" + operation.title().replace("_", "")
        if self._client is None:
            self._client = await self._connect()
        from botocore.exceptions import ClientError, ParamValidationError

        async def attempt() -> dict[str, Any]:
            try:
                answer: dict[str, Any] = await getattr(self._client, operation)(**arguments)
            except ClientError as error:
                raise self._failure(what, error.response) from None
            except ParamValidationError as error:
                raise CloudError(f"{what}: {scrubbed(' '.join(str(error).split()), self._key)}") from None
            except wv.Error:
                raise
            except Exception as error:  # its text may quote a header or an answer
                raise CloudError(f"{what}: no usable answer ({type(error).__name__})") from None
            return answer

        return await retry_throttled(attempt)

    async def find(self, operation: str, **arguments: object) -> dict[str, Any] | None:
        """As `call`, but None where what it names does not exist."""
        try:
            return await self.call(operation, **arguments)
        except CloudError as error:
            if error.code != "NoSuchEntity":
                raise
            return None

    async def key_ids(self, user: str) -> list[str]:
        listed = await self.find("list_access_keys", UserName=user)
        return [each["AccessKeyId"] for each in listed["AccessKeyMetadata"]] if listed else []

    async def denied(self, actions: Sequence[str], *, region: str = "") -> list[str]:
        """Those of the actions that the caller's policies do not allow."""
        user = (await self.call("get_user"))["User"]
        if not actions or user["UserId"] == user["Arn"].split(":")[4]:  # the account's root user has no policies
            return []
        arguments: dict[str, object] = {"PolicySourceArn": user["Arn"], "ActionNames": list(actions)}
        if region:
            entry = {"ContextKeyName": "aws:RequestedRegion", "ContextKeyType": "string", "ContextKeyValues": [region]}
            arguments["ContextEntries"] = [entry]
        denied = []
        while True:
            page = await self.call("simulate_principal_policy", **arguments)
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

    async def _connect(self) -> Any:
        self._key = [self._word(KEY_ID), self._word(SECRET_KEY)]
        session, authorities = await asyncio.to_thread(_session), await self._authorities()
        from aiobotocore.config import AioConfig

        config = AioConfig(
            retries={"total_max_attempts": 1},  # a repeated CreateAccessKey would make a second key
            defaults_mode="legacy",  # "auto" asks the instance metadata service
        )
        opening = session.create_client(
            "iam",
            region_name=self._facts.region,
            endpoint_url=self._facts.iam_endpoint,
            aws_access_key_id=self._key[0],
            aws_secret_access_key=self._key[1],
            config=config,
        )
        try:
            client = await self._stack.enter_async_context(opening)
        except ValueError as error:
            raise CloudError(f"the region or the endpoint of IAM is not valid ({type(error).__name__})") from None
        client.meta.events.register("before-send", partial(self._send, authorities))
        return client

    async def _send(self, authorities: bytes, request: Any, event_name: str, **_: object) -> Any:
        """Sends what the SDK has signed. Its own transport cannot join several CA bundles, or the system's store."""
        from aiobotocore.awsrequest import AioAWSResponse

        action = event_name.rpartition(".")[2]
        headers = {name: text.decode() if isinstance(text, bytes) else text for name, text in request.headers.items()}
        status, raw = await self._http.send(
            f"iam:{action}",
            request.method,
            request.url,
            write=not action.startswith(_READS),
            authorities=authorities,
            headers=headers,
            data=request.body,
        )
        return AioAWSResponse(request.url, status, {}, _Body(raw))

    async def _authorities(self) -> bytes:
        bundle, path = await self._http.authorities(CLOUD_CONFIG), self._http.options.aws_ca_bundle
        if bundle or path is None:
            return bundle
        try:
            return await asyncio.to_thread(path.read_bytes)
        except OSError as error:
            raise wv.Error(f"cannot read AWS_CA_BUNDLE, {path}: {error.strerror}") from None

    def _failure(self, what: str, response: dict[str, Any]) -> CloudError:
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        code, message = (scrubbed(response.get("Error", {}).get(name), self._key) for name in ("Code", "Message"))
        throttled = code in _THROTTLES or status == 429
        # IAM has a code of its own for each refusal. A bare status comes from something in between.
        refused = 400 <= status < 500 and not throttled and code not in ("", str(status), "RequestExpired")
        return CloudError(
            ": ".join(filter(None, (what, code or f"HTTP {status}", message))),
            status=status,
            code=code,
            refused=refused and code != "NoSuchEntity" and status != 408,
            throttled=throttled,
        )


@asynccontextmanager
async def clients(
    http: CloudHttp, facts: Facts, root: Data | None, read_only: Data | None = None
) -> AsyncIterator[list[Iam]]:
    """A client for each key that there is, the root's last."""
    keys = {f"the Secret {READ_ONLY}": read_only, "the root credential": root}
    async with AsyncExitStack() as stack:
        yield [Iam(http, facts, key, source, stack) for source, key in keys.items() if key is not None]
