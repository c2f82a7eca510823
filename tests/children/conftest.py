import pytest

from tests.children.support import App
from windvane import testing
from windvane._manifests.crd import schemaless_crd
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


@pytest.fixture
async def apps(plane, ns):
    await plane.apply(schemaless_crd(App.KIND))
    return plane.api(App, ns)


@pytest.fixture(scope="package")
def strict():
    """A plane with a garbage collector, which checks the right to set an owner as OpenShift does."""
    flags = ["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"]
    with testing.Plane(flags=flags, controllers=["garbagecollector"]) as started:
        yield started
