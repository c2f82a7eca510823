"""Rewrites the tables in docs/performance.md and README.md, and the chart, from the results of a run."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import chart, report

_BEGIN, _END = "<!-- written by benchmarks.publish -->\n", "<!-- end -->\n"


def merged(runs: Sequence[report.Results]) -> report.Results:
    """A later run's workloads replace an earlier one's. A baseline is left out, as it is no peer."""
    return runs[0] | {
        "command": "; ".join(each["command"] for each in runs),
        "versions": {name: version for name, version in runs[0]["versions"].items() if name != report.BASELINE},
        "workloads": {name: measured for each in runs for name, measured in each["workloads"].items()},
    }


def filled(page: Path, table: str) -> str:
    """The page's text, with this between its two marks."""
    before, _, rest = page.read_text().partition(_BEGIN)
    _, marked, after = rest.partition(_END)
    if not marked:
        raise ValueError(f"{page} lacks the two comments that mark the table's place")
    return f"{before}{_BEGIN}\n{table}\n\n{_END}{after}"


def publish(results: report.Results, root: Path) -> None:
    if report.TUNED not in results["versions"]:
        raise ValueError(f"the run lacks {report.TUNED}, which every row is held against")
    if lacking := report.failed(results) or [name for name, each in results["workloads"].items() if not each["runs"]]:
        raise ValueError(f"{', '.join(lacking)} did not finish: run that again, and name both runs' results")
    page, readme = root / "docs" / "performance.md", root / "README.md"
    texts = {
        page: filled(page, report.markdown(results)),
        readme: filled(readme, report.summary(results)),
        page.with_suffix(".svg"): chart.svg(results),
    }
    for path, text in texts.items():
        path.write_text(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    text = "results.json files, of which a later one's workloads replace an earlier one's (default: the last run's)"
    parser.add_argument("results", type=Path, nargs="*", default=[report.FOLDER / "results.json"], help=text)
    paths = parser.parse_args().results
    try:
        publish(merged([json.loads(path.read_text()) for path in paths]), report.ROOT)
    except (KeyError, TypeError, json.JSONDecodeError):
        sys.exit(f"publish: {' or '.join(map(str, paths))} is not the results.json of a run")
    except (OSError, ValueError) as error:
        sys.exit(f"publish: {error}")
