"""`windvane dev`: reads its command line, and settles which cluster the session is on.

`supervisor` starts a `child` process for each version of the source. The child installs what that version declares
(`install`) and then runs it. On a cluster that is not ours, `janitor` takes back what was lent.
"""

import argparse
import os
import secrets
import signal
from pathlib import Path

from windvane._base.errors import Error
from windvane._cli.parser import Parser
from windvane._config.connection import Connection
from windvane._config.loading import current_context
from windvane._loader import explain_operators


def main(argv: list[str]) -> int:
    usage = "[--existing [--kubeconfig FILE] [--context NAME]] [-n NS] [--env NAME] OPERATOR [flags]"
    about = "Runs an operator on a local control plane, under its own RBAC, and restarts it on each save."
    parser = Parser("dev", usage, about, explain_operators())
    add = parser.add_argument
    add("--existing", action="store_true", help="use the current cluster instead")
    add("--kubeconfig", metavar="FILE", help="with --existing: where that cluster is described")
    add("--context", metavar="NAME", help="with --existing: the context to use")
    add("-n", "--namespace", metavar="NS", help="the operator's (its own choice, else the context's)")
    add("--env", metavar="NAME", action="append", default=[], help="let the operator have this variable of your shell")
    add("words", nargs=argparse.REMAINDER, metavar="flags", help="the operator's")
    given = parser.parse_args(argv)
    if (given.kubeconfig or given.context) and not given.existing:
        raise Error("--kubeconfig and --context choose a cluster of yours: add --existing")
    if "--existing" in given.words:
        raise Error("--existing goes before the operator")

    # After the flags, so that --help needs no extra.
    from windvane._cli.dev.session import Session, Target
    from windvane._cli.dev.supervisor import supervise
    from windvane._local.host import free_port, scratch

    folder = scratch("dev")
    if given.existing:
        # By name, since the current context may be switched in another terminal while we run.
        context = current_context(given.kubeconfig, given.context, os.environ)
        connection = Connection.load(given.kubeconfig, context=context)
        files = str(Path(given.kubeconfig).absolute()) if given.kubeconfig else os.environ.get("KUBECONFIG", "")
        target = Target(files, context, connection.server, connection.namespace)
    else:
        target = Target(str(folder / "kubeconfig"))
    session = Session(
        id=secrets.token_hex(3),
        words=given.words,
        folder=str(folder),
        target=target,
        existing=given.existing,
        namespace=given.namespace,
        variables=given.env,
        ports={name: free_port() for name in ("metrics", "probes", "debug", "webhooks")},
    )
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    try:
        return supervise(session)
    except KeyboardInterrupt:
        return 0
