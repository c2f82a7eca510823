"""`is_ready`, and `make_ready` against the API server's validation of each status."""

import pytest

import windvane as wv
from tests.children.support import app, path
from windvane.kinds.apps_v1 import DaemonSet, Deployment, ReplicaSet, StatefulSet
from windvane.kinds.batch_v1 import Job
from windvane.kinds.core_v1 import PersistentVolumeClaim, Pod

POD = {"containers": [{"name": "c", "image": "i"}]}
WORKLOAD = {"selector": {"matchLabels": {"a": "b"}}, "template": {"metadata": {"labels": {"a": "b"}}, "spec": POD}}
SPECS = {
    Deployment: {**WORKLOAD, "replicas": 3},
    StatefulSet: {**WORKLOAD, "replicas": 0},
    DaemonSet: WORKLOAD,
    ReplicaSet: WORKLOAD,
    Job: {"template": {"spec": {**POD, "restartPolicy": "Never"}}},
    Pod: POD,
    PersistentVolumeClaim: {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
}


@pytest.mark.parametrize("model", SPECS)
async def test_an_object_is_ready_once_made_so_and_until_its_spec_changes(plane, ns, model):
    api = plane.api(model, ns)
    made = await api.create(wv.from_json({"metadata": {"name": "a"}, "spec": SPECS[model]}, model))
    assert not wv.is_ready(made)
    assert wv.is_ready(ready := await plane.make_ready(made))
    if "selector" in SPECS[model]:
        assert not wv.is_ready(await api.patch(ready, {"spec": {"minReadySeconds": 5}}))
        assert wv.is_ready(await plane.make_ready(made))


async def test_a_custom_resource_is_ready_for_one_generation(plane, ns, apps):
    made = await apps.create(app())
    assert (wv.is_ready(made), wv.is_ready(await plane.make_ready(made))) == (False, True)
    assert not wv.is_ready(await plane.request("PATCH", path(ns), {"spec": {"size": 2}}))


def condition(name, status="True", **rest):
    return {"conditions": [{"type": name, "status": status, **rest}]}


ROLLED = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas", "currentReplicas"), 3)
CANARY = {"updateStrategy": {"rollingUpdate": {"partition": 2}}}


@pytest.mark.parametrize(
    ("kind", "spec", "status", "expected"),
    [
        ("apps/v1 Deployment", {}, ROLLED, True),
        ("apps/v1 Deployment", {}, ROLLED | {"replicas": 4}, False),
        ("apps/v1 Deployment", {}, ROLLED | {"updatedReplicas": 2}, False),
        ("apps/v1 Deployment", {}, ROLLED | {"availableReplicas": 2}, False),
        (
            "apps/v1 Deployment",
            {},
            ROLLED | condition("Progressing", "False", reason="ProgressDeadlineExceeded"),
            False,
        ),
        ("apps/v1 StatefulSet", {}, ROLLED | {"currentRevision": "a", "updateRevision": "b"}, False),
        ("apps/v1 StatefulSet", CANARY, ROLLED | {"updatedReplicas": 1}, True),
        ("apps/v1 StatefulSet", CANARY, ROLLED | {"updatedReplicas": 0}, False),
        ("apps/v1 StatefulSet", {"updateStrategy": {"type": "OnDelete"}}, ROLLED | {"updateRevision": "b"}, True),
        ("apps/v1 DaemonSet", {}, {"desiredNumberScheduled": 2, "numberReady": 2}, False),
        ("batch/v1 Job", {}, condition("Failed"), False),
        ("v1 Pod", {}, {"phase": "Running", **condition("Ready", "False")}, False),
        ("v1 Pod", {}, {"phase": "Succeeded"}, True),
        ("v1 Service", {}, {}, True),
        ("networking.k8s.io/v1 NetworkPolicy", {}, {}, True),
        ("example.com/v1 Deployment", {}, ROLLED, False),
        ("example.com/v1 App", {}, condition("Ready"), True),
        ("example.com/v1 App", {}, condition("Ready", observedGeneration=1), False),
    ],
)
def test_the_rules(kind, spec, status, expected):
    obj = dict(zip(("apiVersion", "kind"), kind.split(), strict=True))
    obj |= {
        "metadata": {"generation": 2},
        "spec": {"replicas": 3, **spec},
        "status": {"observedGeneration": 2, **status},
    }
    assert wv.is_ready(obj) is expected
    assert not wv.is_ready(obj | {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})


def test_a_slim_model_that_cannot_tell_is_refused():
    class Slim(wv.Resource):
        KIND = Deployment.KIND

    with pytest.raises(wv.Error, match=r"is_ready needs spec\.replicas, which Slim lacks"):
        wv.is_ready(Slim())
