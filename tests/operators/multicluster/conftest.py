import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.operators.multicluster.support import World, own_crds
from windvane import testing


@pytest.fixture(scope="package")
def planes():
    """The leader's, east's and west's."""
    three = [testing.Plane() for _ in range(3)]
    with contextlib.ExitStack() as stack:
        with ThreadPoolExecutor() as pool:
            starting = [pool.submit(each.__enter__) for each in three]
        for each in starting:
            if each.exception() is None:
                stack.push(each.result())
        yield [each.result() for each in starting]


@pytest.fixture(scope="package")
def installed():
    return {}


@pytest.fixture(scope="package", params=["own", "upstream"])
def manifests(request):
    """None for our own CRDs, roles and webhook configurations, or the folder of Antrea's."""
    if request.param == "own":
        return None
    if not os.environ.get("WINDVANE_UPSTREAM"):
        pytest.skip("WINDVANE_UPSTREAM is not set")
    return Path(os.environ["WINDVANE_UPSTREAM"], "multicluster")


@pytest.fixture(scope="package")
def make_world(planes, installed, tmp_path_factory):
    async def make(manifests):
        if installed.get("crds", "") != manifests:
            for plane, role in zip(planes, ("leader", "member", "member"), strict=True):
                await plane.apply(own_crds(role) if manifests is None else manifests / "crds" / role)
            installed["crds"] = manifests
        return World(planes, tmp_path_factory.mktemp("world"), manifests)

    return make
