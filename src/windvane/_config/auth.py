"""The credentials and trust of a connection, kept fresh as files rotate and tokens expire."""

import asyncio
import contextvars
import logging
import math
import ssl
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from windvane._base.confidential import Confidential
from windvane._base.errors import Error, Unreachable
from windvane._base.files import read_file
from windvane._base.once import LogOnce
from windvane._base.timeouts import Timeouts
from windvane._config.connection import Connection, user_of
from windvane._config.user import Grant, bearer, read_token
from windvane._http.headers import header
from windvane._http.tls import client_context

log = logging.getLogger("windvane.client")


_PLUGIN_TIMEOUTS = 4  # request timeouts: a plugin makes requests of its own, and may wait for a browser

# Is told whether the server has refused its last grant. Raises `Error`.
Issuer = Callable[[bool], Awaitable[Grant]]


class Identity(Confidential, frozen=True):
    """Who one request is sent as."""

    authorization: bytes
    """A whole header line, or nothing."""
    tls: ssl.SSLContext | None


class Credentials:
    """Gives each request its `Identity`. `on_new_tls` is called when open connections no longer stand for it."""

    def __init__(self, connection: Connection, timeouts: Timeouts, on_new_tls: Callable[[], None]) -> None:
        self._connection = connection
        self._reload = timeouts.reload
        self._on_new_tls = on_new_tls
        self._issuer = _issuer(connection, timeouts)
        self._identity: Identity | None = None
        self._due = 0.0
        self._token = connection.token
        self._material: tuple[bytes | None, ...] = ()
        self._grant = Grant(expires=0 if self._issuer else math.inf)
        self._refused = False
        self._issuing: asyncio.Task[Identity | str] | None = None
        self._token_log, self._tls_log = LogOnce(log), LogOnce(log)

    def fresh(self) -> Identity | None:
        """The identity, unless it is time for `renew`."""
        return self._identity if time.monotonic() < self._due and time.time() < self._grant.expires else None

    async def renew(self) -> Identity:
        """Reads the files again, and replaces a grant that has lapsed. Raises `Unreachable`."""
        if self._issuer is None or not (self._refused or time.time() >= self._grant.expires):
            return self._rebuild()
        if self._issuing is None:
            self._issuing = asyncio.create_task(self._issue(self._issuer), context=contextvars.Context())
        # One run serves all who wait, and outlives any of them that is cancelled.
        issuing = self._issuing
        await asyncio.wait([issuing])
        outcome = "the client is closed" if issuing.cancelled() else issuing.result()
        if isinstance(outcome, str):
            raise Unreachable(outcome, sent=False)
        return outcome

    async def replace(self, refused: Identity) -> bool:
        """Looks for other credentials after a 401, and says whether there are any."""
        if refused == self._identity:  # otherwise another request has seen to it
            self._refused = True
            self._due = 0
        return (self.fresh() or await self.renew()) != refused

    def invalidate(self) -> None:
        """Has the files read again before the next request."""
        self._due = 0

    async def close(self) -> None:
        if (issuing := self._issuing) is not None:
            issuing.cancel()
            await asyncio.wait([issuing])

    async def _issue(self, issuer: Issuer) -> Identity | str:
        try:
            self._grant = await issuer(self._refused)
            self._refused = False
            # Here and not in the waiters: a late 401 for the old identity must not be taken for one about the new.
            return self._rebuild()
        except Error as error:
            return str(error)
        finally:
            self._issuing = None

    def _rebuild(self) -> Identity:
        try:
            self._identity = Identity(self._authorization(), self._tls())
        except Error as error:
            raise Unreachable(f"cannot connect to {self._connection.server}: {error}", sent=False) from None
        self._due = time.monotonic() + self._reload
        return self._identity

    def _authorization(self) -> bytes:
        connection = self._connection
        if connection.token_file is not None:
            try:
                token = read_token(connection.token_file)
            except Error as error:
                if not self._token:
                    raise
                self._token_log.log(logging.WARNING, "%s; going on with the previous token", error)
            else:
                self._token = token
                self._token_log.reset()
        if self._token:
            return bearer(self._token, "the token")
        if login := user_of(connection).basic:
            return header("Authorization", login, "the password")
        return self._grant.authorization

    def _tls(self) -> ssl.SSLContext | None:
        connection = self._connection
        if not connection.server.startswith("https:"):
            return None
        context = self._identity.tls if self._identity else None
        try:
            ca = _pem(connection.ca, connection.ca_file, "the certificate authority")
            cert = _pem(connection.cert, connection.cert_file, "the client certificate")
            key = _pem(connection.key, connection.key_file, "the client key") if cert is not None else None
            material = (ca, cert, key) if cert is not None else (ca, self._grant.cert, self._grant.key)
            if context is None or material != self._material:
                replaced, context = context, client_context(*material, insecure=connection.insecure)
                self._material = material
                if replaced is not None:
                    self._on_new_tls()
        except Error as error:
            if context is None:
                raise
            # A certificate and its key are not replaced in one instant.
            self._tls_log.log(logging.WARNING, "%s; going on with the previous certificates", error)
        else:
            self._tls_log.reset()
        return context


def _pem(data: bytes | None, file: Path | None, what: str) -> bytes | None:
    return data or (None if file is None else read_file(file, what))


def _issuer(connection: Connection, timeouts: Timeouts) -> Issuer | None:
    """Imported on demand: an operator in a pod needs neither."""
    if (plugin := user_of(connection).plugin) is not None:
        from windvane._config.auth_exec import PluginIssuer

        return PluginIssuer(plugin, _PLUGIN_TIMEOUTS * timeouts.request)
    if (oidc := user_of(connection).oidc) is not None:
        from windvane._config.auth_oidc import OidcIssuer

        return OidcIssuer(oidc, timeouts)
    return None
