"""No package of the runtime reads another's private attributes."""

import ast
from collections import defaultdict
from pathlib import Path

import windvane

SOURCE = Path(windvane.__file__).parent
PYTHONS = {"_asdict", "_make", "_replace", "_fields", "_current_frames", "_exit", "_Decompress"}


def test_a_private_attribute_is_read_only_in_a_package_that_defines_it():
    defined, read = defaultdict(set), []
    for file in SOURCE.rglob("*.py"):
        package = file.relative_to(SOURCE).parts[0]
        for node in ast.walk(ast.parse(file.read_text())) if package not in ("kinds", "operators") else ():
            if isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.startswith("__"):
                if ast.unparse(node.value) == "self":
                    defined[package].add(node.attr)
                else:
                    read.append((package, node.attr, f"{file.name}:{node.lineno}"))
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.AnnAssign):
                defined[package].add(getattr(node, "name", None) or ast.unparse(node.target))
    assert read
    assert [each for each in read if each[1] not in defined[each[0]] | PYTHONS] == []
