"""The runtime's figures as Prometheus metrics, under controller-runtime's names where it has one."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from windvane._base.metrics import BOUNDS, Durations
from windvane._control.engine import Engine
from windvane._manager.plan import Root

Rows = Mapping[tuple[str, ...], Any]


def registry_for(root: Root) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Runtime(root))
    return registry


def _family(kind: type[Any], name: str, text: str, labels: Iterable[str], rows: Rows) -> Metric:
    family = kind(name, text, labels=list(labels))
    for values, figure in rows.items():
        if isinstance(figure, Durations):
            buckets = zip((*map(str, BOUNDS), "+Inf"), accumulate(figure.counts), strict=True)
            family.add_metric(values, list(buckets), figure.total)
        else:
            family.add_metric(values, figure)
    result: Metric = family
    return result


def _failed(engine: Engine[Any]) -> int:
    return engine.statistics().failed


def _ages(engine: Engine[Any]) -> list[float]:
    return [time.monotonic() - run.started for run in list(engine.running.values())]


_COUNTER, _GAUGE, _HISTOGRAM = CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

_OF_QUEUES: Any = (
    (_GAUGE, "depth", "Keys waiting to run.", lambda e: len(e.queue)),
    (_COUNTER, "adds", "Keys queued.", lambda e: e.queue.adds),
    (_COUNTER, "retries", "Keys queued to run later.", lambda e: _failed(e) + e.outcomes["requeue"]),
    (_HISTOGRAM, "queue_duration_seconds", "How long keys waited.", lambda e: e.waited),
    (_HISTOGRAM, "work_duration_seconds", "How long keys ran.", lambda e: e.worked),
    (_GAUGE, "unfinished_work_seconds", "The summed age of the runs under way.", lambda e: sum(_ages(e))),
    (_GAUGE, "longest_running_processor_seconds", "The oldest run's age.", lambda e: max(_ages(e), default=0)),
)
_OF_CONTROLLERS: Any = (
    (_COUNTER, "reconcile_errors", "Runs that failed.", _failed),
    (_COUNTER, "terminal_reconcile_errors", "Runs that raised Terminal.", lambda e: e.outcomes["terminal"]),
    (_COUNTER, "reconcile_timeouts", "Runs cancelled at their deadline.", lambda e: e.outcomes["timeout"]),
    (_HISTOGRAM, "reconcile_time_seconds", "How long runs took.", lambda e: e.worked),
    (_GAUGE, "max_concurrent_reconciles", "Runs allowed at once.", lambda e: e.tuning.workers),
    (_GAUGE, "active_workers", "Runs under way.", lambda e: len(e.running)),
)
_OF_CACHES: Any = (
    (_GAUGE, "objects", "Objects held.", lambda c: len(c.store)),
    (_GAUGE, "unhealthy", "Whether the cache fails readiness.", lambda c: c.reflector.problem() is not None),
    (_GAUGE, "invalid_objects", "Objects that do not fit the model.", lambda c: len(c.store.broken)),
    (_COUNTER, "decode_errors", "Versions of objects that did not fit the model.", lambda c: c.store.decode_errors),
    (_COUNTER, "lists", "Complete lists.", lambda c: c.reflector.lists),
)


class _Runtime(Collector):
    """Runs in the scraping thread, so it copies whatever the event loop may resize."""

    def __init__(self, root: Root) -> None:
        self._root = root

    def collect(self) -> Iterator[Metric]:
        yield from self._controllers()
        yield from self._caches()
        yield from self._process()

    def _controllers(self) -> Iterator[Metric]:
        engines = {plan.path + each.name: each for plan in self._root.plan.walk() for each, _ in plan.controllers}
        for kind, name, text, figure in _OF_QUEUES:
            rows: Rows = {(label, label): figure(engine) for label, engine in engines.items()}
            yield _family(kind, f"workqueue_{name}", text, ("name", "controller"), rows)
        for kind, name, text, figure in _OF_CONTROLLERS:
            rows = {(label,): figure(engine) for label, engine in engines.items()}
            yield _family(kind, f"controller_runtime_{name}", text, ("controller",), rows)
        rows = {
            (label, result): count
            for label, engine in engines.items()
            for result, count in (
                ("success", engine.outcomes["success"]),
                ("requeue_after", engine.outcomes["requeue"]),
                ("error", _failed(engine)),
            )
        }
        yield _family(_COUNTER, "controller_runtime_reconcile", "Runs by result.", ("controller", "result"), rows)
        rows = {(label, source): n for label, engine in engines.items() for source, n in list(engine.wakes.items())}
        yield _family(_COUNTER, "windvane_wakeups", "Keys woken by changes.", ("controller", "source"), rows)

    def _caches(self) -> Iterator[Metric]:
        caches = [(f"{plan.path}{each.scope}", each) for plan in self._root.plan.walk() for each in plan.caches]
        for kind, name, text, figure in _OF_CACHES:
            rows: Counter[tuple[str, ...]] = Counter()
            for label, cache in caches:
                rows[label,] += figure(cache)
            yield _family(kind, f"windvane_cache_{name}", text, ("cache",), rows)

    def _process(self) -> Iterator[Metric]:
        root = self._root
        rows: Rows = {(str(code or "<error>"), host, verb): n for (host, verb, code), n in list(root.requests.items())}
        yield _family(_COUNTER, "rest_client_requests", "Requests to API servers.", ("code", "host", "method"), rows)
        rows = {(each.election.name,): each.leader for each in root.electors()}
        yield _family(_GAUGE, "leader_election_master_status", "Whether this replica leads.", ("name",), rows)
        rows = {(path, str(code)): n for (path, code), n in list(root.admissions.items())}
        yield _family(_COUNTER, "controller_runtime_webhook_requests", "Admissions.", ("webhook", "code"), rows)
        rows = {(path,): times for path, times in list(root.admission_times.items())}
        yield _family(_HISTOGRAM, "controller_runtime_webhook_latency_seconds", "Their times.", ("webhook",), rows)
        rows = {(plan.path + task.name,): task.failures for plan in root.plan.walk() for task, _ in plan.tasks}
        yield _family(_COUNTER, "windvane_task_failures", "Times that a task raised.", ("task",), rows)
        rows = {(): root.watchdog.stalls if root.watchdog else 0}
        yield _family(_COUNTER, "windvane_loop_stalls", "Times that the event loop was blocked.", (), rows)
