"""Retires the request that old releases made for the operator itself."""

import windvane as wv
from windvane.operators.cloud_credentials import conditions
from windvane.operators.cloud_credentials.cluster import Cluster
from windvane.operators.cloud_credentials.metrics import Metrics


def declare(mgr: wv.Manager, cluster: Cluster, metrics: Metrics) -> None:
    @mgr.singleton()
    async def cleanup() -> None:
        with metrics.timed("cleanup"):
            request = await cluster.requests.get(wv.Key(cluster.namespace, "cloud-credential-operator-s3"))
            if request is None or request.deleting:
                return
            mode = await cluster.mode()
            if mode.manual:
                message = "nothing needs this request any more: delete it, its Secret and its cloud identity"
                await cluster.requests.set_status(request, conditions.raised(request.state, conditions.STALE, message))
            elif not mode.obstacle:
                await cluster.requests.delete(request)
