"""Calls to AWS: the fence before each write, the pace, what is tried again, and how a failure is told.

The SDK is imported only when it is first needed, and makes one attempt for each of ours.
"""

import asyncio
import functools
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextvars import ContextVar
from typing import Any

import windvane as wv
from windvane.operators._cloud.errors import CloudError, scrubbed

Json = dict[str, Any]

TIMEOUT = 30.0
PATIENCE = 60.0
"""For how long one call is repeated while AWS throttles it, or has not heard of what it has just made."""

_READS = ("Describe", "Get", "List", "Simulate", "Assume")
_THROTTLES = ("RequestLimitExceeded", "Throttling", "ThrottlingException", "RequestThrottled", "EC2ThrottledException")

_subject: ContextVar[str] = ContextVar("subject", default="")


@functools.cache
def loader(service: str) -> Any:
    """Slow: it imports the SDK and reads the service's model. Call it on a thread, and give it to `session`."""
    from aiobotocore.session import get_session

    models = get_session().get_component("data_loader")
    models.load_service_model(service, "service-2", api_version=None)
    return models


def session(models: object, variables: Json | None = None) -> Any:
    from aiobotocore.session import AioSession

    made = AioSession(variables)
    made.register_component("data_loader", models)
    return made


def config(**more: object) -> Any:
    """The SDK's own retries would get past the rate limit, and would repeat what is not idempotent."""
    from aiobotocore.config import AioConfig

    return AioConfig(retries={"total_max_attempts": 1}, connect_timeout=10, read_timeout=TIMEOUT, **more)


def failure(operation: str, code: str, detail: str = "", **traits: Any) -> CloudError:
    message = ": ".join(filter(None, (f"{operation} failed", code, detail)))
    return CloudError(message, operation=operation, code=code, **traits)


class _Pace:
    """Spaces the calls of one operation while AWS throttles it, since each has a token bucket of its own."""

    def __init__(self) -> None:
        self._gap = self._sent = self._slowed = 0.0
        self._turn = asyncio.Lock()

    async def wait(self) -> None:
        if self._gap:
            async with self._turn:
                await asyncio.sleep(self._sent + self._gap - time.monotonic())
                self._sent = time.monotonic()

    def throttled(self, sent: float) -> None:
        if sent >= self._slowed:  # calls that left together count as one
            self._gap = min(max(self._gap * 2, 0.1), 5)
            self._sent = self._slowed = time.monotonic()

    def answered(self) -> None:
        self._gap = self._gap * 0.8 if self._gap > 0.02 else 0


class Client:
    """One of the SDK's clients. `hidden` is what must not be quoted back in an error."""

    def __init__(
        self,
        sdk: Any,
        fence: Callable[[str], Awaitable[None]],
        *,
        limit: wv.RateLimiter | None = None,
        hidden: Sequence[str] = (),
    ) -> None:
        self.sdk = sdk
        self._fence, self._limit, self._hidden = fence, limit, hidden
        self._paces: defaultdict[str, _Pace] = defaultdict(_Pace)
        sdk.meta.events.register_first("before-send", self._before_send)

    async def call(
        self, operation: str, parameters: Json, *, subject: str = "", attempts: int = 1, wait_on: Collection[str] = ()
    ) -> Json:
        """Raises `CloudError`, or whatever the fence raises. `subject` tells the fence what a write is for.

        Throttles and the codes in `wait_on` are waited out. A call that may have been carried out is sent up to
        `attempts` times, so raise that only for one that is idempotent.
        """
        pace, deadline = self._paces[operation], time.monotonic() + PATIENCE
        lost = pauses = 0
        while True:
            await pace.wait()
            if self._limit is not None:
                await self._limit.wait()
            sent, token = time.monotonic(), _subject.set(subject)
            try:
                reply = await self._attempt(operation, parameters)
            except CloudError as error:
                lost += error.uncertain
                passing = (error.throttled or error.code in wait_on) and time.monotonic() < deadline
                if error.throttled:
                    pace.throttled(sent)
                if not (lost < attempts if error.uncertain else passing):
                    error.uncertain = bool(lost)
                    raise
                if not error.throttled:
                    await asyncio.sleep(wv.backoff(pauses := pauses + 1, 0.15, 5))
            else:
                pace.answered()
                return reply
            finally:
                _subject.reset(token)

    async def _before_send(self, event_name: str, **_: object) -> None:
        """Runs after every wait and any refresh of credentials, as the request is about to leave."""
        service, operation = event_name.split(".")[1:]
        if not operation.startswith(_READS):
            await self._fence(f"{service.upper()} {operation} {_subject.get()}".strip())

    async def _attempt(self, operation: str, parameters: Json) -> Json:
        from botocore.exceptions import ClientError, ParamValidationError
        from botocore.parsers import ResponseParserError

        method = getattr(self.sdk, re.sub(r"(?<!^)(?=[A-Z])", "_", operation).lower())
        try:
            async with asyncio.timeout(TIMEOUT):
                reply: Json = await method(**parameters)
        except ClientError as error:
            raise self._answered(error.operation_name, error.response) from None  # the name may be AssumeRole
        except ParamValidationError as error:
            raise failure(operation, "InvalidParameter", scrubbed(" ".join(str(error).split()), self._hidden)) from None
        except wv.Error:
            raise
        except Exception as error:  # its text may quote a header or an answer, and one from STS holds keys
            code = "UnreadableAnswer" if isinstance(error, ResponseParserError) else type(error).__name__
            detail = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else ""
            raise failure(operation, code, detail, uncertain=True) from None
        return reply

    def _answered(self, operation: str, response: Json) -> CloudError:
        status, said = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500), response.get("Error", {})
        code = scrubbed(said.get("Code"), self._hidden) or str(status)
        detail = scrubbed((said.get("Message") or "").partition("Encoded authorization failure")[0], self._hidden)
        throttled = code in _THROTTLES or status == 429
        # AWS has a code of its own for each refusal. A bare status comes from something in between.
        judged = 400 <= status < 500 and status != 408 and code not in (str(status), "RequestExpired", "NoSuchEntity")
        traits = {"refused": judged and not throttled, "uncertain": status >= 500 and not throttled}
        return failure(operation, code, detail, status=status, throttled=throttled, **traits)
