"""The entrants: how each is built, its settings, and the command that starts one of its programs."""

import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata, util
from pathlib import Path

import windvane as wv
from benchmarks.report import BASELINE, GO, TUNED

PROGRAMS = Path(__file__).with_name("programs")


@dataclass(frozen=True)
class Implementation:
    name: str
    version: str
    words: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    setting: str = ""  # tells apart the ways to run one entrant
    memory_only: bool = False  # this setting spends time to save memory, so only its memory counts
    only: str = ""  # the one workload in which this setting helps

    @property
    def label(self) -> str:
        return f"{self.name} ({self.setting})" if self.setting else self.name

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


def windvane() -> Implementation:
    loop = f"uvloop {metadata.version('uvloop')}" if util.find_spec("uvloop") else "asyncio's own loop"
    program = str(PROGRAMS / "windvane" / "{program}.py")
    words = (sys.executable, "-m", "windvane", "run", program, "--metrics-bind-address={metrics}")
    return Implementation(
        "windvane", f"{metadata.version('windvane')} (Python {sys.version.split()[0]}, {loop})", words
    )


def baseline(tree: Path) -> Implementation:
    """The same programs, on the windvane of another checkout."""
    return replace(windvane(), name=BASELINE, version="from another checkout", env={"PYTHONPATH": str(tree / "src")})


@cache
def _go(folder: Path) -> Implementation:
    if not shutil.which("go"):
        raise wv.Error("the controller-runtime peer needs Go on the PATH; `--peers kopf` does without it")
    binary = str(folder / "controller-runtime")
    _build("go", "build", "-buildvcs=false", "-o", binary, ".", cwd=PROGRAMS / "controller-runtime")
    built = _build("go", "version", "-m", binary)
    release, go = re.findall(r"sigs.k8s.io/controller-runtime\s+v(\S+)", built)[0], re.findall(r": go(\S+)", built)[0]
    words = (binary, "-metrics-bind-address={metrics}", "{program}")
    return Implementation(GO, f"{release} (Go {go})", words)


def controller_runtime(folder: Path) -> list[Implementation]:
    return [_go(folder)]


def controller_runtime_tuned(folder: Path) -> list[Implementation]:
    tuned, env = replace(_go(folder), name=TUNED), {"BENCH_TUNED": "1", "GOMAXPROCS": "1"}
    return [
        replace(tuned, setting="fast", env=env | {"GOGC": "400"}),
        replace(tuned, setting="HTTP/1.1", env=env | {"GOGC": "400", "DISABLE_HTTP2": "1"}, only="watch"),
        replace(tuned, setting="lean", env=env | {"GOGC": "25", "GOMEMLIMIT": "150MiB"}, memory_only=True),
    ]


def kopf(folder: Path) -> list[Implementation]:
    venv, pins = folder / "kopf", PROGRAMS / "kopf" / "requirements.txt"
    installed, wanted = venv / "installed", sys.version + pins.read_text()
    if not installed.exists() or installed.read_text() != wanted:
        _build(sys.executable, "-m", "venv", "--clear", venv)
        _build(venv / "bin" / "python", "-m", "pip", "install", "--requirement", pins)
        installed.write_text(wanted)
    program = str(PROGRAMS / "kopf" / "{program}.py")
    words = (str(venv / "bin" / "kopf"), "run", "--standalone", "--quiet", "--namespace={namespace}", program)
    return [Implementation("kopf", re.findall(r"kopf==(\S+)", wanted)[0], words)]


PEERS = {GO: controller_runtime, TUNED: controller_runtime_tuned, "kopf": kopf}
