"""Gives each widget a ConfigMap and a status, and says when it has seen them all finished.

kopf has no client for a handler's own writes, so they go through aiohttp, which it already uses.
"""

import base64
import os
import ssl
from pathlib import Path

import aiohttp
import kopf
import yaml

COUNT = int(os.environ["BENCH_COUNT"])
WIDGETS = ("bench.example.com", "v1", "widgets")
finished = set()


@kopf.on.startup()
async def configure(settings: kopf.OperatorSettings, memo: kopf.Memo, **_: object) -> None:
    settings.posting.enabled = False
    config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    memo.session = aiohttp.ClientSession(
        cluster["server"],
        connector=aiohttp.TCPConnector(ssl=tls, limit=8),
        headers={"Authorization": f"Bearer {user['token']}"},
        raise_for_status=True,
    )


@kopf.on.create(*WIDGETS)
async def widget(
    name: str, namespace: str, meta: kopf.Meta, spec: kopf.Spec, patch: kopf.Patch, memo: kopf.Memo, **_: object
) -> None:
    child = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"text": spec["text"]}}
    kopf.append_owner_reference(child)
    async with memo.session.post(f"/api/v1/namespaces/{namespace}/configmaps", json=child) as response:
        await response.json()
    patch.status.update(child=name, observedGeneration=meta["generation"])


@kopf.on.event(*WIDGETS)
async def count(name: str, status: kopf.Status, **_: object) -> None:
    if status.get("child") == name and name not in finished:
        finished.add(name)
        if len(finished) == COUNT:
            print("finished", COUNT, flush=True)
