"""An operator, and the step from its command line to its plan."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypeVar, final, overload

from windvane._base.errors import Error
from windvane._base.names import is_dns_label
from windvane._config.connection import Connection
from windvane._flags.option import options_of
from windvane._flags.parse import parse
from windvane._manager.manager import NO_SHARDS, Manager
from windvane._manager.plan import Root
from windvane._model.base import Model
from windvane._plan.access import Rule
from windvane._plan.election import Election
from windvane._plan.settings import election_from

M = TypeVar("M", bound=Model)
Dialect = Literal["pflag", "go"]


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
        self._setup = setup
        self._options = options
        self._flags = flags


def _check_arguments(name: str, setup: Callable[..., None], options: type[Model] | None) -> None:
    try:
        inspect.signature(setup).bind(*([None] if options is None else [None, None]))
    except TypeError:
        cure = "(mgr, options)" if options else "(mgr); for (mgr, options), give Operator the options' model too"
        raise Error(f"{name}: setup must be a function that takes {cure}") from None


def variables(operator: Operator) -> set[str]:
    """The environment variables that its options read."""
    options = options_of(operator._options) if operator._options else []
    return {name for option in options for name in option.flag.env}


def declare(
    operator: Operator,
    argv: Sequence[str],
    env: Mapping[str, str],
    *,
    namespace: str | None = None,
    connection: Connection | None = None,
    offline: bool = False,
    program: str | None = None,
) -> Root:
    """Reads the flags and runs `setup`. Raises `Error`, or the parser's `Help`."""
    program = program or f"windvane run {operator.name}"
    options, flags = parse(operator._options, argv, env, dialect=operator._flags, program=program)
    root = Root(operator.name, flags, env, namespace=namespace, connection=connection, offline=offline)
    root.settings.override(flags)
    operator._setup(Manager(root.plan), *(() if options is None else (options,)))
    if not root.lock.get("shards") and any(on == "shards" for _, on in root.plan.controllers):
        raise Error(NO_SHARDS)
    if root.lock["enabled"] if flags.leader_elect is None else flags.leader_elect:
        declared = {"name": operator.name, **root.lock}
        declared["namespace"] = flags.lock_namespace or declared.get("namespace") or root.namespace
        del declared["enabled"]
        root.election = election_from(flags, declared)
        root.plan.rules += _lock_rules(root.election)
    root.plan.rules += _owner_rules(root)
    return root


def _lock_rules(election: Election) -> list[Rule]:
    resources = [("coordination.k8s.io", "leases"), ("", "configmaps")][: 1 if election.lock == "leases" else 2]
    named = (["get", "update", "watch"], (election.name,))
    rules = [
        Rule(verbs=frozenset(allowed), group=group, resource=resource, namespace=election.namespace, names=names)
        for group, resource in resources
        for allowed, names in ((["create"], ()), named)
    ]
    if election.shards:  # the members' Leases have names that nobody knows beforehand
        verbs = frozenset(["get", "list", "update", "delete"])
        rules.append(Rule(verbs=verbs, group="coordination.k8s.io", resource="leases", namespace=election.namespace))
    return rules


def _owner_rules(root: Root) -> list[Rule]:
    """Some clusters allow `blockOwnerDeletion` only to those who may update the owner's finalizers."""
    plan = root.plan
    if not any("create" in rule.verbs and rule.resource not in ("events", "leases") for rule in plan.rules):
        return []
    return [
        Rule(
            verbs=frozenset(["update"]),
            group=scope.kind.group,
            resource=f"{scope.kind.plural}/finalizers",
            namespace=scope.namespace,
        )
        for scope in plan.reconciled
    ]
