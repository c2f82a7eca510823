"""Where a cluster is and who we are to it: a value, with no I/O until it is used."""

import os
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import final

from windvane._base.errors import Error
from windvane._config.loading import load
from windvane._config.user import User, bearer
from windvane._http.endpoint import parse_proxy, parse_server


@final
@dataclass(frozen=True)
class Connection:
    """How to reach one API server. Two with the same settings are equal, and `repr` shows no secret.

    `ca`, `cert` and `key` are PEM. Each `*_file` is the same thing on disk, and is read again as it is rotated.
    Without a CA the system's roots are trusted. `server_name` is the name to expect in the server's certificate.
    `proxy` is an http, https or socks5 URL; without it `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` decide.

    Raises `Error` for settings that cannot work.
    """

    server: str
    _: KW_ONLY
    namespace: str = "default"
    ca: bytes | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    cert: bytes | None = field(default=None, repr=False)
    key: bytes | None = field(default=None, repr=False)
    ca_file: Path | None = field(default=None, repr=False)
    token_file: Path | None = field(default=None, repr=False)
    cert_file: Path | None = field(default=None, repr=False)
    key_file: Path | None = field(default=None, repr=False)
    server_name: str | None = field(default=None, repr=False)
    insecure: bool = field(default=False, repr=False)
    proxy: str | None = field(default=None, repr=False)
    compress: bool = field(default=True, repr=False)
    _user: User = field(default=User(), repr=False)

    def __post_init__(self) -> None:
        has_ca, has_cert = bool(self.ca or self.ca_file), bool(self.cert or self.cert_file)
        server = parse_server(self.server, tls=has_ca or has_cert or self.insecure)
        if server.login is not None:
            raise Error("the server's URL holds a user name or password: give credentials apart from it")
        object.__setattr__(self, "server", server.url)
        if self.proxy:
            parse_proxy(self.proxy)
        if self.token:
            bearer(self.token, "the token")
        if has_ca and self.insecure:
            raise Error("a certificate authority cannot be combined with insecure-skip-tls-verify")
        if has_cert and not (self.key or self.key_file):
            raise Error("the client certificate comes without its key")
        if self.server_name and not re.fullmatch(r"[\w:-]{1,63}(\.[\w:-]{1,63})*\.?", self.server_name):
            raise Error(f"the TLS server name {self.server_name!r} is not a host name")

    @classmethod
    def load(
        cls,
        kubeconfig: str | Path | None = None,
        *,
        context: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> "Connection":
        """Reads `kubeconfig`, else the files in `KUBECONFIG`, else the pod's service account, else `~/.kube/config`.

        `env` stands in for the process's environment in that search. Raises `Error`, naming the file and the setting.
        """
        return cls(**load(kubeconfig, context, os.environ if env is None else env, cls))


def user_of(connection: Connection) -> User:
    return connection._user
