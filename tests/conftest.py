import os
import sys
from pathlib import Path

import pytest

from windvane._local import binaries, envtest

# No test may look for a cloud's metadata service, or reach a cloud by an SDK's default address.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["AWS_ENDPOINT_URL"] = "http://127.0.0.1:9"
if sys.platform == "linux":  # elsewhere, the servers that the tests run on come from there
    envtest.INDEX = envtest.RELEASES = "http://127.0.0.1:9"
os.environ.pop("AWS_CA_BUNDLE", None)  # an operator reads it, and `windvane manifests` would remark on it


@pytest.fixture(scope="session")
def upstream():
    """The folder of other projects' CRDs, roles and samples."""
    folder = os.environ.get("WINDVANE_UPSTREAM")
    if not folder:
        pytest.skip("WINDVANE_UPSTREAM is not set")
    return Path(folder)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="skip the tests that start a server, and those marked slow")


@pytest.fixture(scope="session", autouse=True)
def _quick(pytestconfig):
    """Skips a test where it would look for a server's program, so that no list of such tests can go stale."""
    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("quick"):
            patch.delenv("KUBEBUILDER_ASSETS", raising=False)
            patch.setattr(binaries, "installed", lambda *_: pytest.skip("it needs a server"))
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Off Linux, some tests need a program or a release that has no build."""
    try:
        return (yield)
    except binaries.Lacking as error:
        if sys.platform == "linux":
            raise
        pytest.skip(str(error))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Tests that share servers go to one worker: a file's, or all of one operator's."""
    for item in items:
        if config.getoption("quick") and item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.skip("it is slow"))
        if os.environ.get("EXPLORE_ALL"):  # a full exploration takes many minutes
            item.add_marker(pytest.mark.timeout(3600))
        if item.get_closest_marker("xdist_group") is None:
            item.add_marker(pytest.mark.xdist_group("-".join(item.nodeid.partition("::")[0].split("/")[1:3])))
