"""`windvane models`: typed models for the CRDs in a file."""

import sys
from contextlib import nullcontext
from pathlib import Path

from windvane._base.errors import Error
from windvane._base.yaml import load_up_to
from windvane._cli.parser import Parser
from windvane._codegen import custom

_MAX_SIZE = 256 << 20  # all the CRDs of a well-stocked cluster come to tens of MiB as JSON


def main(argv: list[str]) -> int:
    about = "Prints a Python module with a typed model for each served version of each CRD."
    example = "Example: kubectl get crd certificates.cert-manager.io -o yaml | windvane models - > kinds.py"
    parser = Parser("models", "FILE...", about, example)
    parser.add_argument("files", nargs="+", metavar="FILE", help="YAML or JSON; - is standard input")
    crds = []
    for name in parser.parse_args(argv).files:
        title = "standard input" if name == "-" else name
        try:
            with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as file:
                data = file.read(_MAX_SIZE + 1)
        except OSError as error:
            raise Error(f"cannot read {title}: {error.strerror}") from None
        found = list(custom.definitions(load_up_to(_MAX_SIZE, data, title)))
        if not found:
            raise Error(f"{title} holds no CustomResourceDefinition")
        crds += found
    sys.stdout.write(custom.module(crds))
    return 0
