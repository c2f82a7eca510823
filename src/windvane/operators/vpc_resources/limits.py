"""How many interfaces, addresses and branches each instance type can have."""

import csv
import io
import re
from collections.abc import Iterator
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

_LARGEST = 1 << 20
_TYPE = re.compile(r"[a-z][a-z0-9-]*\.[a-z0-9][a-z0-9-]*")
_FIGURE = re.compile(r"([0-9]{1,6})([.,]00?)?")  # a cell may be formatted with decimals; 1.000 may be a thousand
_BOOLEANS = {"true": "1", "false": "0", "yes": "1", "no": "0"}

Rows = Iterator[tuple[int, list[str]]]


def load(override: Path | None) -> dict[str, Limits]:
    """The shipped table, with the rows of `override` on top. Raises `Error`, naming the line at fault."""
    shipped = resources.files("windvane.operators.vpc_resources").joinpath("instance-limits.csv")
    table = parse(shipped.read_text("utf-8"), shipped.name)
    if override is None:
        return table
    source = f"--instance-limits-file {override}"
    try:
        with override.open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST + 1)
    except OSError as error:
        raise wv.Error(f"{source}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise wv.Error(f'{source}: it is not CSV in UTF-8; in a spreadsheet, save it as "CSV UTF-8"') from None
    if len(text) > _LARGEST:
        raise wv.Error(f"{source}: it is larger than 1 MiB")
    return table | parse(text, source)


def parse(text: str, source: str) -> dict[str, Limits]:
    """The header says which character parts the cells, and in what order they come. Other columns are ignored."""
    for delimiter in ",;\t|":
        rows, above = _rows(text, delimiter, source), list[tuple[int, str]]()
        for number, cells in rows:
            titles = [re.sub(r"[\s-]+", "_", each) for each in cells]
            if HEADER[0] in titles:
                if above:
                    raise wv.Error(f"{source}, line {above[0][0]}: {above[0][1]} is above the header")
                return _table(rows, titles, source, number)
            if len(list(filter(None, cells))) >= len(HEADER):  # any other row is a title
                above += [(number, each) for each in cells if _TYPE.fullmatch(each)]
    raise wv.Error(f"{source}, line 1: there is no header; the first row must be {','.join(HEADER)}")


def _rows(text: str, delimiter: str, source: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [each.strip().lower() for each in row]
            if any(cells) and not cells[0].startswith("#"):
                yield reader.line_num, cells
    except csv.Error as error:
        raise wv.Error(f"{source}, line {reader.line_num}: it is not CSV: {error}") from None


def _table(rows: Rows, titles: list[str], source: str, header_line: int) -> dict[str, Limits]:
    for title in HEADER:
        if titles.count(title) != 1:
            raise wv.Error(f"{source}, line {header_line}: the header needs one column named {title}")
    table: dict[str, Limits] = {}
    for number, cells in rows:
        try:
            if any(cells[len(titles) :]):
                raise ValueError("it has more cells than the header")
            row = dict(zip(titles, cells, strict=False))
            name = row.get(HEADER[0], "")
            if not _TYPE.fullmatch(name):
                raise ValueError(f"{name[:40]!r} is not an instance type such as m5.large")
            limits = Limits(*(_figure(title, row.get(title, "")) for title in Limits._fields))
            if not (0 < limits.default_card_enis <= limits.enis and limits.ipv4_per_eni):
                raise ValueError("default_card_enis must be from 1 to enis, and ipv4_per_eni at least 1")
            if table.setdefault(name, limits) != limits:
                raise ValueError(f"{name} has an earlier row with other figures")
        except ValueError as error:
            raise wv.Error(f"{source}, line {number}: {error}") from None
    if not table:
        raise wv.Error(f"{source}, line {header_line}: no rows follow the header")
    return table


def _figure(title: str, cell: str) -> int:
    found = _FIGURE.fullmatch(_BOOLEANS.get(cell, cell) if title == "nitro" else cell)
    if not found or (title == "nitro" and int(found[1]) > 1):
        raise ValueError(f"{title} must be {'0 or 1' if title == 'nitro' else 'a whole number'}, not {cell[:40]!r}")
    return int(found[1])
