"""How the process is doing, for probes and for people."""

from collections.abc import Callable
from typing import Any

from windvane._base.stacks import crash
from windvane._control.engine import Engine
from windvane._control.records import KeyRecord, RunRecord
from windvane._manager.plan import On, Plan, Root


def liveness(root: Root) -> dict[str, str | None]:
    """Each check's reason to fail, or None. Any thread may ask."""
    own = {plan.path + each.name: _ask(each.reason) for plan in _home(root) for each in plan.checks if each.live}
    return {"event loop": root.watchdog.problem() if root.watchdog else None, **own}


def readiness(root: Root) -> dict[str, str | None]:
    """As `liveness`. A standby is ready, and so is a replica that cannot reach another cluster."""
    checks = {"manager": None if root.plan.state == "running" else f"it is {root.plan.state}"}
    if root.elector is not None:
        checks["lease"] = root.elector.problem
    if root.shards is not None:
        checks["shards"] = root.shards.problem
    for plan in _home(root):
        for name, mount in list(plan.mounts.items()):
            if not mount.plan.remote:
                checks[f"mount {plan.path}{name}"] = mount.problem
        for cache in plan.caches:
            name = f"cache {plan.path}{cache.scope}"
            checks[name] = checks.get(name) or cache.reflector.problem()
        checks |= {plan.path + each.name: _ask(each.reason) for each in plan.checks if not each.live}
    return checks


def _home(root: Root) -> list[Plan]:
    return [plan for plan in root.plan.walk() if not plan.remote]


def _ask(reason: Callable[[], str | None]) -> str | None:
    try:
        return reason() or None
    except Exception as error:
        return f"the check failed: {crash(error)}"


def why(root: Root, key: str) -> dict[str, Any]:
    """`{"key", "matches": [...], "waiting": {controller: reason}}`."""
    controllers = [
        (plan.path + engine.name, engine, on) for plan in root.plan.walk() for engine, on in plan.controllers
    ]
    return {
        "key": key,
        "matches": [_match(label, each) for label, engine, _ in controllers for each in engine.explain(key)],
        "waiting": {label: _waiting(root, engine, on) for label, engine, on in controllers if not engine.active},
    }


def _match(label: str, key: KeyRecord) -> dict[str, Any]:
    waits_for = [": ".join(read) for read in key.waits_for]
    return {"controller": label, **key._asdict(), "waits_for": waits_for, "runs": [_run(run) for run in key.runs]}


def _run(run: RunRecord) -> dict[str, Any]:
    writes = [(f"{each.verb} {each.resource} {each.name}", each.sent) for each in run.writes]
    return run._asdict() | {
        "causes": list(run.causes),
        "reads": [": ".join(read) for read in run.reads],
        "writes": [text for text, sent in writes if sent],
        "skipped": [text for text, sent in writes if not sent],
    }


def _waiting(root: Root, engine: Engine[Any], on: On) -> str | None:
    if engine.active:
        return None
    if on == "leader" and not root.leading.is_set():
        return "this replica is not the leader"
    unsynced = engine.feed.unsynced()
    return f"waiting for {', '.join(unsynced)}" if unsynced else f"the manager is {root.plan.state}"


def overview(root: Root) -> dict[str, Any]:
    plans, elector = list(root.plan.walk()), root.elector
    return {
        "operator": root.name,
        "election": elector and {"lock": str(root.election), "leader": elector.leader, "holder": elector.holder},
        "shards": root.shards and {"count": root.shards.count, "held": sorted(root.shards.owned)},
        "not_ready": {name: reason for name, reason in readiness(root).items() if reason},
        "caches": [
            {
                "name": f"{plan.path}{cache.scope}",
                "objects": len(cache.store),
                "invalid": [str(key) for key in list(cache.store.broken)[:20]],
                "absent": cache.statistics().absent,
                "problem": cache.reflector.problem(),
            }
            for plan in plans
            for cache in plan.caches
        ],
        "controllers": [
            {
                "name": plan.path + engine.name,
                "waiting": _waiting(root, engine, on),
                "queued": len(engine.queue),
                "running": len(engine.running),
                "outcomes": dict(engine.outcomes),
                "failing": [each._asdict() for each in engine.statistics().failing],
            }
            for plan in plans
            for engine, on in plan.controllers
        ],
        "tasks": [
            {"name": plan.path + task.name, "failures": task.failures} for plan in plans for task, _ in plan.tasks
        ],
    }
