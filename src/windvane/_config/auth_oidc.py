"""The `oidc` auth provider: an ID token, renewed with a refresh token that is saved back to the kubeconfig."""

import asyncio
import base64
import contextlib
import json
import logging
import os
import ssl
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus, urlencode, urljoin, urlsplit

import msgspec

from windvane._base.errors import Error
from windvane._base.files import read_file, replace_file
from windvane._base.text import one_line
from windvane._base.timeouts import Timeouts
from windvane._base.yaml import load_yaml
from windvane._config.kubeconfig import read_kubeconfig
from windvane._config.user import Grant, Oidc, bearer
from windvane._http.dial import Dialer, explain
from windvane._http.endpoint import parse_server
from windvane._http.headers import basic, header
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
            entry = read_kubeconfig([self._oidc.file]).users.get(self._oidc.user)
            config = entry.value.auth_provider.config if entry and entry.value.auth_provider else {}
            if self._is_ours(config) and _tokens_in(config) != self._on_disk:
                self._tokens = self._on_disk = _tokens_in(config)

    def _is_ours(self, config: dict[str, str]) -> bool:
        return all(config.get(name) == self._config[name] for name in ("idp-issuer-url", "client-id"))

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
        login = header("Authorization", basic(quote_plus(client), quote_plus(secret)), "the client secret")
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
        self, url: str, tls: ssl.SSLContext, form: dict[str, str] | None = None, login: bytes = b""
    ) -> tuple[int, _Answer]:
        """A GET, which follows redirects, or with `form` a POST, which holds secrets and does not."""
        for _ in range(_MAX_REDIRECTS + 1):
            server = parse_server(url, what="the provider's URL")
            if server.scheme == "http" and not self._config["idp-issuer-url"].startswith("http:"):
                raise Error(f"the provider points to {server.origin}, which is not https")
            dialer, parts = Dialer(server, proxy_from_env(server, os.environ)), urlsplit(url)
            target = quote(parts.path or "/", safe="/%:@+,;=")
            target += f"?{quote(parts.query, safe='/%:@+,;=&')}" if parts.query else ""
            request = f"{'POST' if form else 'GET'} {dialer.prefix}{target} HTTP/1.1\r\n".encode() + dialer.headers
            request += login + b"User-Agent: windvane\r\nAccept: application/json\r\n"
            body = urlencode(form or {}).encode()
            if form:
                request += b"Content-Type: application/x-www-form-urlencoded\r\nContent-Length: %d\r\n" % len(body)
            try:
                wire = await dialer.open(tls if server.scheme == "https" else None, self._timeouts.connect)
                body = await wire.exchange(request + b"\r\n" + body, self._timeouts.request, limit=_MAX_ANSWER)
                wire.close()
                if not form and wire.status in (301, 302, 303, 307, 308) and b"location" in wire.headers:
                    url = urljoin(url, wire.headers[b"location"].decode())
                    continue
                return wire.status, msgspec.json.decode(body, type=_Answer)
            except OSError as fault:
                raise Error(f"no answer from {dialer}: {explain(fault)}") from None
            except (ValueError, RecursionError):
                return wire.status, _Answer()
        raise Error(f"the provider redirected more than {_MAX_REDIRECTS} times")

    async def _save(self) -> None:
        file = self._oidc.file
        try:
            await asyncio.to_thread(self._write, file)
        except (OSError, Error) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            log.warning("cannot save the renewed OIDC tokens to %s (%s); they last until we stop", file, reason)
        else:
            self._on_disk = self._tokens

    def _write(self, file: Path) -> None:
        with _locked(file):
            data = read_file(file, "the kubeconfig")
            documents = load_yaml(data, "the kubeconfig")
            try:
                users = next(each for each in documents if each is not None)["users"]
                entry = next(each for each in users if each.get("name") == self._oidc.user)
                config = entry["user"]["auth-provider"]["config"]
                ours = self._is_ours(config)
            except (StopIteration, LookupError, TypeError, AttributeError):
                ours = False
            if not ours:
                raise Error("its user has changed")
            for name, token in self._tokens.items():
                if config.get(name):
                    data = data.replace(str(config[name]).encode(), token.encode())
            config.update(self._tokens)
            if not os.access(file, os.W_OK):
                raise Error("it is read-only")
            replace_file(file.resolve(), _render(documents, data), file.stat().st_mode & 0o777)


def _tokens_in(config: dict[str, str]) -> dict[str, str]:
    return {name: config.get(name, "") for name in _TOKENS}


def _expiry(token: str) -> float:
    """When a JWT says that it expires, or 0. Checking its signature is the API server's business."""
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="), type=_Claims).exp
    except (ValueError, IndexError, RecursionError):
        return 0


def _render(documents: list[Any], edited: bytes) -> bytes:
    """The first spelling that reads back as `documents`. `edited` is best, as it keeps the comments and layout."""
    import yaml

    for candidate in (edited, yaml.safe_dump_all(documents, sort_keys=False).encode()):
        with contextlib.suppress(Error):
            if load_yaml(candidate, "") == documents:
                return candidate
    return "\n---\n".join(json.dumps(document, indent=2) for document in documents).encode()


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
