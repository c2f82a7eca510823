"""The ways to be somebody that only a kubeconfig can ask for, and the headers that say who we are."""

import math
from pathlib import Path
from urllib.parse import quote

from windvane._base.confidential import Confidential
from windvane._base.errors import Error
from windvane._base.files import read_text
from windvane._http.headers import header


class Plugin(Confidential, frozen=True, kw_only=True):
    """A credential plugin, as a kubeconfig's `exec` describes it."""

    command: str
    args: tuple[str, ...]
    env: tuple[tuple[str, str], ...]
    api_version: str
    interactive: str
    install_hint: str
    cluster: bytes | None
    """The JSON that describes the cluster, for a plugin that asked for it."""


class Oidc(Confidential, frozen=True, kw_only=True):
    """The `oidc` auth provider of the user `user` in the kubeconfig `file`."""

    config: tuple[tuple[str, str], ...]
    file: Path
    user: str


class User(Confidential, frozen=True, kw_only=True):
    basic: str | None = None
    """The value of the Authorization header, for a name and password."""
    impersonation: bytes = b""
    """Whole header lines."""
    plugin: Plugin | None = None
    oidc: Oidc | None = None


class Grant(Confidential, frozen=True, kw_only=True):
    """What a plugin or an identity provider gave us."""

    authorization: bytes = b""
    cert: bytes | None = None
    key: bytes | None = None
    expires: float = math.inf
    """On the wall clock, which unlike the monotonic one goes on while a laptop sleeps."""


def bearer(token: str, what: str) -> bytes:
    """The header line for a token, less the white space around it."""
    return header("Authorization", f"Bearer {token.strip()}", what)


def read_token(path: Path) -> str:
    """Raises `Error`, naming the file, unless it holds a token that can be sent."""
    if not (token := read_text(path, "the token file")):
        raise Error(f"the token file {path} is empty")
    bearer(token, f"the token file {path}")
    return token


def impersonation(name: str, uid: str, groups: list[str], extra: dict[str, list[str]]) -> bytes:
    """The header lines that ask to act as another user."""
    if not name:
        if uid or groups or extra:
            raise Error("as-uid, as-groups and as-user-extra need a user to act as: set `as`")
        return b""
    lines = [header("Impersonate-User", name, "`as`")]
    if uid:
        lines.append(header("Impersonate-Uid", uid, "as-uid"))
    lines += [header("Impersonate-Group", group, "as-groups") for group in groups]
    for key, values in extra.items():
        field = "Impersonate-Extra-" + quote(key, safe="")
        lines += [header(field, value, "as-user-extra") for value in values]
    return b"".join(lines)
