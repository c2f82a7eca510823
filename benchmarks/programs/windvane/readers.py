"""Has every widget read one ConfigMap, and says when they have all read the same text."""

import os

import windvane as wv
from windvane.kinds.core_v1 import ConfigMap


class WidgetSpec(wv.Model):
    text: str


class Widget(wv.Resource):
    KIND = wv.Kind("bench.example.com/v1", "Widget", "widgets")
    spec: WidgetSpec


def setup(mgr: wv.Manager) -> None:
    namespace, count = os.environ["BENCH_NAMESPACE"], int(os.environ["BENCH_COUNT"])
    configs = mgr.cache(ConfigMap, namespace=namespace)
    text, read = "", set[str]()

    @mgr.reconciler(mgr.cache(Widget, namespace=namespace))
    async def widget(widget: Widget) -> None:
        nonlocal text
        shared = await configs.get("shared")
        if shared is None:
            return
        if shared.data["text"] != text:
            text = shared.data["text"]
            read.clear()
        if widget.metadata.name not in read:
            read.add(widget.metadata.name)
            if len(read) == count:
                print("read", text, flush=True)


operator = wv.Operator("readers", setup)
