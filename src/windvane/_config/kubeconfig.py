"""The kubeconfig format: reading files, and merging them as kubectl does."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from windvane._base.confidential import Confidential
from windvane._base.errors import Error
from windvane._base.files import read_file
from windvane._base.yaml import load_yaml

T = TypeVar("T")


class Extension(msgspec.Struct):
    name: str = ""
    extension: Any = None


class Cluster(msgspec.Struct, rename="kebab"):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Extension] = []


class Variable(msgspec.Struct):
    name: str = ""
    value: str = ""


class Exec(msgspec.Struct, rename="camel"):
    command: str = ""
    args: list[str] = []
    env: list[Variable] = []
    api_version: str = ""
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class AuthProvider(msgspec.Struct):
    name: str = ""
    config: dict[str, str] = {}


class AuthInfo(msgspec.Struct, rename="kebab"):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}
    auth_provider: AuthProvider | None = None
    exec: Exec | None = None


class Context(msgspec.Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _NamedCluster(msgspec.Struct):
    name: str = ""
    cluster: Cluster = msgspec.field(default_factory=Cluster)


class _NamedUser(msgspec.Struct):
    name: str = ""
    user: AuthInfo = msgspec.field(default_factory=AuthInfo)


class _NamedContext(msgspec.Struct):
    name: str = ""
    context: Context = msgspec.field(default_factory=Context)


class _File(msgspec.Struct, rename="kebab"):
    kind: str = ""
    current_context: str = ""
    clusters: list[_NamedCluster] = []
    users: list[_NamedUser] = []
    contexts: list[_NamedContext] = []


class Entry(Confidential, Generic[T], frozen=True):
    """A cluster, user or context, and the file that it came from."""

    name: str
    value: T
    file: Path

    def path(self, text: str) -> Path | None:
        """A path in the entry, which is relative to its own file."""
        return self.file.parent / text if text else None


@dataclass(repr=False)
class Kubeconfig:
    current_context: str = ""
    clusters: dict[str, Entry[Cluster]] = field(default_factory=dict)
    users: dict[str, Entry[AuthInfo]] = field(default_factory=dict)
    contexts: dict[str, Entry[Context]] = field(default_factory=dict)


def read_kubeconfig(files: Iterable[Path]) -> Kubeconfig:
    """Merges files: the first to define a name, or the current context, decides it whole. Raises `Error`."""
    merged = Kubeconfig()
    for file in files:
        parsed = _parse(read_file(file, "the kubeconfig"), f"kubeconfig {file}")
        merged.current_context = merged.current_context or parsed.current_context
        _add(merged.clusters, [(each.name, each.cluster) for each in parsed.clusters], "cluster", file)
        _add(merged.users, [(each.name, each.user) for each in parsed.users], "user", file)
        _add(merged.contexts, [(each.name, each.context) for each in parsed.contexts], "context", file)
    return merged


def _parse(data: bytes, source: str) -> _File:
    documents = [document for document in load_yaml(data, source) if document is not None]
    try:  # kubectl reads the first document only
        parsed = msgspec.convert(_without_nulls(documents[0]) if documents else {}, _File)
    except msgspec.ValidationError as error:  # its message has types and a path, never a value
        hint = "; put the value in quotes" if str(error).startswith("Expected `str`") else ""
        raise Error(f"{source} is not a valid kubeconfig: {error}{hint}") from None
    if parsed.kind not in ("", "Config"):
        raise Error(f"{source} is not a kubeconfig: its kind is {parsed.kind[:60]!r}")
    return parsed


def _without_nulls(value: Any) -> Any:
    """A null reads as absent: kubectl itself writes `users: null` and `env: null`."""
    if isinstance(value, dict):
        return {k: v if k == "extension" else _without_nulls(v) for k, v in value.items() if v is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _add(merged: dict[str, Entry[T]], entries: list[tuple[str, T]], what: str, file: Path) -> None:
    seen: set[str] = set()
    for name, value in entries:
        if name in seen:
            raise Error(f"kubeconfig {file} defines the {what} {name!r} twice")
        seen.add(name)
        merged.setdefault(name, Entry(name, value, file.absolute()))
