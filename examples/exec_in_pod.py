"""Waits for a pod to be ready and runs a command in it: `python examples/exec_in_pod.py db-0 psql -c 'select 1'`."""

import argparse
import asyncio
import sys

import windvane as wv
from windvane.kinds.core_v1 import Pod


async def main(namespace: str | None, pod: str, container: str | None, command: list[str], patience: float) -> int:
    async with wv.connect() as kube:  # KUBECONFIG, the pod's account, or ~/.kube/config
        pods = kube.api(Pod, namespace or kube.namespace)
        await pods.wait(pod, "Ready", timeout=patience)
        out, err = sys.stdout.buffer.write, sys.stderr.buffer.write
        done = await pods.exec(pod, command, container=container, stdout=out, stderr=err)
        return done.status


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--namespace")
    parser.add_argument("-c", "--container")
    parser.add_argument("--wait", type=float, default=60, help="seconds to wait for the pod")
    parser.add_argument("pod")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    try:
        sys.exit(asyncio.run(main(given.namespace, given.pod, given.container, given.command, given.wait)))
    except (wv.Error, TimeoutError) as error:
        sys.exit(str(error))
