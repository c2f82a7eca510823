"""`windvane explore` and `Plane.explore`: disturbs a scenario in every way, and compares each end with the calm one."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from windvane._base.errors import ApiError, Error
from windvane._local.admin import Json
from windvane._local.installation import Installation
from windvane._local.plane import LocalPlane
from windvane._manager.operator import Declared
from windvane._model.diff import dotted
from windvane._rehearsal import documents
from windvane._rehearsal.checks import changes, leftovers
from windvane._rehearsal.choices import Choices
from windvane._rehearsal.clients import Client, Store
from windvane._rehearsal.findings import Exploration, Finding
from windvane._rehearsal.further import Further
from windvane._rehearsal.masking import Mask
from windvane._rehearsal.objects import Ref
from windvane._rehearsal.running import Refused, Run, Setting, Step
from windvane._rehearsal.scenario import LINGER, Scenario
from windvane._rehearsal.stage import Restless, Stopped, alone
from windvane._rehearsal.states import OUTSIDE, Difference, State
from windvane._rehearsal.trials import Trial, trials_of
from windvane._rehearsal.world import World

Given = Callable[[], Awaitable[object]] | Path | str

_CALM_RUNS = 7  # before a value that differs is believed not to be random
_PATIENCE = 1.0  # for tasks, before a state is believed to be the last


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
                await plane.admin.make_namespace(name)
        except ApiError as error:
            raise Error(f"the scenario cannot be set up: {error}") from None
        await world.mark()
        cleanup.push_async_callback(world.reset)
        steps = [_step(number, each, files) for number, each in enumerate(given, 1)]
        hooks = choices.observe, choices.reset, choices.ignores
        setting = Setting(world, declare, plan, account.connection, installation, *hooks, {})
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
        further = Further(self._setting, steps[0]) if len(steps) == 1 else None
        if further is not None:
            await further.choose()
            steps, self._result.notes = [*steps, *further.steps], further.notes
        scenario = Scenario(self._setting, steps, ends=True)
        await scenario.run()
        self._check(scenario)
        await scenario.run()
        outside = self._choices.observe is not None
        trials = list(trials_of(scenario, outside=outside))
        if further is not None and not self._choices.skips("direct", ""):
            trials += await further.trials()
        if self._choices.trial is not None:
            trials = [each for each in trials if each.name == self._choices.trial]
            if not trials:
                raise Error(f"this scenario has no trial {self._choices.trial!r}")
        trials = [each for each in trials if not self._choices.skips(each.kind, each.about)]
        for number, trial in enumerate(trials, 1):
            self._progress(f"trial {number} of {len(trials)}: {trial.title}")
            await self._try(trial)
        if not self._result.trials:
            raise Error(f"no trial could be made: {self._result.notes[-1] if trials else 'all were skipped'}")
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
            cure = "give steps with objects that it acts on"
            raise Error(f"the operator wrote nothing, so there is nothing to try: {cure}")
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
        compared = trial.kind not in ("restart", "leftovers")
        while compared and values and trial.scenario.runs < _CALM_RUNS - 1:
            await trial.scenario.run()
        for _ in range(2):
            if (again := await self._perform(trial)) is not None:
                return await self._less_the_clock(again) if compared else again
        if not values:
            ref, path, *_, remark = finding.differences[0]
            what = " ".join(filter(None, (str(ref), dotted(path), remark)))
            self._result.notes.append(f"{trial.name} ended differently once in three runs: {what}")
        return None

    async def _less_the_clock(self, finding: Finding) -> Finding | None:
        """A value that follows the minute or the day is the same in every calm run, but for one after the trial."""
        if all(each.remark or not each.path for each in finding.differences):
            return finding
        await finding.trial.scenario.run()
        noise = finding.trial.scenario.moments[finding.step].noise
        kept = [each for each in finding.differences if each.remark or not noise.is_random(each.ref, each.path)]
        return Finding(finding.trial, finding.step, kept) if kept else None

    async def _perform(self, trial: Trial) -> Finding | None:
        """Raises `Refused` if the trial turns out not to apply."""
        steps, moments = trial.scenario.steps, trial.scenario.moments
        if trial.kind == "leftovers":
            return self._finding(trial, trial.step, leftovers(trial.scenario))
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
                        compare = partial(changes, state) if trial.kind == "restart" else compare
                        return (await self._rest(run, trial, index, compare))[1]
                    if finding is not None:
                        return finding
                    run.tape.next_step()
            except (Restless, Stopped) as end:
                remark = str(end).removeprefix("the operator ")
                return self._finding(trial, index, [Difference(Ref("the operator"), remark=remark)])
        return None

    async def _rest(
        self, run: Run, trial: Trial, index: int, compare: Callable[[State], Iterable[Difference]]
    ) -> tuple[State, Finding | None]:
        state = await run.rest(LINGER if trial.kind == "restart" else 0)
        if (run.tape.planned or self._finding(trial, index, compare(state))) and run.has_tasks:
            state = await run.rest(_PATIENCE)
        return state, self._finding(trial, index, compare(state))

    def _finding(self, trial: Trial, index: int, found: Iterable[Difference]) -> Finding | None:
        ignores, skips = self._choices.ignores, self._choices.skips
        kept = [each for each in found if not (ignores(each) or skips(trial.kind, each.ref.kind))]
        if trial.kind in ("direct", "recreate"):
            kept = [each for each in kept if "generation" not in str(each.path[-1:]).lower()]
        return Finding(trial, index, kept) if kept else None
