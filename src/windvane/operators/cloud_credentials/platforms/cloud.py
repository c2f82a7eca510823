"""What every cloud client shares: trust, proxies, the fence, and errors that are safe to show."""

import asyncio
import importlib
import json
import logging
import re
import ssl
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import windvane as wv
from windvane.operators.cloud_credentials.options import Options

if TYPE_CHECKING:
    import aiohttp

log = logging.getLogger(__name__)

T = TypeVar("T")
C = TypeVar("C")

_TIMEOUT = 30
_THROTTLE_PAUSES = (0.25, 1)
_LARGEST_ANSWER = 16 << 20
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
# Request ids, times and links differ on every try, and would make each retry a status write. Key ids are withheld too.
_VARYING = re.compile(
    r"https?://\S+|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|\b[A-Z0-9]{16,}\b|\b[0-9a-f]{24,}\b|\S{200,}"
    r"|\d{4}-?\d\d-?\d\d[T ]\d\d:?\d\d:?\d\d\S*"
)


class CloudError(wv.Error):
    """A call failed. `status` is 0 if no answer came. `refused` means a bad key or a lack of permission."""

    def __init__(
        self, message: str, *, status: int = 0, code: str = "", refused: bool = False, throttled: bool = False
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.refused, self.throttled = status, code, refused, throttled


def scrubbed(message: object, hidden: Iterable[str]) -> str:
    """A cloud's own words, without the credentials that it was sent and without what varies between tries."""
    words = str(message or "")
    for each in filter(None, hidden):
        words = words.replace(each, "...")
    return _VARYING.sub("...", words.strip().partition("\n")[0])[:400].strip()


async def retry_throttled(call: Callable[[], Awaitable[T]]) -> T:
    """Repeats only a throttled call, which was not carried out. After any other failure, look before acting again."""
    for pause in _THROTTLE_PAUSES:
        try:
            return await call()
        except CloudError as error:
            if not error.throttled:
                raise
        await asyncio.sleep(pause)
    return await call()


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
        fence: Callable[[], Awaitable[None]],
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

    async def request(
        self,
        what: str,
        method: str,
        url: str,
        *,
        write: bool = False,
        token: str = "",
        query: Mapping[str, str] | None = None,
        body: object = None,
        form: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        """One JSON call, which `what` names in errors. Raises `CloudError`."""

        async def attempt() -> dict[str, Any]:
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            status, raw = await self.send(
                what, method, url, write=write, headers=headers, params=query, json=body, data=form
            )
            answer = _json_object(raw)
            if 200 <= status < 300:
                if answer is None:
                    raise CloudError(f"{what}: the answer is not a JSON object", status=status)
                return answer
            error = (answer or {}).get("error")
            # OAuth gives a word, and a description that is made of request ids.
            details = error if isinstance(error, dict) else {"status": error}
            hidden = (token, *(value for name, value in (form or {}).items() if name in ("assertion", "client_secret")))
            code = scrubbed(details.get("status") or details.get("code"), hidden)
            throttled = status == 429 or (status == 403 and code == "RESOURCE_EXHAUSTED")
            refused = (status in (401, 403) and not throttled) or (status == 400 and form is not None)
            words = filter(None, (what, f"HTTP {status} {code}".strip(), scrubbed(details.get("message"), hidden)))
            raise CloudError(": ".join(words), status=status, code=code, refused=refused, throttled=throttled)

        return await retry_throttled(attempt)

    async def send(
        self, what: str, method: str, url: str, *, write: bool = False, authorities: bytes = b"", **parts: Any
    ) -> tuple[int, bytes]:
        """One exchange, with aiohttp's arguments as `parts`. Raises `CloudError` only if there is no answer.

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
            await self.fence()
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
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # Its own text may quote a header.
            raise CloudError(f"{what}: no answer ({type(error).__name__})") from None
        return response.status, bytes(raw)

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()


def _json_object(raw: bytes) -> dict[str, Any] | None:
    try:
        answer = json.loads(raw or b"{}")
    except (ValueError, RecursionError):
        return None
    return answer if isinstance(answer, dict) else None


def _context(own: bytes, trusted: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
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
    from urllib.parse import urlsplit
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    if not proxy or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
