"""etcd and kube-apiserver from envtest's releases, for the platforms where conda-forge has no build of one."""

import hashlib
import http.client
import platform
import shutil
import sys
import tarfile
import tempfile
import urllib.request
from pathlib import Path
from typing import IO

from windvane._base.errors import Error, describe
from windvane._base.yaml import load_yaml

PROGRAMS = ("etcd", "kube-apiserver")
VERSION = "1.34.1"
RELEASES = "https://github.com/kubernetes-sigs/controller-tools/releases/download"
INDEX = "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml"

# The index's SHA-512 for VERSION. They are kept here so that the usual download need not trust the index.
HASHES = {
    "darwin-amd64": (
        "d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651"
        "b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0"
    ),
    "darwin-arm64": (
        "43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffc"
        "af759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809"
    ),
    "linux-amd64": (
        "c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0"
        "f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd"
    ),
    "linux-arm64": (
        "bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63"
        "d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903"
    ),
}
_PROCESSORS = {"x86_64": "amd64", "aarch64": "arm64"}
_LARGEST_INDEX, _LARGEST_ARCHIVE = 4 << 20, 512 << 20


def this_platform() -> str:
    return f"{sys.platform}-{_PROCESSORS.get(platform.machine(), platform.machine())}"


def install(version: str, folder: Path) -> None:
    """Puts `PROGRAMS` in `folder`, once the archive's hash has been checked. Raises `Error` or `OSError`."""
    name = f"envtest-v{version}-{this_platform()}.tar.gz"
    expected = (HASHES.get(this_platform()) if version == VERSION else None) or _listed_hash(version, name)
    with tempfile.TemporaryFile() as download:
        _fetch(f"{RELEASES}/envtest-v{version}/{name}", download, _LARGEST_ARCHIVE)
        if hashlib.file_digest(download, "sha512").hexdigest() != expected:
            raise Error(f"{name} does not have the SHA-512 that envtest publishes, so it was not unpacked")
        download.seek(0)
        folder.mkdir(parents=True)
        try:
            with tarfile.open(fileobj=download) as archive:
                for member in archive:  # its paths are not followed: only these names are written
                    if (program := member.name.rpartition("/")[2]) in PROGRAMS and member.isfile():
                        source = archive.extractfile(member)
                        assert source is not None
                        with (folder / program).open("wb") as file:
                            shutil.copyfileobj(source, file)
                        (folder / program).chmod(0o755)
        except (tarfile.TarError, EOFError) as error:
            raise Error(f"{name} cannot be unpacked: {error}") from None
    if missing := [program for program in PROGRAMS if not (folder / program).exists()]:
        raise Error(f"{name} has no {missing[0]}")


def _listed_hash(version: str, name: str) -> str:
    with tempfile.TemporaryFile() as download:
        _fetch(INDEX, download, _LARGEST_INDEX)
        documents = load_yaml(download.read(), INDEX)
    try:
        releases = documents[0]["releases"]
        if name in releases.get(f"v{version}", {}):
            return str(releases[f"v{version}"][name]["hash"])
        minor = f"v{version.rpartition('.')[0]}."
        near = [each[1:] for each in releases if each.startswith(minor) and "-" not in each and each[1:] != version]
    except (LookupError, TypeError, AttributeError):
        raise Error(f"{INDEX} is not a list of envtest's releases") from None
    hint = f" (try {' or '.join(near)})" if near else ""
    raise Error(f"envtest has no {version} for {this_platform()}{hint}")


def _fetch(url: str, file: IO[bytes], limit: int) -> None:
    try:
        with urllib.request.urlopen(url, timeout=60) as answer:
            while chunk := answer.read(1 << 20):
                file.write(chunk)
                if file.tell() > limit:
                    raise Error(f"{url} is larger than the limit of {limit >> 20} MiB")
    except (OSError, http.client.HTTPException) as error:
        raise Error(f"cannot download {url}: {describe(error)}") from None
    file.seek(0)
