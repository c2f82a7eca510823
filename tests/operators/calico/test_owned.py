"""Policies and profiles, from the API server to etcd."""

import json
import re

import pytest

from tests.operators.calico.support import ANY_POD, R, core, isolating, policy, policy_key, resource
from windvane import testing
from windvane.operators.calico.etcd import Etcd

ALLOW = [{"action": "Allow"}]


def policies(ns):
    return f"/apis/networking.k8s.io/v1/namespaces/{ns}/networkpolicies"


async def test_a_policy_is_created_updated_and_deleted(plane, calico, store, ns):
    key = policy_key(ns, "web")
    async with calico("policy"):
        source = policy(ns, "web", podSelector={"matchLabels": {"app": "web"}})
        source["metadata"] |= {"labels": {"not": "copied"}, "annotations": {"nor": "this"}}
        await plane.apply(source)
        created = await store.has(key, isolating(f"{ANY_POD} && app == 'web'"))
        metadata = dict(created["metadata"])
        assert re.fullmatch(r"[0-9a-f-]{36}", metadata.pop("uid"))
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", metadata.pop("creationTimestamp"))
        assert (created["kind"], created["apiVersion"]) == ("NetworkPolicy", "projectcalico.org/v3")
        assert metadata == {
            "name": "knp.default.web",
            "namespace": ns,
            "labels": {"projectcalico.org/tier": "default"},
            "annotations": {"projectcalico.org/metadata": '{"name":"knp.default.web"}'},
        }
        await plane.apply(policy(ns, "web", ingress=[{}]))
        assert (await store.has(key, isolating(ingress=ALLOW)))["metadata"] == created["metadata"]
        await plane.request("DELETE", f"{policies(ns)}/web")
        await store.lacks(key)


async def test_every_worked_example_arrives_in_etcd(upstream, plane, calico, store, ns):
    cases = json.loads((upstream / "calico/policy-cases.json").read_text())
    assert len(cases) == 19
    async with calico("policy"):
        for case in cases:
            await plane.apply(case["input"] | {"metadata": {"name": case["name"], "namespace": ns}})
        for case in cases:
            assert (await store.has(case["key"].replace("/shop/", f"/{ns}/")))["spec"] == case["spec"], case["name"]


async def test_long_names_many_ports_and_unusual_cidrs_are_written(plane, calico, store, ns):
    name, ports = "n" * 253, list(range(2, 200, 2))
    peers = [{"ipBlock": {"cidr": "010.001.0.0/016"}}, {"ipBlock": {"cidr": "::ffff:198.51.100.0/120"}}]
    await plane.apply(policy(ns, name, ingress=[{"from": peers, "ports": [{"port": each} for each in ports]}]))
    async with calico("policy"):
        rule = {"action": "Allow", "protocol": "TCP", "destination": {"ports": ports}}
        rules = [rule | {"source": {"nets": [each]}} for each in ("10.1.0.0/16", "198.51.100.0/24")]
        await store.has(policy_key(ns, name), isolating(ingress=rules))


async def test_a_namespace_keeps_its_profile_until_it_is_gone(plane, calico, store, ns, caplog):
    key, path = f"{R}/profiles/kns.{ns}", f"/api/v1/namespaces/{ns}"
    labels = {"pcns.kubernetes.io/metadata.name": ns, "pcns.projectcalico.org/name": ns}
    async with calico("profile"):
        created = await store.has(key, {"ingress": ALLOW, "egress": ALLOW, "labelsToApply": labels})
        assert sorted(created["metadata"]) == ["creationTimestamp", "name", "uid"]
        await plane.request("DELETE", path)
        given = {"empty": "", "projectcalico.org/name": "kube-system", "k" * 59: "too-long"}
        terminating = await plane.request("PATCH", path, {"metadata": {"labels": given}})
        await store.has(key, {"ingress": ALLOW, "egress": ALLOW, "labelsToApply": labels | {"pcns.empty": ""}})
        assert caplog.text.count("k" * 59) == 1
        await plane.request("PUT", f"{path}/finalize", terminating | {"spec": {"finalizers": []}})
        await store.lacks(key)


async def test_a_service_account_has_a_profile_of_labels_only(plane, calico, store, ns):
    key = f"{R}/profiles/ksa.{ns}.cart.v2"
    async with calico("serviceaccount"):
        await plane.apply(core("ServiceAccount", "cart.v2", ns, {"pci": "yes"}))
        await store.has(key, {"labelsToApply": {"pcsa.pci": "yes", "pcsa.projectcalico.org/name": "cart.v2"}})
        await plane.request("DELETE", f"/api/v1/namespaces/{ns}/serviceaccounts/cart.v2")
        await store.lacks(key)


async def test_only_keys_with_our_names_are_swept_even_with_no_period(plane, calico, store, ns):
    foreign = [f"{R}/networkpolicies/{ns}/{name}" for name in ("web", "default.web", "knp.web", "knp.defaultx")]
    foreign += [f"{R}/profiles/{name}" for name in ("web", "knsx.web", "kns", "ksax.a.b", "projectcalico-default")]
    foreign += [f"{R}/networkpolicies/knp.default.web", f"{R}/globalnetworkpolicies/knp.default.web"]
    ours = [policy_key("gone", "web"), policy_key(ns, ""), policy_key(ns, "a/b"), policy_key(ns, "\udcff")]
    ours += [f"{R}/profiles/{name}" for name in ("kns.gone", "kns.", "ksa.a.b", "ksa.a", "ksa..a", "ksa.a.")]
    store.put_all(dict.fromkeys(foreign, resource("NetworkPolicy", "knp.default.web", {}, ns)))
    before = store.revisions()
    store.put_all(dict.fromkeys(ours, b"not json"))
    orphans = store.revisions().keys() - before.keys()
    await plane.apply(policy(ns, "web"))
    async with calico(RECONCILER_PERIOD="0") as running:
        await testing.until(lambda: not orphans & store.revisions().keys())
        await store.has(policy_key(ns, "web"))
        await running.settle()
    assert before.items() <= store.revisions().items()


