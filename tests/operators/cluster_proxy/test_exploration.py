"""The manager under `explore`. Only one crash is tried here, unless EXPLORE_ALL is set."""

import json
import os

from tests.operators.cluster_proxy.support import NS, OCM, WORK, Hub, encoded
from windvane import pki, testing
from windvane.operators.cluster_proxy.setup import operator

ALL = bool(os.environ.get("EXPLORE_ALL"))
CRASH = f"crash:1:create/manifestworks/east/{WORK}/1"
FLAGS = f"--signer-secret-namespace={NS}", "--agent-install-all", "--feature-gates=ClusterProfile=true"


async def test_it_comes_to_the_same_state_whatever_disturbs_it():
    async def install():
        await hub.configuration(userServer={})
        await hub.management("self")
        await hub.create("cluster", "east", spec={"hubAcceptsClient": True})
        labels = {"x-k8s.io/cluster-manager": "open-cluster-management", f"{OCM}/cluster-name": "east"}
        await hub.create("profile", "east", NS, metadata={"labels": labels})

    async def change():
        mirrors = json.dumps({"registries": [{"mirror": "near.example"}]})
        await hub.patch("cluster", "east", metadata={"annotations": {f"{OCM}/image-registries": mirrors}})
        await hub.patch("configuration", spec={"proxyAgent": {"replicas": 2}})
        await hub.create("configmap", "ocm-tls-profile", NS, data={"minTLSVersion": "VersionTLS13"})

    async with testing.Plane() as plane:
        hub = await Hub(plane, "v1beta1", None).install()
        await plane.namespace("east")
        # Not the operator's child here: it rightly does not replace a CA that is deleted while it runs.
        ca = await pki.Authority.generate("hub")
        await hub.create("secret", "cluster-proxy-signer", NS, data=encoded(ca_crt=ca.cert, ca_key=ca.key))
        await plane.explore(operator, install, change, flags=FLAGS, namespace=NS, trial=None if ALL else CRASH)
