"""What the commands that start a control plane of their own have in common."""

import os
import signal
from collections.abc import Callable, Iterable, Sequence

from windvane._manager.operator import Declared, Operator, declare, variables


def withhold(operator: Operator, allowed: Iterable[str], say: Callable[[str], object]) -> None:
    """A shell may be set up for production, where an operator that sees an empty cluster would do harm."""
    for name in sorted(variables(operator) & os.environ.keys() - {*allowed}):
        del os.environ[name]
        say(f"ignoring {name} from your shell, as this cluster is not the real one: to use it, add --env {name}")


def declare_at_home(operator: Operator, flags: Sequence[str], asked: str | None, default: str) -> Declared:
    """In the namespace that was `asked` for, else the one that the operator chooses, else the `default`."""
    declared = declare(operator, flags, os.environ, namespace=asked or default)
    own = declared.plan.settings.namespace or declared.plan.deployment.get("namespace")
    return declare(operator, flags, os.environ, namespace=own) if own and not asked else declared


def interrupt_on_signals() -> None:
    """A shell starts a background job with SIGINT ignored, and SIGTERM would then be lost with it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
