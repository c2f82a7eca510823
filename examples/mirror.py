"""Keeps a copy of a shared ConfigMap wherever a Mirror asks for one: `windvane run examples/mirror.py`."""

import windvane as wv
from windvane.kinds.core_v1 import ConfigMap


class MirrorSpec(wv.Model):
    source: str  # a ConfigMap in the namespace "shared"


class MirrorStatus(wv.Model):
    copied: int | None = None


class Mirror(wv.Resource):
    KIND = wv.Kind("example.com/v1", "Mirror", "mirrors", define=True)
    spec: MirrorSpec
    status: MirrorStatus | None = None


def setup(mgr: wv.Manager) -> None:
    mirrors = mgr.cache(Mirror, "status")  # the verbs are the RBAC
    sources = mgr.cache(ConfigMap, namespace="shared")
    copies = mgr.cache(ConfigMap, "apply", labels="app=mirror")
    mgr.elect("mirror")

    @mgr.reconciler(mirrors)
    async def copy(mirror: Mirror) -> None:
        source = await sources.get(mirror.spec.source)
        if source is None:
            return  # we run again when it appears
        meta = wv.Meta(namespace=mirror.key.namespace, name=mirror.key.name, labels={"app": "mirror"})
        await copies.apply(ConfigMap(metadata=meta, data=source.data), owner=mirror)  # drift wakes us too
        await mirrors.set_status(mirror, MirrorStatus(copied=len(source.data)))  # skipped if unchanged


operator = wv.Operator("mirror", setup)
