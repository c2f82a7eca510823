"""Finds the operator that a command line names, and imports no other."""

import sys
import sysconfig
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from windvane._base.errors import Error
from windvane._base.origin import claim
from windvane._flags.parse import Help
from windvane._flags.values import quote
from windvane._manager.operator import Operator

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_GROUP = "windvane.operators"
_HELP = ("-h", "-help", "--help")


def load(argv: Sequence[str]) -> tuple[Operator, list[str], list[str]]:
    """The operator, the words that named it, and the arguments that belong to it.

    Raises `Error` when the words name none, and `Help` when they ask which sub-commands there are. An exception in the
    operator's own module passes through.
    """
    if not argv or argv[0].startswith("-"):
        raise Error(f"name the operator first: a .py file, module:attribute, or one of {', '.join(_registered())}")
    words, rest = [argv[0]], list(argv[1:])
    found = _find(argv[0])
    if isinstance(found, Mapping):
        choices = ", ".join(filter(None, found))
        if rest and not rest[0].startswith("-"):
            if rest[0] not in found:
                raise Error(f"{argv[0]} has no sub-command {quote(rest[0])}: choose from {choices}")
            words.append(rest.pop(0))
            found = found[words[-1]]
        elif "" in found:
            found = found[""]
        elif set(rest) & set(_HELP):
            raise Help(f"{argv[0]} takes one of these sub-commands, each with its own --help: {choices}")
        else:
            raise Error(f"{argv[0]} needs a sub-command: choose from {choices}")
    if not isinstance(found, Operator):
        raise Error(f"{' '.join(words)} is a {type(found).__name__}, not a windvane.Operator")
    return found, words, rest


def explain_operators() -> str:
    return (
        "OPERATOR is a .py file that holds one windvane.Operator, or module:attribute, or an installed operator:\n"
        f"  {', '.join(_registered())}"
    )


def _registered() -> dict[str, "EntryPoint"]:
    from importlib import metadata  # slow to import, and a file or a module needs none of it

    return {entry.name: entry for entry in sorted(metadata.entry_points(group=_GROUP), key=lambda entry: entry.name)}


def _find(name: str) -> object:
    source, attribute = name, ""
    if ":" in name and not name.endswith(".py"):
        source, _, attribute = name.rpartition(":")
    if source.endswith(".py"):
        importer = partial(_import_file, Path(source))
    elif attribute and all(part.isidentifier() for part in source.split(".")):
        _search_also(Path.cwd())
        importer = partial(_import_module, source)
    elif entry := _registered().get(name):
        importer, attribute = partial(_import_module, entry.module), entry.attr
    else:
        choices = ", ".join(_registered())
        raise Error(f"unknown operator {quote(name)}: give a .py file, module:attribute, or one of {choices}")
    module = importer()
    if not attribute:
        return _only_operator(module, source)
    found: Any = module
    for part in attribute.split("."):
        if not hasattr(found, part):
            raise Error(f"{source} has no attribute {quote(attribute)}")
        found = getattr(found, part)
    return found


def _only_operator(module: ModuleType, source: str) -> object:
    if isinstance(usual := vars(module).get("operator"), Operator | Mapping):
        return usual
    names = {id(value): name for name, value in vars(module).items() if isinstance(value, Operator)}
    if not names:
        raise Error(f'{source} holds no operator: add `operator = windvane.Operator("name", setup)`')
    if len(names) > 1:
        raise Error(
            f"{source} holds several operators: name one of {', '.join(f'{source}:{n}' for n in names.values())}"
        )
    return getattr(module, *names.values())


def _import_module(name: str) -> ModuleType:
    try:
        module: ModuleType = _authored(name, partial(import_module, name))
    except ModuleNotFoundError as error:
        if error.name and f"{name}.".startswith(f"{error.name}."):
            raise Error(f"there is no module {quote(name)}") from None
        raise
    # The outermost package that is not a namespace, which other distributions could share.
    parts = name.split(".")
    for depth in range(len(parts)):
        if file := getattr(sys.modules.get(".".join(parts[: depth + 1])), "__file__", None):
            claim(Path(file).parent if Path(file).stem == "__init__" else Path(file))
            break
    return module


def _import_file(path: Path) -> ModuleType:
    try:
        path.open("rb").close()
    except OSError as error:
        raise Error(f"cannot read {quote(str(path))}: {error.strerror}") from None
    # operator.py is a likely name, and must not replace the standard module.
    taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names
    name = f"{path.stem}_" if taken else path.stem
    spec = spec_from_file_location(name, path.absolute())
    assert spec and spec.loader  # true of every .py file
    module = sys.modules[name] = module_from_spec(spec)
    _search_also(path.absolute().parent)
    claim(path.absolute())
    execute = spec.loader.exec_module
    _authored(str(path), lambda: execute(module))
    return module


def _authored(source: str, step: Callable[[], Any]) -> Any:
    try:
        return step()
    except Error as error:
        # At import it is a mistake in the code, and its author needs the line.
        raise ImportError(f"cannot import {source}") from error


def _search_also(folder: Path) -> None:
    """Ahead of installed packages, but behind the standard library, which a `secrets.py` there would hide."""
    if str(folder) not in sys.path:
        installed = sysconfig.get_path("purelib")
        sys.path.insert(sys.path.index(installed) if installed in sys.path else len(sys.path), str(folder))
