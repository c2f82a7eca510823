"""Only the API server says that something is absent or has changed. A gateway's refusal is a failed request."""

import pytest

import windvane as wv
from tests.support.connecting import connect
from windvane.kinds.core_v1 import ConfigMap

PAGE = "<html><body>404 Not Found</body></html>"


class Unserved(wv.Resource):
    KIND = wv.Kind("unserved.example.com/v1", "Unserved", "unserveds")


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (404, PAGE),
        (404, "404 page not found\n"),
        (404, {"code": 404, "message": "no route", "reason": "NotFound"}),
        (403, PAGE),
        (409, ""),
        (410, PAGE),
    ],
)
async def test_a_gateways_refusal_is_a_bad_gateway(plane, status, body):
    async with plane.relay() as relay, connect(relay.connection) as transport:
        relay.refuse(status, body=body)
        with pytest.raises(wv.ApiError, match=f"{status} .*from a gateway") as caught:
            await transport.request("DELETE", "/api/v1/namespaces/default/configmaps/a")
    assert (isinstance(caught.value, wv.NotFound | wv.Conflict), caught.value.code) == (False, 502)


async def test_the_servers_plain_404_for_a_kind_still_means_absent(plane):
    assert await plane.api(Unserved, "default").get("a") is None


async def test_a_reconcile_is_not_lost_to_a_gateways_404(plane):
    namespace, reconciled = await plane.namespace(), []

    def setup(mgr):
        async def clean_up(obj):
            pass

        @mgr.reconciler(mgr.cache(ConfigMap, "patch", namespace=namespace), finalizer=("example.com/f", clean_up))
        async def work(obj):
            reconciled.append(obj.key.name)

    async with plane.relay() as relay, plane.run(wv.Operator("work", setup), via=relay) as running:
        fault = relay.refuse(404, body=PAGE, method="PATCH", times=1)
        await plane.api(ConfigMap, namespace).create(ConfigMap(metadata=wv.Meta(name="a")))
        await running.settle(advance=3600)
    assert fault.hits == 1 and "a" in reconciled
