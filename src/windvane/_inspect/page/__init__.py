"""The status page: one document, with no script, that loads nothing else."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from importlib import resources
from typing import Any
from urllib.parse import urlencode

from windvane._inspect.page.markup import Content, Markup, duration, tag
from windvane._inspect.page.pictures import Box, chart, flow

Json = Mapping[str, Any]

_STYLE = (resources.files(__name__) / "style.css").read_text(encoding="utf-8")
_DIGEST = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
POLICY = (
    f"default-src 'none'; style-src 'sha256-{_DIGEST}'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

_TONES = {"success": "good", "idle": "good", "requeue": "good"} | dict.fromkeys(
    ("running", "queued", "conflict", "stopped"), "wait"
)
_LINKS = {"JSON": "status", "tasks": "pprof/tasks", "10 s profile": "pprof/profile?seconds=10", "heap": "pprof/heap"}


def render(status: Json, trends: Json, why: Json | None, *, live: bool) -> bytes:
    """With `why`, the page of that key; without, the overview. A `live` page reloads itself."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="refresh", content=2) if live else None,
        tag("title", f"{why['key']} · " if why else None, status["operator"], " · windvane"),
        tag("style", Markup(_STYLE)),
    )
    key = why["key"] if why else None
    footer = tag(
        "footer",
        tag("a", "stop reloading" if live else "reload every 2 s", href=_address(key, live=not live)),
        [tag("a", label, href=f"/debug/{path}") for label, path in _LINKS.items()],
    )
    body = tag("body", _header(status, key), tag("main", _key(why) if why else _overview(status, trends)), footer)
    return f"<!doctype html>{tag('html', head, body, lang='en')}".encode(errors="replace")


def _address(key: str | None, *, live: bool = False) -> str:
    query = ({"key": key} if key else {}) | ({"live": "1"} if live else {})
    return f"/debug/?{urlencode(query, errors='replace')}".rstrip("?")


def _link(key: str) -> Markup:
    return tag("a", tag("code", key), href=_address(key))


def _pill(text: str, tone: str | None = None) -> Markup:
    return tag("span", text, class_=f"pill {tone or _TONES.get(text, 'bad')}")


def _table(headings: Iterable[str], rows: Iterable[Iterable[Content]], style: str | None = None) -> Markup:
    head = tag("tr", [tag("th", each) for each in headings])
    table = tag("table", head, [tag("tr", [tag("td", cell) for cell in row]) for row in rows], class_=style)
    return tag("div", table, class_="scroll")


def _header(status: Json, key: str | None) -> Markup:
    election, shards = status["election"], status["shards"]
    search = tag(
        "form",
        tag("input", name="key", value=key, placeholder="namespace/name", aria_label="Key"),
        tag("button", "Why?"),
        action="/debug/",
    )
    pills = [
        _pill("not ready", "bad") if status["not_ready"] else _pill("ready", "good"),
        election and (_pill("leader", "good") if election["leader"] else _pill("standby", "wait")),
        shards and _pill(f"{len(shards['held'])} of {shards['count']} shards", "good" if shards["held"] else "wait"),
    ]
    return tag("header", tag("div", tag("h1", tag("a", status["operator"], href="/debug/")), pills, search))


def _overview(status: Json, trends: Json) -> Iterable[Content]:
    rows: list[Iterable[Content]]
    if status["not_ready"]:
        yield tag("h2", "Not ready")
        rows = [(tag("code", name), tag("span", reason, class_="bad")) for name, reason in status["not_ready"].items()]
        yield tag("section", _table(("Check", "Reason"), rows))
    if status["controllers"]:
        yield tag("h2", "Controllers")
        yield [_controller(each, trends[each["name"]]) for each in status["controllers"]]
    if status["caches"]:
        yield tag("h2", "Caches")
        rows = [(tag("code", each["name"]), f"{each['objects']:,}", _health(each)) for each in status["caches"]]
        yield tag("section", _table(("Watch", "Objects", "Health"), rows))
    if status["tasks"]:
        yield tag("h2", "Tasks")
        rows = [(tag("code", each["name"]), each["failures"]) for each in status["tasks"]]
        yield tag("section", _table(("Task", "Failures"), rows))
    yield tag("h2", "Leadership")
    yield tag("section", _leadership(status["election"], status["shards"]))


def _leadership(election: Json | None, shards: Json | None) -> Iterable[Content]:
    if election is None:
        yield tag("p", "There is no election: this replica does all the work.")
    else:
        holder = "this replica" if election["leader"] else tag("code", election["holder"] or "nobody")
        yield tag("p", "The lock ", tag("code", election["lock"]), " is held by ", holder, ".")
    if shards:
        yield tag("p", f"Of {shards['count']} shards it holds: {', '.join(map(str, shards['held'])) or 'none'}.")


