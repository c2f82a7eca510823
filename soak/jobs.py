"""The operator under test. It is written so that any slip of the runtime leaves a trace.

A Job has one ConfigMap for each of its parts, made with `generate_name`: only a true cache keeps that from happening
twice. It also has a summary, which copies a source ConfigMap. There is no resync, so a missed wake-up stays missed.
The summary also names the sources that follow its own, which it finds by a label selector. Beside the Jobs, some keys
always fail, and the process that runs alone has a webhook that answers from a cache.
"""

import asyncio
import gc
import itertools
import random
import sys
import time

from prometheus_client import Gauge

import windvane as wv
from windvane.kinds.core_v1 import ConfigMap
from windvane.kinds.meta_v1 import LabelSelector

DURATION, RENEW_DEADLINE = 5, 3
FINALIZER = "soak.example.com/children"
BEGAN = "soak.example.com/began"
"""An annotation: the machine's monotonic clock, read before the write was asked for and so before its fence."""


class JobSpec(wv.Model):
    source: str
    parts: tuple[str, ...]


class JobStatus(wv.Model):
    observed_generation: int | None = None
    conditions: tuple[wv.Condition, ...] = ()


class Job(wv.Resource):
    KIND = wv.Kind("soak.example.com/v1", "Job", "jobs", define=True)
    spec: JobSpec
    status: JobStatus | None = None


def setup(mgr: wv.Manager) -> None:
    namespace = mgr.namespace
    mgr.configure(grace=2, timeouts=wv.Timeouts(connect=3, request=5, watch_idle=6, retry_cap=1, own_write=4))
    mgr.elect("soak", duration=DURATION, renew_deadline=RENEW_DEADLINE, retry=0.5)
    jobs = mgr.cache(Job, namespace=namespace, page_size=10)
    sources = mgr.cache(ConfigMap, namespace=namespace, labels="role=source")
    summaries = mgr.cache(ConfigMap, "apply", "delete", namespace=namespace, labels="role=summary")
    parts = mgr.cache(ConfigMap, "create", "delete", namespace=namespace, labels="role=part", page_size=20)
    by_job = parts.index(lambda part: [owner.uid for owner in part.metadata.owner_references])

    async def clean_up(job: Job) -> None:
        for part in await by_job.get(job.metadata.uid):
            await parts.delete(part)
        await summaries.delete(job.key)

    @mgr.reconciler(jobs, finalizer=(FINALIZER, clean_up), condition="Ready", backoff=(0.1, 5))
    async def run(job: Job) -> None:
        missing = set(job.spec.parts)
        for part in await by_job.get(job.metadata.uid):
            missing.discard(part.data["part"])
            if part.data["part"] not in job.spec.parts:
                await parts.delete(part)
        for name in sorted(missing):
            await asyncio.sleep(random.uniform(0, 0.4))  # work between a read and its write, for faults to land in
            meta = wv.Meta(
                generate_name=f"{name}-", labels={"role": "part"}, annotations={BEGAN: repr(time.monotonic())}
            )
            await parts.create(ConfigMap(metadata=meta, data={"part": name}), owner=job)
        source = await sources.get(job.spec.source)
        followers = [each.key.name for each in await sources.list(labels={"follows": job.spec.source})]
        value = "+".join([source.data["value"] if source else "none", *followers])
        data = {"value": value, "parts": ",".join(job.spec.parts)}
        meta = wv.Meta(name=job.key.name, labels={"role": "summary"})
        await summaries.apply(ConfigMap(metadata=meta, data=data), owner=job)

    names = itertools.count()

    @mgr.controller(wv.Keys.of(*range(30)), backoff=(0.05, 1))
    async def fail(_: int) -> None:
        """Each attempt holds a list and asks for a new name, neither of which may be kept."""
        held = await sources.list()
        await sources.get(f"missing-{next(names)}")
        raise wv.Error("this key always fails") from LookupError(held)

    if namespace == "lone":

        @mgr.validate(ConfigMap, "/ask", timeout=3, object_selector=LabelSelector(match_labels={"role": "question"}))
        async def answer(_: wv.Review[ConfigMap]) -> None:
            raise wv.Denied(f"the sources are {sorted(each.data['value'] for each in await sources.list())}")

    blocks = Gauge("soak_heap_blocks", "Live Python allocations.", registry=mgr.metrics)

    @mgr.task(every=2, on="all")
    async def weigh() -> None:
        gc.collect()
        blocks.set(sys.getallocatedblocks())


operator = wv.Operator("soak", setup)
