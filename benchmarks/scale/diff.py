"""How long `windvane diff` takes, at a size and at a tenth of it: `python -m benchmarks.scale.diff [OBJECTS]`.

Half of the objects are Mirrors and half are their copies. The running release changes none; an edit of their source
changes every copy. The time includes starting the local control plane.
"""

import asyncio
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.scale.harness import PATIENCE, for_each
from windvane import testing

_OPERATOR = Path(__file__).parents[2] / "examples" / "mirror.py"
_SOURCE: dict[str, object] = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "data": {"colour": "blue"},
    "metadata": {"namespace": "shared", "name": "source"},
}
_MIRRORS = "/apis/example.com/v1/namespaces/default/mirrors"


async def measure(objects: int) -> None:
    async with testing.Plane() as plane:

        async def diff(*flags: str) -> str:
            began, env = time.monotonic(), {**os.environ, "KUBECONFIG": str(plane.kubeconfig)}
            words = "-m", "windvane", "diff", "--json", *flags, str(_OPERATOR)
            child = await asyncio.create_subprocess_exec(
                sys.executable, *words, env=env, stdout=asyncio.subprocess.PIPE
            )
            changes = json.loads((await child.communicate())[0])["changes"]
            return f"{time.monotonic() - began:.1f} s, {len(changes):,} changes"

        async def copied() -> bool:
            await asyncio.sleep(2)
            return all("status" in each for each in (await plane.request("GET", _MIRRORS))["items"])

        async def create(number: int) -> None:
            mirror = {"apiVersion": "example.com/v1", "kind": "Mirror", "metadata": {"name": f"mirror-{number}"}}
            await plane.request("POST", _MIRRORS, mirror | {"spec": {"source": "source"}})

        await plane.namespace("shared")
        await plane.apply(_SOURCE)
        async with plane.spawn(_OPERATOR):
            await for_each(range(objects // 2), create)
            await testing.until(copied, timeout=PATIENCE)
        with tempfile.NamedTemporaryFile("w", suffix=".json") as edit:
            print(json.dumps({**_SOURCE, "data": {"colour": "green"}}), file=edit, flush=True)
            print(f"| {objects:,} | {await diff()} | {await diff('--with', edit.name)} |", flush=True)


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else 10_000
    print("| Objects | The running release | Every copy changes |\n|---|---|---|")
    for each in (size // 10, size):
        asyncio.run(measure(each))
