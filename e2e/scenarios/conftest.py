from contextlib import ExitStack

import pytest

from e2e.cluster import Cluster


@pytest.fixture
def cluster():
    with ExitStack() as undo:
        yield Cluster(undo)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when == "call" and "cluster" in item.funcargs:
        report.sections.append(("the cluster", item.funcargs["cluster"].report()))
    return report
