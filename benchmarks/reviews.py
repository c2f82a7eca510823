"""The caller's side of a mutating webhook: AdmissionReviews over kept-alive TLS connections, and their answers."""

import asyncio
import base64
import contextlib
import copy
import json
import re
import ssl
import time
from collections.abc import Sequence
from typing import Any

import windvane as wv
from benchmarks.pods import Json


def request(pod: Json) -> bytes:
    """An HTTP request that asks to admit this pod."""
    meta = pod["metadata"]
    asked = {
        "uid": meta["uid"],
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "name": meta["name"],
        "namespace": meta["namespace"],
        "operation": "CREATE",
        "userInfo": {"username": "system:kube-controller-manager", "groups": ["system:authenticated"]},
        "object": {"kind": "Pod", "apiVersion": "v1"} | pod,
        "oldObject": None,
        "dryRun": False,
    }
    review = {"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "request": asked}
    body = json.dumps(review, separators=(",", ":"))
    return (
        "POST /mutate?timeout=10s HTTP/1.1\r\nHost: localhost\r\nAccept: application/json, */*\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    ).encode()


async def send(port: int, tls: ssl.SSLContext, requests: Sequence[bytes], connections: int) -> list[tuple[bytes, int]]:
    """Each request's answer, and the nanoseconds that it took."""
    answers, left = [(b"", 0)] * len(requests), iter(enumerate(requests))

    async def converse() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=tls)
        with contextlib.closing(writer):
            for number, each in left:
                began = time.monotonic_ns()
                writer.write(each)
                head = await reader.readuntil(b"\r\n\r\n")
                if not (length := re.match(rb"(?is)HTTP/1.1 200 .*content-length: *(\d+)", head)):
                    raise wv.Error(f"it answered {head[:200]!r}")
                answers[number] = await reader.readexactly(int(length[1])), time.monotonic_ns() - began

    try:
        await asyncio.gather(*(converse() for _ in range(connections)))
    except (OSError, EOFError) as error:
        raise wv.Error(f"it did not answer: {error}") from None
    return answers


def _patched(pod: Json, patch: list[Json]) -> Json:
    pod = copy.deepcopy(pod)
    for step in patch:
        *parents, last = (each.replace("~1", "/").replace("~0", "~") for each in step["path"].split("/")[1:])
        at: Any = pod
        for each in parents:
            at = at[int(each) if isinstance(at, list) else each]
        place = last if isinstance(at, dict) else len(at) if last == "-" else int(last)
        if step["op"] == "remove":
            del at[place]
        elif step["op"] == "add" and isinstance(at, list):
            at.insert(int(place), step["value"])
        else:
            at[place] = step["value"]
    return pod


def check(pod: Json, answer: bytes) -> None:
    """Raises `Error` unless the answer admits this pod with the label and the variable, and no other change."""
    wanted = copy.deepcopy(pod)
    wanted["metadata"]["labels"]["injected"] = "yes"
    wanted["spec"]["containers"][0]["env"].append({"name": "INJECTED", "value": "yes"})
    with contextlib.suppress(LookupError, ValueError):
        response = json.loads(answer)["response"]
        patched = _patched(pod, json.loads(base64.b64decode(response["patch"])))
        if response["allowed"] and response["uid"] == pod["metadata"]["uid"] and patched == wanted:
            return
    raise wv.Error(f"its answer for {pod['metadata']['name']} is wrong: {answer[:300]!r}")
