"""Every example under `explore` and `diff`. Only the quick kinds of trial run here, unless EXPLORE_ALL is set."""

import os
from pathlib import Path

import pytest

import windvane as wv
from examples import mirror
from tests.support.manual import opening
from windvane import testing
from windvane._loader import load
from windvane.kinds.core_v1 import ConfigMap, Secret

pytestmark = pytest.mark.xdist_group("rehearsal")

EXAMPLES = Path(__file__).parents[2] / "examples"
STEPS = sorted((EXAMPLES / "steps").glob("*.yaml"))
SLOW = ["refused", "lost", "lag", "recreate", "child-deleted", "child-changed", "direct"]
SKIP = [] if os.environ.get("EXPLORE_ALL") else SLOW


def test_every_example_that_is_an_operator_is_here():
    operators = {each.stem for each in EXAMPLES.glob("*.py") if "wv.Operator(" in each.read_text()}
    assert operators == {"fleet", *(each.stem for each in STEPS)}


@pytest.mark.parametrize("step", [each for each in STEPS if each.stem != "mirror"], ids=lambda step: step.stem)
async def test_it_survives_and_its_running_release_changes_nothing(plane, windvane, step):
    file = str(EXAMPLES / f"{step.stem}.py")
    operator = load([file])[0]
    await plane.explore(operator, *[step] * (2 if SKIP else 1), skip=SKIP)
    async with plane.run(operator) as running:
        await plane.apply(step)
        await running.settle()
        status, out, err = await windvane("diff", file)
    assert status == 0, out + err
    assert all(line.startswith("waiting: ") for line in out.splitlines())


async def test_the_mirror_survives_and_the_manual_shows_what_the_commands_print(plane, tmp_path):
    skips = "".join(f" --skip {each}" for each in SKIP) + (" --step examples/steps/mirror.yaml" if SKIP else "")
    await opening("explore.md").replace("windvane explore", f"windvane explore{skips}").run(plane, tmp_path)
    copies = plane.api(ConfigMap, await plane.namespace("shop"))
    async with plane.run(mirror.operator, "--debug-bind-address=:6060") as running:
        await plane.apply(EXAMPLES / "steps/mirror.yaml")
        await running.settle()
        await copies.delete("settings")
        await running.settle()
        why = opening("debugging.md").replace("windvane why", f"windvane why --address {running.addresses['debug']}")
        await why.run(plane, tmp_path)
    await copies.patch(await copies.get("settings"), {"data": {"colour": "green"}})
    await opening("diff.md").run(plane, tmp_path, status=1)
    assert (await copies.get("settings")).data == {"colour": "green"}


async def test_the_fleet_survives_and_its_other_cluster_is_rehearsed_too(plane, windvane):
    file, namespace = str(EXAMPLES / "fleet.py"), await plane.namespace("hub")
    operator, sources = load([file])[0], plane.api(ConfigMap, namespace)

    async def join(account=plane.admin):
        data = {"server": account.server.encode(), "token": account.token.encode(), "ca.crt": account.ca}
        meta = wv.Meta(name="edge", labels={"fleet": "cluster"})
        await plane.api(Secret, namespace).create(Secret(metadata=meta, data=data))
        await sources.create(ConfigMap(metadata=wv.Meta(name="motd", labels={"fleet": ""}), data={"say": "hello"}))

    async def withdraw():
        await sources.delete(await sources.get("motd"))

    await plane.explore(operator, join, withdraw, namespace=namespace, skip=SKIP)
    async with testing.Plane() as edge, plane.run(operator, namespace=namespace) as running:
        await join(edge.admin)
        await running.settle()
        await running.stop()
        status, out, err = await windvane("diff", "-n", namespace, file)
        assert (status, out) == (0, ""), err
        await withdraw()
        status, out, _ = await windvane("diff", "-n", namespace, file)
        assert (status, out.splitlines()[0]) == (
            1,
            f"=== delete ConfigMap default/motd at {edge.admin.server}, by copy motd",
        )
        assert await edge.api(ConfigMap, "default").get("motd")
