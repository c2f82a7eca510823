"""The `cco_*` metrics. Each change adjusts the counts, so nothing is ever counted over again."""

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager

from prometheus_client import Histogram
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

import windvane as wv
from windvane.kinds.core_v1 import Secret
from windvane.operators.cloud_credentials import conditions, targets
from windvane.operators.cloud_credentials.cluster import Cluster
from windvane.operators.cloud_credentials.platforms import PLATFORMS, aws_formats, azure, base

_CLOUDS = {f"{each.prefix}ProviderSpec": each.name.lower() for each in PLATFORMS.values()}
_GRADES = {base.MINT: "mint", base.PASSTHROUGH: "passthrough", base.INSUFFICIENT: "degraded"}
_POLL = 4


class Metrics(Collector):
    """`collect` runs in another thread, and so only looks things up."""

    def __init__(self, mgr: wv.Manager) -> None:
        self._durations = Histogram(
            "cco_controller_reconcile_seconds",
            "How long each controller's runs took.",
            ["controller"],
            buckets=(0.001, 0.01, 0.1, 1, 10, 30, 60, 120),
            registry=mgr.metrics,
        )
        self._counted: dict[wv.Key, list[str]] = {}
        self._counts: Counter[str] = Counter()  # of clouds and of conditions
        self._mode = "unknown"
        self._federated: set[wv.Key] = set()
        mgr.metrics.register(self)

    def timed(self, controller: str) -> AbstractContextManager[object]:
        return self._durations.labels(controller).time()

    def collect(self) -> Iterator[Metric]:
        manual = self._mode == "manual"
        clouds = GaugeMetricFamily("cco_credentials_requests", "Requests by cloud.", labels=["cloud_type"])
        for cloud in (*_CLOUDS.values(), "unknown"):
            clouds.add_metric([cloud], self._counts[cloud])
        true = GaugeMetricFamily(
            "cco_credentials_requests_conditions", "Requests in a condition.", labels=["condition"]
        )
        for each in conditions.ALL:
            true.add_metric([each.name], self._counts[each.name] if manual == (each is conditions.STALE) else 0)
        mode = GaugeMetricFamily("cco_credentials_mode", "The mode in effect.", labels=["mode"])
        mode.add_metric(["manualpodidentity" if manual and self._federated else self._mode], 1)
        yield from (clouds, true, mode)

    def follow(self, mgr: wv.Manager, cluster: Cluster) -> None:
        by_target = cluster.requests.index(lambda request: [request.target], skip_invalid=True)
        polls = wv.RateLimiter(10, 50)

        @mgr.controller(cluster.requests.keys(), name="metrics", on="all")
        async def count(key: wv.Key) -> None:
            with self.timed("metrics"):
                request = await cluster.requests.get(key)
                self._counts.subtract(self._counted.pop(key, ()))
                if request is not None:
                    true = {each.type for each in conditions.true(request.state, *conditions.ALL)}
                    self._counted[key] = [_CLOUDS.get(request.provider_kind, "unknown"), *true]
                    self._counts.update(self._counted[key])

        @mgr.singleton(on="all")
        async def metrics_mode() -> None:
            root = await cluster.root()
            if (await cluster.mode()).manual:
                self._mode = "manual"
            elif cluster.platform is not None and root.data is None:
                self._mode = "credsremoved"
            else:
                self._mode = (
                    _GRADES.get(root.grade, "unknown") if cluster.platform and cluster.platform.annotated else "unknown"
                )

        @mgr.controller(cluster.requests.keys(lambda request: [request.target]), on="all")
        async def metrics_tokens(key: wv.Key) -> wv.Requeue | None:
            wanted = (await cluster.mode()).manual and targets.is_valid(key) and await by_target.get(key)
            if not (wanted and await cluster.has_namespace(key.namespace)):
                self._federated.discard(key)
                return None
            secret = cached = await cluster.secrets.get(key)
            # A hand-made Secret has no label, so no watch shows it. One that names a token is all it takes.
            if cached is None and (not self._federated or key in self._federated):
                await polls.wait()
                secret = await cluster.secrets.live.get(key)
            (self._federated.add if secret and _names_a_token(secret) else self._federated.discard)(key)
            return wv.Requeue(after=_POLL) if cached is None else None


def _names_a_token(secret: Secret) -> bool:
    in_file = aws_formats.TOKEN_FILE.encode() in secret.data.get(aws_formats.FILE, b"")
    return in_file or azure.TOKEN_FILE in secret.data or aws_formats.TOKEN_FILE in secret.data
