"""vpc-resources under upstream's Deployment, roles and webhook configurations. EC2 is the tests' stand-in."""

import asyncio
import base64
import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from e2e.cluster import until
from e2e.images import Image, checkout
from tests.operators.vpc_resources.front import Front
from tests.operators.vpc_resources.world import POD_ENI, TRUNK_LABEL, World, groups
from tests.support import moto
from windvane import pki

IMAGE = Image("vpc-resources", checkout, ("--target", "vpc-resources"))
IMAGES = [IMAGE]

SYSTEM, ACCOUNT, NAME = "kube-system", "vpc-resource-controller", "vpc-resource-local-controller"
LABELS = {"app": ACCOUNT}
ROLE = f"arn:aws:iam::{moto.ACCOUNT}:role/vpc"


def document(api, kind, name, **body):
    return {"apiVersion": api, "kind": kind, "metadata": {"namespace": SYSTEM, "name": name}, **body}


def controller(image, world):
    """With upstream's arguments, probe and volumes, and no command. The variables stand in for EKS's web identity."""
    token = "/var/run/secrets/eks.amazonaws.com/serviceaccount"
    env = {"AWS_ROLE_ARN": ROLE, "AWS_WEB_IDENTITY_TOKEN_FILE": f"{token}/token", "AWS_REGION": moto.REGION}
    env |= {"AWS_ENDPOINT_URL": world.front.url, "AWS_EC2_METADATA_DISABLED": "true"}
    container = {
        "name": "controller",
        "image": image,
        "args": [
            *(f"--cluster-name={world.cluster}", f"--role-arn={ROLE}", "--leader-elect"),
            *("--metrics-bind-address=:8443", "--introspect-bind-addr=:22775", f"--vpc-id={world.vpc}"),
        ],
        "env": [{"name": name, "value": value} for name, value in env.items()],
        # Sooner and more often than upstream's, so that a failure would show within the test.
        "livenessProbe": {"httpGet": {"path": "/healthz", "port": 61779}, "periodSeconds": 2, "failureThreshold": 15},
        "volumeMounts": [
            {"name": "cert", "mountPath": "/tmp/k8s-webhook-server/serving-certs", "readOnly": True},
            {"name": "aws-iam-token", "mountPath": token},
        ],
    }
    projection = {"serviceAccountToken": {"audience": "sts.amazonaws.com", "path": "token"}}
    volumes = [
        {"name": "cert", "secret": {"secretName": NAME}},
        {"name": "aws-iam-token", "projected": {"sources": [projection]}},
    ]
    pod = {"serviceAccountName": ACCOUNT, "containers": [container], "volumes": volumes}
    template = {"metadata": {"labels": LABELS}, "spec": pod | {"terminationGracePeriodSeconds": 10}}
    spec = {"replicas": 2, "selector": {"matchLabels": LABELS}, "template": template}
    return document("apps/v1", "Deployment", NAME, spec=spec)


async def installation(files):
    authority = await pki.Authority.generate("webhooks")
    pair = await authority.issue([f"{NAME}.{SYSTEM}.svc"])
    made = [
        document("v1", "ServiceAccount", ACCOUNT),
        document("v1", "Secret", NAME, stringData={"tls.crt": pair.cert.decode(), "tls.key": pair.key.decode()}),
        document("v1", "Service", NAME, spec={"selector": LABELS, "ports": [{"port": 443, "targetPort": 9443}]}),
    ]
    subjects = [{"kind": "ServiceAccount", "namespace": SYSTEM, "name": ACCOUNT}]
    for file in sorted((files / "deploy").iterdir()):
        for each in filter(None, yaml.safe_load_all(file.read_text())):
            kind, name = each["kind"], each["metadata"]["name"]
            made.append(each | {"metadata": {"namespace": SYSTEM, "name": name}})
            if kind.endswith("Role"):
                role = {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name}
                made.append(document(each["apiVersion"], f"{kind}Binding", name, roleRef=role, subjects=subjects))
            for hook in each.get("webhooks", ()):
                hook["clientConfig"]["service"] |= {"namespace": SYSTEM, "name": NAME}
                hook["clientConfig"]["caBundle"] = base64.b64encode(authority.cert).decode()
    return made


