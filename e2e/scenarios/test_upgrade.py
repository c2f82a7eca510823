"""From the last release to this checkout, as a user who applies the printed manifests goes."""

import sys

from e2e.cluster import run
from e2e.images import RELEASED_TUTORIAL, TUTORIAL
from e2e.scenarios import sites

IMAGES = [TUTORIAL, RELEASED_TUTORIAL]


def test_what_the_release_stored_carries_on(cluster):
    old, new = cluster.project(RELEASED_TUTORIAL), cluster.project(TUTORIAL)
    sites.prepare(cluster, new)
    words = ["manifests", "--namespace=sites", f"--image={cluster.image(RELEASED_TUTORIAL)}", "controller.py"]
    cluster.apply(run(sys.executable, "-B", "-m", "windvane", *words, cwd=old, env={"PYTHONPATH": f"{old.parent}/src"}))
    sites.rolled_out(cluster, 1)
    sites.publish(cluster, "old")

    def stored():
        objects = [
            *cluster.get("-n", "shop", "sites,configmaps"),
            *cluster.get("-n", "sites", "configmaps,secrets"),
            *cluster.get("validatingwebhookconfigurations"),
        ]
        return {each["metadata"]["uid"]: each["metadata"]["resourceVersion"] for each in objects}

    before, transitions = stored(), sites.lease(cluster)["leaseTransitions"]
    words[2] = f"--image={cluster.image(TUTORIAL)}"
    cluster.apply(cluster.windvane(*words, cwd=new))
    sites.rolled_out(cluster, 1)
    [pod] = sites.pods(cluster).values()
    assert pod["spec"]["containers"][0]["image"] == cluster.image(TUTORIAL)
    sites.publish(cluster, "new")
    assert sites.lease(cluster)["leaseTransitions"] == transitions + 1
    assert before.items() <= stored().items()  # nothing was written again, or made anew

    # The release's finalizer is this checkout's to run.
    cluster.kubectl("-n", "shop", "delete", "site", "old", "--timeout=60s")
    assert len(cluster.get("-n", "sites", "configmaps", "-l", "example.com/role=route")) == 1
