"""The `oidc` auth provider: an ID token, renewed with a refresh token that is saved back to the kubeconfig."""

import asyncio
import base64
import contextlib
import io
import logging
import os
import ssl
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, quote_plus, urljoin

import aiohttp
import msgspec

from windvane._base import threads
from windvane._base.errors import Error
from windvane._base.files import read_file, replace_file
from windvane._base.text import one_line
from windvane._base.timeouts import Timeouts
from windvane._config.kubeconfig import read_kubeconfig
from windvane._config.user import Grant, Oidc, bearer
from windvane._http.dial import explain
from windvane._http.endpoint import Endpoint, parse_server
from windvane._http.headers import basic
from windvane._http.proxy import proxy_from_env
from windvane._http.tls import client_context

log = logging.getLogger("windvane.client")

_EARLY = 10  # seconds before its expiry at which a token is renewed, as kubectl does
_MAX_ANSWER = 1 << 20
_MAX_REDIRECTS = 5
_TOKENS = ("id-token", "refresh-token")


class _Answer(msgspec.Struct):
    """The fields we need of a discovery document, a token response or an error."""

    token_endpoint: str | None = None
    id_token: str | None = None
    refresh_token: str | None = None
    error: str | None = None
    error_description: str | None = None


class _Claims(msgspec.Struct):
    exp: float


class OidcIssuer:
    """Gives the ID token in hand while it is good, and otherwise asks the provider for another."""

    def __init__(self, oidc: Oidc, timeouts: Timeouts) -> None:
        self._oidc = oidc
        self._timeouts = timeouts
        self._config = dict(oidc.config)
        self._tokens = self._on_disk = _tokens_in(self._config)
        self._given = ""

    async def __call__(self, refused: bool) -> Grant:
        self._adopt_saved()
        token = self._tokens["id-token"]
        if time.time() >= _expiry(token) - _EARLY or (refused and token == self._given):
            try:
                self._tokens = await self._refresh()
            except Error as error:
                message = str(error)
                for secret in filter(None, (self._tokens["refresh-token"], self._config.get("client-secret"))):
                    message = message.replace(secret, "(redacted)")
                raise Error(one_line(f"cannot renew the OIDC token of user {self._oidc.user!r}: {message}")) from None
            await self._save()
            token = self._tokens["id-token"]
        self._given = token
        return Grant(authorization=bearer(token, "the OIDC token"), expires=_expiry(token) - _EARLY)

    def _adopt_saved(self) -> None:
        """kubectl may have renewed the tokens since we read them, and a refresh token often works only once."""
        with contextlib.suppress(Error):
            if (saved := self._saved()) and saved != self._on_disk:
                self._tokens = self._on_disk = saved

    def _saved(self) -> dict[str, str] | None:
        """The tokens in the kubeconfig, unless its user has become somebody else."""
        entry = read_kubeconfig([self._oidc.file]).users.get(self._oidc.user)
        config = entry.value.auth_provider.config if entry and entry.value.auth_provider else {}
        ours = all(config.get(name) == self._config[name] for name in ("idp-issuer-url", "client-id"))
        return _tokens_in(config) if ours else None

    async def _refresh(self) -> dict[str, str]:
        refresh_token, issuer = self._tokens["refresh-token"], self._config["idp-issuer-url"]
        if not refresh_token:
            raise Error("the id-token is no longer good and there is no refresh-token; sign in again")
        tls = self._trust()
        status, answer = await self._call(issuer.removesuffix("/") + "/.well-known/openid-configuration", tls)
        if status != 200 or not answer.token_endpoint:
            raise Error(f"{issuer} names no token endpoint (its discovery document came with status {status})")
        endpoint, client = answer.token_endpoint, self._config["client-id"]
        secret = self._config.get("client-secret", "")
        form = {"grant_type": "refresh_token", "refresh_token": refresh_token}
        # Providers differ in where they want the client's credentials, so like kubectl we try both places.
        login = {"Authorization": basic(quote_plus(client), quote_plus(secret))}
        status, answer = await self._call(endpoint, tls, form, login)
        if status != 200:
            form |= {"client_id": client} | ({"client_secret": secret} if secret else {})
            status, answer = await self._call(endpoint, tls, form)
        if status != 200:
            raise Error(f"the provider answered {status} {answer.error or ''} {answer.error_description or ''}")
        if not answer.id_token:
            raise Error("the provider sent no id_token; sign in again with the scope openid")
        return {"id-token": answer.id_token, "refresh-token": answer.refresh_token or refresh_token}

    def _trust(self) -> ssl.SSLContext:
        if data := self._config.get("idp-certificate-authority-data"):
            try:
                return client_context(base64.b64decode(data))
            except ValueError:
                raise Error("idp-certificate-authority-data is not base64") from None
        if file := self._config.get("idp-certificate-authority"):
            return client_context(read_file(Path(file), "the provider's certificate authority"))
        return client_context()

    async def _call(
        self, url: str, tls: ssl.SSLContext, form: dict[str, str] | None = None, login: dict[str, str] | None = None
    ) -> tuple[int, _Answer]:
        """A GET, which follows redirects, or with `form` a POST, which holds secrets and does not."""
        for _ in range(_MAX_REDIRECTS + 1):
            server = parse_server(url, what="the provider's URL")
            if server.scheme == "http" and not self._config["idp-issuer-url"].startswith("http:"):
                raise Error(f"the provider points to {server.origin}, which is not https")
            proxy = proxy_from_env(server, os.environ)
            try:
                async with (
                    _session(proxy, self._timeouts) as session,
                    session.request(
                        "POST" if form else "GET", url, data=form, headers=login, ssl=tls, allow_redirects=False
                    ) as response,
                ):
                    if form or response.status // 100 != 3 or "Location" not in response.headers:
                        return response.status, await _answer(response.content)
                    url = urljoin(url, response.headers["Location"])
            except Error:
                raise
            except Exception as fault:  # the libraries' errors share no base, and their text may quote a password
                cause = fault.__cause__ or fault
                why = explain(cause) if isinstance(cause, OSError) else type(fault).__name__
                through = f" through the proxy {proxy.origin}" if proxy else ""
                raise Error(f"no answer from {server.origin}{through}: {why}") from None
        raise Error(f"the provider redirected more than {_MAX_REDIRECTS} times")

    async def _save(self) -> None:
        file = self._oidc.file
        try:
            await threads.blocking(lambda: self._write(file))
        except (OSError, Error) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            log.warning("cannot save the renewed OIDC tokens to %s (%s); they last until we stop", file, reason)
        else:
            self._on_disk = self._tokens

    def _write(self, file: Path) -> None:
        from ruamel.yaml import YAML
        from ruamel.yaml.error import YAMLError
        from ruamel.yaml.scalarstring import DoubleQuotedScalarString

        editor, edited = YAML(), io.BytesIO()
        editor.preserve_quotes, editor.width = True, sys.maxsize
        with _locked(file):
            if self._saved() is None:
                raise Error("its user has changed")
            if not os.access(file, os.W_OK):
                raise Error("it is read-only")
            try:
                documents = list(editor.load_all(read_file(file, "the kubeconfig")))
                user = next(
                    each for each in next(filter(None, documents))["users"] if each.get("name") == self._oidc.user
                )
                for name, token in self._tokens.items():
                    user["user"]["auth-provider"]["config"][name] = DoubleQuotedScalarString(token)
                editor.dump_all(documents, edited)
            except (YAMLError, ValueError, LookupError, StopIteration):  # the message would quote the file
                raise Error("its YAML cannot be edited") from None
            replace_file(file.resolve(), edited.getvalue(), file.stat().st_mode & 0o777)


