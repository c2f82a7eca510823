"""How `make site` builds the manual. The pages are plain Markdown, so the site's menu comes from the README's links."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

project = html_title = "windvane"
extensions = ["myst_parser"]
html_theme = "furo"
html_show_copyright = html_show_sphinx = html_copy_source = False
myst_heading_anchors = 3
include_patterns = ["README.md", "CONTRIBUTING.md", "docs/**.md", "benchmarks/**.md", "soak/**.md", "e2e/**.md"]
exclude_patterns = [".*", "build", "src", "tests"]
suppress_warnings = ["misc.highlighting_failure"]  # a signature is not quite Python

root_doc = "README"


def _menu(caption: str, pages: Iterable[str]) -> str:
    return "\n".join(["", "```{toctree}", ":hidden:", f":caption: {caption}" if caption else "", "", *pages, "```", ""])


def _add_menus(app: Any, name: str, source: list[str]) -> None:
    if name == "README":
        for caption, text in re.findall(r"^### (.*)\n((?:(?!#).*\n)*)", source[0], re.MULTILINE):
            links = re.findall(r"\[([^]]+)\]\(([\w/-]+)\.md\)", text)
            source[0] += _menu(caption, (f"{title} <{page}>" for title, page in links))
    elif name == "docs/api":
        source[0] += _menu("", re.findall(r"\]\((reference/\w+)\.md\)", source[0]))
    elif not name.startswith("docs/") and name != "CONTRIBUTING":
        source[0] = f"---\norphan: true\n---\n{source[0]}"  # a method, which the manual links to


def _add_index(app: Any, error: Exception | None) -> None:
    if error is None:
        Path(app.outdir, "index.html").write_bytes(Path(app.outdir, "README.html").read_bytes())


def setup(app: Any) -> None:
    app.connect("source-read", _add_menus)
    app.connect("build-finished", _add_index)
