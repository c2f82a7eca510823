"""The three implementations: how each is built, and the command that starts one of its programs."""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata, util
from pathlib import Path

import windvane as wv

PROGRAMS = Path(__file__).with_name("programs")


@dataclass(frozen=True)
class Implementation:
    name: str
    version: str
    words: tuple[str, ...]

    @property
    def has_metrics(self) -> bool:
        return any("{metrics}" in word for word in self.words)

    def command(self, program: str, namespace: str, metrics: str) -> list[str]:
        fields = {"{program}": program, "{namespace}": namespace, "{metrics}": metrics}
        return [re.sub("|".join(fields), lambda found: fields[found[0]], word) for word in self.words]


def _build(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise wv.Error(f"`{' '.join(map(str, command))}` failed: {done.stderr.strip()[-1000:]}")
    return done.stdout


def windvane(_: Path) -> Implementation:
    loop = f"uvloop {metadata.version('uvloop')}" if util.find_spec("uvloop") else "asyncio's own loop"
    program = str(PROGRAMS / "windvane" / "{program}.py")
    words = (sys.executable, "-m", "windvane", "run", program, "--metrics-bind-address={metrics}")
    return Implementation(
        "windvane", f"{metadata.version('windvane')} (Python {sys.version.split()[0]}, {loop})", words
    )


def controller_runtime(folder: Path) -> Implementation:
    if not shutil.which("go"):
        raise wv.Error("the controller-runtime peer needs Go on the PATH; `--peers kopf` does without it")
    binary = str(folder / "controller-runtime")
    _build("go", "build", "-buildvcs=false", "-o", binary, ".", cwd=PROGRAMS / "controller-runtime")
    built = _build("go", "version", "-m", binary)
    release, go = re.findall(r"sigs.k8s.io/controller-runtime\s+v(\S+)", built)[0], re.findall(r": go(\S+)", built)[0]
    words = (binary, "-metrics-bind-address={metrics}", "{program}")
    return Implementation("controller-runtime", f"{release} (Go {go})", words)


def kopf(folder: Path) -> Implementation:
    venv, pins = folder / "kopf", PROGRAMS / "kopf" / "requirements.txt"
    installed, wanted = venv / "installed", sys.version + pins.read_text()
    if not installed.exists() or installed.read_text() != wanted:
        _build(sys.executable, "-m", "venv", "--clear", venv)
        _build(venv / "bin" / "python", "-m", "pip", "install", "--requirement", pins)
        installed.write_text(wanted)
    program = str(PROGRAMS / "kopf" / "{program}.py")
    words = (str(venv / "bin" / "kopf"), "run", "--standalone", "--quiet", "--namespace={namespace}", program)
    return Implementation("kopf", re.findall(r"kopf==(\S+)", wanted)[0], words)


PEERS = {"controller-runtime": controller_runtime, "kopf": kopf}
