import pytest

from windvane._manifests.crd import crd


@pytest.fixture
async def ns(plane):
    return await plane.namespace()


@pytest.fixture
def defined(plane, ns):
    """Installs a model's CRD, and gives a handle on it."""

    async def defined(model):
        await plane.apply(crd(model))
        return plane.api(model, ns)

    return defined
