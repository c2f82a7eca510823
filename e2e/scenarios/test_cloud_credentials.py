"""cloud-credentials under upstream's Deployment and roles. IAM is the tests' stand-in, behind the cluster's own CA."""

import asyncio
import base64
import json
import os
import ssl
from pathlib import Path

import pytest
import yaml

from e2e.cluster import until
from e2e.images import Image, checkout
from tests.operators.cloud_credentials.iam import Iam
from tests.operators.cloud_credentials.support import NS, STATEMENTS, G
from tests.support import moto
from windvane import pki

IMAGE = Image("cloud-credentials", checkout, ("--target", "cloud-credentials"))
IMAGES = [IMAGE]

NAME, RBAC = "cloud-credential-operator", "rbac.authorization.k8s.io"


def document(api, kind, name, namespace=NS, **body):
    return {"apiVersion": api, "kind": kind, "metadata": {"namespace": namespace, "name": name}, **body}


def operator(image):
    """With upstream's command, security contexts and volumes, and a user such as OpenShift assigns."""
    env = {"RELEASE_VERSION": "4.99.0", "AWS_POD_IDENTITY_WEBHOOK_IMAGE": "unused", "AWS_EC2_METADATA_DISABLED": "true"}
    locked = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": True}
    container = {
        "name": NAME,
        "image": image,
        "command": [f"/usr/bin/{NAME}", "operator"],
        "env": [{"name": name, "value": value} for name, value in env.items()],
        "securityContext": locked,
        "volumeMounts": [
            {"name": "trusted", "mountPath": "/etc/pki/ca-trust/extracted/pem"},
            {"name": "cert", "mountPath": "/etc/tls/private"},
        ],
    }
    bundle = {
        "name": "cco-trusted-ca",
        "optional": True,
        "items": [{"key": "ca-bundle.crt", "path": "tls-ca-bundle.pem"}],
    }
    pod = {
        "serviceAccountName": NAME,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 1000680000,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "terminationGracePeriodSeconds": 10,
        "containers": [container],
        "volumes": [{"name": "trusted", "configMap": bundle}, {"name": "cert", "secret": {"secretName": "serving"}}],
    }
    labels = {"control-plane": "controller-manager"}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return document("apps/v1", "Deployment", NAME, spec=spec)


def install(cluster, files, iam, authority, pair):
    cluster.undo.callback(cluster.kubectl, "delete", "--ignore-not-found", "-f", files / "crds")
    cluster.kubectl("create", "-f", files / "crds")
    cluster.kubectl("wait", "--for=condition=Established", "-f", files / "crds")
    cluster.namespace(NS)
    made = [yaml.safe_load((files / "samples" / name).read_text()) for name in ("01-role.yaml", "01-cluster-role.yaml")]
    subjects = [{"kind": "ServiceAccount", "namespace": NS, "name": NAME}]
    for kind in ("Role", "ClusterRole"):
        role = {"apiGroup": RBAC, "kind": kind, "name": f"{NAME}-role"}
        made.append(document(f"{RBAC}/v1", f"{kind}Binding", NAME, roleRef=role, subjects=subjects))
    made += [
        document("v1", "ServiceAccount", NAME),
        document("v1", "ConfigMap", "cco-trusted-ca", data={"ca-bundle.crt": authority.cert.decode()}),
        document("v1", "Secret", "serving", stringData={"tls.crt": pair.cert.decode(), "tls.key": pair.key.decode()}),
        document("v1", "Secret", "aws-creds", "kube-system", stringData=iam.user()),
        document("operator.openshift.io/v1", "CloudCredential", "cluster", spec={}),
        document("config.openshift.io/v1", "Infrastructure", "cluster", spec={}),
    ]
    text = yaml.safe_dump_all(made)
    cluster.undo.callback(cluster.kubectl, "delete", "--ignore-not-found", "-f", "-", stdin=text)
    cluster.apply(text)
    aws = {"region": "eu-west-1", "serviceEndpoints": [{"name": "iam", "url": iam.url}]}
    # With a control plane that is External, no pod identity webhook is deployed. Its image is not here.
    status = {
        "infrastructureName": "e2e",
        "controlPlaneTopology": "External",
        "platformStatus": {"type": "AWS", "aws": aws},
    }
    patch = json.dumps({"status": status})
    cluster.kubectl("patch", "infrastructure", "cluster", "--subresource=status", "--type=merge", "--patch", patch)
    cluster.apply(operator(cluster.image(IMAGE)))
    cluster.rolled_out(NS, f"deployment/{NAME}")


def mint_and_remove(cluster, iam):
    wanted = {"apiVersion": f"{G}/v1", "kind": "AWSProviderSpec", **STATEMENTS}
    spec = {"secretRef": {"namespace": NS, "name": "backups"}, "providerSpec": wanted}
    cluster.apply(document(f"{G}/v1", "CredentialsRequest", "backups", spec=spec))
    try:
        data = until(lambda: cluster.get("-n", NS, "secret", "backups"))["data"]
        assert [iam.owner({key: base64.b64decode(value).decode() for key, value in data.items()})] == [
            *iam.identities()
        ]
    finally:
        cluster.kubectl("-n", NS, "delete", "credentialsrequest", "backups", "--timeout=60s")
    assert iam.identities() == {}

    (pod,) = cluster.get("-n", NS, "pods")
    assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
    cluster.kubectl("-n", NS, "delete", "deployment", NAME, "--cascade=foreground")
    assert not cluster.get("-n", NS, "lease", f"{NAME}-leader")["spec"].get("holderIdentity")  # SIGTERM reached it


async def test_it_mints_a_user_through_an_endpoint_that_only_the_clusters_bundle_vouches_for(cluster, tmp_path):
    upstream = os.environ.get("WINDVANE_UPSTREAM") or pytest.skip("WINDVANE_UPSTREAM is not set")
    authority = await pki.Authority.generate("cluster")
    pair = await authority.issue([cluster.address])
    (tmp_path / "pair").write_bytes(pair.cert + pair.key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "pair")
    with moto.serve() as aws:
        async with (iam := Iam(aws)).serving(context, cluster.address):  # it needs the event loop free
            await asyncio.to_thread(install, cluster, Path(upstream, "cloud-credentials"), iam, authority, pair)
            await asyncio.to_thread(mint_and_remove, cluster, iam)
