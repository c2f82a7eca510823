"""Rewrites the tables in docs/performance.md, and its chart, from the results of a run."""

import argparse
import json
import sys
from pathlib import Path

from benchmarks import chart, report

_BEGIN, _END = "<!-- written by benchmarks.publish -->\n", "<!-- end -->\n"


def publish(results: report.Results, page: Path) -> None:
    before, _, rest = page.read_text().partition(_BEGIN)
    _, marked, after = rest.partition(_END)
    if not marked:
        raise ValueError(f"{page} lacks the two comments that mark the tables' place")
    tables, drawing = report.markdown(results), chart.svg(results)
    page.write_text(f"{before}{_BEGIN}\n{tables}\n\n{_END}{after}")
    page.with_suffix(".svg").write_text(drawing)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    parser.add_argument("results", type=Path, nargs="?", default=report.FOLDER / "results.json")
    path = parser.parse_args().results
    try:
        publish(json.loads(path.read_text()), report.ROOT / "docs" / "performance.md")
    except (KeyError, TypeError, json.JSONDecodeError):
        sys.exit(f"publish: {path} is not the results.json of a run")
    except (OSError, ValueError) as error:
        sys.exit(f"publish: {error}")
