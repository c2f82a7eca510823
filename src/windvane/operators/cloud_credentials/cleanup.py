"""Retires the request that old releases made for the operator itself."""

import windvane as wv
from windvane.operators.cloud_credentials import conditions
from windvane.operators.cloud_credentials.metrics import Metrics
from windvane.operators.cloud_credentials.site import Site


def declare(mgr: wv.Manager, site: Site, metrics: Metrics) -> None:
    @mgr.singleton()
    async def cleanup() -> None:
        with metrics.timed("cleanup"):
            request = await site.requests.get(wv.Key(site.namespace, "cloud-credential-operator-s3"))
            if request is None or request.deleting:
                return
            mode = await site.mode()
            if mode.manual:
                message = "nothing needs this request any more: delete it, its Secret and its cloud identity"
                await site.requests.set_status(request, conditions.raised(request.state, conditions.STALE, message))
            elif not mode.obstacle:
                await site.requests.delete(request)
