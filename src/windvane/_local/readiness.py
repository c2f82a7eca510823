"""The status that an object's controller would write once all went well."""

from datetime import UTC, datetime

from windvane._local.admin import Json


def ready_status(obj: Json) -> Json:
    """A merge patch of the status. It depends only on the generation, apart from times that are not set yet."""
    spec, status, generation = obj.get("spec") or {}, obj.get("status") or {}, obj["metadata"].get("generation", 0)
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def conditions(extra: Json | None = None, without: tuple[str, ...] = (), **reasons: str) -> Json:
        stored = {each["type"]: each for each in status.get("conditions") or () if each["type"] not in without}
        for name, reason in reasons.items():
            old = stored.get(name, {})
            since = old.get("lastTransitionTime", now) if old.get("status") == "True" else now
            holds = {"type": name, "status": "True", "reason": reason, "message": "", "lastTransitionTime": since}
            stored[name] = holds | (extra or {})
        return {"conditions": list(stored.values())}

    def counts(count: int, *names: str) -> Json:
        return {"observedGeneration": generation, **dict.fromkeys(names, count)}

    def replicas(*names: str) -> Json:
        return counts(spec.get("replicas", 1), "replicas", "readyReplicas", "availableReplicas", *names)

    match obj["apiVersion"].rpartition("/")[0], obj["kind"]:
        case "apps", "Deployment":
            done = conditions(Available="MinimumReplicasAvailable", Progressing="NewReplicaSetAvailable")
            return {**replicas("updatedReplicas"), "unavailableReplicas": None, **done}
        case "apps", "StatefulSet":
            revision = f"{obj['metadata']['name']}-{generation}"
            rolled = {**replicas("currentReplicas", "updatedReplicas"), "updateRevision": revision}
            held = min(spec["updateStrategy"].get("rollingUpdate", {}).get("partition", 0), spec["replicas"])
            if held:
                return rolled | {"currentReplicas": held, "updatedReplicas": spec["replicas"] - held}
            return rolled | {"currentRevision": revision}
        case "apps", "DaemonSet":
            names = ("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberAvailable")
            nodes = status.get("desiredNumberScheduled") or 1
            return {**counts(nodes, *names, "numberReady"), "numberMisscheduled": 0, "numberUnavailable": None}
        case ("apps", "ReplicaSet") | ("", "ReplicationController"):
            return replicas("fullyLabeledReplicas") | conditions(without=("ReplicaFailure",))
        case "batch", "Job":
            times = {name: status.get(name, now) for name in ("startTime", "completionTime")}
            done = conditions(SuccessCriteriaMet="CompletionsReached", Complete="CompletionsReached")
            return {**times, "succeeded": spec.get("completions") or 1, "active": None, "ready": 0, **done}
        case "", "Pod":
            return {"phase": "Running", **conditions(Initialized="", ContainersReady="", Ready="")}
        case "", "Node":
            return conditions(Ready="KubeletReady")
        case "", "PersistentVolumeClaim":
            return {"phase": "Bound"}
        case "policy", "PodDisruptionBudget":
            return {"observedGeneration": generation}
    observed = {"observedGeneration": generation}
    return observed | conditions(observed, ("Reconciling", "Stalled"), Ready="Ready")
