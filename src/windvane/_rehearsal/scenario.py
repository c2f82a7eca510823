"""A scenario, and what its undisturbed runs look like."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from windvane._base.errors import Error
from windvane._local.admin import Json
from windvane._rehearsal.faults import Point
from windvane._rehearsal.objects import Ref
from windvane._rehearsal.running import Run, Setting, Step, last_steps
from windvane._rehearsal.states import Difference, Noise, State

LINGER = 0.3


async def _nothing(_: Run) -> None:
    pass


START = Step("the start", _nothing)


@dataclass
class Moment:
    """The rest after one step. `states` has an entry for each undisturbed run; the others are of the first."""

    points: list[Point]
    users: dict[Ref, Json]
    applied: dict[str, Json]
    patched: set[str]
    states: list[State] = field(default_factory=list)
    noise: Noise = field(init=False)


class Scenario:
    """Its first step is the operator's start. If it `ends`, its first run adds the steps that delete everything."""

    def __init__(self, setting: Setting, steps: Sequence[Step], *, ends: bool) -> None:
        self.setting, self.steps, self._ends = setting, [START, *steps], ends
        self.moments: list[Moment] = []
        self.watched: set[str] = set()
        self.idle: list[str] = []
        self.runs = 0

    async def run(self) -> None:
        """Runs it undisturbed, once more. Raises `Error` if it cannot be, or differs too much from the run before."""
        async with Run.afresh(self.setting) as run:
            await run.start()
            for index, step in enumerate(self.steps):  # which may grow meanwhile
                await run.make(step)
                state = await run.rest(LINGER)
                if index == len(self.moments):
                    tape = run.tape
                    self.moments.append(Moment(tape.points, dict(run.users), dict(tape.applied), set(tape.patched)))
                self._learn(index, state)
                run.tape.next_step()
                if self._ends and step is self.steps[-1]:
                    objects, self._ends = await run.world.objects(), False
                    self.idle, self.watched = run.idle(), run.tape.watched
                    self.steps += last_steps([objects[ref] for ref in run.users if ref in objects], self.watched)
        self.runs += 1

    def _learn(self, index: int, state: State) -> None:
        moment = self.moments[index]
        moment.states.append(state)
        moment.noise = Noise(moment.states)
        ignores = self.setting.ignores
        if strangers := [ref for ref in moment.noise.strangers if not ignores(Difference(ref))]:
            raise Error(
                f"the operator is too random to compare: after {self.steps[index].title}, only one of two undisturbed "
                f"runs had {min(strangers)}; give it a fixed name or generate_name, or ignore its kind"
            )
