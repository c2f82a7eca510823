"""The images that scenarios ask for. Each is tagged by what goes into it, so one is built only when that changes."""

import hashlib
import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from e2e.tools import CHECKOUT

RELEASE = "0c4672d"


@dataclass(frozen=True)
class Image:
    name: str
    context: Callable[[Path], Path]  # given an empty folder, returns the one that has the Dockerfile
    options: tuple[str, ...] = ()  # for `docker build` or `buildah build`, such as --target

    def tag(self, context: Path) -> str:
        digest = hashlib.sha256(repr(self.options).encode())
        for file in _sources(context):
            digest.update(str(file.relative_to(context)).encode() + hashlib.sha256(file.read_bytes()).digest())
        return f"localhost/{self.name}:{digest.hexdigest()[:12]}"


def _sources(context: Path) -> list[Path]:
    """All of it, or where .dockerignore lists what to let in, that."""
    allowed = re.findall(r"^!(.+)", (context / ".dockerignore").read_text(), re.MULTILINE)
    tops = [top for pattern in ("Dockerfile", *(allowed or ["*"])) for top in context.glob(pattern)]
    files = {file for top in tops for file in (top, *top.rglob("*"))}
    return sorted(file for file in files if file.is_file() and "__pycache__" not in file.parts)


def checkout(_: Path) -> Path:
    return CHECKOUT


def release(folder: Path) -> Path:
    """Unpacks the last release."""
    archive = subprocess.run(["git", "-C", CHECKOUT, "archive", RELEASE], check=True, stdout=subprocess.PIPE).stdout
    subprocess.run(["tar", "-x", "-C", folder], check=True, input=archive)
    return folder


def tutorial(folder: Path, source: Path = CHECKOUT) -> Path:
    """The project that a reader of that tree's tutorial ends up with."""
    project = folder / "sites"
    new = [sys.executable, "-B", "-m", "windvane", "new", str(project)]
    subprocess.run(new, check=True, stdout=subprocess.DEVNULL, env={"PYTHONPATH": str(source / "src")})
    blocks = re.findall(r"```python\n(.*?)```", (source / "docs/tutorial.md").read_text(), re.DOTALL)
    (project / "controller.py").write_text("\n\n".join(blocks[:3]))
    return project


BUNDLED = Image("windvane", checkout)
TUTORIAL = Image("sites", tutorial)
RELEASED_TUTORIAL = Image("sites-released", lambda folder: tutorial(folder, release(folder)))
