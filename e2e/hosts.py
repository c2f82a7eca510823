"""Where scenarios run: on the contained node, or on a cluster that the user names."""

import fcntl
import os
import platform
import shlex
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import windvane as wv
from e2e import tools
from e2e.node import parts

_SCRIPTS = Path(parts.__file__).parent
_KEPT = 8  # archives, of about 250 MB each


class Contained:
    """One at a time on a machine: all checkouts share its state."""

    def __init__(self) -> None:
        usable = (sys.platform, platform.machine()) == ("linux", "x86_64") and os.geteuid() == 0
        if not (usable and Path("/etc/debian_version").exists() and Path("/sys/fs/cgroup/unified").is_dir()):
            raise wv.Error("the contained node needs root on Debian for x86-64, with cgroup v1: name a --context")
        (parts.STATE / "images").mkdir(parents=True, exist_ok=True)
        self._lock = (parts.STATE / "lock").open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        self._path = os.pathsep.join(map(str, [*tools.folders(), *parts.fetch()]))
        self._archives: list[Path] = []

    def provide(self, tag: str, context: Path, options: Sequence[str]) -> None:
        archive = parts.STATE / "images" / f"{tag.rpartition('/')[2].replace(':', '-')}.tar"
        if not archive.exists():
            print(f"e2e: building {tag}", flush=True)
            if self._sandboxed([_SCRIPTS / "build.sh", tag, archive, *options, context], {}):
                raise wv.Error(f"{tag} did not build")
        archive.touch()
        self._archives.append(archive)

    def run(self, command: Sequence[str], env: Mapping[str, str]) -> int:
        newest = sorted((parts.STATE / "images").iterdir(), key=lambda each: -each.stat().st_mtime)
        for archive in {*newest[_KEPT:]} - {*self._archives}:
            archive.unlink()
        return self._sandboxed([_SCRIPTS / "start.sh", *self._archives, "--", *command], env)

    def _sandboxed(self, command: Sequence[str | Path], env: Mapping[str, str]) -> int:
        env = {**env, "STATE": str(parts.STATE), "PATH": self._path}
        with subprocess.Popen([_SCRIPTS / "sandbox.sh", *command], env=env, pass_fds=[self._lock.fileno()]) as sandbox:
            try:
                return sandbox.wait()
            finally:  # its own trap tears the node down, so it is asked and never killed
                sandbox.send_signal(signal.SIGTERM)
                sandbox.wait()


class Named:
    """Images are built with docker, and `load` gets each one to the cluster's nodes."""

    def __init__(self, context: str, load: str, scratch: Path) -> None:
        self._load, self._kubeconfig = shlex.split(load), scratch / "kubeconfig"
        # A copy with that context alone, so that nothing can reach another cluster.
        view = [str(tools.tool("kubectl")), "config", "view", "--minify", "--flatten", f"--context={context}"]
        self._kubeconfig.write_bytes(subprocess.run(view, check=True, stdout=subprocess.PIPE).stdout)

    def provide(self, tag: str, context: Path, options: Sequence[str]) -> None:
        subprocess.run(["docker", "build", "--tag", tag, *options, context], check=True)
        subprocess.run([*self._load, tag], check=True)

    def run(self, command: Sequence[str], env: Mapping[str, str]) -> int:
        path = os.pathsep.join([*map(str, tools.folders()), os.environ["PATH"]])
        env = {**os.environ, **env, "KUBECONFIG": str(self._kubeconfig), "PATH": path}
        return subprocess.run(command, env=env).returncode
