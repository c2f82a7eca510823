"""`windvane why`: asks a running operator's debug port about one key, and prints the answer for a person."""

import http.client
import json
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import groupby
from typing import Any
from urllib.parse import urlencode

from windvane._base.address import parse_address, show
from windvane._base.errors import Error, describe
from windvane._cli.parser import Parser
from windvane._flags.values import printable, quote

DEFAULT_ADDRESS = ("127.0.0.1", 6060)
_TIMEOUT = 15  # longer than the port takes to report a blocked loop
_LARGEST = 32 << 20
_PARTS = {"because": "causes", "read": "reads", "wrote": "writes", "skipped": "skipped"}  # of a run, by their labels

Json = Mapping[str, Any]


def main(argv: list[str]) -> int:
    about = "Says why a key last ran, what it read and wrote, and what it waits for."
    statuses = "The status is 1 when no controller knows the key."
    parser = Parser("why", "[--address HOST:PORT] [--json] KEY", about, statuses, status=1)
    port = "the operator's --debug-bind-address (default %(default)s); port-forward to a pod's"
    parser.add_argument("--address", metavar="HOST:PORT", default=show(DEFAULT_ADDRESS), help=port)
    parser.add_argument("--json", action="store_true", help="print the answer as JSON")
    parser.add_argument("keys", nargs="*", metavar="KEY", help="NAMESPACE/NAME, or a name alone")
    given = parser.parse_args(argv)
    if len(given.keys) != 1:
        raise Error("why takes one key, as in `windvane why NAMESPACE/NAME`")
    (key,), address = given.keys, given.address
    body = _fetch(address, key)
    try:
        answer = json.loads(body)
        lines = list(render(answer))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Error(f"{address} is not the debug port of an operator of this windvane version") from None
    if given.json:
        print(json.dumps(answer, indent=2))
    elif not answer["matches"]:
        waiting = "".join(f"; {name}: {reason}" for name, reason in answer["waiting"].items())
        waiting += f"; {answer['shards']}, so ask the others too" if "shards" in answer else ""
        raise Error(f"no controller knows the key {quote(key)}{printable(waiting)}")
    else:
        # Keys and errors hold users' text, which must not drive the terminal.
        print("\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines))
    return 0 if answer["matches"] else 1


def _fetch(address: str, key: str) -> bytes:
    try:
        place = parse_address(address.removeprefix("http://").removesuffix("/"), default_host="127.0.0.1")
    except Error:
        place = None
    if place is None:
        raise Error(f"invalid value {quote(address)} for --address: expected HOST:PORT")
    try:
        # Not urllib, which would send this through HTTP_PROXY.
        with closing(http.client.HTTPConnection(*place, timeout=_TIMEOUT)) as connection:
            connection.request("GET", f"/debug/why?{urlencode({'key': key}, errors='replace')}")
            response = connection.getresponse()
            body = response.read(_LARGEST)
    except (OSError, UnicodeError, http.client.HTTPException) as error:
        reason = getattr(error, "strerror", None) or printable(describe(error))
        raise Error(f"cannot ask {show(place)} ({reason}): is that the operator's --debug-bind-address?") from None
    if response.status == 404:
        raise Error(f"{show(place)} has no /debug/why: is that the operator's --debug-bind-address?")
    if response.status != 200:
        text = " ".join(body[:1000].decode(errors="replace").split())
        raise Error(f"{show(place)} answered {response.status}: {printable(text)}")
    return body


def render(answer: Json) -> Iterator[str]:
    for number, match in enumerate(answer["matches"]):
        if number:
            yield ""
        state = [match["state"]]
        if reason := answer["waiting"].get(match["controller"]):
            state.append(reason)
        if match["failures"]:
            state.append(f"{match['failures']} failed in a row")
        if match["next_run_in"] is not None:
            state.append(f"next run in {_span(match['next_run_in'])}")
        yield f"{match['key']} in {match['controller']}: {', '.join(state)}"
        if match["waits_for"]:
            yield "  runs again on a change to"
            yield from (f"    {read}" for read in match["waits_for"])
        # Retries would otherwise push the run that says what changed off the screen.
        for _, (run, *repeats) in groupby(match["runs"], _account):
            yield f"  {_span(run['age'])} ago, for {_span(run['duration'])}: {run['outcome']}"
            parts = {label: run[part] for label, part in _PARTS.items()}
            for label, entries in {"error": [run["error"]] if run["error"] else [], **parts}.items():
                yield from (f"    {'' if index else label:<9}{entry}" for index, entry in enumerate(entries))
            if repeats:
                yield f"  and {len(repeats)} more like it, from {_span(repeats[-1]['age'])} ago"
        if not match["runs"]:
            yield "  no recent run is on record"


def _account(run: Json) -> list[object]:
    """All that is printed of a run, but for its times."""
    return [run[part] for part in ("outcome", "error", *_PARTS.values())]


def _span(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes}m{seconds}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60}m"
