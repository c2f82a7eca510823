"""Signing in to Google. google-auth makes the requests, on a thread, and our own HTTP client sends them."""

import asyncio
import time
from collections.abc import Mapping
from concurrent.futures import Future
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any
from urllib.parse import parse_qsl

import windvane as wv
from windvane.operators._cloud.errors import CloudError
from windvane.operators.cloud_credentials.platforms.cloud import CloudHttp
from windvane.operators.cloud_credentials.platforms.gcp_formats import FILE

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_TOKEN_URI = "https://oauth2.googleapis.com/token"
_KINDS = "a service account's key, an authorized_user, or an external_account with a token file"


class SignIn:
    """One credentials file, and the token that it last earned."""

    def __init__(self, http: CloudHttp, file: Mapping[str, Any]) -> None:
        self._http, self._file = http, file
        self._turn = asyncio.Lock()
        self._headers: dict[str, str] = {}
        self._until = 0.0

    def forget(self) -> None:
        self._until = 0

    async def headers(self) -> Mapping[str, str]:
        """Those that a call must carry. Raises `CloudError`."""
        async with self._turn:
            if time.monotonic() >= self._until:
                sender = _Sender(self._http)
                try:
                    self._headers, lifetime = await asyncio.to_thread(_sign_in, self._file, sender)
                finally:
                    sender.close()
                self._until = time.monotonic() + lifetime * 0.8
            return self._headers


class _Sender:
    """A transport, as google-auth calls one. It raises for any failure, so the library never retries or quotes one."""

    def __init__(self, http: CloudHttp) -> None:
        self.sent: list[Future[bytes]] = []
        self._http, self._loop, self._closed = http, asyncio.get_running_loop(), False

    def __call__(self, url: str, method: str, body: bytes, headers: Mapping[str, str], **_: object) -> object:
        self.sent.append(answer := asyncio.run_coroutine_threadsafe(self._send(url, method, body, headers), self._loop))
        return SimpleNamespace(status=200, headers={}, data=answer.result())

    def close(self) -> None:
        self._closed = True
        for each in self.sent:
            each.cancel()

    async def _send(self, url: str, method: str, body: bytes, headers: Mapping[str, str]) -> bytes:
        if self._closed:
            raise CloudError("signing in: it was called off")
        form = dict(parse_qsl(body.decode())) if "urlencoded" in headers.get("Content-Type", "") else None
        return await self._http.exchange("signing in", method, url, headers=headers, form=form, data=body)


def _sign_in(file: Mapping[str, Any], sender: _Sender) -> tuple[dict[str, str], float]:
    headers: dict[str, str] = {}
    try:
        credentials = _credentials(file)
        credentials.refresh(sender)
        if not credentials.token:
            raise ValueError
        credentials.apply(headers)  # `before_request` would also look up access boundaries, at hosts of its own
    except wv.Error:
        raise
    except Exception as error:  # its text may quote the file or an answer
        if sender.sent:
            message = f"signing in: an answer, or a URL in {FILE}, is not usable ({type(error).__name__})"
            raise CloudError(message) from None
        source = file.get("credential_source")
        cause = "names a token file that cannot be read" if _names_file(source) else f"is not {_KINDS}"
        raise CloudError(f"{FILE} is damaged, or {cause} ({type(error).__name__})", refused=True) from None
    expiry = credentials.expiry
    return headers, (expiry.replace(tzinfo=UTC) - datetime.now(UTC)).total_seconds() if expiry else 0


def _credentials(file: Mapping[str, Any]) -> Any:
    """By type, since the library's general loader would also run programs, and ask metadata servers."""
    from google.auth import identity_pool
    from google.oauth2 import credentials as user
    from google.oauth2 import service_account

    kind, token_uri = file.get("type", "service_account"), file.get("token_uri") or _TOKEN_URI
    file = {name: value for name, value in file.items() if value != ""}  # to Go, an empty field is an absent one
    if kind == "service_account":
        return service_account.Credentials.from_service_account_info({**file, "token_uri": token_uri}, scopes=_SCOPES)
    if kind == "authorized_user":
        grant = {name: file[name] for name in ("refresh_token", "client_id", "client_secret")}
        return user.Credentials(None, token_uri=token_uri, quota_project_id=file.get("quota_project_id"), **grant)
    if kind == "external_account" and _names_file(file.get("credential_source")):
        return identity_pool.Credentials.from_info(file, scopes=_SCOPES)
    raise CloudError(f"{FILE} is not {_KINDS}", refused=True)


def _names_file(source: object) -> bool:
    return isinstance(source, dict) and set(source) - {"format"} == {"file"}
