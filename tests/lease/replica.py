"""An operator that signs each job with a ConfigMap, once the file `gate` exists."""

import asyncio
import logging
import time
from pathlib import Path

import windvane as wv
from windvane.kinds.core_v1 import ConfigMap

log = logging.getLogger("replica")


class Options(wv.Model):
    name: str
    namespace: str
    gate: Path
    block: bool = False


def setup(mgr, options):
    jobs = mgr.cache(ConfigMap, namespace=options.namespace, labels="job")
    signatures = mgr.api(ConfigMap, "apply", namespace=options.namespace)
    mgr.elect("lock", namespace=options.namespace, duration=900, renew_deadline=600, retry=300)

    @mgr.reconciler(jobs)
    async def sign(job):
        log.info("working on %s", job.key.name)
        while options.block and not options.gate.exists():
            time.sleep(0.05)  # blocks the loop
        while not options.gate.exists():
            await asyncio.sleep(0.05)
        meta = wv.Meta(namespace=options.namespace, name=f"{job.key.name}-by-{options.name}", labels={"signed": ""})
        await signatures.apply(ConfigMap(metadata=meta))


operator = wv.Operator("replica", setup, Options)
