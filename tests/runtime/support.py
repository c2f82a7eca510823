"""What the runtime's tests share."""

import asyncio
import logging
import urllib.error
import urllib.request

import windvane as wv
from windvane.kinds.core_v1 import ConfigMap

QUICK = wv.Timeouts(retry_cap=0.3)


class WidgetSpec(wv.Model):
    size: int = 0


class WidgetStatus(wv.Model):
    seen: int | None = None
    note: str | None = None
    observed_generation: int | None = None
    conditions: tuple[wv.Condition, ...] = ()


class Widget(wv.Resource):
    KIND = wv.Kind("runtime.example.com/v1", "Widget", "widgets", define=True)
    spec: WidgetSpec = wv.field(default_factory=WidgetSpec)
    status: WidgetStatus | None = None


def widget(namespace, name, size=0, **meta):
    return Widget(metadata=wv.Meta(namespace=namespace, name=name, **meta), spec=WidgetSpec(size=size))


def config(namespace, name, labels=None, **data):
    return ConfigMap(metadata=wv.Meta(namespace=namespace, name=name, labels=labels or {}), data=data)


def run(plane, setup, *flags, timeouts=QUICK, **options):
    return plane.run(wv.Operator("subject", setup), *flags, timeouts=timeouts, **options)


def schemaless(kind):
    """A CRD that accepts anything."""
    version = {
        "name": kind.version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": str(kind)},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [version],
        },
    }


def lists(relay, path):
    """The first pages of full lists, which leaves out the metadata-only ones that `settle` makes."""
    return [
        each
        for each in relay.requests
        if each.method == "GET"
        and each.path.endswith(path)
        and not each.watch
        and "continue" not in each.query
        and not any("PartialObjectMetadata" in value for value in each.headers.values())
    ]


def warnings(caplog):
    return [each for each in caplog.records if each.levelno >= logging.WARNING and each.name.startswith("windvane")]


async def fetch(address, path):
    def get():
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://{address}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    return await asyncio.to_thread(get)


async def many(count, make, at_once=8):
    limit = asyncio.Semaphore(at_once)

    async def one(index):
        async with limit:
            return await make(index)

    return await asyncio.gather(*map(one, range(count)))
