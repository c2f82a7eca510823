"""`windvane manifests`: all that deploys an operator, from running its setup offline."""

import argparse
import contextlib
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from windvane._base.errors import Error
from windvane._cli.manifests import folder
from windvane._cli.manifests.offline import Offline
from windvane._cli.parser import Parser
from windvane._loader import explain_operators
from windvane._manifests.chart import chart
from windvane._manifests.render import Install
from windvane._manifests.template import RELEASE, WATCHED
from windvane._manifests.text import PARTS, dump, kustomize_base, of_parts, plain_files


def main(argv: list[str]) -> int:
    parser, given = _arguments(argv)
    with contextlib.redirect_stdout(sys.stderr):  # what the operator prints must not end up in the YAML
        offline = Offline(given.words, parser, image=given.image, ship=given.ship, in_pod=given.in_pod)
        install = offline.install(offline.home(given.namespace), for_pod="deployment" in given.only)
        documents = of_parts(install.documents(), given.only)
        if given.format == "helm":
            files = _chart(offline, install, given.only)
        else:
            files = kustomize_base(documents) if given.format == "kustomize" else plain_files(documents)
    for each in offline.remarks:
        print(f"windvane: {each}", file=sys.stderr)
    if given.output is None:
        sys.stdout.write(dump(documents))
    elif not given.check:
        folder.write(given.output, files)
    elif stale := folder.stale(given.output, files):
        raise Error(f"{shlex.quote(str(given.output))} is stale in {', '.join(stale)}: run this without --check")
    return 0


def _arguments(argv: list[str]) -> tuple[Parser, argparse.Namespace]:
    about = "Prints all that `kubectl apply -f -` needs to deploy an operator, or writes a chart. It asks no cluster."
    parser = Parser("manifests", "[options] OPERATOR [flags]", about, explain_operators())
    add = parser.add_argument
    add("-n", "--namespace", metavar="NS", help="where it runs (the operator's choice, else default)")
    add("--image", help="an image with windvane and the operator in it (localhost/NAME:dev)")
    add("--format", choices=("yaml", "helm", "kustomize"), default="yaml", help="a chart or a base needs --output")
    add("--output", metavar="DIR", type=_folder, help="write files there, in place of printing")
    add("--check", action="store_true", help="write nothing, and fail if DIR is stale")
    add("--only", metavar="PART,...", type=_parts, action="extend", help=f"some of {', '.join(PARTS)}")
    add("--ship", metavar="FILE", type=Path, action="append", default=[], help="give the pod this file, in a ConfigMap")
    add("--in-pod", metavar="PATH", type=Path, action="append", default=[], help="the pod has its own file there")
    add("words", nargs=argparse.REMAINDER, metavar="flags", help="the operator's; the pod gets them")
    given = parser.parse_args(argv)
    if given.output is None and (given.check or given.format != "yaml"):
        parser.error(f"{'--check' if given.check else f'--format {given.format}'} needs --output DIR")
    given.only = [part for part in PARTS if part in (given.only or PARTS)]
    return parser, given


def _folder(text: str) -> Path:
    if not text:  # an unset variable, which `Path` would take for the current folder
        raise argparse.ArgumentTypeError("it is empty")
    return Path(text)


def _parts(text: str) -> list[str]:
    parts = [part.strip().lower() for part in text.split(",") if part.strip()]
    if not parts or not set(parts) <= PARTS.keys():
        raise argparse.ArgumentTypeError(f"{text!r} must be some of {', '.join(PARTS)}")
    return parts


def _chart(offline: Offline, install: Install, parts: Sequence[str]) -> dict[str, str]:
    home, watched = install.plan.namespace, install.plan.flags.watch_namespaces or ()
    if _portable(offline):
        home = RELEASE
    else:
        offline.warn(f"setup depends on its namespace in a way that a chart cannot follow, so it is for {home}")
    watching = offline.install(home, watch=[WATCHED]) if offline.takes_namespaces(install.plan) else None
    return chart(offline.install(home, watch=[]), watching, watched, parts)


def _portable(offline: Offline) -> bool:
    """Whether its manifests are the same in any namespace but for that namespace's name."""
    other = f"{RELEASE}-2"  # it sorts among the roles' namespaces as the first does
    try:
        first, second = (repr(offline.install(namespace).documents()) for namespace in (RELEASE, other))
    except Error:
        return False
    return first.replace(RELEASE, other) == second
