"""Pod labels on workload endpoints."""

from tests.operators.calico.support import R, core, endpoint, pod, swept
from windvane import testing


def built_in(ns, account=None):
    labels = {"projectcalico.org/namespace": ns, "projectcalico.org/orchestrator": "k8s"}
    return labels | ({"projectcalico.org/serviceaccount": account} if account else {})


async def labelled(store, key, labels):
    await testing.until(lambda: store.get(key)["metadata"].get("labels") == labels)
    return store.get(key)


async def test_every_endpoint_of_a_pod_follows_it_and_keeps_its_other_fields(plane, calico, store, ns):
    first, value = endpoint(ns, "web", "not-the-kubernetes-name", newer={"big": 2**63 + 1, "empty": []})
    value |= {"status": {}, "metadata": value["metadata"] | {"labels": {"stale": "x"}, "newer": None}}
    second = f"{R}/workloadendpoints/{ns}/any-name"
    store.put_all({first: value, second: endpoint(ns, "web", interface="net1")[1]})
    given = {"app": "web", "empty": "", "projectcalico.org/namespace": "kube-system"}
    await plane.apply(core("ServiceAccount", "cart", ns), pod(ns, "web", given, serviceAccountName="cart"))
    async with calico("workloadendpoint"):
        labels = given | built_in(ns, "cart")
        assert await labelled(store, first, labels) == value | {
            "metadata": value["metadata"] | {"labels": labels},
            "spec": value["spec"] | {"serviceAccountName": "cart"},
        }
        change = {"metadata": {"labels": {"app": "api", "empty": None}}}
        await plane.request("PATCH", f"/api/v1/namespaces/{ns}/pods/web", change)
        for key in (first, second):
            await labelled(store, key, {"app": "api"} | built_in(ns, "cart"))


async def test_an_endpoint_that_appears_or_is_rewritten_later_is_labelled(plane, calico, store, ns):
    account = "a" * 63
    await plane.apply(core("ServiceAccount", account, ns), pod(ns, "web", serviceAccountName=account))
    key, value = endpoint(ns, "web")
    async with calico("workloadendpoint") as running:
        await swept(running)
        assert store.revisions(f"{R}/workloadendpoints/") == {}
        for _ in range(2):
            store.put(key, value)
            assert (await labelled(store, key, built_in(ns)))["spec"]["serviceAccountName"] == account


async def test_a_pod_without_an_account_has_none_on_its_endpoint(plane, calico, store, ns):
    key, value = endpoint(ns, "web", serviceAccountName="earlier")
    store.put(key, value)
    await plane.apply(pod(ns, "web"))
    async with calico("workloadendpoint"):
        assert "serviceAccountName" not in (await labelled(store, key, built_in(ns)))["spec"]


async def test_other_endpoints_are_never_written_or_deleted(plane, calico, store, ns):
    others = [endpoint(ns, "web-0"), endpoint("elsewhere", "web"), endpoint(ns, "host"), endpoint(ns, "no-pod")]
    others += [endpoint(ns, "web", "vm", orchestrator="openstack"), (endpoint(ns, "web", "corrupt")[0], b"{")]
    key, value = endpoint(ns, "web")
    store.put_all(dict([*others, (key, value)]))
    await plane.apply(pod(ns, "web"), pod(ns, "host", hostNetwork=True))
    before = store.revisions(f"{R}/workloadendpoints/")
    async with calico("workloadendpoint") as running:
        await labelled(store, key, built_in(ns))
        before |= store.revisions(key)
        await plane.request("DELETE", f"/api/v1/namespaces/{ns}/pods/web?gracePeriodSeconds=0")
        await running.settle()
    assert store.revisions(f"{R}/workloadendpoints/") == before
