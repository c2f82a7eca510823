"""Stamps each labelled ConfigMap with a digest of its data, sharing the work among however many replicas run."""

import hashlib

import windvane as wv
from windvane.kinds.core_v1 import ConfigMap


def setup(mgr: wv.Manager) -> None:
    configs = mgr.cache(ConfigMap, "patch", namespace=mgr.namespace, labels="stamp=yes")
    mgr.elect("stamper", shards=12)

    @mgr.reconciler(configs, on="shards")
    async def stamp(config: ConfigMap) -> None:
        digest = hashlib.sha256(repr(sorted(config.data.items())).encode()).hexdigest()
        annotations = {**config.metadata.annotations, "example.com/digest": digest}
        await configs.patch(config, config.with_meta(annotations=annotations))


operator = wv.Operator("stamper", setup)
