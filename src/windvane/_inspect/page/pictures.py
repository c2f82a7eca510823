"""The page's drawings: a figure over time, and what one key reads and writes."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from windvane._inspect.page.markup import Markup, tag

_WIDTH, _TOP, _BASE = 480, 6, 66
_BOXES_SHOWN = 8


def chart(title: str, points: Sequence[tuple[float, float]], span: float, show: Callable[[float], str]) -> Markup:
    """A bar for each `(age, figure)`, over the last `span` seconds."""
    peak = max((figure for _, figure in points), default=0)
    width = _WIDTH * 1.6 / span
    bars = []
    for age, figure in points:
        if figure > 0 and age <= span:
            height = max(1.5, (_BASE - _TOP) * figure / peak)
            x = (_WIDTH - width) * (1 - age / span)
            hint = tag("title", f"{show(figure)}, {age:.0f} s ago")
            bars.append(tag("rect", hint, class_="bar", x=x, y=_BASE - height, width=width, height=height))
    drawing = tag(
        "svg",
        tag("path", class_="grid", d=f"M0 {_TOP}H{_WIDTH}M0 {(_TOP + _BASE) // 2}H{_WIDTH}"),
        bars,
        tag("path", class_="axis", d=f"M0 {_BASE}H{_WIDTH}"),
        tag("text", f"{span / 60:.0f} min ago", class_="faint", x=0, y=_BASE + 14),
        tag("text", "now", class_="faint", x=_WIDTH, y=_BASE + 14, text_anchor="end"),
        viewBox=f"0 0 {_WIDTH} {_BASE + 18}",
        role="img",
        aria_label=title,
    )
    summary = f"peak {show(peak)}" if points else "no runs"
    return tag("figure", tag("figcaption", title, tag("span", summary)), drawing)


class Box(NamedTuple):
    heading: str
    name: str
    style: str


def flow(reads: Sequence[Box], key: Box, writes: Sequence[Box]) -> Markup:
    """Reads on the left lead to the key, and the key to writes on the right."""
    reads, writes = _few(reads), _few(writes)
    rows = max(len(reads), len(writes), 1)
    middle = 26 + rows * 28
    parts = []
    for heading, boxes, x in (("Reads", reads, 1), ("Writes", writes, 679)):
        parts.append(tag("text", heading if boxes else f"No {heading.lower()} on record", class_="faint", x=x, y=14))
        for index, box in enumerate(boxes):
            y = middle + (index - (len(boxes) - 1) / 2) * 56
            arrow = _arrow(321, y, 385, middle, box.style) if x == 1 else _arrow(615, middle, x, y, box.style)
            parts += [arrow, _box(box, x, y, 320)]
    parts.append(_box(key, 385, middle, 230))
    return tag("svg", parts, class_="flow", viewBox=f"0 0 1000 {rows * 56 + 26}", role="img", aria_label="Data flow")


def _few(boxes: Sequence[Box]) -> Sequence[Box]:
    if len(boxes) <= _BOXES_SHOWN:
        return boxes
    return [*boxes[: _BOXES_SHOWN - 1], Box("and", f"{len(boxes) - _BOXES_SHOWN + 1} more", "skipped")]


def _arrow(x1: float, y1: float, x2: float, y2: float, style: str) -> Markup:
    bend = (x1 + x2) / 2
    line = tag("path", class_="line", d=f"M{x1} {y1}C{bend} {y1} {bend} {y2} {x2 - 7} {y2}")
    return tag("g", line, tag("path", class_="head", d=f"M{x2} {y2}l-8 -4v8z"), class_=style)


def _box(box: Box, x: float, y: float, width: int) -> Markup:
    return tag(
        "g",
        tag("title", f"{box.heading}: {box.name}"),
        tag("rect", x=x, y=y - 23, width=width, height=46, rx=6),
        tag("text", _fit(box.heading, width, 6.2), class_="faint", x=x + 12, y=y - 5),
        tag("text", _fit(box.name, width, 7.9), class_="name", x=x + 12, y=y + 13),
        class_=box.style,
    )


def _fit(text: str, width: int, per_letter: float) -> str:
    room = math.floor((width - 24) / per_letter)
    return text if len(text) <= room else f"{text[: room - 1]}…"
