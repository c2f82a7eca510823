"""Says how to install the extra whose absence made an import fail."""

import re
import shlex
import sys
from importlib import metadata
from importlib.util import find_spec
from traceback import walk_tb


def missing_extra(error: ModuleNotFoundError) -> str | None:
    """One line of advice, or `None` when the import is not one of windvane's own."""
    modules = [str(frame.f_globals.get("__name__")) for frame, _ in walk_tb(error.__traceback__)]
    importers = [module for module in modules if not module.startswith(("importlib", "_frozen_importlib"))]
    if (error.name or "windvane").startswith("windvane") or importers[-1] == "windvane._loader":
        return None
    extra = next(filter(None, map(_extra_of, importers)), None)
    if not extra or not (requirements := _requirements(extra)):
        return None
    if find_spec("pip"):
        installer = [sys.executable, "-m", "pip", "install"]
    else:
        installer = ["uv", "pip", "install", "--python", sys.executable]
    # The extra's own packages, because windvane itself may have come from a wheel or a git URL and not an index.
    command = shlex.join([*installer, *requirements])
    return f"this needs the extra windvane[{extra}] (no module named {error.name!r}); install it with: {command}"


def _extra_of(module: str) -> str | None:
    match module.split("."):
        case ["windvane", "operators", name, *_]:
            return name.replace("_", "-")
        case ["windvane", "pki" | "testing" as name, *_]:
            return name
        case ["windvane", "_cli", "demo", *_]:
            return "calico,testing"
        case ["windvane", "_cli", "dev" | "diff" | "explore", *_]:
            return "testing"
    return None


def _requirements(extras: str) -> list[str]:
    try:
        declared = metadata.requires("windvane") or []
    except metadata.PackageNotFoundError:
        return []
    found: list[str] = []
    for line in declared:
        requirement, _, marker = map(str.strip, line.partition(";"))
        if (extra := re.fullmatch(r"extra == ['\"](.+)['\"]", marker)) and extra[1] in extras.split(","):
            own = re.fullmatch(r"windvane\[(.+)\]", requirement)
            found += _requirements(own[1]) if own else [requirement]
    return list(dict.fromkeys(found))
