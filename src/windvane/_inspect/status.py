"""How the process is doing, for probes, and as JSON for `windvane why` and other programs."""

from typing import Any

from windvane._base.stacks import crash
from windvane._control.records import KeyRecord, RunRecord
from windvane._inspect.statistics import Inspected, ProcessStatistics


def liveness(process: Inspected) -> dict[str, str | None]:
    """Each check's reason to fail, or None."""
    return _ask(process, live=True)


def readiness(process: Inspected) -> dict[str, str | None]:
    """As `liveness`. A standby is ready, and so is a replica that cannot reach another cluster."""
    now = process.statistics()
    state = now.managers[0].state
    checks = {"manager": None if state == "running" else f"it is {state}"}
    checks |= {name: each.problem for name, each in (("lease", now.election), ("shards", now.shards)) if each}
    for manager in now.managers:
        if not manager.remote:
            checks |= {f"mount {mount.name}": mount.problem for mount in manager.mounts if not mount.remote}
            for cache in manager.caches:  # two may have one name
                checks[f"cache {cache.name}"] = checks.get(f"cache {cache.name}") or cache.problem
    return checks | _ask(process, live=False)


def not_ready(process: Inspected) -> dict[str, str]:
    return {name: reason for name, reason in readiness(process).items() if reason}


def _ask(process: Inspected, *, live: bool) -> dict[str, str | None]:
    answers = {}
    for check in process.checks():
        if check.live == live:
            try:
                answers[check.name] = check.reason() or None
            except Exception as error:
                answers[check.name] = f"the check failed: {crash(error)}"
    return answers


def why(key: str, matches: list[tuple[str, KeyRecord]], now: ProcessStatistics) -> dict[str, Any]:
    """`{"key", "matches": [...], "waiting": {controller: reason}}`, and `"shards"` if some are held elsewhere."""
    answer = {"key": key, "matches": [_match(*each) for each in matches], "waiting": now.waiting}
    if now.shards and len(now.shards.held) < len(now.shards.leases):
        return answer | {"shards": f"this replica holds {len(now.shards.held)} of {len(now.shards.leases)} shards"}
    return answer


def _match(label: str, key: KeyRecord) -> dict[str, Any]:
    waits_for = [": ".join(read) for read in key.waits_for]
    return {"controller": label, **key._asdict(), "waits_for": waits_for, "runs": list(map(in_words, key.runs))}


def in_words(run: RunRecord) -> dict[str, Any]:
    writes = [(f"{each.verb} {each.resource} {each.name}", each.sent) for each in run.writes]
    return run._asdict() | {
        "causes": list(run.causes),
        "reads": [": ".join(read) for read in run.reads],
        "writes": [text for text, sent in writes if sent],
        "skipped": [text for text, sent in writes if not sent],
    }


def overview(process: Inspected) -> dict[str, Any]:
    now = process.statistics()
    lease, waiting, caches, controllers = now.election, now.waiting, [], []
    for cache in now.caches:
        held = {"name": cache.name, "objects": cache.objects, "invalid": list(cache.invalid_keys)}
        caches.append(held | {"absent": cache.absent, "problem": cache.problem})
    for each in now.controllers:
        work = {"name": each.name, "waiting": waiting.get(each.name), "queued": each.queued}
        failing = [key._asdict() for key in each.failing]
        controllers.append(work | {"running": len(each.running), "outcomes": each.outcomes, "failing": failing})
    return {
        "operator": now.name,
        "election": lease and {"lock": lease.lock, "leader": lease.leader, "holder": lease.holder},
        "shards": now.shards and {"count": len(now.shards.leases), "held": list(now.shards.held)},
        "not_ready": not_ready(process),
        "caches": caches,
        "controllers": controllers,
        "tasks": [task._asdict() for task in now.tasks],
    }
