"""Whether an object has become what its spec asks for, judged from its status."""

from collections.abc import Callable, Mapping
from typing import Any

from windvane._base.errors import Error
from windvane._model.base import Model
from windvane._model.meta import Kind, Resource
from windvane._model.values import is_native


class _View:
    """Reads a model or a mapping by JSON path. A field that a slim model lacks must not pass for a zero."""

    def __init__(self, obj: Resource | Mapping[str, Any]) -> None:
        self._obj = obj

    def get(self, path: str, *, optional: bool = False) -> Any:
        value: Any = self._obj
        for name in path.split("."):
            if isinstance(value, Model) and name not in value.__struct_encode_fields__ and not optional:
                raise Error(f"is_ready needs {path}, which {type(self._obj).__name__} lacks: add it to the model")
            value = _field(value, name)
        return value

    def count(self, name: str) -> int:
        return self.get(f"status.{name}") or 0

    def wanted(self) -> int:
        return 1 if (replicas := self.get("spec.replicas")) is None else int(replicas)

    def condition(self, name: str, *, optional: bool = False) -> Any:
        listed = self.get("status.conditions", optional=optional) or ()
        return next((each for each in listed if _field(each, "type") == name), None)

    def holds(self, name: str, *, optional: bool = False) -> bool:
        return bool(_field(self.condition(name, optional=optional), "status") == "True")

    def current(self, observed: int | None) -> bool:
        return bool((observed or 0) >= (self.get("metadata.generation") or 0))

    def observed(self) -> bool:
        return self.current(self.get("status.observedGeneration"))


def _field(value: Any, name: str) -> Any:
    if isinstance(value, Model):
        names = value.__struct_encode_fields__
        return getattr(value, value.__struct_fields__[names.index(name)]) if name in names else None
    return value.get(name) if isinstance(value, Mapping) else None


def _all_replicas(view: _View, *counts: str) -> bool:
    wanted = view.wanted()
    return view.observed() and view.count("replicas") == wanted and all(view.count(each) >= wanted for each in counts)


def _deployment(view: _View) -> bool:
    progress, available = (view.condition(each, optional=True) for each in ("Progressing", "Available"))
    return (
        _all_replicas(view, "updatedReplicas", "readyReplicas", "availableReplicas")
        and (progress is None or _field(progress, "reason") in (None, "NewReplicaSetAvailable"))
        and (available is None or _field(available, "status") == "True")
    )


def _stateful_set(view: _View) -> bool:
    if not _all_replicas(view, "readyReplicas"):
        return False
    if view.get("spec.updateStrategy.type", optional=True) == "OnDelete":
        return True  # nothing will replace the old pods, so there is no rollout to wait for
    partition = view.get("spec.updateStrategy.rollingUpdate.partition", optional=True)
    if partition is not None:
        return bool(view.count("updatedReplicas") >= view.wanted() - partition)
    return bool(
        view.get("status.currentRevision") == view.get("status.updateRevision")
        and view.count("currentReplicas") >= view.wanted()
    )


def _daemon_set(view: _View) -> bool:
    counts = ("currentNumberScheduled", "updatedNumberScheduled", "numberAvailable", "numberReady")
    return view.observed() and all(view.count(each) >= view.count("desiredNumberScheduled") for each in counts)


def _replica_set(view: _View) -> bool:
    counts = ("fullyLabeledReplicas", "readyReplicas", "availableReplicas")
    return _all_replicas(view, *counts) and not view.holds("ReplicaFailure", optional=True)


def _pod(view: _View) -> bool:
    phase = view.get("status.phase")
    return phase == "Succeeded" or (phase == "Running" and view.holds("Ready"))


def _by_condition(view: _View) -> bool:
    stamps = (
        view.get("status.observedGeneration", optional=True),
        _field(view.condition("Ready"), "observedGeneration"),
    )
    return (
        view.holds("Ready")
        and all(view.current(each) for each in stamps if each)
        and not (view.holds("Reconciling") or view.holds("Stalled"))
    )


_RULES: dict[tuple[str, str], Callable[[_View], bool]] = {
    ("apps", "Deployment"): _deployment,
    ("apps", "StatefulSet"): _stateful_set,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "ReplicaSet"): _replica_set,
    ("", "ReplicationController"): _replica_set,
    ("", "Pod"): _pod,
    ("", "Node"): _by_condition,
    ("", "PersistentVolumeClaim"): lambda view: view.get("status.phase") == "Bound",
    ("batch", "Job"): lambda view: view.holds("Complete"),
    ("policy", "PodDisruptionBudget"): _View.observed,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): lambda view: view.holds("Established"),
    ("apiregistration.k8s.io", "APIService"): lambda view: view.holds("Available"),
}


def is_ready(obj: Resource | Mapping[str, Any] | None) -> bool:
    """Whether the object, as read or as a write returned it, has reached its latest spec. None is not ready.

    A Deployment, StatefulSet, DaemonSet or ReplicaSet has rolled out, by the rules of kstatus. A Job is complete, a
    Pod is ready or has succeeded, and a claim is bound. A custom resource has a true `Ready` condition, and no
    `observedGeneration` that is behind. A built-in kind with nothing to wait for, such as a Service, is ready.
    Nothing is ready while it is being deleted. Raises `Error` if a slim model lacks a field that decides it.
    """
    if obj is None:
        return False
    if isinstance(obj, Resource):
        kind = obj.KIND
    elif isinstance(obj, Mapping) and obj.get("apiVersion") and obj.get("kind"):
        kind = Kind(obj["apiVersion"], obj["kind"], "")
    else:
        raise Error("is_ready takes an object: a model, or a mapping with apiVersion and kind")
    view = _View(obj)
    if view.get("metadata.deletionTimestamp") is not None:
        return False
    rule = _RULES.get((kind.group, kind.name))
    return rule(view) if rule is not None else is_native(kind) or _by_condition(view)
