import pytest

from windvane.kinds.core_v1 import ConfigMap, Secret


@pytest.fixture
async def ns(plane):
    return await plane.namespace()


@pytest.fixture
async def parents(plane, ns):
    return plane.api(ConfigMap, ns)


@pytest.fixture
async def secrets(plane, ns):
    return plane.api(Secret, ns)
