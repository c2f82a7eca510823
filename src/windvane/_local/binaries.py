"""Finds etcd and the Kubernetes servers, installing them into the user's cache the first time."""

import asyncio
import contextlib
import fcntl
import os
import re
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from windvane._base.errors import Error, describe
from windvane._local import envtest

KUBERNETES = "1.34.3"
ETCD = "3.4.16"
_BY_HAND = "to use your own etcd and kube-apiserver, set KUBEBUILDER_ASSETS to their folder"


class Lacking(Error):
    """There is no build of the program for this platform."""


def binary(name: str, kubernetes: str | None = None) -> Path:
    """The path of `etcd` or a Kubernetes server. KUBEBUILDER_ASSETS applies unless a version is asked for."""
    if kubernetes is None and (assets := os.environ.get("KUBEBUILDER_ASSETS")):
        path = Path(assets, name)
        if not os.access(path, os.X_OK):
            raise Error(f"KUBEBUILDER_ASSETS: {assets} has no {name}; add it, or unset the variable to install one")
        return path
    if name != "etcd" and kubernetes is not None and not re.fullmatch(r"1\.\d+\.\d+", kubernetes):
        raise Error(f"{kubernetes!r} is not a Kubernetes version such as {KUBERNETES!r}")
    package = ("etcd", ETCD) if name == "etcd" else ("kubernetes-server", kubernetes or KUBERNETES)
    release = envtest.VERSION if name == "etcd" or kubernetes in (None, KUBERNETES) else kubernetes
    # It saves asking conda-forge again at each start, which would also need a network.
    lacking = cache_folder() / f"{'-'.join(package)}-{envtest.this_platform()}.lacking"
    if not lacking.exists():
        with contextlib.suppress(Lacking):
            return installed(*package) / name
    if name not in envtest.PROGRAMS:
        raise Lacking(
            f"neither conda-forge nor envtest has {name} for {envtest.this_platform()}, and without it nothing "
            "collects garbage or deletes namespaces: build one, and set KUBEBUILDER_ASSETS to a folder with all three"
        )
    try:
        folder = _once(f"envtest {release}", "GitHub", lambda prefix: envtest.install(str(release), prefix / "bin"))
    except Error as error:
        raise Lacking(f"conda-forge has no {' '.join(package)} for this machine, and {error}; {_BY_HAND}") from None
    with contextlib.suppress(OSError):
        lacking.touch()
    return folder / name


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "windvane")


def installed(package: str, version: str) -> Path:
    """The `bin` folder of a package from conda-forge."""

    def install(prefix: Path) -> None:
        with ThreadPoolExecutor(1) as thread:  # the caller's thread may already run an event loop
            thread.submit(asyncio.run, _install(package, version, prefix)).result()

    return _once(f"{package} {version}", "conda-forge", install)


def _once(what: str, source: str, install: Callable[[Path], None]) -> Path:
    cache = cache_folder()
    prefix = cache / what.replace(" ", "-")
    # Packages may have their prefix written into them, so it cannot be renamed into place: a marker commits it.
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "install.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                print(f"Installing {what} from {source} into {prefix}", file=sys.stderr, flush=True)
                shutil.rmtree(prefix, ignore_errors=True)
                install(prefix)
                complete.touch()
    except OSError as error:
        raise Error(f"cannot install {what} into {cache}: {error.strerror}") from error
    return prefix / "bin"


async def _install(package: str, version: str, prefix: Path) -> None:
    try:
        import rattler.exceptions
    except ImportError as error:
        raise Error("installing a control plane needs the extra windvane[testing]: pip install py-rattler") from error
    downloads = prefix.with_name("downloads")
    try:
        records = await rattler.solve(
            ["conda-forge"],
            [f"{package} =={version}"],
            gateway=rattler.Gateway(cache_dir=downloads / "index", show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=True)
    except rattler.exceptions.SolverError as error:
        raise Lacking(f"conda-forge has no {package} {version} for {envtest.this_platform()}") from error
    except Exception as error:  # rattler's exceptions share no base class
        raise Error(f"cannot install {package} {version} from conda-forge ({describe(error)}); {_BY_HAND}") from error
