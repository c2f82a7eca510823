"""The way to EC2: the region, the credentials, and which of them makes each call."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AsyncExitStack, nullcontext
from typing import Any

import windvane as wv
from windvane.operators._cloud import aws
from windvane.operators._cloud.aws import Json
from windvane.operators.vpc_resources.metrics import Metrics
from windvane.operators.vpc_resources.options import Options

_ATTEMPTS = 3
_SESSION_NAME = "amazon-vpc-resource-controller-k8s"
_OWN_ACCOUNT = ("AssociateTrunkInterface", "DisassociateTrunkInterface")
_NOT_IDEMPOTENT = ("AssignPrivateIpAddresses",)


class Aws:
    _sts: aws.Client
    _user: aws.Client
    _own: aws.Client

    def __init__(self, options: Options, metrics: Metrics, fence: Callable[[str], Awaitable[None]]) -> None:
        self._options = options
        self._metrics = metrics
        self._fence = fence
        self._account = ""
        self._asking = asyncio.Lock()

    async def connect(self) -> AsyncIterator[None]:
        """A start-up hook. Raises `Error` without a region or credentials; an outage at AWS does not stop it."""
        models, options = await asyncio.to_thread(aws.loader, "ec2"), self._options
        from botocore.exceptions import BotoCoreError, ClientError

        user_limit = wv.RateLimiter(options.user_client_qps, options.user_client_burst)
        own_limit = wv.RateLimiter(options.instance_client_qps, options.instance_client_burst)
        async with AsyncExitStack() as stack:
            sdk_log = logging.getLogger("aiobotocore.credentials")
            sdk_log.addFilter(_name_only)
            stack.callback(sdk_log.removeFilter, _name_only)

            async def client(session: Any, service: str, limit: wv.RateLimiter | None = None) -> aws.Client:
                opening = session.create_client(service, region, config=aws.config(max_pool_connections=64))
                return aws.Client(await stack.enter_async_context(opening), self._fence, limit=limit)

            try:
                base = aws.session(models)
                region = options.aws_region or await _find_region(base)
                base.set_config_variable("region", region)  # or web identity would turn to the global STS
                if await base.get_credentials() is None:
                    raise wv.Error(
                        "no AWS credentials: give the ServiceAccount or the instance a role, or set AWS_ACCESS_KEY_ID"
                    )
                self._sts = await client(base, "sts")
                self._own = self._user = await client(base, "ec2", own_limit if options.role_arn else user_limit)
                if options.role_arn:
                    self._sts.sdk.meta.events.register("before-sign.sts.AssumeRole", self._name_source)
                    assumed = aws.session(models)
                    assumed.register_component("credential_provider", _Role(self._sts.sdk, options.role_arn))
                    self._user = await client(assumed, "ec2", user_limit)
            except (BotoCoreError, ClientError, ValueError) as error:
                raise wv.Error(f"cannot set up AWS access: {' '.join(str(error).split())}") from None
            yield

    def _name_source(self, request: Any, **_: object) -> None:
        """Lets the role's trust policy tell which cluster is asking."""
        options = self._options
        if options.aws_region:
            partition, account = options.role_arn.split(":")[1:5:3]
            request.headers["x-amz-source-account"] = account
            cluster = f"arn:{partition}:eks:{options.aws_region}:{account}:cluster/{options.cluster_name}"
            request.headers["x-amz-source-arn"] = cluster

    async def own_account(self) -> str | None:
        """The account of the base credentials. None without a role, when it is the one that owns what we make."""
        if not self._options.role_arn:
            return None
        async with self._asking:
            if not self._account:
                self._account = (await self._sts.call("GetCallerIdentity", {}, attempts=_ATTEMPTS))["Account"]
        return self._account

    async def call(self, operation: str, subject: str = "", wait_on: Collection[str] = (), **given: object) -> Json:
        """One EC2 call. Throttles, outages and the codes in `wait_on` are tried again. Raises `CloudError`."""
        client = self._own if operation in _OWN_ACCOUNT else self._user
        metrics, began = self._metrics, time.monotonic()
        counter, attempts = metrics.ec2_calls.get(operation), 1 if operation in _NOT_IDEMPOTENT else _ATTEMPTS
        try:
            with metrics.ec2.count(), counter.count() if counter else nullcontext():
                return await client.call(operation, given, subject=subject, attempts=attempts, wait_on=wait_on)
        finally:
            metrics.latency.labels(metrics.api_label(operation)).observe((time.monotonic() - began) * 1000)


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


async def _find_region(session: Any) -> str:
    from aiobotocore.utils import AioIMDSRegionProvider

    # The SDK reads AWS_DEFAULT_REGION and the shared configuration, but not AWS_REGION.
    region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
    region = region or session.get_scoped_config().get("region") or await AioIMDSRegionProvider(session).provide()
    if not region:
        raise wv.Error("no AWS region: pass --aws-region, or set AWS_REGION")
    return str(region)
