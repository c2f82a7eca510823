"""A platform that conda-forge has no server for. Its channel and envtest's releases are folders on loopback."""

import functools
import hashlib
import io
import json
import tarfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import rattler

from windvane import Error, testing
from windvane._local import binaries, envtest

pytestmark = pytest.mark.slow


class Releases:
    def __init__(self, folder):
        self.folder, self.asked = folder, []

    def publish(self, version, programs):
        """Returns the archive's hash, which the index lists too."""
        name = f"envtest-v{version}-{envtest.this_platform()}.tar.gz"
        (file := self.folder / f"envtest-v{version}" / name).parent.mkdir(exist_ok=True)
        with tarfile.open(file, "w:gz") as archive:
            for program, script in programs.items():
                member = tarfile.TarInfo(f"controller-tools/envtest/{program}")
                member.size = len(script)
                archive.addfile(member, io.BytesIO(script.encode()))
        digest = hashlib.sha512(file.read_bytes()).hexdigest()
        (self.folder / "index.yaml").write_text(json.dumps({"releases": {f"v{version}": {name: {"hash": digest}}}}))
        return digest


@pytest.fixture
def scripts():
    """Each starts the real program."""
    return {name: f'#!/bin/sh\nexec "{binaries.binary(name)}" "$@"\n' for name in envtest.PROGRAMS}


@pytest.fixture
def releases(scripts, tmp_path, monkeypatch):
    found = Releases(tmp_path / "www")
    for subdir in ("noarch", str(rattler.Subdir.current())):
        (found.folder / "channel" / subdir).mkdir(parents=True)
        (found.folder / "channel" / subdir / "repodata.json").write_text('{"packages": {}}')

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            found.asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=found.folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url, solve = f"http://127.0.0.1:{server.server_port}", rattler.solve
        monkeypatch.setattr(rattler, "solve", lambda _, *rest, **options: solve([f"{url}/channel"], *rest, **options))
        monkeypatch.setattr(envtest, "RELEASES", url)
        monkeypatch.setattr(envtest, "INDEX", f"{url}/index.yaml")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
        yield found
        server.shutdown()


async def test_a_plane_runs_on_envtests_programs_which_are_fetched_once(releases, scripts, monkeypatch):
    monkeypatch.setitem(envtest.HASHES, envtest.this_platform(), releases.publish(envtest.VERSION, scripts))
    async with testing.Plane() as plane:
        assert await plane.request("GET", "/api/v1/namespaces/default")
    assert len([path for path in releases.asked if "envtest" in path or "index" in path]) == 1

    releases.asked.clear()
    assert "envtest" in binaries.binary("etcd").parts[-3]
    with pytest.raises(Error, match="nothing collects garbage or deletes namespaces"):
        binaries.binary("kube-controller-manager")
    assert releases.asked == []


def test_an_archive_with_another_hash_is_not_unpacked(releases, scripts):
    releases.publish(envtest.VERSION, scripts)  # the index vouches for it, but the hash that we keep does not
    with pytest.raises(Error, match="does not have the SHA-512"):
        binaries.binary("etcd")
    assert not list(binaries.cache_folder().glob("envtest*"))


def test_another_release_is_checked_against_the_index(releases, scripts):
    releases.publish("1.31.0", scripts | {"../../../stray": ""})
    with pytest.raises(Error, match=r"envtest has no 1\.31\.9 for .* \(try 1\.31\.0\)"):
        binaries.binary("kube-apiserver", "1.31.9")
    assert binaries.binary("kube-apiserver", "1.31.0").read_text() == scripts["kube-apiserver"]
    assert not list(releases.folder.parent.rglob("stray"))
