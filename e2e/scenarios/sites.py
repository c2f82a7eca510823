"""The tutorial's operator as its user sees it."""

import base64
import json
import ssl
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager

from e2e.cluster import until

CRD = "sites.example.com"


def site(name, host, namespace):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "example.com/v1", "kind": "Site", "metadata": metadata, "spec": {"host": host}}


def prepare(cluster, project):
    """Makes the operator's namespace and a user's. Whatever the test leaves of the install is purged."""
    assert not cluster.get("crd", CRD), "this cluster has Sites of its own, which the scenario would delete"
    cluster.namespace("sites"), cluster.namespace("shop")
    cluster.undo.callback(purge, cluster, project)


def purge(cluster, project):
    return cluster.windvane("uninstall", "--namespace=sites", "--purge", "--yes", "controller.py", cwd=project)


def publish(cluster, name):
    # The Service can trail the pod's readiness a little.
    until(lambda: cluster.apply(site(name, f"{name}.example.com", "shop")) or True)
    cluster.kubectl("-n", "shop", "wait", "--for=condition=Ready", f"site/{name}", "--timeout=120s")


def lease(cluster):
    return cluster.get("-n", "sites", "lease", "sites")["spec"]


def leader(cluster):
    return lease(cluster)["holderIdentity"].partition("_")[0]


def pods(cluster):
    return {each["metadata"]["name"]: each for each in cluster.get("-n", "sites", "pods") or ()}


def rolled_out(cluster, replicas):
    """And the old pods have gone, since their last moment is the one at which a request could fail."""
    cluster.rolled_out("sites", "deployment/sites")
    until(lambda: len(pods(cluster)) == replicas)


@contextmanager
def admission_load(cluster):
    """Three callers create Sites as dry runs. Yields a list that gains each outcome: None, or the failure."""
    view = json.loads(cluster.kubectl("config", "view", "--minify", "--flatten", "-o", "json"))["clusters"][0][
        "cluster"
    ]
    context = ssl.create_default_context(cadata=base64.b64decode(view["certificate-authority-data"]).decode())
    cluster.kubectl("-n", "shop", "create", "role", "load", "--verb=create", f"--resource={CRD}")
    cluster.kubectl("-n", "shop", "create", "rolebinding", "load", "--role=load", "--serviceaccount=shop:default")
    token = cluster.kubectl("-n", "shop", "create", "token", "default").strip()
    request = urllib.request.Request(
        f"{view['server']}/apis/example.com/v1/namespaces/shop/sites?dryRun=All",
        json.dumps(site("probe", "probe.example.com", "shop")).encode(),
        {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
    )
    outcomes, stop = [], threading.Event()

    def call():
        try:
            urllib.request.urlopen(request, timeout=60, context=context).close()
        except urllib.error.HTTPError as error:
            return error.read().decode()
        except OSError as error:
            return str(error)
        return None

    def keep_calling():
        while not stop.wait(0.15):
            outcomes.append(call())

    until(lambda: call() is None)
    threads = [threading.Thread(target=keep_calling) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        yield outcomes
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def everything(cluster):
    """The names of all objects, less those that Kubernetes makes and removes in its own time."""
    kinds = cluster.kubectl("api-resources", "--verbs=list,delete", "-o", "name").split()
    kinds = [each for each in kinds if not each.startswith("events")]
    found = cluster.get(",".join(kinds), "--all-namespaces")
    return {(each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]) for each in found}
