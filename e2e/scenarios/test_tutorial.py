"""The life of the tutorial's operator: installed by helm, rolled, killed and purged, under `restricted`."""

from contextlib import suppress

import pytest

from e2e.cluster import until
from e2e.images import TUTORIAL
from e2e.scenarios import sites

IMAGES = [TUTORIAL]


def kill(cluster, pod):
    """A container's first process takes SIGKILL only from outside. The kernel sends one when its CPU time is spent."""
    spent = (
        "import resource, urllib.request\n"
        "resource.prlimit(1, resource.RLIMIT_CPU, (1, 1))\n"
        "while True: urllib.request.urlopen('http://127.0.0.1:8081/healthz').read()"  # idle, it may never use a second
    )

    def status():
        return sites.pods(cluster)[pod]["status"]["containerStatuses"][0]

    running = until(lambda: status()["ready"] and status()["containerID"])
    with suppress(AssertionError):  # the command dies with its container
        cluster.kubectl("-n", "sites", "exec", pod, "--", "python", "-c", spent)

    def ending():
        states = (status()[each].get("terminated", {}) for each in ("state", "lastState"))
        return next((each for each in states if each.get("containerID") == running), None)

    ended = until(ending)
    assert ended["exitCode"] == 137


@pytest.fixture
def helm(cluster, tmp_path):
    project, chart = cluster.project(TUTORIAL), tmp_path / "chart"
    cluster.windvane("manifests", "--format=helm", f"--output={chart}", "controller.py", cwd=project)
    repository, _, tag = cluster.image(TUTORIAL).partition(":")
    image = ["--set", f"image.repository={repository}", "--set-string", f"image.tag={tag}"]

    def upgrade(replicas, *options):
        words = ["sites", chart, "--namespace=sites", *image, f"--set=replicaCount={replicas}", *options]
        cluster.helm("upgrade", "--install", *words)
        sites.rolled_out(cluster, replicas)

    return upgrade


def test_ten_rolling_updates_fail_no_admission_request(cluster, helm):
    sites.prepare(cluster, cluster.project(TUTORIAL))
    helm(1)
    sites.publish(cluster, "shop")
    with pytest.raises(AssertionError, match="another Site has"):
        cluster.apply(sites.site("copy", "shop.example.com", "shop"))
    with sites.admission_load(cluster) as outcomes:
        for number in range(10):
            before = sites.pods(cluster).keys()
            helm(1 if number < 7 else 2, f"--set-string=podAnnotations.rollout={number}")
            assert before.isdisjoint(sites.pods(cluster))
    failures = [each for each in outcomes if each]
    print(f"\n{len(failures)} of {len(outcomes)} admission requests failed")
    assert failures == [] and len(outcomes) > 100
    assert cluster.get("-n", "sites", "poddisruptionbudget", "sites")


def test_a_killed_leader_is_replaced(cluster, helm):
    sites.prepare(cluster, cluster.project(TUTORIAL))
    helm(2)
    sites.publish(cluster, "first")
    leader = sites.leader(cluster)
    # The kubelet starts it again, and it takes the lease back itself until the back-off outlasts the lease.
    for number in range(5):
        kill(cluster, leader)
        sites.publish(cluster, f"after-{number}")
        if sites.leader(cluster) != leader:
            break
    assert sites.leader(cluster) in sites.pods(cluster).keys() - {leader}


def test_a_restarted_container_takes_its_lease_back_at_once(cluster):
    project = cluster.project(TUTORIAL)
    sites.prepare(cluster, project)
    words = ["--namespace=sites", f"--image={cluster.image(TUTORIAL)}", "controller.py"]
    cluster.apply(cluster.windvane("manifests", *words, "--leader-elect-lease-duration=1h", cwd=project))
    sites.rolled_out(cluster, 1)
    sites.publish(cluster, "first")
    before = sites.lease(cluster)
    kill(cluster, sites.leader(cluster))
    sites.publish(cluster, "second")
    assert sites.lease(cluster)["acquireTime"] == before["acquireTime"]
    assert "blocked" not in cluster.kubectl("-n", "sites", "logs", sites.leader(cluster))


def test_a_purge_leaves_nothing(cluster, helm):
    sites.prepare(cluster, cluster.project(TUTORIAL))
    before = {each for each in sites.everything(cluster) if "sites" not in each}
    helm(2)
    sites.publish(cluster, "shop")
    print("\n" + sites.purge(cluster, cluster.project(TUTORIAL)))

    def nothing_is_left():
        assert sites.everything(cluster) - before == set()
        return True

    until(nothing_is_left)
