"""`windvane explore`: does this operator survive a crash at every write?"""

import argparse
import shlex
import sys
from contextlib import AsyncExitStack
from functools import partial

from windvane._base.errors import Error
from windvane._cli import local, rehearsing
from windvane._flags.values import redact
from windvane._rehearsal.choices import Choices
from windvane._rehearsal.copying import started
from windvane._rehearsal.explorer import explore
from windvane._rehearsal.findings import Exploration, exploration_json, exploration_lines
from windvane._rehearsal.guard import Guard
from windvane._rehearsal.masking import Mask
from windvane._rehearsal.printing import Progress
from windvane._rehearsal.trials import KINDS


def main(argv: list[str]) -> int:
    about = "Runs a scenario on a local control plane under crashes and other faults, and reports where it ends wrong."
    usage = "[--step FILE]... [--skip TRIAL] [--ignore PATH] [--json] OPERATOR [flags]"
    parser = rehearsing.parser("explore", usage, about)
    several = partial(parser.add_argument, action="append", default=[])
    several("--step", metavar="FILE", help="all of the user's objects at one moment; a last step deletes them")
    several("--skip", metavar="TRIAL[:KIND]", help=f"leave out one of: {', '.join(KINDS)}")
    several("--ignore", metavar="[KIND:]PATH", help="do not compare this field, or this whole kind")
    several("--env", metavar="NAME", help="let the operator have this variable of your shell")
    parser.add_argument("--trial", metavar="NAME", help="run only this one, as a finding names it")
    parser.add_argument("--allow-outside", action="store_true", help="let the operator connect to other machines")
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="flags", help="the operator's")
    given = parser.parse_args(argv)
    choices, mask = Choices(skip=given.skip, ignore=given.ignore, trial=given.trial), Mask()

    guard, refused = Guard(None), dict[str, None]()
    guard.on_refusal = refused.setdefault
    if not given.allow_outside:
        guard.arm()
    subject = rehearsing.Subject(parser, given.words)
    local.withhold(subject.operator, given.env, partial(print, "windvane:", file=sys.stderr))
    if (flags := subject.flags()).kubeconfig or flags.context:
        raise Error("explore runs on a control plane of its own, so it takes no --kubeconfig or --context")

    async def exploration(cleanup: AsyncExitStack, progress: Progress) -> Exploration:
        progress("starting a local control plane")
        plane = await started(cleanup)
        rehearsing.only_reach(plane.account.kubeconfig)
        declare = partial(subject.declare, given.namespace, "default")
        return await explore(plane, declare, given.step, choices, mask, progress)

    result = rehearsing.rehearse(exploration, mask)
    result.notes += [f"the operator was not let {act}, which needs --allow-outside" for act in refused]
    again = [word for word in argv if word != "--json"]

    def replay(name: str) -> str:
        return redact(shlex.join(["windvane", "explore", *([] if given.trial else ["--trial", name]), *again]))

    report = exploration_json(result, mask, replay)
    status = 1 if result.findings else 2 if refused else 0
    return rehearsing.finish(report, exploration_lines(report), as_json=given.json, status=status)
