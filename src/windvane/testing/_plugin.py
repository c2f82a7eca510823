"""The pytest plugin. Every pytest run in the environment imports it, so it loads nothing until a fixture is used."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from windvane.testing._plane import Plane


@pytest.fixture(scope="session")
def plane(pytestconfig: pytest.Config) -> "Iterator[Plane]":
    """A real control plane, started on first use and shared by the tests of this process."""
    from windvane._base.errors import Error
    from windvane._local.binaries import binary

    try:
        from windvane.testing._plane import Plane
    except ModuleNotFoundError as error:
        advice = f"the plane fixture needs the extra windvane[testing] (no module named {error.name!r})"
        raise pytest.fail.Exception(f"{advice}: install windvane again with it", pytrace=False) from None
    capture = pytestconfig.pluginmanager.getplugin("capturemanager")
    try:
        if capture is not None:
            with capture.global_and_fixture_disabled():  # a first download shows its progress
                binary("etcd")
                binary("kube-apiserver")
    except Error as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    with Plane() as started:
        yield started
