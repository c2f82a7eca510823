"""The way to AWS: region, credentials, and each call's rate limit, retries and fence."""

import asyncio
import functools
import logging
import os
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AsyncExitStack, nullcontext
from typing import Any

import windvane as wv
from windvane.operators.vpc_resources.metrics import Metrics
from windvane.operators.vpc_resources.options import Options

ATTEMPTS = 3
TIMEOUT = 30.0

_SESSION_NAME = "amazon-vpc-resource-controller-k8s"
_OWN_ACCOUNT = ("AssociateTrunkInterface", "DisassociateTrunkInterface")
_THROTTLES = ("RequestLimitExceeded", "Throttling", "ThrottlingException", "RequestThrottled", "EC2ThrottledException")

Json = dict[str, Any]


class AwsError(wv.Error):
    """A call failed for good. If `uncertain`, one of its attempts may have been carried out all the same."""

    def __init__(self, operation: str, code: str, detail: str = "", *, uncertain: bool = False) -> None:
        super().__init__(f"{operation} failed: {code}{f': {detail}' if detail else ''}")
        self.operation = operation
        self.code = code
        self.uncertain = uncertain


class Aws:
    def __init__(self, options: Options, metrics: Metrics, fence: Callable[[], Awaitable[None]]) -> None:
        self._options = options
        self._metrics = metrics
        self._fence = fence
        self._user_limit = wv.RateLimiter(options.user_client_qps, options.user_client_burst)
        self._own_limit = self._user_limit
        if options.role_arn:
            self._own_limit = wv.RateLimiter(options.instance_client_qps, options.instance_client_burst)
        self._account = ""
        self._asking = asyncio.Lock()
        self._sts: Any = None
        self._user: Any = None
        self._own: Any = None

    async def connect(self) -> AsyncIterator[None]:
        """A start-up hook. Raises `Error` without a region or credentials; an outage at AWS does not stop it."""
        loader = await asyncio.to_thread(_load_sdk)
        from aiobotocore.config import AioConfig
        from botocore.exceptions import BotoCoreError, ClientError

        # The SDK's own retries would get past the rate limit.
        config = AioConfig(
            retries={"total_max_attempts": 1}, connect_timeout=10, read_timeout=TIMEOUT, max_pool_connections=64
        )
        async with AsyncExitStack() as stack:
            sdk_log = logging.getLogger("aiobotocore.credentials")
            sdk_log.addFilter(_name_only)
            stack.callback(sdk_log.removeFilter, _name_only)

            async def client(session: Any, service: str) -> Any:
                made = await stack.enter_async_context(session.create_client(service, region, config=config))
                made.meta.events.register("before-send.ec2", self._before_send)
                return made

            try:
                base = _session(loader)
                region = self._options.aws_region or await _find_region(base)
                if await base.get_credentials() is None:
                    raise wv.Error(
                        "no AWS credentials: give the ServiceAccount or the instance a role, or set AWS_ACCESS_KEY_ID"
                    )
                self._sts = await client(base, "sts")
                self._own = self._user = await client(base, "ec2")
                if self._options.role_arn:
                    self._sts.meta.events.register("before-sign.sts.AssumeRole", self._name_source)
                    assumed = _session(loader)
                    assumed.register_component("credential_provider", _Role(self._sts, self._options.role_arn))
                    self._user = await client(assumed, "ec2")
            except (BotoCoreError, ClientError, ValueError) as error:
                raise wv.Error(f"cannot set up AWS access: {' '.join(str(error).split())}") from None
            yield

    async def _before_send(self, event_name: str, **_: object) -> None:
        """Runs after the rate limit and any refresh of credentials, as the request is about to leave."""
        if not event_name.rpartition(".")[2].startswith("Describe"):
            await self._fence()

    def _name_source(self, request: Any, **_: object) -> None:
        """Lets the role's trust policy tell which cluster is asking."""
        options = self._options
        if options.aws_region:
            partition, account = options.role_arn.split(":")[1:5:3]
            request.headers["x-amz-source-account"] = account
            cluster = f"arn:{partition}:eks:{options.aws_region}:{account}:cluster/{options.cluster_name}"
            request.headers["x-amz-source-arn"] = cluster

    async def account(self) -> str:
        """The account of the base credentials."""
        async with self._asking:
            if not self._account:
                self._account = (await self._retrying(self._sts, None, "GetCallerIdentity", {}, ()))["Account"]
        return self._account

    async def call(self, operation: str, *, retry_on: Collection[str] = (), **parameters: object) -> Json:
        """One EC2 call. Throttles, outages and the codes in `retry_on` are tried again. Raises `AwsError`."""
        client, limit = (self._own, self._own_limit) if operation in _OWN_ACCOUNT else (self._user, self._user_limit)
        metrics, began = self._metrics, time.monotonic()
        attempts = metrics.ec2_calls.get(operation)
        try:
            with metrics.ec2.count(), attempts.count() if attempts else nullcontext():
                return await self._retrying(client, limit, operation, parameters, retry_on)
        finally:
            metrics.latency.labels(metrics.api_label(operation)).observe((time.monotonic() - began) * 1000)

    async def _retrying(
        self, client: Any, limit: wv.RateLimiter | None, operation: str, parameters: Json, retry_on: Collection[str]
    ) -> Json:
        from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError
        from botocore.parsers import ResponseParserError

        method = getattr(client, re.sub(r"(?<!^)(?=[A-Z])", "_", operation).lower())
        uncertain, attempt = False, 0
        while True:
            failed = operation
            if limit is not None:
                await limit.wait()
            try:
                async with asyncio.timeout(TIMEOUT):
                    reply: Json = await method(**parameters)
                return reply
            except ClientError as error:
                said, failed = error.response.get("Error", {}), error.operation_name  # which may be AssumeRole
                status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
                code = said.get("Code") or str(status)
                # What follows is long and differs each time, so repeats would not aggregate.
                detail = (said.get("Message") or "").partition("Encoded authorization failure")[0]
                throttled = code in _THROTTLES or status == 429
                lost = status >= 500 and not throttled
                again = throttled or lost or code in retry_on
            except ParamValidationError as error:
                code, detail, lost, again = "InvalidParameter", str(error), False, False
            except ResponseParserError:  # its text quotes the answer, and one from STS holds keys
                code, detail, lost, again = "UnreadableAnswer", "", True, True
            except (BotoCoreError, OSError) as error:  # a time-out, say, or a token file that is missing
                code, detail, lost, again = type(error).__name__, str(error), True, True
            uncertain, attempt = uncertain or lost, attempt + 1
            if not again or attempt == ATTEMPTS:
                raise AwsError(failed, code, " ".join(detail.split())[:300], uncertain=uncertain)
            await asyncio.sleep(wv.backoff(attempt, 0.15, 1))


