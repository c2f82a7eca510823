"""`windvane uninstall`: shows what belongs to an install, asks, and removes it."""

import argparse
import asyncio
import contextlib
import sys

from windvane._base.errors import Error
from windvane._cli.manifests.offline import Offline
from windvane._cli.parser import Parser
from windvane._cli.uninstall.inventory import Inventory
from windvane._cli.uninstall.removal import Removal
from windvane._cli.uninstall.server import Server
from windvane._client.cluster import Cluster
from windvane._config.connection import Connection
from windvane._flags.values import parse_duration
from windvane._loader import explain_operators


def main(argv: list[str]) -> int:
    about = "Removes an install that `windvane manifests` or its chart made. Run it again after any interruption."
    parser = Parser("uninstall", "[--namespace NS] [--purge] [--yes] OPERATOR [flags]", about, explain_operators())
    add = parser.add_argument
    add("-n", "--namespace", metavar="NS", help="where it runs (the operator's choice, else default)")
    add("--purge", action="store_true", help="also delete users' objects, after their clean-ups, and the CRDs")
    add("-y", "--yes", action="store_true", help="do not ask")
    add("--timeout", metavar="DURATION", type=duration, default=300, help="how long to wait for each step (5m)")
    add("--kubeconfig", metavar="FILE", help="how to reach the cluster")
    add("--context", metavar="NAME", help="the kubeconfig context to use")
    add("words", nargs=argparse.REMAINDER, metavar="flags", help="the operator's, as they were at the install")
    given = parser.parse_args(argv)
    for name in ("namespace", "kubeconfig", "context"):
        if getattr(given, name) == "":  # an unset variable must not aim this at whatever is the default
            parser.error(f"--{name} is empty")
    with contextlib.redirect_stdout(sys.stderr):
        offline = Offline(given.words, parser)
        plan = offline.plan(offline.home(given.namespace))
    connection = Connection.load(given.kubeconfig or plan.flags.kubeconfig, context=given.context or plan.flags.context)
    cluster = Cluster(connection, field_manager="windvane-uninstall")
    server, where = Server(cluster), f"{plan.name} in the namespace {plan.namespace} at {connection.server}"
    removal = Removal(server, Inventory(server, plan), purge=given.purge, converts=bool(plan.conversions))
    with asyncio.Runner() as runner:
        try:
            going, caveats = runner.run(removal.preview()), runner.run(removal.caveats())
            head = f"Of {where}, this removes, in order:" if going else f"There is nothing to remove of {where}."
            print(head, *going, *caveats, sep="\n")
            if going:
                _confirm(given.yes)
                runner.run(removal.run(given.timeout))
                print(f"{plan.name} is uninstalled")
        finally:
            runner.run(cluster.close())
    return 0


def duration(text: str) -> float:
    try:
        return parse_duration(text).total_seconds()
    except (ValueError, Error) as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _confirm(yes: bool) -> None:
    try:
        if not yes and input("Go ahead? [y/N] ").strip().lower() not in ("y", "yes"):
            raise Error("nothing was removed")
    except EOFError:
        print()
        raise Error("nothing was removed: with nobody to ask, pass --yes") from None
