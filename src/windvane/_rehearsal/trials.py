"""The ways in which a scenario is disturbed."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import partial

from windvane._base.errors import ApiError
from windvane._local.admin import Json
from windvane._model.diff import Path
from windvane._rehearsal.edits import Edit, meddling
from windvane._rehearsal.faults import OUTSIDE, Mishap, Point
from windvane._rehearsal.objects import Ref, at, differences, leaves
from windvane._rehearsal.running import Refused, Run, Step
from windvane._rehearsal.scenario import Moment, Scenario
from windvane._rehearsal.states import State, has_time

KINDS = (
    *("crash", "crash-before", "refused", "lost", "down", "lag"),
    *("recreate", "child-deleted", "child-changed", "direct", "restart", "leftovers"),
)
_TITLES: dict[Mishap, str] = {
    "crash": "a crash just after {}",
    "crash-before": "a crash just before {}",
    "refused": "{} is refused once",
    "lost": "the answer to {} is lost",
}
_ALIKE = 2  # objects of a kind that are each made again, deleted and changed
_MEDDLED = 8


@dataclass(frozen=True)
class Trial:
    """`instead` takes the place of making the step. `after` disturbs the rest that follows it."""

    scenario: Scenario
    kind: str
    step: int
    title: str
    subject: str = ""  # with the kind and the step, it names the trial
    about: str = ""  # a kind or a resource, by which it can be skipped
    instead: Callable[[Run, Step], Awaitable[None]] | None = None
    after: Callable[[Run, State], Awaitable[None]] | None = None

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.step}:{self.subject}".rstrip(":").replace(" ", "-")


def trials_of(scenario: Scenario, *, outside: bool) -> Iterator[Trial]:
    """With an `outside` system, something can happen between two writes, so a crash before each is tried too."""
    outside = outside or any(point.verb == OUTSIDE for moment in scenario.moments for point in moment.points)
    last = max(index for index, step in enumerate(scenario.steps) if not step.removes)
    yield Trial(scenario, "leftovers", len(scenario.steps) - 1, "nothing is disturbed")
    for index, (step, moment) in enumerate(zip(scenario.steps, scenario.moments, strict=True)):
        trial = partial(Trial, scenario, step=index)
        if not step.removes and (index or not last or moment.points):
            yield trial(kind="restart", title="a restart at rest", after=_restart)
        if index:
            yield trial(kind="down", title="the step is made while the operator is down", instead=_down)
            for resource in sorted(scenario.watched) if len(scenario.watched) > 1 else ():
                title, lag = f"the watch of {resource} lags", partial(_lag, resource)
                yield trial(kind="lag", title=title, subject=resource, about=resource, instead=lag)
        if index > 1 and not step.removes:
            yield direct(scenario, index)
        for point in moment.points:
            subject, about = "/".join(filter(None, (*point[:3], str(point.number)))), point.resource.partition("/")[0]
            left_out = ("crash", "lost") if point.verb == OUTSIDE else () if outside else ("crash-before",)
            for mishap in (each for each in _TITLES if each not in left_out):
                title, struck = _TITLES[mishap].format(point), partial(_mishap, mishap, point)
                yield trial(kind=mishap, title=title, subject=subject, about=about, instead=struck)
        if not step.removes:
            yield from _of_users_objects(scenario, index)
            yield from _of_children(scenario, index, last)


def direct(scenario: Scenario, index: int, subject: str = "") -> Trial:
    async def all_at_once(run: Run, _: Step) -> None:
        async with run.down():
            for step in scenario.steps[1 : index + 1]:
                await run.make(step)

    title = "the step is reached directly, and not through the earlier ones"
    return Trial(scenario, "direct", index, title, subject, instead=all_at_once)


def _of_users_objects(scenario: Scenario, index: int) -> Iterator[Trial]:
    moment, seen = scenario.moments[index], Counter[str]()
    for ref in moment.users if index else ():
        stored = moment.states[0].stored.get(ref)
        if ref in scenario.moments[index - 1].users or stored is None or ref.kind == "Namespace":
            continue
        seen[ref.kind] += 1
        ways = {"": "", "at-once": " at once", "down": " while the operator is down"}
        for way, how in ways.items() if seen[ref.kind] <= _ALIKE else ():
            if not (way and stored["metadata"].get("finalizers")):
                title, again = f"{ref} is deleted and made again{how}", partial(_recreate, ref, way)
                yield Trial(scenario, "recreate", index, title, f"{ref}/{way}".rstrip("/"), ref.kind, after=again)


def _of_children(scenario: Scenario, index: int, last: int) -> Iterator[Trial]:
    """Each at the last step that has it."""
    moment, base = scenario.moments[index], scenario.setting.world.base
    later = {ref for each in scenario.moments[index + 1 : last + 1] for ref in each.states[0].stored}
    for ref, stored in moment.states[0].stored.items():
        if ref in later or Ref.of(stored) in moment.users or ref in base or "deletionTimestamp" in stored["metadata"]:
            continue
        trial = partial(Trial, scenario, step=index, subject=str(ref), about=ref.kind)
        if ref.kind not in ("Namespace", "CustomResourceDefinition"):
            yield trial(kind="child-deleted", title=f"{ref} is deleted", after=partial(_delete, ref))
        earlier = [each.states[0].objects.get(ref) for each in scenario.moments[:index]]
        if paths := _kept_values(ref, moment, earlier):
            title = f"values that the operator writes to {ref} are changed"
            yield trial(kind="child-changed", title=title, after=partial(_meddle, ref, paths))


def _kept_values(ref: Ref, moment: Moment, earlier: list[Json | None]) -> list[Path]:
    """Those that it applies, or has been seen to patch. An object with a random one may be written only once."""
    plain, stored = moment.states[0].objects[ref], moment.states[0].stored[ref]
    uid = stored["metadata"]["uid"]
    body = dict(moment.applied.get(uid, {}))
    if "stringData" in body:
        body["data"] = {**body.get("data", {}), **body.pop("stringData")}
    paths = [path for path, _ in leaves(body)]
    if uid in moment.patched:
        paths += [path for old in filter(None, earlier) for path, _, _ in differences(old, plain)]
    paths = [each for each in dict.fromkeys(paths) if each[0] not in ("apiVersion", "kind", "metadata", "status")]
    varying = [each for each in paths if moment.noise.is_random(ref, each) or has_time(at(plain, each))]
    return [] if any("metadata" not in each for each in varying) else [each for each in paths if each not in varying]


async def _mishap(mishap: Mishap, point: Point, run: Run, step: Step) -> None:
    run.tape.planned = mishap, point
    await (run.make(step) if run.started else run.start())


async def _down(run: Run, step: Step) -> None:
    async with run.down():
        await run.make(step)


async def _lag(resource: str, run: Run, step: Step) -> None:
    async with run.lagging(resource):
        await run.make(step)


async def _restart(run: Run, _: State) -> None:
    await asyncio.sleep(1 - time.time() % 1)  # so that a time which is written again is another
    await run.start()


async def _recreate(ref: Ref, way: str, run: Run, state: State) -> None:
    delete = Step(f"deleting {ref}", lambda run: run.world.delete(state.stored[ref]))
    again = Step(f"making {ref} again", lambda run: run.make_again(ref))
    if not way:
        await run.make(delete)
        await run.rest()
        await run.make(again)
        return
    async with run.down() if way == "down" else run.lagging("*"):
        await run.make(delete)
        await run.make(again)


async def _delete(ref: Ref, run: Run, state: State) -> None:
    await run.world.delete(state.stored[ref])


async def _meddle(ref: Ref, paths: list[Path], run: Run, state: State) -> None:
    stored = state.stored[ref]
    path, client = (await run.world.target(stored)).path, run.world.client
    edits: list[Edit] = []
    for each in paths:
        value = at(stored, each)
        if len(edits) < _MEDDLED and value is not None and (edit := meddling(ref.kind, each, value)):
            try:
                await client.request("PATCH", f"{path}?dryRun=All", [it.as_patch() for it in (*edits, edit)])
            except ApiError:  # it is immutable, or the new value is not valid
                continue
            edits.append(edit)
    if not edits:
        raise Refused("none of its values can be changed")
    await client.request("PATCH", f"{path}?fieldManager=stranger", [each.as_patch() for each in edits])
