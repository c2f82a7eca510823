"""Rewrites src/windvane/kinds from the OpenAPI of a control plane that it starts."""

import asyncio
from functools import partial
from pathlib import Path

from windvane._codegen.builtin import modules, read_openapi
from windvane.testing import Plane

FOLDER = Path(__file__).resolve().parents[1] / "src" / "windvane" / "kinds"


async def main() -> None:
    async with Plane() as plane:
        files = modules(await read_openapi(partial(plane.request, "GET")))
    for stale in FOLDER.glob("*.py"):
        if stale.name not in files:
            stale.unlink()
    for name, text in files.items():
        (FOLDER / name).write_text(text)
    print(f"wrote {len(files)} files to {FOLDER}")


if __name__ == "__main__":
    asyncio.run(main())
