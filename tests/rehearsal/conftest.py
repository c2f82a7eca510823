import asyncio
import os
import sys

import pytest

from windvane import testing


@pytest.fixture(scope="package")
def plane():
    """Of their own: exploring puts the whole plane back between trials, and `diff` sees all that is in it."""
    with testing.Plane() as started:
        yield started


@pytest.fixture
def windvane(plane):
    """Runs the command against the plane, and gives its exit status, its output and its errors."""

    async def run(*words, account=plane.admin, env=None):
        env = {**os.environ, "KUBECONFIG": str(account.kubeconfig), **(env or {})}
        pipes = dict.fromkeys(("stdout", "stderr"), asyncio.subprocess.PIPE)
        child = await asyncio.create_subprocess_exec(sys.executable, "-m", "windvane", *words, env=env, **pipes)
        out, err = await child.communicate()
        return child.returncode, out.decode(), err.decode()

    return run
