import asyncio

import pytest

import windvane as wv
from windvane.kinds.core_v1 import ConfigMap


class Unicorn(wv.Resource):
    KIND = wv.Kind("never.example.com/v1", "Unicorn", "unicorns")


async def test_a_kind_that_may_only_be_unserved_raises_while_it_is_forbidden(plane):
    caches = {}

    def setup(mgr):
        caches.update({model: mgr.cache(model, optional="unserved") for model in (Unicorn, ConfigMap)})

    rules = [{"apiGroups": ["never.example.com"], "resources": ["*"], "verbs": ["list", "watch"]}]
    account = await plane.service_account(await plane.namespace(), "narrow", rules=rules)
    async with plane.run(wv.Operator("strict", setup), service_account=account):
        assert await caches[Unicorn].list() == []
        with pytest.raises(wv.ApiError, match="cannot list configmaps"):
            await caches[ConfigMap].list()


async def test_a_webhook_does_not_wait_for_the_rate_limit(plane):
    namespace, handles = await plane.namespace(), []

    def setup(mgr):
        mgr.configure(qps=0.0001, burst=1)
        handles.append(mgr.api(ConfigMap, "get", namespace=namespace))

        @mgr.mutate(ConfigMap, "/look")
        async def look(review):
            if review.namespace != namespace:
                return None
            return wv.replace(review.object, data={"found": str(await handles[0].get("other"))})

    async with plane.run(wv.Operator("hurried", setup)):
        await handles[0].get("spends-the-burst")
        queued = asyncio.create_task(handles[0].get("waits-for-hours"))
        created = await plane.api(ConfigMap, namespace).create(ConfigMap(metadata=wv.Meta(name="a")))
        assert created.data == {"found": "None"} and not queued.done()
        queued.cancel()
