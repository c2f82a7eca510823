"""The files that an operator's flags and variables name, which a pod does not have just because this machine does."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from windvane._base.errors import Error
from windvane._base.files import read_file
from windvane._flags.option import Option
from windvane._plan.plan import Plan

_CONFIG_MAP_LIMIT = 1 << 20
# An image or a pod commonly has its own of these, whatever this machine has.
_SYSTEM = ("/etc/ssl", "/etc/pki", "/etc/hosts", "/etc/resolv.conf", "/usr/share", "/var/run/secrets", "/proc", "/sys")


def named_by(option: Option, text: str) -> list[Path]:
    """Its type or its name says that it is a path, or it is the absolute path of a file here."""
    endings = {name.lower().replace("_", "-").rpartition("-")[2] for name in (*option.names, *option.flag.env)}
    sure = option.metavar.partition(",")[0] in ("PATH", "FILE", "DIR") or bool(endings & {"file", "dir"})
    texts = [part.strip() for part in text.split(",")] if option.repeats else [text]
    found = [Path(each) for each in texts if each and not option.switch and each not in ("-", "stdout", "stderr")]
    return [path for path in found if sure or is_here(path, relative="/" in str(path) or bool(path.suffix))]


def is_here(path: Path, *, relative: bool = True) -> bool:
    if any(_plain(path).is_relative_to(place) for place in _SYSTEM):
        return False
    return (relative or path.is_absolute()) and os.path.isfile(path)  # noqa: PTH113 (it raises for no name)


def provided(plan: Plan, path: Path, vouched: Iterable[Path]) -> bool:
    """Whether the pod has it: it is shipped, mounted, made by the runtime, or said to be there."""
    wishes, settings = plan.deployment, plan.settings
    mounts = (mount.mount_path for mount in wishes.get("mounts", ()))
    places = [*wishes.get("files", ()), *mounts, *vouched, settings.cert_dir, settings.log_file]
    return any(_plain(path).is_relative_to(_plain(place)) for place in places if place)


def _plain(path: object) -> PurePosixPath:
    return PurePosixPath(posixpath.normpath(str(path)))


def shipped(paths: Sequence[Path]) -> dict[Path, bytes]:
    """Raises `Error` for what plainly holds credentials."""
    files = {path: read_file(path, "the file to ship") for path in paths}
    for path, content in files.items():
        kubeconfig = all(word in content for word in (b"clusters", b"contexts", b"users"))
        if kubeconfig or b"PRIVATE KEY-----" in content:
            cure = "mount a Secret with mgr.deploy(volumes=...)"
            raise Error(f"{path} holds credentials, which would be printed: {cure}")
    return files


def moved(paths: Sequence[Path]) -> dict[Path, Path]:
    """A place in the pod for each, which says nothing of this machine."""
    return {path: Path(f"/etc/windvane/shipped-{number}", path.name) for number, path in enumerate(paths)}


def check_size(plan: Plan) -> None:
    files = plan.deployment.get("files", {})
    if sum(map(len, files.values())) > _CONFIG_MAP_LIMIT:
        raise Error(f"{', '.join(map(str, files))} will not fit in a ConfigMap, which holds 1 MiB: use the image")
