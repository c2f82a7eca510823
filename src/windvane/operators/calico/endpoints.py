"""Copies each pod's labels and service account to its workload endpoints, which the CNI plugin makes and deletes."""

import logging
import sys
from functools import partial

import windvane as wv
from windvane.operators.calico.kinds import Pod, keep_labels
from windvane.operators.calico.mirror import RETRY, Mirrors, View
from windvane.operators.calico.values import RESOURCES, Json, encode, fingerprint, parse, section, text

log = logging.getLogger(__name__)

PATH = "workloadendpoints/"


def declare(mgr: wv.Manager, mirrors: Mirrors, workers: int) -> None:
    # A page of whole pods outweighs what is kept of thousands, and the heap does not shrink after it.
    pods = mgr.cache(Pod, trim=keep_labels, page_size=200)
    stored = View(mgr.table(f"etcd {PATH}"), _summarise)
    mirrors.follow(PATH, stored, "workloadendpoint")

    @mgr.controller(pods.keys(), stored.table.keys(), name="workloadendpoint", workers=workers, backoff=RETRY)
    async def label(owner: wv.Key) -> None:
        endpoints = await stored.get(owner)
        pod = await pods.get(owner) if endpoints else None
        if pod is None or pod.spec.host_network:
            return
        wanted = _wanted(pod)
        for key, found in endpoints:
            if found != wanted:
                await stored.invalidate(owner, key)
                if await mirrors.etcd.update(key, partial(_edit, pod, key)):
                    log.info("labelled %s", key)


def _summarise(key: str, document: Json | None) -> tuple[wv.Key, bytes] | None:
    # The key holds the pod's name too, but beside a node name that need not be Kubernetes's, and ambiguously.
    namespace, slash, _ = key.removeprefix(f"{RESOURCES}/{PATH}").partition("/")
    pod = text(document, "spec", "pod")
    if not (namespace and slash and pod) or text(document, "spec", "orchestrator") != "k8s":
        return None
    labels, account = section(document, "metadata", "labels"), text(document, "spec", "serviceAccountName")
    return wv.Key(sys.intern(namespace), pod), fingerprint(labels=labels, account=account)


def _labels(pod: Pod) -> dict[str, str]:
    labels = {
        **pod.metadata.labels,
        "projectcalico.org/namespace": pod.metadata.namespace,
        "projectcalico.org/orchestrator": "k8s",
    }
    if 0 < len(pod.spec.service_account_name) < 63:
        labels["projectcalico.org/serviceaccount"] = pod.spec.service_account_name
    return labels


def _wanted(pod: Pod) -> bytes:
    return fingerprint(labels=_labels(pod), account=pod.spec.service_account_name)


def _edit(pod: Pod, key: str, value: bytes | None) -> bytes | None:
    document = parse(value)
    summary = _summarise(key, document)
    if document is None or summary is None or summary[0] != pod.key or summary[1] == _wanted(pod):
        return value
    spec = section(document, "spec") | {"serviceAccountName": pod.spec.service_account_name}
    if not pod.spec.service_account_name:
        del spec["serviceAccountName"]
    return encode(document | {"metadata": section(document, "metadata") | {"labels": _labels(pod)}, "spec": spec})
