"""Turns a command line and an environment into an operator's options and the common ones."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from windvane._base.errors import Error
from windvane._base.version import version
from windvane._flags.common import Common, Klog
from windvane._flags.option import Option, dashed, options_of
from windvane._flags.scan import scan
from windvane._flags.usage import usage
from windvane._model.base import Model

M = TypeVar("M", bound=Model)


class Help(Exception):
    """The command line asked for this text, and for nothing to be run."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.text = text


class _Asks(Model):
    h: bool = False
    help: bool = False


def parse(
    options: type[M] | None, argv: Sequence[str], env: Mapping[str, str], *, dialect: str, program: str
) -> tuple[M | None, Common]:
    """Raises `Error` naming the flag or variable at fault, or `Help`.

    A name that `options` declares hides the built-in flag of that name. `program` is shown in the usage line.
    """
    if dialect not in ("go", "pflag"):
        raise Error(f"the flag syntax must be 'go' or 'pflag', not {dialect!r}")
    own = options_of(options) if options else []
    claimed = {name for option in own for name in option.names}
    common, klog, asks = (
        [replace(option, names=tuple(n for n in option.names if n not in claimed)) for option in options_of(model)]
        for model in (Common, Klog, _Asks)
    )
    known = {name: option for option in (*own, *common, *klog, *asks) for name in option.names}
    # An operator with a level flag of its own has the last word on the level.
    verbosity = not claimed & {"v", "log-level"}

    given: list[tuple[str, str]] = []
    for name, text in scan(argv, known, dialect):
        option = known[name]
        if (option in asks or option.flag.version) and text and option.convert(text, dashed(name)):
            if option in asks:
                raise Help(usage(program, own, common, verbosity=verbosity))
            raise Help(option.flag.version if isinstance(option.flag.version, str) else f"windvane {version()}")
        given.append((name, text))

    shared = _values(common, given, env)
    for name, value in _build(Klog, _values(klog, given, env)).implied().items():
        if verbosity if name == "log_level" else "log-format" not in claimed:
            shared.setdefault(name, value)
    return _build(options, _values(own, given, env)) if options else None, _build(Common, shared)


def _values(options: Sequence[Option], given: Sequence[tuple[str, str]], env: Mapping[str, str]) -> dict[str, object]:
    values: dict[str, object] = {}
    for option in options:
        uses = [(dashed(name), text) for name, text in given if name in option.names]
        if option.repeats and any(text for _, text in uses):
            uses = [(uses[-1][0], ",".join(text for _, text in uses if text))]
        sources = [*uses[-1:], *((variable, env.get(variable, "")) for variable in option.flag.env)]
        if chosen := next(((source, text) for source, text in sources if text), None):
            values[option.field] = option.convert(chosen[1], chosen[0])
        elif option.required:
            raise Error(f"{' or '.join([*map(dashed, option.names[:1]), *option.flag.env])} is required")
    return values


def _build(model: type[M], values: Mapping[str, object]) -> M:
    try:
        return model(**values)
    except ValueError as error:  # what msgspec's own documentation has `__post_init__` raise
        raise Error(" ".join(str(error).split())) from None
