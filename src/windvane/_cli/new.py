"""`windvane new`: writes a small operator project from the template beside this file."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
from importlib import resources
from pathlib import Path

from windvane._base.errors import Error
from windvane._base.text import one_line
from windvane._cli.parser import Parser
from windvane._cli.wheel import repack
from windvane._flags.values import quote

# Packaging tools would act on some of these names, so each template is stored as NAME.tmpl, without a leading dot.
_FILES = ("controller.py", "test_controller.py", "sample.yaml", "pyproject.toml", "Dockerfile", "README.md")
_HIDDEN = (".gitignore", ".dockerignore", ".github/workflows/test.yml")


def main(argv: list[str]) -> int:
    about = "Writes an operator, its test, a Dockerfile, a chart and a workflow. It never overwrites a file."
    parser = Parser("new", "DIR", about)
    parser.add_argument("folder", metavar="DIR", type=Path, help="the operator is named after it")
    folder: Path = parser.parse_args(argv).folder
    files = _project(_name(folder))
    if taken := [name for name in files if os.path.lexists(folder / name)]:
        raise Error(f"{quote(str(folder))} already has {', '.join(taken)}; nothing was written: choose another folder")
    _write(folder, files)
    print(
        f"Wrote {', '.join(dict.fromkeys(name.partition('/')[0] for name in files))}. Next:\n\n"
        f"  cd {shlex.quote(str(folder))}\n"
        "  python -m pytest              # test it on a real API server\n"
        "  windvane dev controller.py    # run it, and restart it on each save"
    )
    return 0


def _name(folder: Path) -> str:
    """Fit for a Service, which has the strictest rule."""
    words = re.findall(r"[a-z0-9]+", os.path.basename(os.path.abspath(folder)).lower())  # noqa: PTH100, PTH119 (symlinks)
    name = "-".join(words)
    return (name if name[:1].isalpha() else f"operator-{name}")[:50].rstrip("-")


def _project(name: str) -> dict[str, bytes]:
    wheel, content = repack()
    templates = resources.files("windvane._cli") / "template"
    files = {}
    for file in (*_FILES, *_HIDDEN):
        text = (templates / f"{Path(file).name.lstrip('.')}.tmpl").read_text(encoding="utf-8")
        files[file] = text.replace("@NAME@", name).replace("@WHEEL@", wheel).encode()
    return files | _chart(name, files["controller.py"]) | {f"vendor/{wheel}": content}


def _chart(name: str, controller: bytes) -> dict[str, bytes]:
    """Made by the command that will check it, in a process of its own since that imports the operator."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "controller.py").write_bytes(controller)
        options = ["--format=helm", "--output=chart", f"--image=registry.example.com/{name}:1"]
        command = [sys.executable, "-B", "-m", "windvane", "manifests", *options, "controller.py"]
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        if done.returncode:
            raise Error(f"cannot make the chart, so nothing was written: {one_line(done.stderr)}")
        return {file.relative_to(scratch).as_posix(): file.read_bytes() for file in Path(scratch).rglob("*.yaml")}


def _write(folder: Path, files: dict[str, bytes]) -> None:
    """All of them, or none."""
    written: list[Path] = []
    paths = {parent for name in files for parent in (folder / name).parents}
    made = sorted((each for each in paths if not os.path.lexists(each)), reverse=True)
    try:
        for name, content in files.items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                written.append(path)
                file.write(content)
    except OSError as error:
        for each in written:
            each.unlink()
        for each in made:
            with contextlib.suppress(OSError):
                each.rmdir()
        raise Error(f"cannot write {quote(str(path))}: {error.strerror}") from None
