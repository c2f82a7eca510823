"""Installs a rendered chart for each App, and prunes what the chart drops: `windvane run examples/chart.py`."""

import json
from pathlib import Path
from string import Template

import windvane as wv

CHART = Path(__file__).with_name("chart_files")


class AppSpec(wv.Model):
    image: str
    replicas: int = 1
    features: tuple[str, ...] = ()  # "service" and "themes" each add a file of the chart


class AppStatus(wv.Model):
    conditions: tuple[wv.Condition, ...] = ()


class App(wv.Resource):
    KIND = wv.Kind("example.com/v1", "App", "apps", define=True)
    spec: AppSpec
    status: AppStatus | None = None


def render(app: App) -> bytes:
    """Stands in for `helm template`. Each value goes in as JSON, so that it stays one value."""
    values = {"name": app.key.name, "image": app.spec.image, "replicas": app.spec.replicas}
    files = [each for each in sorted(CHART.glob("*.yaml")) if each.stem in ("workload", *app.spec.features)]
    text = "\n---\n".join(each.read_text() for each in files)
    return Template(text).substitute({name: json.dumps(value) for name, value in values.items()}).encode()


def setup(mgr: wv.Manager) -> None:
    apps = mgr.cache(App)
    # A list of kinds in place of "*" gives a narrower role.
    charts = mgr.documents("apply", "delete", kinds="*", labels="app.kubernetes.io/managed-by=chart")
    mgr.elect("chart")

    @mgr.reconciler(apps, prune=[charts], condition="Ready")
    async def install(app: App) -> None:
        installed = await charts.apply(wv.load_yaml(render(app), "the chart"), owner=app)
        for each in installed:
            if each["kind"] == "Deployment" and not wv.is_ready(each):
                raise wv.Waiting("RollingOut", "the pods are starting")  # pruning waits too


operator = wv.Operator("chart", setup)
