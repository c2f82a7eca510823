"""What `windvane demo` shows: this operator at work on a local control plane, step by step."""

import asyncio
import json
import tempfile
from collections.abc import Callable
from typing import Any

import windvane.operators.calico.wire  # noqa: F401 (so that a missing extra is reported before any server starts)
from windvane import Error
from windvane.operators.calico.access import Access, parse_endpoints
from windvane.operators.calico.etcd import Etcd
from windvane.testing import Etcd as EtcdServer
from windvane.testing import Plane, until

_POLICIES = "/apis/networking.k8s.io/v1/namespaces/shop/networkpolicies"
_KEY = "/calico/resources/v3/projectcalico.org/networkpolicies/shop/knp.default.web-to-db"


def tour() -> None:
    say("Starting a Kubernetes API server, and a second etcd to be Calico's datastore ...")
    with Plane() as plane, EtcdServer() as datastore, tempfile.TemporaryDirectory() as folder:
        asyncio.run(_steps(plane, datastore.url, folder))


async def _steps(plane: Plane, url: str, folder: str) -> None:
    etcd = Etcd(Access(endpoints=parse_endpoints(url)))

    async def show(wanted: Callable[[bytes | None], bool]) -> bytes:
        async def arrived() -> list[bytes | None] | None:
            value = (await etcd.get(_KEY)).value
            return [value] if wanted(value) else None

        try:
            (value,) = await until(arrived, timeout=120)
        except TimeoutError:
            raise Error(f"the operator did not act; its last words: {process.output.splitlines()[-1:]}") from None
        _show(value)
        return value or b""

    await etcd.open()
    try:
        await plane.namespace("shop")
        say(f"Running: ETCD_ENDPOINTS={url} windvane run calico")
        async with plane.spawn("calico", f"--status-file={folder}/status.json", env={"ETCD_ENDPOINTS": url}) as process:
            say("\n1. Create the NetworkPolicy shop/web-to-db: pods with app=web may reach app=db on port 5432.")
            await plane.request("POST", _POLICIES, {"metadata": {"name": "web-to-db"}, "spec": _spec(5432)})
            first = await show(lambda value: value is not None)

            say("\n2. Edit it in Kubernetes: the port is now 6432.")
            await plane.request("PATCH", f"{_POLICIES}/web-to-db", {"spec": _spec(6432)})
            right = json.loads(await show(lambda value: value != first))

            say("\n3. Tamper with the value in etcd, behind Kubernetes's back, so that anyone may reach the database.")
            tampered = json.dumps(right | {"spec": right["spec"] | {"ingress": [{"action": "Allow"}]}}).encode()
            await etcd.update(_KEY, lambda _: tampered)
            _show(tampered)

            say("\n4. The operator notices, and repairs it.")
            await show(lambda value: value != tampered)

            say("\n5. Delete the NetworkPolicy.")
            await plane.request("DELETE", f"{_POLICIES}/web-to-db")
            await show(lambda value: value is None)
    finally:
        await etcd.close()


def _spec(port: int) -> dict[str, Any]:
    rule = {"from": [{"podSelector": {"matchLabels": {"app": "web"}}}], "ports": [{"port": port}]}
    return {"podSelector": {"matchLabels": {"app": "db"}}, "ingress": [rule]}


def _show(value: bytes | None) -> None:
    say(f"   key:   {_KEY}")
    say(f"   value: {'(no such key)' if value is None else _layout(json.loads(value), ' ' * 10)}")


def _layout(value: object, indent: str) -> str:
    """JSON with a line for each field, except where a whole part is short enough for one."""
    flat = json.dumps(value)
    if len(indent) + len(flat) <= 100:
        return flat
    if isinstance(value, list):
        return f"[{', '.join(_layout(each, indent) for each in value)}]"
    if isinstance(value, dict):
        lines = (f"\n{indent}  {json.dumps(name)}: {_layout(each, indent + '  ')}" for name, each in value.items())
        return f"{{{','.join(lines)}\n{indent}}}"
    return flat


def say(text: str) -> None:
    print(text, flush=True)
