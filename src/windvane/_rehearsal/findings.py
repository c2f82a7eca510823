"""What an exploration found, for a program and for a person. All that it quotes has been through the mask."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from windvane._local.admin import Json
from windvane._model.diff import dotted
from windvane._rehearsal.masking import Mask
from windvane._rehearsal.printing import counted
from windvane._rehearsal.states import Difference
from windvane._rehearsal.trials import Trial

_SHOWN = 6
_LONGEST = 80


@dataclass
class Finding:
    trial: Trial
    step: int  # after which the states differ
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


def exploration_json(result: Exploration, mask: Mask, replay: Callable[[str], str]) -> Json:
    """`replay` says how to run one trial again."""

    def finding(each: Finding) -> Json:
        return {
            "trial": each.trial.name,
            "title": each.trial.title,
            "during": each.trial.scenario.steps[each.trial.step].title,
            "after": each.trial.scenario.steps[each.step].title,
            "differences": [_difference(it, mask) for it in each.differences],
            "alike": each.alike,
            "replay": replay(each.trial.name),
        }

    notes = [mask.text(each) for each in result.notes]
    return {"trials": result.trials, "findings": [finding(each) for each in result.findings], "notes": notes}


def _difference(difference: Difference, mask: Mask) -> Json:
    ref, path, expected, found, remark = difference
    where = {"object": str(ref), "path": dotted(path)}
    if remark or not path:
        return where | {"problem": mask.text(remark) or ("is missing" if found is None else "should not exist")}
    left, right = mask.value(ref.kind, path, expected), mask.value(ref.kind, path, found)
    problem = "has another value" if left == right else f"is {_brief(right)}, not {_brief(left)}"
    return where | {"problem": problem, "expected": left, "found": right}


def _brief(value: object) -> str:
    text = "absent" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."


def exploration_lines(report: Json) -> Iterator[str]:
    for each in report["findings"]:
        yield f"FINDING {each['trial']}"
        when = "it" if each["after"] == each["during"] else each["after"]
        yield f"  In {each['during']}, {each['title']}. After {when}:"
        for it in each["differences"][:_SHOWN]:
            yield f"    {it['object']}{': ' + it['path'] if it['path'] else ''} {it['problem']}"
        if len(each["differences"]) > _SHOWN:
            yield f"    and {counted(len(each['differences']) - _SHOWN, 'more difference')}"
        if each["alike"]:
            yield f"  The same in {counted(len(each['alike']), 'other trial')}: {', '.join(each['alike'][:3])}"
        yield f"  Replay: {each['replay']}"
        yield ""
    yield from (f"note: {each}" for each in report["notes"])
    yield f"{counted(report['trials'], 'trial')}, {counted(len(report['findings']), 'finding')}."
