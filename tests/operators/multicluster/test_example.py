"""The example of docs/several-clusters.md. It is here to share the second and third API servers."""

import windvane as wv
from examples import fleet
from windvane.kinds.core_v1 import ConfigMap, Secret


async def test_copies_follow_their_source_for_as_long_as_the_cluster_is_listed(planes):
    home, other, _ = planes
    ns = await home.namespace()
    sources, secrets, copies = home.api(ConfigMap, ns), home.api(Secret, ns), other.api(ConfigMap, "default")
    data = {"server": other.admin.server.encode(), "token": other.admin.token.encode(), "ca.crt": other.admin.ca}
    secret = Secret(metadata=wv.Meta(name="other", labels={"fleet": "cluster"}), data=data)
    async with home.run(fleet.operator, namespace=ns) as running:
        await sources.create(ConfigMap(metadata=wv.Meta(name=ns, labels={"fleet": ""}), data={"a": "1"}))
        await secrets.create(secret)
        await running.settle()
        await copies.patch(await copies.get(ns), {"data": {"a": "2"}})
        await running.settle()
        assert (await copies.get(ns)).data == {"a": "1"}
        await secrets.delete("other")
        await running.settle()
        await sources.delete(ns)
        await running.settle()
        assert await copies.get(ns) is not None
        await secrets.create(secret)
        await running.settle()
        assert await copies.get(ns) is None
