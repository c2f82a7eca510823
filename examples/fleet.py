"""Copies ConfigMaps labelled `fleet` to every cluster that a Secret describes: `windvane run examples/fleet.py`."""

import windvane as wv
from windvane.kinds.core_v1 import ConfigMap, Secret


def setup(mgr: wv.Manager) -> None:
    clusters = mgr.cache(Secret, namespace=mgr.namespace, labels="fleet=cluster")
    sources = mgr.cache(ConfigMap, namespace=mgr.namespace, labels="fleet")

    def copy_to(remote: wv.Manager) -> None:
        copies = remote.cache(ConfigMap, "apply", "delete", namespace="default", labels="fleet-copy")

        @remote.controller(sources.keys(lambda each: [each.key.name]), copies.keys(lambda each: [each.key.name]))
        async def copy(name: str) -> None:
            if source := await sources.get(name):  # at home
                meta = wv.Meta(name=name, labels={"fleet-copy": ""})
                await copies.apply(ConfigMap(metadata=meta, data=source.data))  # over there
            elif stale := await copies.get(name):
                await copies.delete(stale)

    @mgr.controller(clusters.keys())
    async def connect(key: wv.Key) -> None:
        secret = await clusters.get(key)
        if secret is None:
            await mgr.unmount(key.name)
            return
        server, token = secret.data["server"].decode(), secret.data["token"].decode()
        await mgr.mount(key.name, copy_to, cluster=wv.Connection(server, ca=secret.data["ca.crt"], token=token))


operator = wv.Operator("fleet", setup)
