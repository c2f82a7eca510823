import os
from pathlib import Path

import pytest

# No test may look for a cloud's metadata service, or reach a cloud by an SDK's default address.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["AWS_ENDPOINT_URL"] = "http://127.0.0.1:9"


@pytest.fixture(scope="session")
def upstream():
    """The folder of other projects' CRDs, roles and samples."""
    folder = os.environ.get("WINDVANE_UPSTREAM")
    if not folder:
        pytest.skip("WINDVANE_UPSTREAM is not set")
    return Path(folder)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share servers go to one worker: a file's, or all of one operator's."""
    for item in items:
        if item.get_closest_marker("xdist_group") is None:
            item.add_marker(pytest.mark.xdist_group("-".join(item.nodeid.partition("::")[0].split("/")[1:3])))
