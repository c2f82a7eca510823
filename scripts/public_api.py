"""Writes the API reference, and adds what is new to tests/api/promised.txt. It never removes a promise."""

import ast
import contextlib
import importlib
import inspect
import io
import re
import sys
import textwrap
from collections.abc import Iterator
from importlib.metadata import entry_points
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin, is_typeddict

import windvane as wv
from windvane._cli.main import _COMMANDS, main
from windvane._flags.common import Common, Klog
from windvane._flags.option import options_of
from windvane._manager.operator import program_of

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))  # it is run by its path
from scripts.reference import Member, pages  # noqa: E402

DOCS = ROOT / "docs"
PROMISED = ROOT / "tests" / "api" / "promised.txt"
MODULES = ("windvane", "windvane.pki", "windvane.testing", "windvane.typing")
ELSEWHERE = {"windvane.kinds.meta_v1": ("LabelSelector",)}

BORROWED = {
    "field": (
        ["field(*, default: T = ..., default_factory: Callable[[], T] = ..., name: str | None = None) -> T"],
        "It is `msgspec.field`. `name` is the field's name in JSON. With no default or factory, the field is required.",
    )
}

# Only the runtime makes these, so their constructors are no part of the API.
GIVEN = {"Api", "Cache", "Controller", "Events", "Index", "Keys", "Manager", "Table"}
GIVEN |= {"Client", "Completed", "Documents"}
GIVEN |= {"Account", "Certificate", "Fault", "Process", "Relay", "Request", "Running"}

DEFAULT = re.compile(r"Default: `(.+)`\.$")
Function = ast.FunctionDef | ast.AsyncFunctionDef


