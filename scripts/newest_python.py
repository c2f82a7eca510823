"""Installs the newest stable CPython of the conda-forge channel into the user's cache, once, and prints its path."""

import asyncio
import fcntl
import os
import shutil
import sys
from pathlib import Path

import rattler
from rattler.exceptions import SolverError

# Newest first. Add a release once the pins in requirements-dev.txt have wheels for it.
RELEASES = ("3.15", "3.14")


async def install(prefix: Path) -> None:
    downloads = prefix.with_name("downloads")
    gateway = rattler.Gateway(cache_dir=downloads / "index")
    for release in RELEASES:
        # The lower bound leaves out release candidates, and the build string the free-threaded variant.
        wanted = f"python >={release}.0,{release}.* *_cp{release.replace('.', '')}"
        try:
            records = await rattler.solve(
                ["conda-forge"], [wanted], gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
            )
        except SolverError:
            print(f"conda-forge has no stable Python {release}", file=sys.stderr)
            continue
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
        return
    sys.exit("name another interpreter: make test-newest NEWEST=/path/to/python")


def main() -> None:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "windvane")
    prefix = cache / f"python-up-to-{RELEASES[0]}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(install(prefix))
            (prefix / ".complete").touch()
    print(prefix / "bin" / "python")


if __name__ == "__main__":
    main()
