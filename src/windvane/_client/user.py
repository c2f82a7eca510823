"""The ways to be somebody that only a kubeconfig can ask for, and the headers that say who we are."""

import base64
import math
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from windvane._base.errors import Error

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")


@dataclass(frozen=True, kw_only=True, repr=False)
class Plugin:
    """A credential plugin, as a kubeconfig's `exec` describes it."""

    command: str
    args: tuple[str, ...]
    env: tuple[tuple[str, str], ...]
    api_version: str
    interactive: str
    install_hint: str
    cluster: bytes | None
    """The JSON that describes the cluster, for a plugin that asked for it."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Oidc:
    """The `oidc` auth provider of the user `user` in the kubeconfig `file`."""

    config: tuple[tuple[str, str], ...]
    file: Path
    user: str


@dataclass(frozen=True, kw_only=True, repr=False)
class User:
    basic: str | None = None
    """The value of the Authorization header, for a name and password."""
    impersonation: bytes = b""
    """Whole header lines."""
    plugin: Plugin | None = None
    oidc: Oidc | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Grant:
    """What a plugin or an identity provider gave us."""

    authorization: bytes = b""
    cert: bytes | None = None
    key: bytes | None = None
    expires: float = math.inf
    """On the wall clock, which unlike the monotonic one goes on while a laptop sleeps."""


def header(name: str, value: str, what: str) -> bytes:
    """One header line. Raises `Error`, naming `what` and not the value, if the value would not stay on its line."""
    if _CONTROL.search(value):
        raise Error(f"{what} holds a line break or another control character")
    return f"{name}: {value}\r\n".encode()


def bearer(token: str, what: str) -> bytes:
    """The header line for a token, less the white space around it."""
    return header("Authorization", f"Bearer {token.strip()}", what)


def basic(name: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{name}:{password}".encode(errors="replace")).decode()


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
        field = "Impersonate-Extra-" + quote(key, safe="", errors="replace")
        lines += [header(field, value, "as-user-extra") for value in values]
    return b"".join(lines)
