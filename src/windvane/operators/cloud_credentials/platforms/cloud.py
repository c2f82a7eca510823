"""What every cloud client shares: trust, proxies, the fence, and patience with throttling."""

import asyncio
import importlib
import json
import logging
import re
import ssl
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar
from urllib.parse import urlsplit

import windvane as wv
from windvane.operators._cloud.errors import CloudError, scrubbed
from windvane.operators.cloud_credentials.options import Options

if TYPE_CHECKING:
    import aiohttp

log = logging.getLogger(__name__)

T = TypeVar("T")
C = TypeVar("C")

_TIMEOUT = 30
_PATIENCE = 60  # for how long one call waits out throttling
_LONGEST_PAUSE = 3600
_PUBLIC_FIELDS = ("grant_type", "scope", "audience", "subject_token_type", "requested_token_type")
_LARGEST_ANSWER = 16 << 20
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Readers(Generic[C]):
    """Clients to read with, in order of preference. One that is refused gives way to the next."""

    def __init__(self, clients: Sequence[C]) -> None:
        self._clients = list(clients)

    async def read(self, call: Callable[[C], Awaitable[T]]) -> T:
        while len(self._clients) > 1:
            try:
                return await call(self._clients[0])
            except CloudError as error:
                if not error.refused:
                    raise
                log.debug("reading with the root, as the read-only credential was refused: %s", error)
                del self._clients[0]
        return await call(self._clients[0])


class CloudHttp:
    """The HTTP client for every call to a cloud."""

    def __init__(
        self,
        options: Options,
        fence: Callable[[str], Awaitable[None]],
        authorities: Callable[[wv.Key], Awaitable[bytes]],
        trusted: bytes,
    ) -> None:
        self.options = options
        self.fence = fence
        self.authorities = authorities
        """The `ca-bundle.pem` of a ConfigMap, or nothing."""
        self._trusted = trusted
        self._context: tuple[bytes, ssl.SSLContext] | None = None
        self._session: aiohttp.ClientSession | None = None
        self._resume_at: dict[str, float] = {}  # by host, as its Retry-After asked

    async def request(self, what: str, method: str, url: str, **parts: Any) -> dict[str, Any]:
        """As `exchange`, for an answer that is a JSON object."""
        answer = _json_object(await self.exchange(what, method, url, **parts))
        if answer is None:
            raise CloudError(f"{what}: the answer is not a JSON object")
        return answer

    async def exchange(
        self,
        what: str,
        method: str,
        url: str,
        *,
        write: bool = False,
        headers: Mapping[str, str] | None = None,
        form: Mapping[str, str] | None = None,
        **parts: Any,
    ) -> bytes:
        """One call, which `what` names in errors. A `form` is a sign-in's. Raises `CloudError`.

        Only a throttled call is repeated, as it was not carried out. After any other failure, look before acting again.
        """
        try:
            host, path = urlsplit(url)[1:3]
        except ValueError:
            raise CloudError(f"{what}: its URL is not valid") from None
        hidden = [value for name, value in (form or {}).items() if name not in _PUBLIC_FIELDS]
        hidden += [
            value.rpartition(" ")[2] for name, value in (headers or {}).items() if name.lower() == "authorization"
        ]
        description = scrubbed(f"{what}: {method} {host}{path}") if write else ""
        deadline, attempts = time.monotonic() + _PATIENCE, 0
        while True:
            if (resume_at := self._resume_at.get(host, 0)) > deadline:
                raise CloudError(f"{what}: the cloud has asked for a pause", throttled=True)
            await asyncio.sleep(resume_at - time.monotonic())
            answer = await self.send(what, method, url, write=description, headers=headers, **{"data": form, **parts})
            if 200 <= answer.status < 300:
                return answer.body
            error, attempts = _failure(what, answer, hidden, signing_in=form is not None), attempts + 1
            if (asked := _retry_after(answer)) and (error.throttled or answer.status == 503):
                self._resume_at[host] = max(self._resume_at.get(host, 0), time.monotonic() + asked)
            if not error.throttled or time.monotonic() + asked > deadline:
                raise error
            await asyncio.sleep(wv.backoff(attempts, 0.25, 10))

    async def send(
        self, what: str, method: str, url: str, *, write: str = "", authorities: bytes = b"", **parts: Any
    ) -> Answer:
        """One request, with aiohttp's arguments as `parts`. Raises `CloudError` only if there is no answer.

        `write` describes one that must pass the fence.
        It trusts the trusted bundle, and `authorities` or else the system's store.
        """
        if self._session is None:
            await asyncio.to_thread(importlib.import_module, "aiohttp")  # it is slow to import
        import aiohttp

        if self._context is None or self._context[0] != authorities:
            self._context = authorities, await asyncio.to_thread(_context, authorities, self._trusted)
        context = self._context[1]
        if self._session is None:
            timeout = aiohttp.ClientTimeout(total=_TIMEOUT)
            self._session = aiohttp.ClientSession(timeout=timeout, cookie_jar=aiohttp.DummyCookieJar())
        if write:
            await self.fence(write)
        log.debug("calling %s", what)
        try:
            async with self._session.request(
                method, url, ssl=context, proxy=_proxy(url), allow_redirects=False, **parts
            ) as response:
                raw = bytearray()
                async for chunk in response.content.iter_any():
                    raw += chunk
                    if len(raw) > _LARGEST_ANSWER:
                        raise CloudError(f"{what}: the answer is larger than {_LARGEST_ANSWER >> 20} MiB")
        except aiohttp.ClientConnectorCertificateError as error:
            reason = getattr(error.certificate_error, "verify_message", "")
            raise CloudError(f"{what}: the server's certificate is not trusted: {reason}") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # Its own text may quote a header.
            raise CloudError(f"{what}: no answer ({type(error).__name__})", uncertain=True) from None
        return Answer(response.status, response.headers, bytes(raw))

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()