class _Role:
    """A source of credentials for the SDK, which asks again before they expire."""

    def __init__(self, sts: Any, arn: str) -> None:
        self._sts = sts
        self._arn = arn

    async def load_credentials(self) -> object:
        from aiobotocore.credentials import AioDeferredRefreshableCredentials

        return AioDeferredRefreshableCredentials(self._assume, "assume-role")

    async def _assume(self) -> dict[str, str]:
        reply = await self._sts.assume_role(RoleArn=self._arn, RoleSessionName=_SESSION_NAME, DurationSeconds=3600)
        issued = reply["Credentials"]
        return {
            "access_key": issued["AccessKeyId"],
            "secret_key": issued["SecretAccessKey"],
            "token": issued["SessionToken"],
            "expiry_time": issued["Expiration"].isoformat(),
        }


def _name_only(record: logging.LogRecord) -> bool:
    """The SDK logs each failed refresh of credentials with a traceback, whose text can quote keys."""
    from botocore.exceptions import ClientError

    if record.exc_info and (error := record.exc_info[1]):
        code = error.response.get("Error", {}).get("Code") if isinstance(error, ClientError) else None
        record.msg, record.args = f"{record.getMessage()} Cause: {code or type(error).__name__}", ()
        record.exc_info = None
    return True


@functools.cache
def _load_sdk() -> object:
    """Imports the SDK and reads EC2's large model, which would hold up the event loop. Sessions share the result."""
    from aiobotocore.session import get_session

    loader = get_session().get_component("data_loader")
    loader.load_service_model("ec2", "service-2", api_version=None)
    return loader


def _session(loader: object) -> Any:
    from aiobotocore.session import get_session

    session = get_session()
    session.register_component("data_loader", loader)
    return session


async def _find_region(session: Any) -> str:
    from aiobotocore.utils import AioIMDSRegionProvider

    # The SDK reads AWS_DEFAULT_REGION and the shared configuration, but not AWS_REGION.
    region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
    region = region or session.get_scoped_config().get("region") or await AioIMDSRegionProvider(session).provide()
    if not region:
        raise wv.Error("no AWS region: pass --aws-region, or set AWS_REGION")
    return str(region)
