"""Merges the figures of upstream's pkg/aws/vpc/limits.go into vpc-resources' table. Run it before each release.

It prints each row that it adds or changes, and never drops one: instances of a retired type go on running.
"""

import argparse
import re
import sys
from datetime import date
from pathlib import Path

from windvane import Error
from windvane.operators.vpc_resources import limits
from windvane.operators.vpc_resources.limits import Limits

TABLE = Path(limits.__file__).with_name("instance-limits.csv")
SOURCE = "# Figures from pkg/aws/vpc/limits.go of github.com/aws/amazon-vpc-resource-controller-k8s (Apache-2.0)."


def read_go(text: str) -> dict[str, Limits]:
    _, *parts = re.split(r'^\s*"([a-z0-9][-a-z0-9.]*)":\s*(?:&VPCLimits)?\{', text, flags=re.MULTILINE)
    if not parts:
        raise Error("found no instance types: is this upstream's limits.go?")
    return {name: _row(name, body) for name, body in zip(parts[::2], parts[1::2], strict=True)}


def _row(name: str, body: str) -> Limits:
    def value(field: str, text: str = body, default: str | None = None) -> str:
        found = re.search(rf'\b{field}:\s*"?(\w*)', text)
        if found is not None:
            return found[1]
        if default is None:
            raise Error(f"{name} has no {field}")
        return default

    enis = value("Interface")
    cards = {
        value("NetworkCardIndex", card, "0"): value("MaximumNetworkInterfaces", card)
        for card in re.findall(r"\{[^{}]*MaximumNetworkInterfaces[^{}]*\}", body)
    }
    on_default = cards.get(value("DefaultNetworkCardIndex", default="0"), enis)
    branches = value("BranchInterface") if value("IsTrunkingCompatible") == "true" else "0"
    nitro = value("Hypervisor", default="") == "nitro" or value("IsBareMetal", default="") == "true"
    return Limits(int(enis), int(on_default), int(value("IPv4PerInterface")), int(branches), int(nitro))


def refresh(source: Path, table: Path, day: date | None) -> None:
    text = source.read_text("utf-8")
    if day is None:
        stamp = re.search(r"generated[^\n]*?(\d{4}-\d\d-\d\d)", text, re.IGNORECASE)
        if stamp is None:
            raise Error(f"{source} does not say when it was generated: pass --date")
        day = date.fromisoformat(stamp[1])
    old, new = limits.parse(table.read_text("utf-8"), str(table)), read_go(text)
    for name, row in sorted(new.items()):
        if name not in old:
            print(f"added {name}")
        elif row != old[name]:
            changes = (f"{key} {a} -> {b}" for key, a, b in zip(Limits._fields, old[name], row, strict=True) if a != b)
            print(f"changed {name}: {', '.join(changes)}")
    rows = [",".join([name, *map(str, row)]) for name, row in sorted((old | new).items())]
    table.write_text("\n".join([SOURCE, f"# As of: {day}", ",".join(limits.HEADER), *rows, ""]), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a copy of limits.go")
    parser.add_argument("--table", type=Path, default=TABLE, help="the CSV file to update")
    parser.add_argument("--date", type=date.fromisoformat, help="of the figures, if the file does not say")
    arguments = parser.parse_args()
    try:
        refresh(arguments.source, arguments.table, arguments.date)
    except (Error, OSError, ValueError) as error:
        sys.exit(f"refresh_instance_limits: {error}")


if __name__ == "__main__":
    main()
