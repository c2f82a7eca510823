import pytest

from windvane.kinds.core_v1 import ConfigMap


@pytest.fixture
async def ns(plane):
    return await plane.namespace()


@pytest.fixture
async def configs(plane, ns):
    return plane.api(ConfigMap, ns)
