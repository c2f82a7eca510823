"""Caches a namespace's pods and reads each one, at the start and whenever it changes."""

import os
import time

import windvane as wv


class Container(wv.Model):
    image: str


class Spec(wv.Model):
    node_name: str = ""
    containers: tuple[Container, ...] = ()


class Status(wv.Model):
    pod_ip: str = wv.field(default="", name="podIP")


class SlimPod(wv.Resource):
    KIND = wv.Kind("v1", "Pod", "pods")
    spec: Spec
    status: Status


def setup(mgr: wv.Manager) -> None:
    count, updates = int(os.environ["BENCH_COUNT"]), int(os.environ["BENCH_UPDATES"])
    if os.environ["BENCH_VARIANT"] == "slim":
        Pod = SlimPod
    else:
        from windvane.kinds.core_v1 import Pod  # type: ignore[assignment]  # it has SlimPod's fields
    if os.environ["BENCH_VARIANT"] == "burst":
        mgr.configure(timeouts=wv.Timeouts(watch_idle=3600))  # its watch is silent while the backlog builds
    seen: set[str] = set()
    checksum, stamps, delays = 0, 0, []

    @mgr.reconciler(mgr.cache(Pod, namespace=os.environ["BENCH_NAMESPACE"]))
    async def pod(pod: SlimPod) -> None:
        nonlocal checksum, stamps
        if len(seen) == count:
            stamps ^= (sent := int(pod.metadata.annotations["sent"]))
            delays.append(time.time_ns() - sent)
            if len(delays) == updates:
                print("updated", stamps, " ".join(map(str, delays)), flush=True)
        elif pod.status.pod_ip and pod.metadata.name not in seen:
            seen.add(pod.metadata.name)
            checksum += len(pod.spec.containers[0].image) + len(pod.spec.node_name) + len(pod.status.pod_ip)
            if len(seen) == count:
                print("synced", checksum, flush=True)


operator = wv.Operator("pods", setup)
