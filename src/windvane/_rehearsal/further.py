"""The steps and trials that a scenario of one step is given, from the schemas of its objects."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from windvane._local.names import CRDS
from windvane._model.diff import dotted
from windvane._rehearsal.edits import Edit, next_edits
from windvane._rehearsal.objects import Ref, at, is_custom
from windvane._rehearsal.running import Refused, Run, Setting, Step
from windvane._rehearsal.scenario import Scenario
from windvane._rehearsal.trials import Trial, direct

_EDITS = 10


class Further:
    def __init__(self, setting: Setting, first: Step) -> None:
        self.notes: list[str] = []
        self._setting, self._first = setting, first
        self._accepted: list[tuple[Ref, Edit]] = []
        self._failed: list[tuple[list[Step], set[str]]] = []  # steps that end with an edit, and who then kept failing

    @property
    def steps(self) -> list[Step]:
        return [_editing(self._accepted)] if self._accepted else []

    async def choose(self) -> None:
        """Of the edits that the schemas suggest, takes those that the server and then the operator accept in turn."""
        candidates: list[tuple[Ref, Edit]] | None = None
        while candidates is None or candidates:
            async with Run.afresh(self._setting) as run:
                await run.start()
                for step in (self._first, *self.steps):
                    await run.make(step)
                    before = (await run.rest()).troubles
                if candidates is None:
                    candidates = await _candidates(run)
                    if left := ", ".join(dict.fromkeys(dotted(edit.path) for _, edit in candidates[_EDITS:])):
                        self.notes.append(f"only {_EDITS} edits come from the schema; add a step to try {left}")
                    del candidates[_EDITS:]
                while candidates:
                    try:
                        await run.make(step := _editing([candidate := candidates.pop(0)]))
                    except Refused:
                        continue
                    after = (await run.rest()).troubles
                    if not (new := [after[who] for who in after if who not in before]):
                        self._accepted.append(candidate)
                        continue
                    self.notes.append(f"after {step.title}, {new[0].who} is {new[0].state}: {new[0].why}")
                    if failing := {who for who in after if who not in before and after[who].state == "failing"}:
                        self._failed.append(([self._first, *self.steps, step], failing))
                    break  # it may have been left in a bad way, so start again

    async def trials(self) -> list[Trial]:
        return [*await self._of_each_edit(), *[await self._of_failure(n) for n in range(len(self._failed))]]

    async def _of_each_edit(self) -> list[Trial]:
        """Made together, one edit can hide that another is ignored. Undoing them tries each in the other direction."""
        if not (edits := self._accepted):
            return []
        undo = Step("undoing the edits", partial(_undo, [ref for ref, _ in edits]))
        scenario = Scenario(self._setting, [self._first, *(_editing([each]) for each in edits), undo], ends=False)
        try:
            await scenario.run()
        except Refused:  # some things only grow
            scenario.steps.pop()
        calm = scenario.moments[1].states[0].troubles.keys()
        settled = (n for n, each in enumerate(scenario.moments) if n > 1 and each.states[0].troubles.keys() <= calm)
        await scenario.run()
        return [direct(scenario, index, "edit") for index in settled]

    async def _of_failure(self, number: int) -> Trial:
        """A value that works in a new object, and fails for good as an edit, is the operator's fault."""
        steps, failing = self._failed[number]
        scenario = Scenario(self._setting, steps, ends=False)
        await scenario.run()
        trial = direct(scenario, len(steps), f"failed-edit-{number + 1}")

        async def unless_it_fails_too(run: Run, step: Step) -> None:
            assert trial.instead is not None
            await trial.instead(run, step)
            if failing & (await run.rest()).troubles.keys():
                raise Refused("the operator fails on that value in a new object too")

        return replace(trial, instead=unless_it_fails_too)


async def _candidates(run: Run) -> list[tuple[Ref, Edit]]:
    objects = await run.world.objects()
    users = [ref for ref in run.users if ref in objects and not objects[ref]["metadata"].get("generateName")]
    chosen = [ref for ref in users if is_custom(objects[ref])] or [ref for ref in users if ref.kind == "ConfigMap"]
    found: list[tuple[Ref, Edit]] = []
    for ref in {ref.kind: ref for ref in reversed(chosen)}.values():
        target = await run.world.target(obj := objects[ref])
        crd = await run.world.client.find(f"{CRDS}/{target.resource}") if is_custom(obj) else None
        versions = {each["name"]: each for each in at(crd, ("spec", "versions")) or ()}
        schema = at(versions, (target.version, "schema", "openAPIV3Schema")) or {}
        # What it names was there before the operator was, so a value that names a child can be edited.
        others = {*users, *run.world.base} - {ref}
        names = {name for each in others for name in (each.name, f"{each.namespace}/{each.name}")}
        found += [(ref, edit) for edit in next_edits(obj, schema, names)]
    return found


def _editing(edits: Sequence[tuple[Ref, Edit]]) -> Step:
    async def make(run: Run) -> None:
        for ref in dict.fromkeys(ref for ref, _ in edits):
            patch = [edit.as_patch() for each, edit in edits if each == ref]
            await run.world.client.request("PATCH", (await run.world.target(run.users[ref])).path, patch)

    return Step(f"{edits[0][1]} of {edits[0][0]}" if len(edits) == 1 else f"{len(edits)} edits from the schema", make)


async def _undo(refs: Sequence[Ref], run: Run) -> None:
    for first in (run.users[ref] for ref in dict.fromkeys(refs)):
        section = "spec" if "spec" in first else "data"
        patch = [Edit((section,), first[section]).as_patch()]
        await run.world.client.request("PATCH", (await run.world.target(first)).path, patch)
