"""An operator, and the step from its command line to its plan."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple, TypeVar, final, overload

from msgspec import Struct

from windvane._base.errors import Error
from windvane._base.names import is_dns_label
from windvane._config.connection import Connection
from windvane._flags.common import Common
from windvane._flags.option import Option, options_of
from windvane._flags.parse import parse
from windvane._manager.draft import RootDraft
from windvane._manager.manager import Manager
from windvane._manager.process import Process
from windvane._manager.shutdown import Shutdown
from windvane._manager.surroundings import Surroundings
from windvane._model.base import Model
from windvane._plan.plan import Plan

M = TypeVar("M", bound=Model)
Dialect = Literal["pflag", "go"]


class Program(NamedTuple):
    """What stands behind an `Operator`."""

    setup: Callable[..., None]
    options: type[Model] | None
    dialect: Dialect


@final
class Operator:
    """A program for `windvane run`.

    `setup(mgr)`, or `setup(mgr, options)` where there is an `options` model, only declares: it is synchronous and
    calls no server, so that manifests can be made by running it offline. `name` is the field manager of its writes
    and the default name of its lock and its Deployment. `flags` is the command line's syntax.
    """

    @overload
    def __init__(self, name: str, setup: Callable[[Manager], None], *, flags: Dialect = "pflag") -> None: ...
    @overload
    def __init__(
        self, name: str, setup: Callable[[Manager, M], None], options: type[M], *, flags: Dialect = "pflag"
    ) -> None: ...
    def __init__(
        self, name: str, setup: Callable[..., None], options: type[Model] | None = None, *, flags: Dialect = "pflag"
    ) -> None:
        if not is_dns_label(name):
            raise Error(f"the operator's name {name!r} must be lower-case letters, digits and dashes, at most 63")
        if inspect.iscoroutinefunction(setup):
            raise Error(f"{name}: setup only declares, so it is not async; put I/O under @mgr.startup or @mgr.task()")
        _check_arguments(name, setup, options)
        self.name = name
        self._program = Program(setup, options, flags)


def _check_arguments(name: str, setup: Callable[..., None], options: type[Model] | None) -> None:
    try:
        inspect.signature(setup).bind(*([None] if options is None else [None, None]))
    except TypeError:
        cure = "(mgr, options)" if options else "(mgr); for (mgr, options), give Operator the options' model too"
        raise Error(f"{name}: setup must be a function that takes {cure}") from None


def program_of(operator: Operator) -> Program:
    return operator._program


def own_options(operator: Operator) -> Sequence[Option]:
    options = program_of(operator).options
    return options_of(options) if options else []


def variables(operator: Operator) -> set[str]:
    """The environment variables that its options read."""
    return {name for option in own_options(operator) for name in option.flag.env}


def read_flags(
    operator: Operator, argv: Sequence[str], env: Mapping[str, str], program: str
) -> tuple[Model | None, Common]:
    """Its own options, and the common flags. Raises `Error`, or the parser's `Help`."""
    return parse(program_of(operator).options, argv, env, dialect=program_of(operator).dialect, program=program)


class Declared(Struct, frozen=True):
    """An operator whose `setup` has run. Its handles belong to one process, so it can be run only once."""

    plan: Plan
    shutdown: Shutdown
    connection: Callable[[], Connection]  # as the flags and the environment describe it; raises `Error`
    _root: RootDraft

    def process(
        self, plan: Plan | None = None, connection: Connection | None = None, surroundings: Surroundings | None = None
    ) -> Process:
        """`plan` is one derived from its own. Call it on the event loop that will run the process."""
        connection = connection or self.connection()
        return self._root.become_process(plan or self.plan, connection, surroundings or Surroundings())


def declare(
    operator: Operator,
    argv: Sequence[str],
    env: Mapping[str, str],
    *,
    namespace: str | None = None,
    connection: Connection | None = None,
    offline: bool = False,
    program: str | None = None,
) -> Declared:
    """Reads the flags and runs `setup`. Raises `Error`, or the parser's `Help`."""
    options, flags = read_flags(operator, argv, env, program or f"windvane run {operator.name}")
    connect = cache(lambda: connection or Connection.load(flags.kubeconfig, context=flags.context, env=env))
    root = RootDraft(operator.name, flags, namespace, lambda: "default" if offline else connect().namespace)
    program_of(operator).setup(Manager(root), *(() if options is None else (options,)))
    return Declared(root.freeze(), root.shutdown, connect, root)
