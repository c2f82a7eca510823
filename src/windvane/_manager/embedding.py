"""An operator inside another asyncio program."""

import os
from collections.abc import Mapping, Sequence

from windvane._base.errors import Error
from windvane._config.connection import Connection
from windvane._flags.parse import Help
from windvane._manager.operator import Operator, declare


async def run(
    operator: Operator,
    flags: Sequence[str] = (),
    *,
    cluster: Connection | None = None,
    env: Mapping[str, str] | None = None,
) -> None:
    """Runs the operator on this event loop, with the flags of `windvane run`, until it is cancelled or stops itself.

    Cancelling it stops it as SIGTERM would: work gets its grace period, and the lease is released. It leaves signals,
    logging and the default executor to you. `env` stands in for the process's environment. Raises `Error` where
    `windvane run` would exit with status 1.
    """
    if not isinstance(operator, Operator):
        raise Error(f"run takes a windvane.Operator, not a {type(operator).__name__}")
    if isinstance(flags, str) or not isinstance(flags, Sequence) or not all(isinstance(each, str) for each in flags):
        raise Error('flags is a list of strings, such as ["--leader-elect"]')
    if not isinstance(cluster, Connection | None):
        raise Error(f"cluster is a Connection, not a {type(cluster).__name__}: for a file, pass --kubeconfig")
    env = os.environ if env is None else env
    try:
        declared = declare(operator, flags, env, connection=cluster, program=operator.name)
    except Help as asked:
        print(asked.text)
        return
    await declared.process().run()
