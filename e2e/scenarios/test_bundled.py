"""The image at the top of the repository holds every bundled operator, and needs no privilege to start one."""

from importlib.metadata import entry_points

from e2e.cluster import until
from e2e.images import BUNDLED

IMAGES = [BUNDLED]


def test_each_operator_loads_in_a_restricted_pod(cluster):
    namespace = cluster.namespace("bundled")
    names = [each.name for each in entry_points(group="windvane.operators")]
    locked = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}
    image = cluster.image(BUNDLED)
    spec = {
        "restartPolicy": "Never",
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{"name": n, "image": image, "args": [n, "--help"], "securityContext": locked} for n in names],
    }
    cluster.apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": namespace, "name": "all"}, "spec": spec}
    )

    def phase():
        return cluster.get("-n", namespace, "pod", "all")["status"]["phase"]

    until(lambda: phase() in ("Succeeded", "Failed"))
    assert phase() == "Succeeded"
    for name in names:
        assert name in cluster.kubectl("-n", namespace, "logs", "all", "-c", name)
