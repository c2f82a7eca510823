"""The `windvane` command: picks the sub-command, and turns an `Error` into one line and an exit status."""

import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

from windvane._base.errors import Error, Misuse, describe
from windvane._base.version import version
from windvane._cli import blame
from windvane._flags.parse import Help
from windvane._flags.values import quote

# Each is the module of that name beside this one, with `main(argv) -> int`, imported only when it is asked for.
_COMMANDS = {
    "new": ("DIR", "write a new operator project"),
    "dev": ("OPERATOR [flags]", "run an operator on a local control plane, and restart it on each save"),
    "run": ("OPERATOR [flags]", "run an operator against the configured cluster"),
    "manifests": ("OPERATOR [flags]", "print what deploys it, or write a Helm chart or a kustomize base"),
    "diff": ("OPERATOR [flags]", "rehearse it on a copy of the cluster, and print what would change"),
    "explore": ("OPERATOR [flags]", "crash it at every write, and report where it ends differently"),
    "uninstall": ("OPERATOR", "remove an install from a cluster, in an order that ends"),
    "why": ("KEY", "say why a key last ran, what it read and wrote, and what it waits for"),
    "models": ("FILE", "print typed models for the CRDs in a file"),
    "demo": ("", "watch the calico operator work, on a local control plane"),
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # As for `kubectl diff`, their 1 means that something was found.
    return reported(lambda: _dispatch(words), failed=2 if words[:1] in (["diff"], ["explore"]) else 1)


def reported(command: Callable[[], int], *, failed: int = 1) -> int:
    """Its exit status, once whatever it raised for a person to read has been printed."""
    try:
        try:
            status = command()
        except Help as asked:
            print(asked.text)
            status = 0
        sys.stdout.flush()
    except Error as error:
        print(f"windvane: {describe(error)}{blame.line_at_fault(error)}", file=sys.stderr)
        return error.status if isinstance(error, Misuse) else failed
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # As in `windvane ... | head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        from windvane._cli.extras import missing_extra

        if isinstance(error, ModuleNotFoundError) and (advice := missing_extra(error)):
            print(f"windvane: {advice}", file=sys.stderr)
        else:
            blame.print_traceback(error)
        return failed
    return status


def _dispatch(argv: list[str]) -> int:
    command, *rest = argv or ["--help"]
    if command == "help" and rest:
        command, rest = rest[0], [*rest[1:], "--help"]
    if command in ("help", "-h", "-help", "--help"):
        raise Help(_usage())
    if command in ("version", "-version", "--version"):
        raise Help(f"windvane {version()}")
    if command not in _COMMANDS:
        from difflib import get_close_matches

        close = get_close_matches(command[:100], _COMMANDS, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the commands are {', '.join(_COMMANDS)}"
        raise Error(f"unknown command {quote(command)}: {hint}")
    status: int = import_module(f"windvane._cli.{command}").main(rest)
    return status


def _usage() -> str:
    from windvane._loader import explain_operators

    rows = [*_COMMANDS.items(), ("--version", ("", "print the version"))]
    commands = "\n".join(f"  {f'{name} {arguments}':<28}{does}" for name, (arguments, does) in rows)
    head = "windvane runs Kubernetes operators written in Python.\n\nUsage: windvane COMMAND ..."
    more = "`windvane COMMAND --help` says more, and `windvane run OPERATOR --help` lists an operator's flags."
    return "\n\n".join((head, commands, explain_operators(), more))
