"""The benchmark's pods: replicas of 200 applications that differ in shape and in content. The same on every run.

pod.json was written for this project: a running pod of a one-container Deployment, as kube-apiserver 1.34.3
returned it after a create and a patch of its status. Every pod here is a variation on it.
"""

import json
import time
import uuid
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

Json = dict[str, Any]

POD = json.loads(Path(__file__).with_name("pod.json").read_text())
APPLICATIONS = 200
_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # those of generated names
_TEAMS = ("shop", "payments", "search", "identity", "media", "platform", "logistics", "analytics")
_SUBJECTS = ("cart", "order", "invoice", "session", "catalog", "stock", "mail", "report", "token", "image", "route")
_ROLES = ("api", "worker", "gateway", "indexer", "scheduler", "frontend", "consumer")
_SETTINGS = ("url", "host", "timeout", "pool_size", "region", "bucket", "topic", "password", "key", "mode")
_SIDECARS = ("proxy", "log-shipper", "exporter")


def _letters(random: Random, count: int) -> str:
    return "".join(random.choices(_LETTERS, k=count))


def _variable(random: Random, name: str) -> Json:
    subject = random.choice(_SUBJECTS)
    if name.endswith(("PASSWORD", "KEY")):
        return {"name": name, "valueFrom": {"secretKeyRef": {"name": f"{subject}-{_letters(random, 6)}", "key": "key"}}}
    address = f"https://{subject}.{random.choice(_TEAMS)}.svc:{random.randrange(3000, 9999)}"
    return {"name": name, "value": random.choice((address, str(random.randrange(600)), _letters(random, 12)))}


def _container(random: Random, team: str, name: str, variables: int) -> Json:
    names = sorted({f"{random.choice(_SUBJECTS)}_{random.choice(_SETTINGS)}".upper() for _ in range(variables)})
    memory = random.choice((64, 128, 256, 384, 768))
    container = {
        "name": name,
        "image": f"example.com/{team}/{name}:{random.randrange(9)}.{random.randrange(40)}.{random.randrange(12)}",
        "env": [_variable(random, each) for each in names],
        "resources": {
            "requests": {"cpu": f"{random.randrange(1, 19) * 50}m", "memory": f"{memory}Mi"},
            "limits": {"memory": f"{2 * memory}Mi"},
        },
    }
    if random.random() < 0.3:
        container["args"] = [f"--{each}={_letters(random, 8)}" for each in random.sample(_SETTINGS, 3)]
    if random.random() < 0.3:
        container["securityContext"] = {"runAsUser": random.randrange(1000, 65535), "readOnlyRootFilesystem": True}
    return container


@cache
def _application(number: int) -> Json:
    """What the replicas share: a pod's template."""
    random = Random(f"application {number}")
    team, name = random.choice(_TEAMS), f"{random.choice(_SUBJECTS)}-{random.choice(_ROLES)}"
    revision, main = _letters(random, 10), _container(random, team, name, random.randrange(1, 8))
    labels = {"app.kubernetes.io/name": name, "app.kubernetes.io/part-of": team, "pod-template-hash": revision}
    annotations: Json = {}
    spec = {**POD["spec"], "serviceAccount": name, "serviceAccountName": name, "volumes": []}
    if random.random() < 0.7:
        port = random.randrange(3000, 9999)
        main["ports"] = [{"name": "http", "containerPort": port}]
        main["readinessProbe"] = {"httpGet": {"path": random.choice(("/readyz", "/health", "/ping")), "port": "http"}}
        annotations |= {"prometheus.io/scrape": "true", "prometheus.io/port": str(port)}
    if random.random() < 0.4:
        spec["volumes"] = [{"name": "config", "configMap": {"name": f"{name}-{_letters(random, 10)}"}}]
        main["volumeMounts"] = [{"name": "config", "mountPath": f"/etc/{name}"}]
        annotations["checksum/config"] = random.randbytes(32).hex()
    if random.random() < 0.3:
        spec["nodeSelector"] = {"example.com/pool": team}
    sidecars = random.sample(_SIDECARS, random.choices((0, 1, 2), (15, 4, 1))[0])
    spec["containers"] = [main, *(_container(random, "platform", each, 2) for each in sidecars)]
    owner = {"name": f"{name}-{revision}", "uid": str(uuid.UUID(bytes=random.randbytes(16), version=4))}
    meta = {"generateName": f"{name}-{revision}-", "labels": labels, "annotations": annotations}
    return {"metadata": meta | {"ownerReferences": [POD["metadata"]["ownerReferences"][0] | owner]}, "spec": spec}


def _status(random: Random, number: int, node: int, containers: list[Json]) -> Json:
    at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_768_000_000 + random.randrange(2_000_000)))
    address, host = f"10.{244 + number // 62_500}.{number // 250 % 250}.{number % 250 + 2}", f"192.0.2.{node + 2}"
    usual: Json = POD["status"]
    return usual | {
        "conditions": [each | {"lastTransitionTime": at} for each in usual["conditions"]],
        "hostIP": host,
        "hostIPs": [{"ip": host}],
        "podIP": address,
        "podIPs": [{"ip": address}],
        "startTime": at,
        "containerStatuses": [
            usual["containerStatuses"][0]
            | {
                "name": each["name"],
                "state": {"running": {"startedAt": at}},
                "image": each["image"],
                "imageID": f"{each['image'].partition(':')[0]}@sha256:{Random(each['image']).randbytes(32).hex()}",
                "containerID": f"containerd://{random.randbytes(32).hex()}",
            }
            for each in containers
        ],
    }


def pod(number: int) -> Json:
    random, template = Random(f"pod {number}"), _application(number % APPLICATIONS)
    meta, spec, node = template["metadata"], template["spec"], random.randrange(200)
    token = {"name": f"kube-api-access-{_letters(random, 5)}"}
    mount = POD["spec"]["containers"][0]["volumeMounts"][0] | token
    containers = [each | {"volumeMounts": [*each.get("volumeMounts", ()), mount]} for each in spec["containers"]]
    volumes = [*spec["volumes"], POD["spec"]["volumes"][0] | token]
    return {
        "metadata": meta | {"name": f"{meta['generateName']}{_letters(random, 3)}{number // APPLICATIONS:02x}"},
        "spec": spec | {"nodeName": f"node-{node}", "containers": containers, "volumes": volumes},
        "status": _status(random, number, node, containers),
    }


@cache
def name(number: int) -> str:
    return str(pod(number)["metadata"]["name"])


@cache
def checksum(count: int) -> int:
    """What a program must come to, by reading the spec and status of the first `count` pods."""
    return sum(
        len(each["spec"]["containers"][0]["image"]) + len(each["spec"]["nodeName"]) + len(each["status"]["podIP"])
        for each in map(pod, range(count))
    )
