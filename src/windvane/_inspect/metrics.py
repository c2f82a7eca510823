"""The runtime's figures as Prometheus metrics, under controller-runtime's names where it has one."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any, TypeVar

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from windvane._base.metrics import BOUNDS, COARSE, Durations
from windvane._cache.store import CacheStatistics
from windvane._control.records import ControllerStatistics
from windvane._inspect.statistics import ProcessStatistics

T = TypeVar("T")
Rows = Mapping[tuple[str, ...], Any]
Figures = tuple[tuple[type[Metric], str, str, Callable[[T], Any]], ...]  # type, name, help, and how to read it


def registry_for(statistics: Callable[[], ProcessStatistics | None]) -> CollectorRegistry:
    """`statistics` gives None until there is a process."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Runtime(statistics))
    return registry


def _family(kind: type[Any], name: str, text: str, labels: Iterable[str], rows: Rows) -> Metric:
    family = kind(name, text, labels=list(labels))
    for values, figure in rows.items():
        if isinstance(figure, Durations):
            buckets = zip((*map(str, BOUNDS), "+Inf"), accumulate(figure.counts), strict=True)
            fine = name == "controller_runtime_reconcile_time_seconds"
            shown = [(le, count) for le, count in buckets if fine or le == "+Inf" or float(le) in COARSE]
            family.add_metric(values, shown, figure.total)
        else:
            family.add_metric(values, figure)
    result: Metric = family
    return result


_COUNTER, _GAUGE, _HISTOGRAM = CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

_OF_QUEUES: Figures[ControllerStatistics] = (
    (_GAUGE, "depth", "Keys waiting to run.", lambda e: e.queued),
    (_COUNTER, "adds", "Keys queued.", lambda e: e.adds),
    (_COUNTER, "retries", "Keys queued to run later.", lambda e: e.failed + e.count("requeue")),
    (_HISTOGRAM, "queue_duration_seconds", "How long keys waited.", lambda e: e.waited),
    (_HISTOGRAM, "work_duration_seconds", "How long keys ran.", lambda e: e.worked),
    (_GAUGE, "unfinished_work_seconds", "The summed age of the runs under way.", lambda e: sum(e.running)),
    (_GAUGE, "longest_running_processor_seconds", "The oldest run's age.", lambda e: max(e.running, default=0)),
)
_OF_CONTROLLERS: Figures[ControllerStatistics] = (
    (_COUNTER, "reconcile_errors", "Runs that failed.", lambda e: e.failed),
    (_COUNTER, "terminal_reconcile_errors", "Runs that raised Terminal.", lambda e: e.count("terminal")),
    (_COUNTER, "reconcile_timeouts", "Runs cancelled at their deadline.", lambda e: e.count("timeout")),
    (_HISTOGRAM, "reconcile_time_seconds", "How long runs took.", lambda e: e.worked),
    (_GAUGE, "max_concurrent_reconciles", "Runs allowed at once.", lambda e: e.workers),
    (_GAUGE, "active_workers", "Runs under way.", lambda e: len(e.running)),
)
_RESULTS: dict[str, Callable[[ControllerStatistics], int]] = {
    "success": lambda e: e.count("success"),
    "requeue": lambda _: 0,
    "requeue_after": lambda e: e.count("requeue"),
    "waiting": lambda e: e.count("waiting"),
    "error": lambda e: e.failed,
}
_OF_CACHES: Figures[CacheStatistics] = (
    (_GAUGE, "objects", "Objects held.", lambda c: c.objects),
    (_GAUGE, "unhealthy", "Whether the cache fails readiness.", lambda c: c.problem is not None),
    (_GAUGE, "invalid_objects", "Objects that do not fit the model.", lambda c: c.invalid),
    (_COUNTER, "decode_errors", "Versions of objects that did not fit the model.", lambda c: c.decode_errors),
    (_COUNTER, "lists", "Complete lists.", lambda c: c.lists),
)


class _Runtime(Collector):
    """Runs in the scraping thread. It keeps nothing between scrapes, so a part that has gone leaves no series."""

    def __init__(self, statistics: Callable[[], ProcessStatistics | None]) -> None:
        self._statistics = statistics

    def collect(self) -> Iterator[Metric]:
        if (now := self._statistics()) is not None:
            yield from _controllers(now.controllers)
            yield from _caches(now.caches)
            yield from _process(now)


def _controllers(controllers: list[ControllerStatistics]) -> Iterator[Metric]:
    for kind, name, text, figure in _OF_QUEUES:
        rows: Rows = {(each.name, each.name): figure(each) for each in controllers}
        yield _family(kind, f"workqueue_{name}", text, ("name", "controller"), rows)
    for kind, name, text, figure in _OF_CONTROLLERS:
        rows = {(each.name,): figure(each) for each in controllers}
        yield _family(kind, f"controller_runtime_{name}", text, ("controller",), rows)
    rows = {(each.name, result): figure(each) for each in controllers for result, figure in _RESULTS.items()}
    yield _family(_COUNTER, "controller_runtime_reconcile", "Runs by result.", ("controller", "result"), rows)
    rows = {(each.name, source): n for each in controllers for source, n in each.wakes.items()}
    yield _family(_COUNTER, "windvane_wakeups", "Keys woken by changes.", ("controller", "source"), rows)


def _caches(caches: list[CacheStatistics]) -> Iterator[Metric]:
    for kind, name, text, figure in _OF_CACHES:
        rows: Counter[tuple[str, ...]] = Counter()
        for cache in caches:  # two may have one name
            rows[cache.name,] += figure(cache)
        yield _family(kind, f"windvane_cache_{name}", text, ("cache",), rows)


def _process(now: ProcessStatistics) -> Iterator[Metric]:
    rows: Rows = {(str(code or "<error>"), host, verb): n for (host, verb, code), n in now.requests.items()}
    yield _family(_COUNTER, "rest_client_requests", "Requests to API servers.", ("code", "host", "method"), rows)
    rows = {(each.name,): each.leader for each in (now.election, *(now.shards.leases if now.shards else ())) if each}
    yield _family(_GAUGE, "leader_election_master_status", "Whether this replica leads.", ("name",), rows)
    rows = {(path, str(code)): n for (path, code), n in now.admissions.items()}
    yield _family(_COUNTER, "controller_runtime_webhook_requests", "Admissions.", ("webhook", "code"), rows)
    rows = {(path,): times for path, times in now.admission_times.items()}
    yield _family(_HISTOGRAM, "controller_runtime_webhook_latency_seconds", "Their times.", ("webhook",), rows)
    rows = {(task.name,): task.failures for task in now.tasks}
    yield _family(_COUNTER, "windvane_task_failures", "Times that a task raised.", ("task",), rows)
    dropped = sum((Counter(each) for manager in now.managers for each in manager.dropped_events), Counter[str]())
    rows = {(cause,): count for cause, count in dropped.items()}
    yield _family(_COUNTER, "windvane_events_dropped", "Events that were never stored.", ("cause",), rows)
    yield _family(_COUNTER, "windvane_loop_stalls", "Times that the event loop was blocked.", (), {(): now.loop_stalls})
