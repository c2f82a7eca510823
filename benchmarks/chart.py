"""Draws a run's medians as an SVG: a panel of bars for each workload's CPU time and peak memory."""

from html import escape

from benchmarks import report

_WORKLOADS = ("idle", "sync", "watch", "burst", "reconcile", "apply", "restart", "fan-out", "webhook")
_FIGURES = (("cpu", "CPU seconds", "{:.2f}"), ("rss", "Peak memory, MiB", "{:.0f}"))
_COLOURS = {"windvane": "#0969da", report.GO: "#8c959f", report.TUNED: "#57606a", "kopf": "#c4cbd2"}
_WIDTH, _LEFT, _BARS_AT, _PANEL, _LONGEST, _ROW = 920, 16, 302, 308, 240, 20


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(words)}</text>'


def svg(results: report.Results) -> str:
    parts = [
        _text(_BARS_AT + column * _PANEL, 26, f"{title} (less is better)", ' font-weight="bold"')
        for column, (_, title, _) in enumerate(_FIGURES)
    ]
    top = 38
    for workload in (each for each in _WORKLOADS if each in results["workloads"]):
        measured = results["workloads"][workload]
        names = report.entrants(results, workload)
        parts.append(f'<path d="M{_LEFT} {top}H{_WIDTH - _LEFT}" stroke="#d8dee4"/>')
        parts.append(_text(_LEFT, top + 22, workload, ' font-weight="bold"'))
        parts.append(_text(_LEFT, top + 22 + _ROW, f"{measured['size']:,} {measured['unit']}", ' fill="#59636e"'))
        for row, name in enumerate(names):
            y = top + 10 + row * _ROW
            parts.append(_text(_BARS_AT - 8, y + 12, name, ' text-anchor="end"'))
            for column, (figure, _, form) in enumerate(_FIGURES):
                medians = [report.median(results, workload, each, figure) for each in names]
                x, length = _BARS_AT + column * _PANEL, _LONGEST * medians[row] / max(medians)
                parts.append(f'<rect x="{x}" y="{y}" width="{length:.1f}" height="15" fill="{_COLOURS[name]}"/>')
                parts.append(_text(x + length + 6, y + 12, form.format(medians[row])))
        top += 16 + max(2, len(names)) * _ROW
    parts.append(_text(_LEFT, top + 14, "Medians. Each group of bars has its own scale, from zero.", ' fill="#59636e"'))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" viewBox="0 0 {_WIDTH} {top + 28}" role="img" '
            'font-family="Helvetica, Arial, DejaVu Sans, sans-serif" font-size="13" fill="#1f2328">',
            "<title>CPU time and peak memory of windvane and its peers</title>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
