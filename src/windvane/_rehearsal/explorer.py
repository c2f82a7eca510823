"""`windvane explore` and `Plane.explore`: disturbs a scenario in every way, and compares each end with the calm one."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from windvane._base.errors import ApiError, Error
from windvane._local.admin import Json
from windvane._local.installation import Installation
from windvane._local.names import CRDS
from windvane._local.plane import LocalPlane
from windvane._manager.operator import Declared
from windvane._rehearsal import documents
from windvane._rehearsal.clients import Client, Store
from windvane._rehearsal.edits import Edit, next_edits
from windvane._rehearsal.masking import Mask
from windvane._rehearsal.objects import Ref, at, differences, dotted, is_custom, without_bookkeeping
from windvane._rehearsal.running import Refused, Run, Setting, Step
from windvane._rehearsal.scenario import LINGER, Scenario
from windvane._rehearsal.stage import Restless, Stopped, alone
from windvane._rehearsal.states import OUTSIDE, Difference, State
from windvane._rehearsal.trials import KINDS, Trial, direct, trials_of
from windvane._rehearsal.world import World

Given = Callable[[], Awaitable[object]] | Path | str

_EDITS = 10
_CALM_RUNS = 7  # before a value that differs is believed not to be random
_PATIENCE = 1.0  # for tasks, before a state is believed to be the last


@dataclass(frozen=True, kw_only=True)
class Choices:
    skip: Sequence[str] = ()  # TRIAL or TRIAL:KIND
    ignore: Sequence[str] = ()  # KIND, PATH or KIND:PATH
    trial: str | None = None
    observe: Callable[[], Any] | None = None
    reset: Callable[[], Any] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.skip, str) or isinstance(self.ignore, str):
            raise Error("skip and ignore each take a list")
        for each in (*self.skip, *filter(None, [self.trial])):
            if each.partition(":")[0] not in KINDS:
                raise Error(f"there is no trial {each!r}: the kinds of trial are {', '.join(KINDS)}")

    def skips(self, kind: str, about: str) -> bool:
        """`about` is a kind or a resource, and either spelling names both."""
        named = (each.lower().partition(":") for each in self.skip)
        return any(it == kind and _stem(what) in ("", _stem(about.lower())) for it, _, what in named)

    def ignores(self, difference: Difference) -> bool:
        path = dotted(difference.path)
        for each in self.ignore:
            kind, _, pattern = each.rpartition(":")
            if each == difference.ref.kind:
                return True
            pattern = pattern.replace("[", "[[]")
            if kind in ("", difference.ref.kind) and any(
                fnmatchcase(path, pattern + end) for end in ("", ".*", "[[]*")
            ):
                return True
        return False


def _stem(name: str) -> str:
    return name.partition(".")[0].rstrip("seiy")


@dataclass
class Finding:
    trial: Trial
    step: str  # after which the states differ
    differences: list[Difference]
    alike: list[str] = field(default_factory=list)  # other trials that end the same way

    @property
    def signature(self) -> frozenset[object]:
        return frozenset(each[:2] for each in self.differences)


@dataclass
class Exploration:
    trials: int = 0
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was not tried, or not seen


async def explore(
    plane: LocalPlane,
    declare: Callable[[], Declared],
    given: Sequence[Given],
    choices: Choices,
    mask: Mask,
    progress: Callable[[str], None] = lambda _: None,
) -> Exploration:
    """Leaves the plane as it found it, but for CRDs and namespaces. Raises `Error` if nothing can be told."""
    files = {each: documents.read(Path(each)) for each in given if not callable(each)}
    for document in (everything := [document for each in files.values() for document in each]):
        mask.learn(document)
    async with AsyncExitStack() as cleanup:
        client = await cleanup.enter_async_context(aclosing(Client(plane.account.connection)))
        world = World(client, await cleanup.enter_async_context(aclosing(Store(plane.etcd.url))), mask)
        plan = alone(declare().plan)
        installation = Installation(plane, cleanup, namespace=plan.namespace)
        plan = replace(plan, settings=plan.settings.updated(cert_dir=installation.cert_dir(plan)))
        try:
            await plane.apply([each for each in everything if each["kind"] == "CustomResourceDefinition"])
            account = await installation.install(plan)
            made = {each["metadata"]["name"] for each in everything if each["kind"] == "Namespace"}
            for name in {each["metadata"].get("namespace") or plan.namespace for each in everything} - made:
                await plane.namespace(name)
        except ApiError as error:
            raise Error(f"the scenario cannot be set up: {error}") from None
        await world.mark()
        cleanup.push_async_callback(world.reset)
        steps = [_step(number, each, files) for number, each in enumerate(given, 1)]
        setting = Setting(world, declare, plan, account.connection, installation, choices.observe, choices.reset, {})
        return await _Explorer(setting, choices, progress).explore(steps)


def _step(number: int, given: Given, files: dict[Any, list[Json]]) -> Step:
    if callable(given):
        return Step(f"step {number} ({getattr(given, '__name__', 'a function')})", lambda _: given())
    objects = [each for each in files[given] if each["kind"] != "CustomResourceDefinition"]
    return Step(f"step {number} ({given})", lambda run: run.become(objects))


class _Explorer:
    def __init__(self, setting: Setting, choices: Choices, progress: Callable[[str], None]) -> None:
        self._setting, self._choices, self._progress = setting, choices, progress
        self._result = Exploration()

    async def explore(self, steps: list[Step]) -> Exploration:
        self._progress("running the scenario undisturbed")
        edits = await self._further_edits(steps[0]) if len(steps) == 1 else []
        scenario = Scenario(self._setting, [*steps, *_together(edits)], ends=True)
        await scenario.run()
        self._check(scenario)
        await scenario.run()
        outside = self._choices.observe is not None
        trials = [*trials_of(scenario, outside=outside), *await self._of_each_edit(steps, edits)]
        if self._choices.trial is not None:
            trials = [each for each in trials if each.name == self._choices.trial]
            if not trials:
                raise Error(f"this scenario has no trial {self._choices.trial!r}")
        trials = [each for each in trials if not self._choices.skips(each.kind, each.about)]
        for number, trial in enumerate(trials, 1):
            self._progress(f"trial {number} of {len(trials)}: {trial.title}")
            await self._try(trial)
        if not self._result.trials:
            raise Error(f"no trial could be made: {next(iter(self._result.notes), 'all were skipped')}")
        names = [name for name, ran in self._setting.ran.items() if not ran]
        self._result.notes += [f"the controller {name} never ran, so it was not tried" for name in names]
        return self._result

    def _check(self, scenario: Scenario) -> None:
        """A scenario in which the operator does nothing proves nothing."""
        states = [each.states[0] for each in scenario.moments]
        failing = {each.who: each.why for it in states for each in it.troubles.values() if each.state == "failing"}
        notes = [f"{who} fails even undisturbed: {why}" for who, why in failing.items()]
        if scenario.idle:
            raise Error(f"part of the operator never started: {scenario.idle[0]}")
        outside = any(each.objects.get(OUTSIDE) != states[0].objects.get(OUTSIDE) for each in states)
        points = [point for each in scenario.moments for point in each.points]
        if notes and not (outside or any(not each.resource.endswith("/status") for each in points)):
            raise Error(notes[0])
        if not (outside or points or scenario.setting.plan.webhooks):
            raise Error(
                "the operator wrote nothing, so there is nothing to try: give steps with objects that it acts on"
            )
        self._result.notes += notes

    async def _try(self, trial: Trial) -> None:
        try:
            if (finding := await self._perform(trial)) is not None:
                finding = await self._confirmed(finding)
        except Refused as reason:
            self._result.notes.append(f"{trial.name} was not tried: {reason}")
            return
        self._result.trials += 1
        if finding is not None:
            if first := self._known(finding):
                first.alike.append(trial.name)
            else:
                self._result.findings.append(finding)

    def _known(self, finding: Finding) -> Finding | None:
        return next((each for each in self._result.findings if each.signature == finding.signature), None)

    async def _confirmed(self, finding: Finding) -> Finding | None:
        """Two calm runs can agree on a value by chance, and so must not be all that speaks against a trial."""
        trial = finding.trial
        if self._known(finding):
            return finding
        values = all(each.path and not each.remark for each in finding.differences)
        while trial.kind not in ("restart", "leftovers") and trial.scenario.runs < (_CALM_RUNS if values else 2):
            await trial.scenario.run()
        for _ in range(2):
            if (again := await self._perform(trial)) is not None:
                return again
        if not values:
            ref, path, *_, remark = finding.differences[0]
            what = " ".join(filter(None, (str(ref), dotted(path), remark)))
            self._result.notes.append(f"{trial.name} ended differently once in three runs: {what}")
        return None

    async def _perform(self, trial: Trial) -> Finding | None:
        """Raises `Refused` if the trial turns out not to apply."""
        steps, moments = trial.scenario.steps, trial.scenario.moments
        if trial.kind == "leftovers":
            return self._finding(trial, trial.step, _leftovers(trial.scenario))
        async with Run.afresh(self._setting) as run:
            index = 0
            try:
                if trial.step or trial.instead is None:
                    await run.start()
                for index in [0, trial.step] if trial.kind == "direct" else range(len(steps)):
                    struck = index == trial.step
                    await (trial.instead(run, steps[index]) if struck and trial.instead else run.make(steps[index]))
                    compare = partial(moments[index].noise.differences, moments[index].states[0])
                    state, finding = await self._rest(run, trial, index, compare)
                    if struck and run.tape.planned is not None:
                        raise Refused("the operator did not make that write this time")
                    if struck and trial.after is not None and finding is None:
                        await trial.after(run, state)
                        compare = partial(_changes, state) if trial.kind == "restart" else compare
                        return (await self._rest(run, trial, index, compare))[1]
                    if finding is not None:
                        return finding
                    run.tape.next_step()
            except (Restless, Stopped) as end:
                return self._finding(
                    trial,
                    index,
                    [Difference(Ref("the operator"), (), None, None, str(end).removeprefix("the operator "))],
                )
        return None

    async def _rest(
        self, run: Run, trial: Trial, index: int, compare: Callable[[State], Iterable[Difference]]
    ) -> tuple[State, Finding | None]:
        state = await run.rest(LINGER if trial.kind == "restart" else 0)
        if (run.tape.planned or self._finding(trial, index, compare(state))) and run.has_tasks:
            state = await run.rest(_PATIENCE)
        return state, self._finding(trial, index, compare(state))

    def _finding(self, trial: Trial, index: int, found: Iterable[Difference]) -> Finding | None:
        kept = [
            each
            for each in found
            if not (self._choices.ignores(each) or self._choices.skips(trial.kind, each.ref.kind))
        ]
        if trial.kind in ("direct", "recreate"):
            kept = [each for each in kept if "generation" not in str(each.path[-1:]).lower()]
        return Finding(trial, trial.scenario.steps[index].title, kept) if kept else None

    async def _further_edits(self, first: Step) -> list[tuple[Ref, Edit]]:
        """Of the edits that the schemas suggest, those that the server and then the operator accept in turn."""
        accepted: list[tuple[Ref, Edit]] = []
        candidates: list[tuple[Ref, Edit]] | None = None
        while candidates is None or candidates:
            async with Run.afresh(self._setting) as run:
                await run.start()
                for step in (first, *_together(accepted)):
                    await run.make(step)
                    troubles = (await run.rest()).troubles.keys()
                if candidates is None:
                    candidates = (await _candidates(run))[:_EDITS]
                while candidates:
                    try:
                        await run.make(_editing([candidate := candidates.pop(0)]))
                    except Refused:
                        continue
                    if (await run.rest()).troubles.keys() - troubles:
                        break  # it may have been left in a bad way, so start again
                    accepted.append(candidate)
        return accepted

    async def _of_each_edit(self, steps: list[Step], edits: list[tuple[Ref, Edit]]) -> list[Trial]:
        """Made together, one edit can hide that another is ignored. Undoing them tries each in the other direction."""
        if not edits or self._choices.skips("direct", ""):
            return []
        undo = Step("undoing the edits", partial(_undo, [ref for ref, _ in edits]))
        scenario = Scenario(self._setting, [*steps, *(_editing([each]) for each in edits), undo], ends=False)
        try:
            await scenario.run()
        except Refused:  # some things only grow
            scenario.steps.pop()
        calm = scenario.moments[1].states[0].troubles.keys()
        settled = (n for n, each in enumerate(scenario.moments) if n > 1 and each.states[0].troubles.keys() <= calm)
        await scenario.run()
        return [direct(scenario, index, "edit") for index in settled]


async def _candidates(run: Run) -> list[tuple[Ref, Edit]]:
    objects = await run.world.objects()
    users = {
        ref: objects[ref] for ref in run.users if ref in objects and not objects[ref]["metadata"].get("generateName")
    }
    chosen = {ref: obj for ref, obj in users.items() if is_custom(obj)} or {
        ref: obj for ref, obj in users.items() if ref.kind == "ConfigMap"
    }
    found: list[tuple[Ref, Edit]] = []
    for ref, obj in {ref.kind: (ref, obj) for ref, obj in reversed(chosen.items())}.values():
        crd = (
            await run.world.client.find(f"{CRDS}/{(await run.world.target(obj)).resource}") if is_custom(obj) else None
        )
        versions = (
            each for each in at(crd, ("spec", "versions")) or () if obj["apiVersion"].endswith(f"/{each['name']}")
        )
        schema = at(next(versions, None), ("schema", "openAPIV3Schema")) or {}
        # What it names was there before the operator was, so a value that names a child can be edited.
        names = {
            name
            for each in (*users, *run.world.base)
            if each != ref
            for name in (each.name, f"{each.namespace}/{each.name}")
        }
        found += [(ref, edit) for edit in next_edits(obj, schema, names)]
    return found


def _editing(edits: Sequence[tuple[Ref, Edit]]) -> Step:
    async def make(run: Run) -> None:
        for ref in dict.fromkeys(ref for ref, _ in edits):
            patch = [edit.as_patch() for each, edit in edits if each == ref]
            await run.world.client.request("PATCH", (await run.world.target(run.users[ref])).path, patch)

    return Step(f"{edits[0][1]} of {edits[0][0]}" if len(edits) == 1 else f"{len(edits)} edits from the schema", make)


def _together(edits: Sequence[tuple[Ref, Edit]]) -> list[Step]:
    return [_editing(edits)] if edits else []


async def _undo(refs: Sequence[Ref], run: Run) -> None:
    for first in (run.users[ref] for ref in dict.fromkeys(refs)):
        section = "spec" if "spec" in first else "data"
        patch = [Edit((section,), first[section]).as_patch()]
        await run.world.client.request("PATCH", (await run.world.target(first)).path, patch)


def _changes(before: State, after: State) -> Iterator[Difference]:
    """With nothing ignored. The objects are as the server has them, so a new uid shows an object made anew."""
    for ref in sorted(before.objects.keys() | after.objects.keys()):
        old, new = (each.stored.get(ref) or each.objects.get(ref) for each in (before, after))
        if old and new and ref != OUTSIDE:
            if old["metadata"]["uid"] != new["metadata"]["uid"]:
                yield Difference(ref, (), None, None, "was deleted and made again")
            old, new = without_bookkeeping(old), without_bookkeeping(new)
        yield from (Difference(ref, *each) for each in differences(old, new))


def _leftovers(scenario: Scenario) -> Iterator[Difference]:
    first, last = scenario.moments[0], scenario.moments[-1]
    start, end = first.states[0], last.states[0]
    for ref, stored in end.stored.items():
        if finalizers := "deletionTimestamp" in stored["metadata"] and stored["metadata"].get("finalizers"):
            yield Difference(ref, (), None, None, f"is stuck on the finalizer {', '.join(finalizers)}")
        elif ref not in start.objects and ref not in scenario.setting.world.base and Ref.of(stored) not in last.users:
            yield Difference(ref, (), None, None, "is left over")
    yield from (each for each in first.noise.differences(start, end) if each.ref == OUTSIDE)
