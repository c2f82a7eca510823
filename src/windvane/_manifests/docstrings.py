"""The docstrings of a model and of its fields, which become a CRD's descriptions."""

import ast
import inspect
import itertools
import sys
from functools import cache

_RUNTIME = ("windvane._", "windvane.kinds.", "msgspec", "builtins", "typing")


def of_class(model: type) -> str:
    # The runtime's docstrings speak to Python programmers, not to those who write the YAML.
    return "" if model.__module__.startswith(_RUNTIME) else inspect.cleandoc(vars(model).get("__doc__") or "")


def of_fields(model: type) -> dict[str, str]:
    """The string that follows each field, by the field's Python name. Empty where there is no source to read."""
    found: dict[str, str] = {}
    for base in reversed(model.__mro__):
        if not base.__module__.startswith(_RUNTIME):
            found |= _classes(_source(base.__module__)).get(base.__qualname__.replace(".<locals>", ""), {})
    return found


def _source(module: str) -> str:
    try:
        return inspect.getsource(sys.modules[module])
    except (KeyError, OSError, TypeError):
        return ""


@cache
def _classes(source: str) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}

    def visit(node: ast.AST, scope: tuple[str, ...]) -> None:
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            scope = (*scope, node.name)
        if isinstance(node, ast.ClassDef):
            texts = found[".".join(scope)] = {}
            for pair in itertools.pairwise(node.body):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                        texts[name] = inspect.cleandoc(text)
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                visit(child, scope)

    visit(ast.parse(source), ())
    return found
