"""Finds etcd and the Kubernetes servers, installing them into the user's cache the first time."""

import asyncio
import fcntl
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from windvane._base.errors import Error, describe

KUBERNETES = "1.34.3"
ETCD = "3.4.16"


def binary(name: str, kubernetes: str | None = None) -> Path:
    """The path of `etcd` or a Kubernetes server. KUBEBUILDER_ASSETS applies unless a version is asked for."""
    if kubernetes is None and (assets := os.environ.get("KUBEBUILDER_ASSETS")):
        path = Path(assets, name)
        if not os.access(path, os.X_OK):
            raise Error(f"KUBEBUILDER_ASSETS: {assets} has no {name}; add it, or unset the variable to install one")
        return path
    if name == "etcd":
        return installed("etcd", ETCD) / name
    if kubernetes is not None and not re.fullmatch(r"1\.\d+\.\d+", kubernetes):
        raise Error(f"{kubernetes!r} is not a Kubernetes version such as {KUBERNETES!r}")
    return installed("kubernetes-server", kubernetes or KUBERNETES) / name


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "windvane")


def installed(package: str, version: str) -> Path:
    """The `bin` folder of a package from conda-forge."""
    cache = cache_folder()
    prefix = cache / f"{package}-{version}"
    # Packages may have their prefix written into them, so it cannot be renamed into place: a marker commits it.
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "install.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                print(f"Installing {package} {version} from conda-forge into {prefix}", file=sys.stderr, flush=True)
                shutil.rmtree(prefix, ignore_errors=True)
                with ThreadPoolExecutor(1) as thread:  # the caller's thread may already run an event loop
                    thread.submit(asyncio.run, _install(package, version, prefix)).result()
                complete.touch()
    except OSError as error:
        raise Error(f"cannot install {package} into {cache}: {error.strerror}") from error
    return prefix / "bin"


async def _install(package: str, version: str, prefix: Path) -> None:
    try:
        import rattler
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
    except Exception as error:  # rattler's exceptions share no base class
        raise Error(
            f"cannot install {package} {version} from conda-forge ({describe(error)}); "
            "to use your own etcd and kube-apiserver, set KUBEBUILDER_ASSETS to their folder"
        ) from error
