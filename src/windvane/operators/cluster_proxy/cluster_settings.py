"""What a ManagedCluster's own annotations say about its agent. Bad JSON raises `Terminal`."""

from collections.abc import Mapping

import windvane as wv
from windvane.operators.cluster_proxy import embedded
from windvane.operators.cluster_proxy.ocm import ManagedCluster

_REGISTRIES = "open-cluster-management.io/image-registries"
_NODE_SELECTOR = "open-cluster-management/nodeSelector"


class _Mirror(wv.Model):
    source: str | None = None
    mirror: str | None = None

    def applied(self, image: str) -> str:
        source, mirror = (self.source or "").removesuffix("/"), (self.mirror or "").removesuffix("/")
        if not source:
            return "/".join(filter(None, (mirror, image.rpartition("/")[2])))
        return mirror + image.removeprefix(source) if image.startswith(source) else image


class _Mirrors(wv.Model):
    registries: tuple[_Mirror, ...] | None = None


def mirrored(cluster: ManagedCluster, image: str) -> str:
    """Every mirror is tried on the image as it was given, and the last that changes it wins."""
    text = cluster.metadata.annotations.get(_REGISTRIES, "null")
    found = embedded.decode(text, _Mirrors, _named(_REGISTRIES), 'JSON such as {"registries": [{"mirror": "host"}]}')
    results = [each.applied(image) for each in (found or _Mirrors()).registries or ()]
    chosen = next((each for each in reversed(results) if each != image), image)
    if chosen != image and chosen[:1] in ("", "/", ":", "@"):
        raise wv.Terminal(f"{_named(_REGISTRIES)} has an entry with no mirror, which makes the image {chosen!r}")
    return chosen


def node_selector(cluster: ManagedCluster) -> Mapping[str, str]:
    """Only the cluster that is also the hub has one."""
    if cluster.metadata.labels.get("local-cluster", "").lower() != "true":
        return {}
    return embedded.strings(cluster.metadata.annotations.get(_NODE_SELECTOR, "null"), _named(_NODE_SELECTOR)) or {}


def _named(annotation: str) -> str:
    return f"the ManagedCluster's annotation {annotation}"
