"""`windvane models`: typed models for the CRDs in a file."""

import sys
from pathlib import Path

from windvane._base.errors import Error
from windvane._base.yaml import load_yaml
from windvane._cli.parser import Parser
from windvane._codegen import custom


def main(argv: list[str]) -> int:
    about = "Prints a Python module with a typed model for each served version of each CRD."
    example = "Example: kubectl get crd certificates.cert-manager.io -o yaml | windvane models - > kinds.py"
    parser = Parser("models", "FILE...", about, example)
    parser.add_argument("files", nargs="+", metavar="FILE", help="YAML or JSON; - is standard input")
    crds = []
    for name in parser.parse_args(argv).files:
        title = "standard input" if name == "-" else name
        try:
            data = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
        except OSError as error:
            raise Error(f"cannot read {title}: {error.strerror}") from None
        found = list(custom.definitions(load_yaml(data, title)))
        if not found:
            raise Error(f"{title} holds no CustomResourceDefinition")
        crds += found
    sys.stdout.write(custom.module(crds))
    return 0
