"""cluster-proxy under its chart's Deployment and role. The test stands in for OCM's own controllers."""

import base64
import json
import os
from pathlib import Path

import pytest
import yaml

from e2e.cluster import until
from e2e.images import Image, checkout
from windvane import pki

IMAGE = Image("cluster-proxy", checkout, ("--target", "cluster-proxy"))
IMAGES = [IMAGE]

HUB, NAME, MANAGER = "open-cluster-management-addon", "cluster-proxy", "cluster-proxy-addon-manager"
OCM = "open-cluster-management.io"


def manager(image):
    """With the command, arguments, variables and security contexts that the chart gives it."""
    container = {
        "name": "manager",
        "image": image,
        "command": ["/manager"],
        "args": [
            "--leader-elect=true",
            f"--signer-secret-namespace={HUB}",
            "--enable-kube-api-proxy=true",
            "--enable-service-proxy=false",
            "--enable-network-policies=false",
            "--image-pull-policy=Never",  # the proxy server's image is not here, and is not to be looked for
            "--agent-install-namespace=open-cluster-management-cluster-proxy",
            "--feature-gates=ClusterProfile=true",
        ],
        "env": [{"name": "POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
    }
    pod = {
        "serviceAccountName": NAME,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
    }
    labels = {"component": "cluster-proxy-manager"}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": HUB, "name": MANAGER},
        "spec": spec,
    }


def definitions(files):
    for file in (*files.glob("crds/*.yaml"), *files.glob("crds-addon/*.yaml")):
        crd = yaml.load(file.read_text(), yaml.CSafeLoader)
        if crd["spec"]["group"] == f"addon.{OCM}":  # serving two versions takes OCM's conversion webhook
            crd["spec"]["versions"] = [v | {"storage": True} for v in crd["spec"]["versions"] if v["name"] == "v1beta1"]
        yield crd


def enable(cluster, name):
    """Does for a new managed cluster what OCM's add-on manager would."""
    management = cluster.get("clustermanagementaddon", NAME)
    owner = {key: management[key] for key in ("apiVersion", "kind")} | {
        "name": NAME,
        "uid": management["metadata"]["uid"],
    }
    cluster.apply(
        {
            "apiVersion": f"cluster.{OCM}/v1",
            "kind": "ManagedCluster",
            "metadata": {"name": name},
            "spec": {"hubAcceptsClient": True},
        },
        {
            "apiVersion": management["apiVersion"],
            "kind": "ManagedClusterAddOn",
            "metadata": {"namespace": name, "name": NAME, "ownerReferences": [owner]},
            "spec": {},
        },
    )
    configured = {"type": "Configured", "status": "True", "reason": "Test", "message": ""}
    status = json.dumps({"status": {"conditions": [configured | {"lastTransitionTime": "2025-01-01T00:00:00Z"}]}})
    cluster.kubectl(
        "-n", name, "patch", "managedclusteraddon", NAME, "--subresource=status", "--type=merge", "-p", status
    )


def test_the_manager_deploys_the_server_and_ships_an_agent_that_trusts_it(cluster):
    files = Path(os.environ.get("WINDVANE_UPSTREAM") or pytest.skip("WINDVANE_UPSTREAM is not set"), NAME)
    crds = list(definitions(files))
    names = [f"crd/{each['metadata']['name']}" for each in crds]
    cluster.undo.callback(cluster.kubectl, "delete", "--ignore-not-found", *names)
    cluster.apply(*crds)
    cluster.kubectl("wait", "--for=condition=Established", *names)
    cluster.namespace(HUB)
    east = cluster.namespace("east")
    for file in ("manager-rbac", "managedproxyconfiguration", "clustermanagementaddon"):
        cluster.undo.callback(cluster.kubectl, "delete", "--ignore-not-found", "-f", files / f"samples/{file}.yaml")
        cluster.apply((files / f"samples/{file}.yaml").read_text())
    enable(cluster, east)
    cluster.apply(manager(cluster.image(IMAGE)))
    cluster.rolled_out(HUB, f"deployment/{MANAGER}")

    work = until(lambda: cluster.get("-n", east, "manifestwork", "addon-cluster-proxy-deploy-0"))
    (trusted,) = (each["data"]["ca.crt"] for each in work["spec"]["workload"]["manifests"] if each["kind"] == "Secret")
    chain = base64.b64decode(cluster.get("-n", HUB, "secret", "agent-server")["data"]["tls.crt"])
    assert pki.certificates(chain)[-1].pem == base64.b64decode(trusted)

    def messages():
        return [each["message"] for each in cluster.get("managedproxyconfiguration", NAME)["status"]["conditions"]]

    until(lambda: "Replicas: 1, available: 0" in messages())  # Pod Security has admitted the proxy server's pod
    (pod,) = cluster.get("-n", HUB, "pods", "-l", "component=cluster-proxy-manager")
    assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
    first = cluster.kubectl("-n", HUB, "exec", pod["metadata"]["name"], "--", "cat", "/proc/1/cmdline")
    assert "windvane\0run\0cluster-proxy" in first  # so signals reach it
