"""Follows CloudCredential's log levels, never below the command line's."""

import logging
from collections.abc import AsyncIterator

import windvane as wv
from windvane.operators.cloud_credentials.cluster import Cluster
from windvane.operators.cloud_credentials.kinds import CloudCredential
from windvane.operators.cloud_credentials.metrics import Metrics

# The runtime keeps libraries from following it down: botocore would print keys.
_LEVELS = {"Normal": logging.INFO, "Debug": logging.DEBUG, "Trace": logging.DEBUG, "TraceAll": logging.DEBUG}


def declare(mgr: wv.Manager, cluster: Cluster, metrics: Metrics) -> None:
    root = logging.getLogger()
    floor = root.level

    @mgr.startup
    async def restore() -> AsyncIterator[None]:
        yield
        root.setLevel(floor)

    @mgr.singleton(on="all")
    async def loglevel() -> None:
        with metrics.timed("loglevel"):
            config = await cluster.singleton(CloudCredential)
            asked = (config.spec.log_level, config.spec.operator_log_level) if config else ()
            root.setLevel(min([floor, *(_LEVELS.get(each, floor) for each in asked)]))
