"""`windvane demo`: the calico operator at work on a local control plane, step by step."""

from collections.abc import Sequence

from windvane._base.errors import Error
from windvane._cli.local import interrupt_on_signals
from windvane._flags.parse import Help
from windvane._flags.values import quote

_USAGE = """\
Usage: windvane demo

Starts etcd and kube-apiserver on loopback, runs the calico operator against them, and shows what it writes to
Calico's etcd as a NetworkPolicy is created, edited, tampered with and deleted. No cluster of yours is touched,
and nothing is left running. The servers come from KUBEBUILDER_ASSETS, or are installed once into your cache."""


def main(argv: Sequence[str]) -> int:
    if {"-h", "-help", "--help"} & set(argv):
        raise Help(_USAGE)
    if argv:
        raise Error(f"demo takes no arguments, but was given {quote(argv[0])}")
    # Before any server starts, so that a missing extra is reported at once.
    from windvane.operators.calico.demo import say, tour

    interrupt_on_signals()
    try:
        tour()
    except KeyboardInterrupt:
        say("\nInterrupted. Everything has been stopped and removed.")
        return 130
    say("\nDone. Everything has been stopped and removed.")
    say("On a cluster of your own: ETCD_ENDPOINTS=https://HOST:2379 windvane run calico")
    return 0
