"""Runs the examples of the manual as they stand on its pages."""

import asyncio
import doctest
import os
import re
import shlex
import sys
import types
from dataclasses import dataclass
from pathlib import Path

from e2e.tools import tool
from tests.support.commands import environment
from windvane._loader import load

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Example:
    language: str
    text: str

    def module(self, monkeypatch, name="example"):
        monkeypatch.setitem(sys.modules, name, made := types.ModuleType(name))
        exec(compile(self.text, f"{name}.py", "exec"), vars(made))
        return made

    @property
    def commands(self):
        lines = self.text.replace("\\\n", "").splitlines()
        return lines if self.language == "sh" else [line[2:] for line in lines if line.startswith("$ ")]

    @property
    def words(self):
        """Of its last command."""
        return shlex.split(self.commands[-1], comments=True)

    def running(self, plane, **placement):
        """Its `windvane run`, in this process."""
        assert self.words[:2] == ["windvane", "run"]
        operator, _, flags = load([str(ROOT / self.words[2]), *self.words[3:]])
        return plane.run(operator, *flags, **placement)

    def replace(self, old, new):
        assert old in self.text
        return Example(self.language, self.text.replace(old, new))

    async def run(self, plane, folder, *, status=0, stdin=""):
        """In a shell whose cluster is `plane`. A `console` block must print what it shows, where `...` is anything."""
        if not (folder / "examples").exists():
            (folder / "examples").symlink_to(ROOT / "examples")
        path = os.pathsep.join([str(Path(sys.executable).parent), str(tool("kubectl").parent), os.environ["PATH"]])
        env = environment(PATH=path, KUBECONFIG=str(plane.kubeconfig), KUBECACHEDIR=str(folder / "cache"))
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        script = "\n".join(["set -e -o pipefail", *self.commands])
        shell = await asyncio.create_subprocess_exec("bash", "-c", script, cwd=folder, env=env, **pipes)
        out, err = (each.decode() for each in await shell.communicate(stdin.encode()))
        assert shell.returncode == status, out + err
        assert self.language == "sh" or self.shows(out), out
        return out

    def shows(self, output):
        shown = "".join(line for line in self.text.splitlines(keepends=True) if not line.startswith("$ "))
        return doctest.OutputChecker().check_output(shown, output, doctest.ELLIPSIS)


def examples(page, language=None):
    found = [Example(*each) for each in BLOCK.findall((DOCS / page).read_text())]
    return [each for each in found if language in (None, each.language)]


def opening(page):
    """The page's first example. tests/manual/test_pages.py looks for these calls, so name the page by a literal."""
    return examples(page)[0]