@pytest.fixture
def world(cluster):
    with moto.serve() as aws, Front(aws, cluster.address) as front:
        yield World(SimpleNamespace(request=None), None, front, "shop")
    assert front.mistakes == []


def test_a_pod_that_a_policy_selects_gets_a_branch_with_its_group(world, cluster):
    files = Path(os.environ.get("WINDVANE_UPSTREAM") or pytest.skip("WINDVANE_UPSTREAM is not set"), "vpc-resources")
    cluster.undo.callback(cluster.kubectl, "delete", "--ignore-not-found", "-f", files / "crds")
    cluster.kubectl("create", "-f", files / "crds")
    cluster.kubectl("wait", "--for=condition=Established", "-f", files / "crds")

    @cluster.undo.callback
    def release_cninodes():
        for each in cluster.kubectl("get", "cninodes", "-o", "name").split():
            cluster.kubectl("patch", each, "--type=merge", '--patch={"metadata":{"finalizers":null}}')

    shop, group = cluster.namespace("shop", "baseline"), world.add_group()
    launch = {"InstanceType": "m5.large", "SubnetId": world.subnet, "SecurityGroupIds": [world.node_group]}
    (instance,) = world.front.do("RunInstances", ImageId="ami-12345678", MinCount=1, MaxCount=1, **launch)["Instances"]
    # A node with no kubelet: the real one is no instance of EC2.
    node = document("v1", "Node", "ec2", spec={"providerID": f"aws:///us-west-2a/{instance['InstanceId']}"})
    node["metadata"]["labels"] = {"kubernetes.io/os": "linux", TRUNK_LABEL: "false"}
    node["spec"]["unschedulable"] = True
    text = yaml.safe_dump_all([*asyncio.run(installation(files)), controller(cluster.image(IMAGE), world), node])
    cluster.undo.callback(
        cluster.kubectl, "delete", "--ignore-not-found", "--cascade=foreground", "-f", "-", stdin=text
    )
    cluster.apply(text)
    cluster.namespaces.append(SYSTEM)
    cluster.rolled_out(SYSTEM, f"deployment/{NAME}")

    spec = {"podSelector": {}, "securityGroups": {"groupIds": [group]}}
    policy = document("vpcresources.k8s.aws/v1beta1", "SecurityGroupPolicy", "all", spec=spec)
    cluster.apply(policy | {"metadata": {"namespace": shop, "name": "all"}})
    pod = document("v1", "Pod", "db", spec={"nodeName": "ec2", "containers": [{"name": "db", "image": "never-run"}]})
    pod["metadata"]["namespace"], pod["spec"]["terminationGracePeriodSeconds"] = shop, 0
    # The webhooks fail open, so ask until both replicas have started and know of the policy.
    trial = "create", "--dry-run=server", "-o", "json", "-f", "-"
    until(lambda: all(POD_ENI in cluster.kubectl(*trial, stdin=json.dumps(pod)) for _ in range(10)))
    cluster.apply(pod)

    (entry,) = json.loads(
        until(lambda: cluster.get("-n", shop, "pod", "db")["metadata"].get("annotations", {}).get(POD_ENI))
    )
    assert groups(world.branches()[entry["eniId"]]) == {group} and entry["associationID"] in world.front.associations
    for each in cluster.get("-n", SYSTEM, "pods", "-l", f"app={ACCOUNT}"):
        assert each["status"]["containerStatuses"][0]["restartCount"] == 0
        first = cluster.kubectl("-n", SYSTEM, "exec", each["metadata"]["name"], "--", "cat", "/proc/1/cmdline")
        assert "windvane\0run\0vpc-resources" in first  # so signals reach it
