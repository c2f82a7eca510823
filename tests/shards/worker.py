"""Copies `wanted` to `done` in each ConfigMap, and journals when each run begins and ends."""

import asyncio
import os
import time

import windvane as wv
from windvane.kinds.core_v1 import ConfigMap


def setup(mgr):
    configs = mgr.cache(ConfigMap, "patch", namespace=mgr.namespace)
    mgr.elect("worker", shards=6, duration=8, renew_deadline=6, retry=0.4)

    def journal(word, name):
        with open(os.environ["JOURNAL"], "a") as file:  # noqa: PTH123
            file.write(f"{time.monotonic()} {os.getpid()} {word} {name}\n")

    @mgr.reconciler(configs, on="shards", workers=32)
    async def copy(config):
        if config.data.get("done") != config.data["wanted"]:
            journal("begin", config.key.name)
            try:
                await asyncio.sleep(0.3)  # so that every hand-over finds runs under way
                await configs.patch(config, {"data": {"done": config.data["wanted"]}})
            finally:
                journal("end", config.key.name)


operator = wv.Operator("worker", setup)