@pytest.mark.parametrize(("enabled", "swept"), [("namespace, profile", "kns.gone"), ("serviceaccount", "ksa.a.b")])
async def test_a_controller_that_is_off_owns_nothing(calico, store, enabled, swept):
    keys = {f"{R}/profiles/kns.gone", f"{R}/profiles/ksa.a.b", policy_key("gone", "web")}
    store.put_all(dict.fromkeys(keys, b"{}"))
    async with calico(enabled) as running:
        await store.lacks(f"{R}/profiles/{swept}")
        await running.settle()
    assert keys - store.revisions().keys() == {f"{R}/profiles/{swept}"}


@pytest.mark.parametrize("by", ["watch", "sweep"])
async def test_tampered_corrupt_and_deleted_values_are_repaired(plane, calico, store, ns, by, monkeypatch):
    if by == "sweep":
        watch = Etcd.watch
        monkeypatch.setattr(Etcd, "watch", lambda self, _, *rest: watch(self, "/nothing/", *rest))
    key = policy_key(ns, "web")
    await plane.apply(policy(ns, "web"))
    async with calico("policy", RECONCILER_PERIOD="20ms" if by == "sweep" else "0"):
        right = await store.has(key)
        opened = right | {"spec": isolating(ingress=ALLOW)}
        for _ in range(2):
            store.put(key, opened)
            assert await store.has(key, isolating()) == right
        for wrong in (b"{", b"", b"[]", {"metadata": 5, "spec": 5}, right | {"metadata": {"labels": 5}}):
            revision = store.put(key, wrong)
            await testing.until(lambda revision=revision: store.revisions(key)[key] > revision)
            assert store.spec(key) == isolating() and store.get(key)["metadata"].keys() == right["metadata"].keys()
        store.delete(key)
        await store.has(key, isolating())


async def test_older_values_are_rewritten_only_if_they_differ_and_keep_their_metadata(plane, calico, store, ns):
    padded = isolating(ingress=[{"action": "Allow", "source": {}, "destination": {"ports": []}}], egress=None)
    old = resource("NetworkPolicy", "knp.default.old", {"order": 1000}, ns, labels={"theirs": "x"}, generation=3)
    same = store.put(policy_key(ns, "same"), resource("NetworkPolicy", "knp.default.same", padded, ns))
    store.put(policy_key(ns, "old"), old | {"metadata": old["metadata"] | {"resourceVersion": "5"}})
    await plane.apply(policy(ns, "same", ingress=[{}]), policy(ns, "old"))
    async with calico("policy") as running:
        updated = await store.has(policy_key(ns, "old"), isolating())
        await running.settle()
    assert updated["metadata"] == old["metadata"] | {
        "labels": {"theirs": "x", "projectcalico.org/tier": "default"},
        "annotations": {"projectcalico.org/metadata": '{"name":"knp.default.old"}'},
    }
    assert store.revisions()[policy_key(ns, "same")] == same


async def test_a_policy_that_etcd_refuses_holds_up_no_other_and_is_never_given_up(plane, calico, store, ns, caplog):
    # Every port is repeated for every peer, which comes to more than an etcd value can hold.
    peers = [{"ipBlock": {"cidr": f"10.{each // 256}.{each % 256}.0/24"}} for each in range(500)]
    ports = [{"protocol": name, "port": f"port-name-{each}"} for name in ("TCP", "UDP", "SCTP") for each in range(70)]
    async with calico("policy"):
        await plane.apply(policy(ns, "huge", ingress=[{"from": peers, "ports": ports}]))
        await testing.until(lambda: caplog.text.count(f"cannot write {policy_key(ns, 'huge')}") > 0)
        await plane.apply(policy(ns, "small"))
        await store.has(policy_key(ns, "small"))
        await plane.apply(policy(ns, "huge"))
        await store.has(policy_key(ns, "huge"), isolating())


async def test_nothing_is_deleted_while_the_first_list_fails(plane, calico, store, ns):
    await plane.apply(policy(ns, "web"))
    kept = store.put(policy_key(ns, "web"), resource("NetworkPolicy", "knp.default.web", isolating(), ns))
    store.put(policy_key(ns, "orphan"), b"{}")
    async with plane.relay() as relay:
        fault = relay.refuse(403, path="networkpolicies")
        async with calico("policy,profile", via=relay):
            await store.has(f"{R}/profiles/kns.{ns}")
            await testing.until(lambda: fault.hits >= 2)
            assert len(store.revisions(f"{R}/networkpolicies/{ns}/")) == 2
            fault.clear()
            await store.lacks(policy_key(ns, "orphan"))
    assert store.revisions(f"{R}/networkpolicies/{ns}/") == {policy_key(ns, "web"): kept}
