"""Fetches the node's programs, its base image and the images' wheels, once, into the user's cache.

Debian's packages are only unpacked, so nothing is installed on the machine and no service starts.
"""

import hashlib
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path

from e2e.tools import CHECKOUT
from windvane._local.binaries import ETCD, KUBERNETES, cache_folder, installed

STATE = cache_folder() / "e2e"
_DEBIAN = "containerd runc containernetworking-plugins nftables netavark catatonit debootstrap debian-archive-keyring"
_PYTHON = "python3,python3-venv,python3-pip,python-is-python3,ca-certificates"


def fetch() -> list[Path]:
    """Whatever is missing. Returns the folders of the programs."""
    _once("tools", _DEBIAN, _unpack_tools)
    _once("rootfs", _PYTHON, _bootstrap)
    _fetch_wheels()
    packages = {"kubernetes-server": KUBERNETES, "etcd": ETCD, "buildah": "1.43.0", "coredns": "1.8.4"}
    own = [STATE / "tools/usr/bin", STATE / "tools/usr/sbin", *map(Path, ("/usr/sbin", "/usr/bin", "/sbin", "/bin"))]
    return [*own, *(installed(*each) for each in packages.items())]


def _once(name: str, recipe: str, make: Callable[[Path], None]) -> None:
    folder, done = STATE / name, STATE / f"{name}.done"
    if not done.exists() or done.read_text() != recipe:
        print(f"e2e: preparing {folder}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make(folder)
        done.write_text(recipe)


def _run(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True).stdout


def _unpack_tools(folder: Path) -> None:
    (archives := folder / "archives").joinpath("partial").mkdir(parents=True)
    options = ["-o", f"Dir::Cache::archives={archives}", "-o", "Debug::NoLocking=1", "--no-install-recommends"]
    _run("apt-get", "install", "-y", "-qq", "--download-only", "--reinstall", *options, *_DEBIAN.split())
    for package in archives.glob("*.deb"):
        _run("dpkg", "-x", package, folder)
    shutil.rmtree(archives)


def _bootstrap(folder: Path) -> None:
    """A stand-in for python:3.13-slim, from the machine's own Debian mirror."""
    mirrors = _run("apt-get", "indextargets", "--format", "$(REPO_URI)").split()
    tools = STATE / "tools/usr"
    _run(
        *("env", f"DEBOOTSTRAP_DIR={tools}/share/debootstrap"),
        *("unshare", "--mount", "--pid", "--fork", "--kill-child", "--uts", "--ipc", "--mount-proc"),
        *(tools / "sbin/debootstrap", "--variant=minbase", f"--include={_PYTHON}"),
        f"--keyring={tools}/share/keyrings/debian-archive-keyring.gpg",
        *("trixie", folder, next(mirror for mirror in mirrors if "security" not in mirror)),
    )
    for unused in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/man", "usr/share/locale"):
        shutil.rmtree(folder / unused, ignore_errors=True)
    for marker in folder.glob("usr/lib/python3*/EXTERNALLY-MANAGED"):
        marker.unlink()
    (folder / "etc/resolv.conf").write_text("")
    (folder / "etc/pip.conf").write_text("[global]\nno-index = true\nfind-links = /wheels\n")


def _fetch_wheels() -> None:
    """Images are built with no network. Wheels are only added, because checkouts that differ share the folder."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    extras = [each for name, extra in project["optional-dependencies"].items() if name != "testing" for each in extra]
    wanted = ["hatchling", *project["dependencies"], *(each for each in extras if not each.startswith("windvane["))]
    pins, folder = CHECKOUT / "requirements-dev.txt", STATE / "wheels"
    done = folder / f".{hashlib.sha256(repr(wanted).encode() + pins.read_bytes()).hexdigest()}"
    if not done.exists():
        print(f"e2e: preparing {folder}", flush=True)
        tags = [f"--platform=manylinux{glibc}_x86_64" for glibc in ("_2_34", "_2_28", "_2_26", "2014")]
        target = ["--python-version=3.13", "--only-binary=:all:", *tags]
        _run(sys.executable, "-m", "pip", "download", "-q", "-d", folder, "--constraint", pins, *target, *wanted)
        done.touch()