def _session(proxy: Endpoint | None, timeouts: Timeouts) -> aiohttp.ClientSession:
    timeout = aiohttp.ClientTimeout(timeouts.request, timeouts.connect)
    headers = {"User-Agent": "windvane", "Accept": "application/json"}
    if proxy is not None and proxy.socks:
        from aiohttp_socks import ProxyConnector

        name, password = proxy.login or (None, None)
        connector = ProxyConnector(proxy.host, proxy.port, username=name, password=password, rdns=True)
        return aiohttp.ClientSession(timeout=timeout, headers=headers, connector=connector)
    login = ":".join(quote(part, safe="") for part in proxy.login) + "@" if proxy and proxy.login else ""
    url = f"{proxy.scheme}://{login}{proxy.address}" if proxy else None
    return aiohttp.ClientSession(timeout=timeout, headers=headers, proxy=url)


async def _answer(content: aiohttp.StreamReader) -> _Answer:
    try:
        await content.readexactly(_MAX_ANSWER + 1)
    except asyncio.IncompleteReadError as whole:
        with contextlib.suppress(ValueError, RecursionError):
            return msgspec.json.decode(whole.partial, type=_Answer)
        return _Answer()
    raise Error(f"the provider's answer is larger than the limit of {_MAX_ANSWER >> 20} MiB")


def _tokens_in(config: dict[str, str]) -> dict[str, str]:
    return {name: config.get(name, "") for name in _TOKENS}


def _expiry(token: str) -> float:
    """When a JWT says that it expires, or 0. Checking its signature is the API server's business."""
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="), type=_Claims).exp
    except (ValueError, IndexError, RecursionError):
        return 0


@contextlib.contextmanager
def _locked(file: Path) -> Iterator[None]:
    """kubectl's own lock: a file beside the kubeconfig, which it holds for an instant."""
    lock = file.with_name(file.name + ".lock")
    for _ in range(20):
        with contextlib.suppress(FileExistsError):
            lock.touch(mode=0o600, exist_ok=False)
            break
        time.sleep(0.05)
    else:
        raise Error(f"{lock} is in the way")
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)
