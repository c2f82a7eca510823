"""`windvane explore` as a person runs it."""

import asyncio
import json
import shlex
import signal
import sys
from pathlib import Path

import pytest

from tests.rehearsal import subject
from windvane import testing
from windvane._rehearsal.trials import KINDS

pytestmark = pytest.mark.xdist_group("rehearsal")

STEP = "apiVersion: rehearsal.example.com/v1\nkind: Db\nmetadata: {name: shop, namespace: team}\nspec: {replicas: %s}\n"


def steps(folder, *replicas):
    for each in replicas:
        (folder / f"{each}.yaml").write_text(STEP % each)
    return [f"--step={folder}/{each}.yaml" for each in replicas]


async def test_a_finding_says_how_to_replay_it(windvane, tmp_path):
    skips = [f"--skip={each}" for each in KINDS if each != "direct"]
    status, out, err = await windvane(
        "explore", "--json", *steps(tmp_path, 2, 1), *skips, subject.__file__, "--flaw=never-scales-down"
    )
    assert status == 1, err
    (finding,) = json.loads(out)["findings"]
    status, out, _ = await windvane(*shlex.split(finding["replay"])[1:])
    assert (status, out.splitlines()[0], out.splitlines()[-1]) == (1, "FINDING direct:2", "1 trial, 1 finding.")
    assert "\x1b" not in out


async def test_a_step_that_the_server_refuses_is_named(windvane, tmp_path):
    status, out, err = await windvane("explore", *steps(tmp_path, "many"), subject.__file__)
    assert (status, out) == (2, "")
    assert err.splitlines()[-1].startswith(f"windvane: step 1 ({tmp_path}/many.yaml) could not be made")
    assert "replicas" in err


async def test_ctrl_c_leaves_no_server_behind(tmp_path):
    words = "-m", "windvane", "explore", *steps(tmp_path, 1), subject.__file__
    child = await asyncio.create_subprocess_exec(sys.executable, *words, stderr=asyncio.subprocess.PIPE)

    async def servers():
        listing = await asyncio.create_subprocess_exec(
            "ps", "-Aww", "-o", "ppid=,args=", stdout=asyncio.subprocess.PIPE
        )
        lines = (line.split() for line in (await listing.communicate())[0].decode().splitlines())
        return [words for words in lines if words[0] == str(child.pid) and "kube-apiserver" in words[1]]

    (server,) = await testing.until(servers)
    folder = Path(next(word for word in server if word.startswith("--cert-dir=")).partition("=")[2])
    child.send_signal(signal.SIGINT)
    _, err = await child.communicate()
    assert (child.returncode, b"Traceback" in err, folder.exists()) == (130, False, False)