def _health(cache: Json) -> Iterable[Content]:
    if cache["problem"]:
        yield tag("span", cache["problem"], class_="bad")
    else:
        yield _pill("optional, and absent", "wait") if cache["absent"] else _pill("synced", "good")
    if cache["invalid"]:
        yield tag("div", "These do not fit the model: ", tag("code", ", ".join(cache["invalid"])), class_="bad")


def _controller(controller: Json, trend: Json) -> Markup:
    failing, waiting = controller["failing"], controller["waiting"]
    figures = [f"{controller['queued']:,} queued", f"{controller['running']} running"]
    figures += [f"{count:,} {outcome}" for outcome, count in sorted(controller["outcomes"].items()) if count]
    state = _pill(waiting, "wait") if waiting else _pill("failing") if failing else _pill("working", "good")
    span = 60.0 * min(5, 1 + trend["queued"][0][0] // 60)
    rows = [(_link(each["key"]), each["failures"], tag("span", each["error"], class_="bad")) for each in failing]
    return tag(
        "section",
        tag(
            "div",
            tag("h3", controller["name"]),
            state,
            tag("span", " · ".join(figures), class_="faint"),
            class_="title",
        ),
        tag(
            "div",
            chart("Queue depth", trend["queued"], span, "{:,.0f}".format),
            chart("Mean reconcile time", trend["seconds"], span, duration),
            class_="charts",
        ),
        _table(("Failing key", "In a row", "Error"), rows) if rows else None,
        tag("p", "Ran last", [[" ", _link(key)] for key in trend["recent"]], class_="faint recent")
        if trend["recent"]
        else None,
    )


def _key(why: Json) -> Iterable[Content]:
    if not why["matches"]:
        waiting = [tag("p", f"{name}: {reason}", class_="wait") for name, reason in why["waiting"].items()]
        yield tag("section", tag("p", "No controller knows the key ", tag("code", why["key"]), "."), waiting)
    for match in why["matches"]:
        notes = [why["waiting"].get(match["controller"])]
        notes.append(match["failures"] and f"{match['failures']} failed in a row")
        notes.append(match["next_run_in"] is not None and f"next run in {duration(match['next_run_in'])}")
        note = tag("span", " · ".join(filter(None, notes)), class_="faint")
        title = tag("div", tag("h3", match["key"]), _pill(match["state"]), note, class_="title")
        rows = [_run(run) for run in match["runs"]]
        yield tag("h2", f"Controller {match['controller']}")
        yield tag("section", title, tag("div", _picture(match), class_="scroll"))
        history = _table(("When", "Took", "Outcome", "What happened"), rows, "history")
        yield tag("section", history if rows else "No recent run is on record.")


def _picture(match: Json) -> Markup:
    """Over the runs on record, since the newest is usually the echo of a write, and writes nothing."""
    runs = match["runs"]
    reads = dict.fromkeys([*match["waits_for"], *(read for run in runs[:1] for read in run["reads"])])
    sent = dict.fromkeys(write for run in runs for write in run["writes"])
    skipped = dict.fromkeys(write for run in runs for write in run["skipped"] if write not in sent)
    writes = []
    for write in (*sent, *skipped):
        verb, _, rest = write.partition(" ")
        resource, _, name = rest.partition(" ")
        heading = f"{verb} {resource}" if write in sent else f"unchanged: {resource}"
        writes.append(Box(heading, name, "good" if write in sent else "skipped"))
    sources = [Box(source, question, "read") for source, _, question in (read.partition(": ") for read in reads)]
    return flow(sources, Box(match["controller"], match["key"], "bad" if match["failures"] else "key"), writes)


def _run(run: Json) -> Iterable[Content]:
    yield tag("span", f"{duration(run['age'])} ago", class_="brief")
    yield tag("span", duration(run["duration"]), class_="brief")
    yield _pill(run["outcome"])
    error = [tag("span", run["error"], class_="bad")] if run["error"] else []
    summary = tag("summary", f"{len(run['reads'])} read, {len(run['skipped'])} skipped as unchanged", class_="faint")
    rest = tag("details", summary, _facts(read=run["reads"], skipped=run["skipped"]))
    yield (
        _facts(error=error, because=run["causes"], wrote=run["writes"]),
        rest if run["reads"] or run["skipped"] else None,
    )


def _facts(**facts: list[str] | list[Markup]) -> Markup:
    return tag("dl", [(tag("dt", name), tag("dd", [tag("div", x) for x in xs])) for name, xs in facts.items() if xs])
