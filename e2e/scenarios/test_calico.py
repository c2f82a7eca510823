"""Calico's own Deployment of kube-controllers, with nothing changed but the image."""

import os
from pathlib import Path

import pytest
import yaml

from e2e.cluster import until
from e2e.images import Image, checkout

CALICO = Image("calico", checkout, ("--target", "calico"))
IMAGES = [CALICO]

NAME = "calico-kube-controllers"


def custom(kind, name, spec):
    return {"apiVersion": "crd.projectcalico.org/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def test_upstreams_deployment_becomes_ready_and_collects_a_leak(cluster):
    folder = Path(os.environ.get("WINDVANE_UPSTREAM") or pytest.skip("WINDVANE_UPSTREAM is not set"), "calico-kdd")
    for path in sorted(folder.glob("crd.*.yaml")):
        cluster.kubectl("apply", "--server-side", "-f", path)
        cluster.undo.callback(cluster.kubectl, "delete", "-f", path, "--wait=false")
    documents = list(yaml.safe_load_all((folder / "kube-controllers.yaml").read_text()))
    (container,) = documents[-1]["spec"]["template"]["spec"]["containers"]
    container["image"] = cluster.image(CALICO)
    cluster.apply(*documents)
    cluster.undo.callback(cluster.kubectl, "delete", "-f", folder / "kube-controllers.yaml")
    cluster.rolled_out("kube-system", f"deployment/{NAME}")

    (pod,) = cluster.get("-n", "kube-system", "pods", "-l", f"k8s-app={NAME}")
    for probe in (container["livenessProbe"]["exec"]["command"], ["/usr/bin/check-status", "-r"]):
        assert cluster.kubectl("-n", "kube-system", "exec", pod["metadata"]["name"], "--", *probe) == "Ready\n"

    # The operator's own pod holds one address of a block, and a pod that does not exist the other.
    node, address = pod["spec"]["nodeName"], pod["status"]["podIP"]
    last = int(address.rpartition(".")[2])
    cidr, ordinal = f"{address.rpartition('.')[0]}.{last - last % 2}/31", last % 2
    about = {"node": node, "namespace": "kube-system"}
    users = {"used": pod["metadata"]["name"], "leaked": "deleted-long-ago"}
    block = {
        "cidr": cidr,
        "affinity": f"host:{node}",
        "allocations": [ordinal, 1 - ordinal],
        "unallocated": [],
        "attributes": [{"handle_id": handle, "secondary": about | {"pod": name}} for handle, name in users.items()],
        "strictAffinity": False,
    }
    name = cidr.replace(".", "-").replace("/", "-")
    handles = [custom("IPAMHandle", each, {"handleID": each, "block": {cidr: 1}}) for each in users]
    cluster.apply(*handles, custom("IPAMBlock", name, block))
    sooner = '{"spec": {"controllers": {"node": {"leakGracePeriod": "2s"}}}}'
    cluster.kubectl("patch", "kubecontrollersconfiguration", "default", "--type=merge", "-p", sooner)

    until(lambda: [each["metadata"]["name"] for each in cluster.get("ipamhandles")] == ["used"])
    assert cluster.get("ipamblock", name)["spec"]["unallocated"] == [1 - ordinal]
    (pod,) = cluster.get("-n", "kube-system", "pods", "-l", f"k8s-app={NAME}")
    assert [(each["ready"], each["restartCount"]) for each in pod["status"]["containerStatuses"]] == [(True, 0)]
