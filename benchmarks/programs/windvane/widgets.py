"""Gives each widget a ConfigMap and a status, and says when it has seen them all finished."""

import os

import windvane as wv
from windvane.kinds.core_v1 import ConfigMap


class WidgetSpec(wv.Model):
    text: str


class WidgetStatus(wv.Model):
    child: str | None = None
    observed_generation: int | None = None


class Widget(wv.Resource):
    KIND = wv.Kind("bench.example.com/v1", "Widget", "widgets", define=True)
    spec: WidgetSpec
    status: WidgetStatus | None = None


def setup(mgr: wv.Manager) -> None:
    namespace, count = os.environ["BENCH_NAMESPACE"], int(os.environ["BENCH_COUNT"])
    by_apply = os.environ["BENCH_VARIANT"] == "apply"
    widgets = mgr.cache(Widget, "status", namespace=namespace)
    children = mgr.cache(ConfigMap, "create", "patch", "apply", namespace=namespace)
    finished = set()

    @mgr.reconciler(widgets)
    async def widget(widget: Widget) -> None:
        name, data = widget.metadata.name, {"text": widget.spec.text}
        if by_apply:
            await children.apply(ConfigMap(metadata=wv.Meta(name=name), data=data), owner=widget)
        elif (child := await children.get(name)) is None:
            await children.create(ConfigMap(metadata=wv.Meta(name=name), data=data), owner=widget)
        elif child.data != data:
            await children.patch(child, wv.replace(child, data=data))
        status = WidgetStatus(child=name, observed_generation=widget.metadata.generation)
        if widget.status != status:
            await widgets.set_status(widget, status)
        elif name not in finished:
            finished.add(name)
            if len(finished) == count:
                print("finished", count, flush=True)


operator = wv.Operator("widgets", setup)
