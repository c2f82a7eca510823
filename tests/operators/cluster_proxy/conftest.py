import asyncio
import os
from pathlib import Path

import pytest

from tests.operators.cluster_proxy.support import Hub
from windvane import testing


@pytest.fixture(scope="package")
def files():
    """Upstream's CRDs and roles, if we have them. Without them, the hubs get ours."""
    folder = os.environ.get("WINDVANE_UPSTREAM")
    return Path(folder) / "cluster-proxy" if folder else None


@pytest.fixture(scope="package")
def beta_hub(files):
    with testing.Plane() as plane:
        yield asyncio.run(Hub(plane, "v1beta1", files).install())


@pytest.fixture(scope="package")
def alpha_hub(files):
    with testing.Plane() as plane:
        yield asyncio.run(Hub(plane, "v1alpha1", files).install())


@pytest.fixture
async def new(beta_hub):
    """A hub with the add-on API v1beta1, and today's chart."""
    await beta_hub.clear()
    return beta_hub


@pytest.fixture
async def old(alpha_hub):
    """A hub with only v1alpha1, and the chart of 2024."""
    await alpha_hub.clear()
    return alpha_hub


@pytest.fixture(params=["new", "old"])
def hub(request):
    return request.getfixturevalue(request.param)
