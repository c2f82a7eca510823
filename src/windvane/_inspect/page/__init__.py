"""The status page: one document, with no script, that loads nothing else."""

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from operator import itemgetter
from urllib.parse import urlencode

from windvane._cache.store import CacheStatistics
from windvane._control.records import ControllerStatistics, KeyRecord, RunRecord
from windvane._inspect.page.markup import Content, Markup, duration, tag
from windvane._inspect.page.pictures import Box, chart, flow
from windvane._inspect.statistics import ProcessStatistics
from windvane._inspect.status import in_words
from windvane._inspect.trends import Trend, Trends

_STYLE = (resources.files(__name__) / "style.css").read_text(encoding="utf-8")
_DIGEST = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
POLICY = (
    f"default-src 'none'; style-src 'sha256-{_DIGEST}'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

_TONES = dict.fromkeys(("success", "idle", "requeue"), "good")
_TONES |= dict.fromkeys(("running", "queued", "conflict", "stopped", "waiting", "slowed"), "wait")
_LINKS = {"JSON": "status", "tasks": "pprof/tasks", "10 s profile": "pprof/profile?seconds=10", "heap": "pprof/heap"}


def render(
    now: ProcessStatistics, not_ready: Mapping[str, str], key: str | None, main: Iterable[Content], *, live: bool
) -> bytes:
    """`main` is the `overview`, or `about` a key. A `live` page reloads itself."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="refresh", content=2) if live else None,
        tag("title", f"{key} · " if key else None, now.name, " · windvane"),
        tag("style", Markup(_STYLE)),
    )
    reloading = tag("a", "stop reloading" if live else "reload every 2 s", href=_address(key, live=not live))
    footer = tag("footer", reloading, [tag("a", label, href=f"/debug/{path}") for label, path in _LINKS.items()])
    body = tag("body", _header(now, not not_ready, key), tag("main", main), footer)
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


def _header(now: ProcessStatistics, ready: bool, key: str | None) -> Markup:
    entry = tag("input", name="key", value=key, placeholder="namespace/name", aria_label="Key")
    search = tag("form", entry, tag("button", "Why?"), action="/debug/")
    pills = [_pill("ready", "good") if ready else _pill("not ready", "bad")]
    if now.election:
        pills.append(_pill("leader", "good") if now.election.leader else _pill("standby", "wait"))
    if shards := now.shards:
        pills.append(_pill(f"{len(shards.held)} of {len(shards.leases)} shards", "good" if shards.held else "wait"))
    return tag("header", tag("div", tag("h1", tag("a", now.name, href="/debug/")), pills, search))


def overview(now: ProcessStatistics, not_ready: Mapping[str, str], trends: Trends) -> Iterable[Content]:
    rows: list[Iterable[Content]]
    if not_ready:
        yield tag("h2", "Not ready")
        rows = [(tag("code", name), tag("span", reason, class_="bad")) for name, reason in not_ready.items()]
        yield tag("section", _table(("Check", "Reason"), rows))
    if now.controllers:
        yield tag("h2", "Controllers")
        waiting = now.waiting
        yield [_controller(each, waiting.get(each.name), trends.of(each)) for each in now.controllers]
    if now.caches:
        yield tag("h2", "Caches")
        rows = [(tag("code", each.name), f"{each.objects:,}", _health(each)) for each in now.caches]
        yield tag("section", _table(("Watch", "Objects", "Health"), rows))
    if now.tasks:
        yield tag("h2", "Tasks")
        rows = [(tag("code", each.name), each.failures) for each in now.tasks]
        yield tag("section", _table(("Task", "Failures"), rows))
    yield tag("h2", "Leadership")
    yield tag("section", _leadership(now))


def _leadership(now: ProcessStatistics) -> Iterable[Content]:
    election, shards = now.election, now.shards
    if election is None:
        yield tag("p", "There is no election: this replica does all the work.")
    else:
        holder = "this replica" if election.leader else tag("code", election.holder or "nobody")
        yield tag("p", "The lock ", tag("code", election.lock), " is held by ", holder, ".")
    if shards:
        yield tag("p", f"Of {len(shards.leases)} shards it holds: {', '.join(map(str, shards.held)) or 'none'}.")


def _health(cache: CacheStatistics) -> Iterable[Content]:
    if cache.problem:
        yield tag("span", cache.problem, class_="bad")
    else:
        yield _pill("optional, and absent", "wait") if cache.absent else _pill("synced", "good")
    if cache.invalid_keys:
        yield tag("div", "These do not fit the model: ", tag("code", ", ".join(cache.invalid_keys)), class_="bad")


def _controller(controller: ControllerStatistics, waiting: str | None, trend: Trend) -> Markup:
    failing = controller.failing
    figures = [f"{controller.queued:,} queued", f"{len(controller.running)} running"]
    figures += [f"{count:,} {outcome}" for outcome, count in sorted(controller.outcomes.items()) if count]
    state = _pill(waiting, "wait") if waiting else _pill("failing") if failing else _pill("working", "good")
    span = 60.0 * min(5, 1 + trend.queued[0][0] // 60)
    rows = [(_link(each.key), each.failures, tag("span", each.error, class_="bad")) for each in failing]
    counts = tag("span", " · ".join(figures), class_="faint")
    depth = chart("Queue depth", trend.queued, span, "{:,.0f}".format)
    recent = [[" ", _link(key)] for key in controller.recent]
    return tag(
        "section",
        tag("div", tag("h3", controller.name), state, counts, class_="title"),
        tag("div", depth, chart("Mean reconcile time", trend.seconds, span, duration), class_="charts"),
        _table(("Failing key", "In a row", "Error"), rows) if rows else None,
        tag("p", "Ran last", recent, class_="faint recent") if recent else None,
    )


def about(key: str, matches: Sequence[tuple[str, KeyRecord]], waiting: Mapping[str, str]) -> Iterable[Content]:
    if not matches:
        reasons = [tag("p", f"{name}: {reason}", class_="wait") for name, reason in waiting.items()]
        yield tag("section", tag("p", "No controller knows the key ", tag("code", key), "."), reasons)
    for controller, match in matches:
        notes = [waiting.get(controller), match.note]
        notes.append(f"{match.failures} failed in a row" if match.failures else None)
        notes.append(None if match.next_run_in is None else f"next run in {duration(match.next_run_in)}")
        note = tag("span", " · ".join(filter(None, notes)), class_="faint")
        title = tag("div", tag("h3", match.key), _pill(match.state), note, class_="title")
        rows = [_run(run) for run in match.runs]
        yield tag("h2", f"Controller {controller}")
        yield tag("section", title, tag("div", _picture(controller, match), class_="scroll"))
        history = _table(("When", "Took", "Outcome", "What happened"), rows, "history")
        yield tag("section", history if rows else "No recent run is on record.")


def _picture(controller: str, match: KeyRecord) -> Markup:
    """Over the runs on record, since the newest is usually the echo of a write, and writes nothing."""
    reads = dict.fromkeys([*match.waits_for, *(read for run in match.runs[:1] for read in run.reads)])
    writes = dict.fromkeys(write for run in match.runs for write in run.writes)
    boxes = [Box(f"{each.verb} {each.resource}", each.name, "good") for each in writes if each.sent]
    skipped = [each for each in writes if each._replace(sent=True) not in writes]
    boxes += [Box(f"unchanged: {each.resource}", each.name, "skipped") for each in skipped]
    sources = [Box(read.source, read.question, "read") for read in reads]
    return flow(sources, Box(controller, match.key, "bad" if match.failures else "key"), boxes)


def _run(run: RunRecord) -> Iterable[Content]:
    yield tag("span", f"{duration(run.age)} ago", class_="brief")
    yield tag("span", duration(run.duration), class_="brief")
    yield _pill(run.outcome)
    error = [tag("span", run.error, class_="bad")] if run.error else []
    reads, wrote, skipped = itemgetter("reads", "writes", "skipped")(in_words(run))
    summary = tag("summary", f"{len(reads)} read, {len(skipped)} skipped as unchanged", class_="faint")
    rest = tag("details", summary, _facts(read=reads, skipped=skipped))
    yield _facts(error=error, because=run.causes, wrote=wrote), rest if reads or skipped else None


def _facts(**facts: Sequence[str]) -> Markup:
    return tag("dl", [(tag("dt", name), tag("dd", [tag("div", x) for x in xs])) for name, xs in facts.items() if xs])
