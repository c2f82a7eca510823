"""Input for a type checker, which must report each line that ends in `# wrong`, and no other."""

from collections.abc import Mapping
from typing import Any, assert_type

import windvane as wv
from windvane.kinds.apps_v1 import Deployment, DeploymentStatus
from windvane.kinds.core_v1 import Pod, PodStatus
from windvane.typing import Labels, Verb


class Loose(wv.Resource):
    status: Mapping[str, Any] | None = None


def verbs(mgr: wv.Manager, more: list[Verb], labels: Labels) -> None:
    mgr.cache(Pod, "status", "exec:create", "log:get", *more, labels=labels)
    mgr.cache(Pod, "aply")  # wrong
    mgr.api(Pod, "logs:get")  # wrong
    mgr.documents("patch", kinds="*")  # wrong


async def statuses(pods: wv.Cache[Pod], pod: Pod, sets: wv.Api[Deployment], loose: wv.Api[Loose]) -> None:
    assert_type(await pods.set_status(pod, PodStatus()), Pod)
    await sets.set_status(Deployment(), DeploymentStatus())
    await loose.set_status(Loose(), {"phase": "Done"})
    await pods.set_status(pod, DeploymentStatus())  # wrong
    await pods.set_status(pod, {"phase": "Running"})  # wrong
    await sets.set_status(pod, DeploymentStatus())  # wrong


def conditions(ready: bool) -> None:
    wv.Condition(type="Ready", status="True" if ready else "False")
    wv.Condition(type="Ready", status="true")  # wrong
    wv.Condition(type="Ready", status=ready)  # wrong


async def results(pods: wv.Api[Pod], charts: wv.Documents) -> None:
    assert_type(await pods.logs("db"), str)
    async for line in pods.logs("db", follow=True):
        assert_type(line, str)
    assert_type(await pods.wait("db", lambda pod: pod.status), Pod)
    assert_type(await charts.apply({"kind": "Pod"}), dict[str, Any])
    assert_type(await charts.apply(wv.load_yaml(b"", "chart")), list[dict[str, Any]])
    await pods.logs("db", follow=True)  # wrong
