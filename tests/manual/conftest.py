import pytest

from windvane import testing


@pytest.fixture(scope="package")
def plane():
    """Of their own: the examples use fixed names, install webhooks, and `diff` sees all that is there."""
    with testing.Plane() as started:
        yield started
