"""What must hold in the two trials that are not compared with an undisturbed run: a restart, and the last step."""

from collections.abc import Iterator

from windvane._rehearsal.objects import Ref, differences, without_bookkeeping
from windvane._rehearsal.scenario import Scenario
from windvane._rehearsal.states import OUTSIDE, Difference, State


def changes(before: State, after: State) -> Iterator[Difference]:
    """With nothing ignored. The objects are as the server has them, so a new uid shows an object made anew."""
    for ref in sorted(before.objects.keys() | after.objects.keys()):
        old, new = (each.stored.get(ref) or each.objects.get(ref) for each in (before, after))
        if old and new and ref != OUTSIDE:
            if old["metadata"]["uid"] != new["metadata"]["uid"]:
                yield Difference(ref, remark="was deleted and made again")
            old, new = without_bookkeeping(old), without_bookkeeping(new)
        yield from (Difference(ref, *each) for each in differences(old, new))


def leftovers(scenario: Scenario) -> Iterator[Difference]:
    first, last = scenario.moments[0], scenario.moments[-1]
    start, end = first.states[0], last.states[0]
    for ref, stored in end.stored.items():
        if finalizers := "deletionTimestamp" in stored["metadata"] and stored["metadata"].get("finalizers"):
            yield Difference(ref, remark=f"is stuck on the finalizer {', '.join(finalizers)}")
        elif ref not in start.objects and ref not in scenario.setting.world.base and Ref.of(stored) not in last.users:
            yield Difference(ref, remark="is left over")
    yield from (each for each in first.noise.differences(start, end) if each.ref == OUTSIDE)
