"""How many interfaces, addresses and branches each instance type can have."""

import csv
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import windvane as wv


class Limits(NamedTuple):
    enis: int
    default_card_enis: int
    ipv4_per_eni: int
    branch_enis: int
    nitro: int


HEADER = ["instance_type", *Limits._fields]


def load(override: Path | None) -> dict[str, Limits]:
    """The shipped table, with the rows of `override` on top. Raises `Error`, naming the line at fault."""
    shipped = resources.files("windvane.operators.vpc_resources").joinpath("instance-limits.csv")
    table = parse(shipped.read_text("utf-8"), shipped.name)
    if override is None:
        return table
    source = f"--instance-limits-file {override}"
    try:
        return table | parse(override.read_text("utf-8-sig"), source)
    except OSError as error:
        raise wv.Error(f"{source}: {error.strerror}") from None
    except (UnicodeDecodeError, csv.Error):
        raise wv.Error(f"{source}: it is not CSV in UTF-8") from None


def parse(text: str, source: str) -> dict[str, Limits]:
    rows = [
        (number, [cell.strip() for cell in next(csv.reader([line]))])
        for number, line in enumerate(text.splitlines(), 1)
        if line.strip() and not line.startswith("#")
    ]
    if not rows or rows[0][1] != HEADER:
        raise wv.Error(f"{source}: the first row must be {','.join(HEADER)}")
    table = {}
    for number, (name, *figures) in rows[1:]:
        whole = all(each.isascii() and each.isdigit() and len(each) < 10 for each in figures)
        if not (name and whole and len(figures) == len(Limits._fields)):
            raise wv.Error(f"{source}, line {number}: expected an instance type and five whole numbers")
        table[name] = Limits(*map(int, figures))
    return table
