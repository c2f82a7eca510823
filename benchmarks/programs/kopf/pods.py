"""Reads each of a namespace's pods, at the start and whenever it changes. It keeps no index, which would cost more."""

import os
import time

import kopf

COUNT, UPDATES = int(os.environ["BENCH_COUNT"]), int(os.environ["BENCH_UPDATES"])
seen, checksum, stamps, delays = set(), 0, 0, []


@kopf.on.startup()
async def configure(settings: kopf.OperatorSettings, **_: object) -> None:
    settings.posting.enabled = False


@kopf.on.event("v1", "pods")
async def pod(name: str, annotations: kopf.Annotations, spec: kopf.Spec, status: kopf.Status, **_: object) -> None:
    global checksum, stamps
    if len(seen) == COUNT:
        stamps ^= (sent := int(annotations["sent"]))
        delays.append(time.time_ns() - sent)
        if len(delays) == UPDATES:
            print("updated", stamps, *delays, flush=True)
    elif status.get("podIP") and name not in seen:
        seen.add(name)
        checksum += len(spec["containers"][0]["image"]) + len(spec["nodeName"]) + len(status["podIP"])
        if len(seen) == COUNT:
            print("synced", checksum, flush=True)
