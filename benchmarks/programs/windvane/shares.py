"""One replica among several that share a namespace's pods. On SIGUSR1 it tells which updates it has read."""

import asyncio
import os
import signal

import windvane as wv
from windvane.kinds.core_v1 import Pod


def setup(mgr: wv.Manager) -> None:
    mgr.configure(timeouts=wv.Timeouts(watch_idle=3600))  # its watch is silent while the backlog builds
    mgr.elect(os.environ["BENCH_LEASE"], shards=int(os.environ["BENCH_COUNT"]))
    pods = mgr.cache(Pod, namespace=os.environ["BENCH_NAMESPACE"], sharded=os.environ["BENCH_VARIANT"] == "sharded")
    updates, stamps = 0, 0

    @mgr.reconciler(pods, on="shards")
    async def pod(pod: Pod) -> None:
        nonlocal updates, stamps
        if sent := pod.metadata.annotations.get("sent"):
            updates, stamps = updates + 1, stamps ^ int(sent)

    @mgr.task(on="all")
    async def tell() -> None:
        asyncio.get_running_loop().add_signal_handler(
            signal.SIGUSR1, lambda: print("read", updates, stamps, flush=True)
        )
        await asyncio.Event().wait()


operator = wv.Operator("shares", setup)