def _source(thing: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def _parameters(node: Function, scope: dict[str, Any]) -> Iterator[str]:
    """Each parameter as callers depend on it: its position or its keyword, and its default."""
    arguments = node.args
    positional = [each for each in (*arguments.posonlyargs, *arguments.args) if each.arg not in ("self", "cls")]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + [*arguments.defaults]
    for index, (each, default) in enumerate(zip(positional, defaults, strict=True)):
        yield f"{index}:{each.arg}" + (f"={ast.unparse(default)}" if default else "")
    if arguments.vararg:
        yield f"*{arguments.vararg.arg}"
    for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        yield each.arg + (f"={ast.unparse(default)}" if default else "")
    if arguments.kwarg:
        yield from (f"{name}=..." for name in _unpacked(arguments.kwarg, scope) or ["**"])


def _keywords(keywords: ast.arg | None, scope: dict[str, Any]) -> ast.ClassDef | None:
    """The class in `**keywords: Unpack[...]`."""
    annotation = keywords.annotation if keywords else None
    text = ast.unparse(annotation).strip("'") if annotation else ""
    found = scope.get(text.removeprefix("Unpack[").removesuffix("]"))
    return _source(found) if is_typeddict(found) else None


def _fields(node: ast.ClassDef) -> Iterator[tuple[str, ast.AnnAssign, str]]:
    """Each public field, with the docstring below it."""
    for statement, following in zip(node.body, [*node.body[1:], None], strict=True):
        if isinstance(statement, ast.AnnAssign) and not (field := ast.unparse(statement.target)).startswith("_"):
            text = following.value if isinstance(following, ast.Expr) else None
            yield field, statement, " ".join(str(text.value).split()) if isinstance(text, ast.Constant) else ""


def _unpacked(keywords: ast.arg | None, scope: dict[str, Any]) -> dict[str, str]:
    """The type of each of those keywords, and the default that its docstring ends with."""
    node = _keywords(keywords, scope)
    return {
        field: f"{_hint(statement.annotation)} = {found[1] if (found := DEFAULT.search(note)) else '...'}"
        for field, statement, note in (_fields(node) if node else ())
    }


def _signature(name: str, node: Function, scope: dict[str, Any]) -> str:
    """On one line if it is short, and otherwise with a line for each parameter."""

    def parameter(each: ast.arg, default: ast.expr | None = None, stars: str = "") -> str:
        hint = f": {_hint(each.annotation)}" if each.annotation else ""
        return f"{stars}{each.arg}{hint}{f' = {ast.unparse(default)}' if default else ''}"

    given = node.args
    positional = [each for each in (*given.posonlyargs, *given.args) if each.arg not in ("self", "cls")]
    defaults = [None] * (len(positional) - len(given.defaults)) + [*given.defaults]
    unpacked = _unpacked(given.kwarg, scope)
    keywords = [*map(parameter, given.kwonlyargs, given.kw_defaults), *(f"{k}: {v}" for k, v in unpacked.items())]
    parts = [*map(parameter, positional, defaults)]
    parts += [parameter(given.vararg, stars="*")] if given.vararg else ["*"] if keywords else []
    parts += [*keywords, *([parameter(given.kwarg, stars="**")] if given.kwarg and not unpacked else [])]
    start = f"{'async ' if isinstance(node, ast.AsyncFunctionDef) else ''}{name}("
    end = ")" if node.name == "__init__" or node.returns is None else f") -> {_hint(node.returns)}"
    line = start + ", ".join(parts) + end
    return line if len(line) <= 88 else "\n".join([start, *(f"    {each}," for each in parts), end])


def _hint(node: ast.expr) -> str:
    text = node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ast.unparse(node)
    return text.replace("builtins.", "").replace("selectors.", "")


def _anchor(name: str) -> str:
    return (
        next(each for each in MODULES if name in importlib.import_module(each).__all__).removeprefix("windvane.")
        + name.lower()
    )


def _function(name: str, nodes: list[Function], scope: dict[str, Any]) -> Member:
    """`nodes` are its overloads, if any, and then its body."""
    body = nodes[-1]
    start = "async " if isinstance(body, ast.AsyncFunctionDef) else ""
    if any(ast.unparse(each).endswith("property") for each in body.decorator_list):
        return Member(
            name, [f"{name}: {_hint(body.returns) if body.returns else 'Any'}"], ast.get_docstring(body) or "", [name]
        )
    signatures = [_signature(name, node, scope) for node in nodes[:-1] or nodes]
    text = ast.get_docstring(body) or ""
    if keywords := _keywords(body.args.kwarg, scope):
        text += f"\n\nThe keywords are described under [`{keywords.name}`](#{_anchor(keywords.name)})."
    promises = [f"{start}{name}()", *(f"{name}({each})" for each in _parameters(body, scope))]
    return Member(name, signatures, text.strip(), promises)


def _declaration(statement: ast.AnnAssign) -> str:
    """A field's line, with the default that a call to `field` hides."""
    value = statement.value
    if isinstance(value, ast.Call) and ast.unparse(value.func).endswith("field"):
        given = {each.arg: each.value for each in value.keywords}
        value = ast.Call(given["default_factory"], [], []) if "default_factory" in given else given.get("default")
    default = "" if value is None else f" = {ast.unparse(value)}"
    return f"{ast.unparse(statement.target)}: {_hint(statement.annotation)}{default}"


def _members(name: str, thing: Any) -> Iterator[Member]:
    node, scope = _source(thing), vars(inspect.getmodule(thing))
    if not isinstance(node, ast.ClassDef):
        found = [each for each in ast.parse(Path(scope["__file__"]).read_text()).body if isinstance(each, Function)]
        yield _function(name, [each for each in found if each.name == name], scope)
        return
    functions: dict[str, list[Function]] = {}
    for statement in node.body:
        if isinstance(statement, Function):
            functions.setdefault(statement.name, []).append(statement)
    fields = [(field, _declaration(statement)) for field, statement, _ in _fields(node)]
    notes = [f"- `{field}`: {note}" for field, _, note in _fields(node) if note]
    made = functions.get("__init__") if name not in GIVEN else None
    constructor = _function(name, made, scope) if made else Member(name, [], "", [name])
    assigned = [each for each in ast.walk(made[-1]) if isinstance(each, ast.Attribute)] if made else []
    attributes = [each.attr for each in assigned if isinstance(each.ctx, ast.Store) and not each.attr.startswith("_")]
    if name not in GIVEN and hasattr(thing, "__match_args__"):
        attributes += [f"({index}:{each})" for index, each in enumerate(thing.__match_args__) if each[0] != "_"]
    bases = [each.__name__ for each in thing.__mro__[1:2] if each.__name__ in wv.__all__]
    yield Member(
        name,
        [
            f"class {name}{f'({bases[0]})' if bases else ''}",
            *(f"    {line}" for _, line in fields),
            *constructor.signatures,
        ],
        "\n\n".join(filter(None, [ast.get_docstring(node), constructor.text, "\n".join(notes)])),
        [
            *constructor.promises,
            *(f"{name}.{each}" for each in (*dict(fields), *attributes)),
            *(f"{name} is {each}" for each in bases),
        ],
    )
    for method, nodes in functions.items():
        if not method.startswith("_"):
            yield _function(f"{name}.{method}", nodes, scope)


def _unqualified(alias: object) -> str:
    """The same text on every Python, which spell a union in several ways."""
    if get_origin(alias) in (Union, UnionType):
        return " | ".join(map(_unqualified, get_args(alias)))
    return re.sub(r"\b(?:[a-z_]+\.)+|~|<class '|'>|ForwardRef\('|'\)", "", repr(alias))


def _public() -> Iterator[tuple[str, list[Member]]]:
    for path, names in (dict.fromkeys(MODULES, ()) | ELSEWHERE).items():
        module = importlib.import_module(path)
        members: list[Member] = []
        for name in names or module.__all__:
            thing = getattr(module, name)
            if name == "ConditionStatus":  # only a type checker sees what it stands for
                members.append(Member(name, [f"{name} = Literal['True', 'False', 'Unknown']"], "", [name]))
            elif get_origin(thing) is not None:
                members.append(Member(name, [f"{name} = {_unqualified(thing)}"], "", [name]))
            elif thing.__module__.startswith("windvane"):
                members += _members(name, thing)
            else:
                members.append(Member(name, *BORROWED[name], [name]))
        yield path, members


def _flags() -> Iterator[str]:
    models: dict[str, Any] = {"windvane run *": Common, "windvane run * (klog)": Klog}
    for point in entry_points(group="windvane.operators"):
        if point.value.startswith("windvane."):
            found = point.load()
            for word, operator in (found if isinstance(found, dict) else {"": found}).items():
                models[f"windvane run {point.name} {word}".strip()] = program_of(operator).options
    for command, model in models.items():
        yield command
        for option in options_of(model):
            yield from (f"{command} --{name}" for name in option.names)
            yield from (f"{command} ${name}" for name in option.flag.env)


def _commands() -> Iterator[str]:
    """Each sub-command, with the flags in its usage."""
    for command in _COMMANDS:
        with contextlib.redirect_stdout(io.StringIO()) as usage, contextlib.suppress(SystemExit):
            main([command, "--help"])
        yield f"windvane {command}"
        for line in usage.getvalue().splitlines():
            if command != "run" and line.startswith("  -"):
                flags = re.findall(r"(?<![\w-])--?[a-z][-a-z]*", line.strip().partition("  ")[0])
                yield from (f"windvane {command} {flag}" for flag in flags)


def promises() -> set[str]:
    return {f"{path}: {each}" for path, members in _public() for member in members for each in member.promises} | {
        *_flags(),
        *_commands(),
    }


def reference() -> dict[Path, str]:
    return {DOCS / path: text for path, text in pages(dict(_public())).items()}


if __name__ == "__main__":
    for page, text in reference().items():
        page.write_text(text)
    made = PROMISED.read_text().splitlines() if PROMISED.exists() else []
    PROMISED.write_text("".join(f"{line}\n" for line in sorted({*made, *promises()})))
