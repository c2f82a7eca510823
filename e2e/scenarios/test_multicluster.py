"""multicluster's leader and member under Antrea's own manifests, in one cluster."""

import os
from pathlib import Path

import pytest

from e2e.cluster import until
from e2e.images import Image, checkout

IMAGE = Image("multicluster", checkout, ("--target", "multicluster"))
IMAGES = [IMAGE]

AREA, HOME, CONTROLLER = "antrea-multicluster", "kube-system", "deployment/antrea-mc-controller"


def install(cluster, file, namespace):
    text = file.read_text().replace("antrea/antrea-mc-controller:latest", cluster.image(IMAGE))
    cluster.undo.callback(cluster.kubectl, "delete", "--ignore-not-found", "-f", file)
    cluster.apply(text)
    cluster.rolled_out(namespace, CONTROLLER)


def join(cluster, namespace, cluster_id, **leader):
    def admitted():  # the webhook's Service follows the pod's readiness a moment later
        spec = {"clusterID": cluster_id, "leaders": [{"clusterID": "hub", **leader}], "namespace": AREA}
        head = {"apiVersion": "multicluster.crd.antrea.io/v1alpha2", "kind": "ClusterSet"}
        cluster.apply(head | {"metadata": {"namespace": namespace, "name": "fleet"}, "spec": spec})
        return True

    def left():  # the leader's is refused until its member has gone
        return cluster.kubectl("-n", namespace, "delete", "clusterset", "fleet")

    until(admitted)
    cluster.undo.callback(until, left)
    cluster.kubectl("-n", namespace, "wait", "--for=condition=Ready", "clusterset/fleet", "--timeout=120s")


def give_token(cluster, cluster_id):
    cluster.kubectl("-n", AREA, "create", "serviceaccount", cluster_id)
    cluster.kubectl(
        "-n", AREA, "annotate", "serviceaccount", cluster_id, f"multicluster.antrea.io/cluster-id={cluster_id}"
    )
    role = "--role=antrea-mc-member-cluster-role", f"--serviceaccount={AREA}:{cluster_id}"
    cluster.kubectl("-n", AREA, "create", "rolebinding", cluster_id, *role)
    data = {
        "token": cluster.kubectl("-n", AREA, "create", "token", cluster_id),
        "ca.crt": cluster.get("-n", AREA, "configmap", "kube-root-ca.crt")["data"]["ca.crt"],
    }
    cluster.undo.callback(cluster.kubectl, "-n", HOME, "delete", "secret", "leader", "--ignore-not-found")
    cluster.apply(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": HOME, "name": "leader"}, "stringData": data}
    )


def test_a_service_goes_from_the_member_through_the_leader_and_back(cluster):
    files = Path(os.environ.get("WINDVANE_UPSTREAM") or pytest.skip("WINDVANE_UPSTREAM is not set"), "multicluster")
    crds = "-f", files / "crds/leader", "-f", files / "crds/member"
    cluster.undo.callback(cluster.kubectl, "delete", "--ignore-not-found", "--timeout=120s", *crds)
    cluster.kubectl("apply", "--server-side", *crds)
    cluster.kubectl("wait", "--for=condition=Established", *crds)
    cluster.namespace(AREA, "privileged")
    cluster.namespaces.append(HOME)  # for the report of a failure
    shop = cluster.namespace("shop", "baseline")

    install(cluster, files / "install/leader.yaml", AREA)
    join(cluster, AREA, "hub")
    # Both roles want the same ports of the host, and there may be only one node. So the leader now makes room.
    cluster.kubectl("-n", AREA, "patch", CONTROLLER, "-p", '{"spec": {"template": {"spec": {"hostNetwork": false}}}}')
    cluster.rolled_out(AREA, CONTROLLER)
    until(lambda: len(cluster.get("-n", AREA, "pods")) == 1)
    install(cluster, files / "install/member.yaml", HOME)
    give_token(cluster, "east")
    join(
        cluster,
        HOME,
        "east",
        server=f"https://{cluster.get('-n', 'default', 'service', 'kubernetes')['spec']['clusterIP']}",
        secret="leader",
    )

    backend = f"--image={cluster.image(IMAGE)}", "--port=80", "--expose"
    cluster.kubectl("-n", shop, "run", "web", *backend, "--command", "--", "sleep", "infinity")
    cluster.apply(
        {
            "apiVersion": "multicluster.x-k8s.io/v1alpha1",
            "kind": "ServiceExport",
            "metadata": {"namespace": shop, "name": "web"},
        }
    )
    (mirrored,) = until(
        lambda: cluster.get("-n", shop, "endpointslices", "-l", "kubernetes.io/service-name=antrea-mc-web")
    )
    assert mirrored["endpoints"][0]["addresses"] == [cluster.get("-n", shop, "service", "web")["spec"]["clusterIP"]]
    cluster.kubectl("-n", shop, "delete", "pod", "web", "--grace-period=1")
    until(lambda: cluster.get("-n", shop, "service", "antrea-mc-web") is None)

    for namespace in (AREA, HOME):
        (pod,) = cluster.get("-n", namespace, "pods", "-l", "component=antrea-mc-controller")
        assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
        first = cluster.kubectl("-n", namespace, "exec", CONTROLLER, "--", "cat", "/proc/1/cmdline")
        assert "windvane\0run\0multicluster" in first  # so signals reach it