def _failure(what: str, answer: Answer, hidden: Iterable[str], *, signing_in: bool) -> CloudError:
    error, status = (_json_object(answer.body) or {}).get("error"), answer.status
    # OAuth gives a word, and a description that is made of request ids.
    details = error if isinstance(error, dict) else {"status": error}
    code, said = scrubbed(details.get("status") or details.get("code"), hidden), str(details.get("message") or "")
    throttled = status == 429 or (status == 403 and code == "RESOURCE_EXHAUSTED")
    refused = (status in (401, 403) and not throttled) or (status == 400 and signing_in)
    words = filter(None, (what, f"HTTP {status} {code}".strip(), scrubbed(said, hidden)))
    return CloudError(": ".join(words), status=status, code=code, said=said, refused=refused, throttled=throttled)


def _retry_after(answer: Answer) -> float:
    """The header gives either seconds or a date."""
    text = answer.headers.get("Retry-After", "").strip()
    try:
        seconds = int(text) if text.isdigit() else (parsedate_to_datetime(text) - datetime.now(UTC)).total_seconds()
    except (TypeError, ValueError):
        return 0
    return min(max(seconds, 0), _LONGEST_PAUSE)


def _json_object(raw: bytes) -> dict[str, Any] | None:
    try:
        answer = json.loads(raw or b"{}")
    except (ValueError, RecursionError):
        return None
    return answer if isinstance(answer, dict) else None


def _context(own: bytes, trusted: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as in Go, any certificate of a bundle is an anchor
    if not own:
        context.load_default_certs()
    for certificate in _PEM.findall(own + trusted):
        try:
            context.load_verify_locations(cadata=certificate.decode())
        except ssl.SSLError:
            log.warning("a certificate in a CA bundle is damaged, and is left out")
    return context


def _proxy(url: str) -> str | None:
    """aiohttp's own `trust_env` would also send what it finds in ~/.netrc."""
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    if not proxy or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
