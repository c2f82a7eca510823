"""Each admission rule, as a caller of the API server meets it."""

import base64

import pytest
import pytest_asyncio

import windvane as wv
from tests.operators.multicluster.support import FINALIZER, MC, code, eventually
from windvane import pki
from windvane.operators.multicluster import webhooks
from windvane.operators.multicluster.wire import label_hash

pytestmark = pytest.mark.asyncio(loop_scope="module")

DRY = "?dryRun=All"
ALL = [{"apiGroups": [MC], "resources": ["*"], "verbs": ["*"]}]
VALIDATING = "ValidatingWebhookConfiguration"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(make_world, manifests):
    world = await make_world(manifests)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(webhooks, "SYNC_EVERY", 0.5)
        async with world.running(world.east):
            yield world


def changed(document, patch):
    result = dict(document)
    for key, value in patch.items():
        result[key] = changed(document.get(key, {}), value) if isinstance(value, dict) else value
    return {key: value for key, value in result.items() if value is not None}


class Caller:
    """Dry runs, which go through the webhooks, as one account. Each gives the HTTP status."""

    def __init__(self, cluster, account, kind):
        self.cluster, self.account, self.kind = cluster, account, kind

    def send(self, method, name, body=None, query=DRY):
        return code(self.cluster.as_account(self.account, method, self.cluster.path(self.kind, name) + query, body))

    def create(self, body, query=DRY):
        return self.send("POST", None, {"apiVersion": f"{MC}/v1alpha1", "kind": self.kind, **body}, query)

    def update(self, name, patch=None):
        return self.send("PATCH", name, patch or {"metadata": {"annotations": {"a": "b"}}})

    def delete(self, name):
        return self.send("DELETE", name)


async def callers(world, kind, **bound):
    leader = world.leader
    accounts = {name: await world.account(name, cluster) for name, cluster in bound.items()}
    accounts["admin"] = leader.plane.admin
    accounts["outsider"] = await leader.plane.service_account("default", "east", rules=ALL)
    accounts["controller"] = await leader.plane.service_account(leader.ns, "antrea-mc-controller", rules=ALL)
    found = {name: Caller(leader, account, kind) for name, account in accounts.items()}
    found["removed"] = Impersonator(leader, f"system:serviceaccount:{leader.ns}:removed", kind)
    return found


class Impersonator(Caller):
    """A ServiceAccount's name without the account, as while a token outlives it."""

    def __init__(self, cluster, user, kind):
        cert, key = cluster.plane.certificate(user, groups=["system:masters"])
        self.connection = wv.Connection(cluster.plane.admin.server, ca=cluster.plane.admin.ca, cert=cert, key=key)
        super().__init__(cluster, self, kind)


def announce(cluster, **changes):
    body = {"metadata": {"name": f"member-announce-from-{cluster}"}, "clusterID": cluster}
    return {**body, "clusterSetID": "fleet", "leaderClusterID": "hub", **changes}


async def test_a_namespace_has_one_cluster_set_whose_ids_stay(world):
    for side in (world.leader, world.east):
        with pytest.raises(wv.ApiError, match=r"412.*multiple ClusterSets in a Namespace are not allowed"):
            await side.create("ClusterSet", "second", spec={"clusterID": "a", "leaders": [{"clusterID": "a"}]})
        with pytest.raises(wv.ApiError, match=r"403.*the field 'clusterID' is immutable"):
            await side.patch("ClusterSet", "fleet", spec={"clusterID": "other"})
        with pytest.raises(wv.ApiError, match=r"403.*the field 'clusterID' of the leader is immutable"):
            await side.patch("ClusterSet", "fleet", spec={"leaders": [{"clusterID": "other"}]})
        assert await code(side.patch("ClusterSet", "fleet" + DRY, spec={"namespace": "other"})) == 200
    with pytest.raises(wv.ApiError, match=r"412.*members are still connected.*east"):
        await world.leader.delete("ClusterSet", "fleet")
    assert await code(world.east.delete("ClusterSet", "fleet" + DRY)) == 200


async def test_only_the_controller_and_the_agent_write_gateways(world):
    east, body = world.east, {"metadata": {"name": "a"}}
    assert await Caller(east, east.plane.admin, "Gateway").create(body) == 400
    for name, status in (("other", 412), ("antrea-agent", 200), ("antrea-mc-controller", 200)):
        assert await Impersonator(east, f"system:serviceaccount:anywhere:{name}", "Gateway").create(body) == status
    await east.node("a", "10.0.0.1", gateway="true")
    await east.has("Gateway", "a")
    assert await Caller(east, east.plane.admin, "Gateway").update("a") == 400


async def test_a_member_announces_only_as_itself(world):
    bound = {"east": "east", "north": "north", "unbound": None, "up": "up", "up-1": "up-1"}
    who, name = await callers(world, "MemberClusterAnnounce", **bound), "member-announce-from-east"
    for caller, write, delete in (
        ("admin", 400, 200),
        ("outsider", 403, 200),
        ("removed", 412, 200),
        ("unbound", 403, 403),
        ("north", 403, 403),
    ):
        got = (
            await who[caller].create(announce("south")),
            await who[caller].update(name),
            await who[caller].delete(name),
        )
        assert got == (write, write, delete), caller
    assert await who["controller"].create(announce("south")) == 403
    for caller in ("controller", "east"):
        assert (await who[caller].update(name), await who[caller].delete(name)) == (200, 200)
        for field in ("clusterID", "clusterSetID", "leaderClusterID"):
            assert await who[caller].update(name, {field: "other"}) == 403
    assert await who["north"].create(announce("north")) == 200
    for change in ({"clusterSetID": "other"}, {"leaderClusterID": "other"}, {"metadata": {"name": "other"}}):
        assert await who["north"].create(announce("north", **change)) == 403
    for cluster in ("up", "up-1"):
        assert await who[cluster].create(announce(cluster)) == 403


async def test_a_policy_export_gets_its_labels_and_finalizer(world):
    spec = {"kind": "AntreaClusterNetworkPolicy", "name": "p", "clusterNetworkPolicy": {"priority": 1}}
    source = {"sourceName": "p", "sourceNamespace": "", "sourceKind": "AntreaClusterNetworkPolicy"}
    for labels, finalizers in (({}, []), ({"sourceName": "x", "a": "b"}, ["a.b/c"]), ({}, [FINALIZER])):
        meta = {"labels": labels or None, "finalizers": finalizers or None}
        stored = (await world.leader.create("ResourceExport", "p", meta=meta, spec=spec, query=DRY))["metadata"]
        assert (stored["labels"], stored["finalizers"]) == (labels | source, [*dict.fromkeys([*finalizers, FINALIZER])])
    plain = await world.leader.create("ResourceExport", "p", spec={"kind": "Service"}, query=DRY)
    assert not {"labels", "finalizers"} & plain["metadata"].keys()


async def test_a_member_exports_only_as_itself(world):
    who = await callers(world, "ResourceExport", east="east", north="north", unbound=None, blank="")
    north, name = who["north"], "north-a-b-service"
    labels = {"sourceClusterID": "north", "sourceKind": "Service", "sourceNamespace": "a", "sourceName": "b"}
    good = {
        "metadata": {"name": name, "labels": labels, "finalizers": [FINALIZER]},
        "spec": {
            "clusterID": "north",
            "kind": "Service",
            "namespace": "a",
            "name": "b",
            "service": {"serviceSpec": {}},
        },
    }

    def of_kind(kind, name, **spec):
        return changed(
            good, {"metadata": {"name": name, "labels": {"sourceKind": kind}}, "spec": {"kind": kind, **spec}}
        )

    info = of_kind("ClusterInfo", "north-clusterinfo")
    label = of_kind("LabelIdentity", f"north-{label_hash('x')}", labelIdentity={"normalizedLabel": "x"})
    unheld = {"metadata": {"finalizers": None}}
    for body in (good, info, changed(label, unheld), of_kind("Endpoints", "north-a-b-endpoints", endpoints={})):
        assert await north.create(body) == 200, body
    for body in (
        of_kind("AntreaClusterNetworkPolicy", name, clusterNetworkPolicy={"priority": 1}),
        of_kind("Endpoints", "north-a-b-endpoints"),
        changed(label, {"spec": {"labelIdentity": None}}),
        changed(label, {"spec": {"labelIdentity": {"normalizedLabel": "y"}}}),
        changed(info, {"spec": {"clusterInfo": {"clusterID": "east"}}}),
        changed(info, unheld),
        changed(good, unheld),
        changed(good, {"spec": {"service": None}}),
        changed(good, {"spec": {"clusterID": "east"}}),
        changed(good, {"metadata": {"name": "other"}}),
        changed(
            good,
            {"metadata": {"name": "north-a-b.c-service", "labels": {"sourceName": "b.c"}}, "spec": {"name": "b.c"}},
        ),
        *(changed(good, {"metadata": {"labels": {key: "other"}}}) for key in labels),
    ):
        assert await north.create(body) == 403, body
    for caller, status in {
        "admin": 200,
        "outsider": 200,
        "unbound": 200,
        "removed": 412,
        "blank": 403,
        "east": 403,
    }.items():
        assert await who[caller].create(good) == status, caller

    assert await north.create(changed(good, {"metadata": {"finalizers": [FINALIZER, "a.b/c"]}}), query="") == 200
    for caller, status in {"north": 200, "controller": 200, "admin": 200, "east": 403, "removed": 412}.items():
        assert (await who[caller].update(name), await who[caller].delete(name)) == (status, status), caller
    assert await north.update(name, unheld) == 403
    assert await north.update(name, {"metadata": {"finalizers": ["resourceexport.finalizers.antrea.io"]}}) == 200
    for field in ("namespace", "name", "kind"):
        assert await north.update(name, {"spec": {field: "other"}}) == 403
    await world.leader.delete("ResourceExport", name)
    assert await who["removed"].delete(name) == 200


async def test_a_member_from_before_2_7_exports_its_gateway_without_labels(world):
    who, name = await callers(world, "ResourceExport", east="east", old="old"), "old-clusterinfo"
    info = {"clusterID": "old", "serviceCIDR": "10.9.0.0/16", "gatewayInfos": [{"gatewayIP": "10.0.0.9"}]}
    body = {
        "metadata": {"name": name, "finalizers": ["resourceexport.finalizers.antrea.io"]},
        "spec": {"clusterID": "old", "kind": "ClusterInfo", "name": "old", "namespace": "ns", "clusterInfo": info},
    }
    assert await who["east"].create(body) == 403
    assert await who["old"].create(changed(body, {"metadata": {"labels": {"sourceClusterID": "east"}}})) == 403
    assert await who["old"].create(body, query="") == 200
    assert (await world.east.has("ClusterInfoImport", name))["spec"] == info
    assert (await who["old"].update(name), await who["east"].update(name)) == (200, 403)
    assert await who["old"].send("DELETE", name, query="") == 200
    await world.east.lacks("ClusterInfoImport", name)


async def test_the_members_role_allows_the_verbs_that_antreas_member_uses(world):
    """Without Antrea's manifests, the role is the one in the manual."""
    account = await world.account("east", "east")
    for verb, resource in (
        ("update", "memberclusterannounces"),
        ("update", "resourceexports"),
        ("get", "resourceimports"),
    ):
        asked = {"namespace": world.leader.ns, "group": MC, "resource": resource, "verb": verb}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        answer = await world.leader.as_account(account, "POST", path, {"spec": {"resourceAttributes": asked}})
        assert answer["status"]["allowed"], asked


async def test_the_authority_reaches_the_config_map_and_later_configurations_of_ours_only(world):
    leader = world.leader
    published = await leader.get("ConfigMap", "antrea-mc-ca")
    assert published["metadata"]["labels"] == {"app": "antrea"}
    leaf = pki.certificates((leader.folder / "certificates/tls.crt").read_bytes())[0]
    assert set(leaf.names) == {
        "antrea-mc-webhook-service",
        f"antrea-mc-webhook-service.{leader.ns}.svc",
        "127.0.0.1",
        "::1",
    }
    hook = {"name": "a.b.c", "clientConfig": {"url": "https://127.0.0.1:9"}, "sideEffects": "None"}
    ours = {"app": "antrea", "served-by": "antrea-mc-controller", "role": "leader", "served-in": leader.ns}
    for name, labels in (("theirs", ours | {"served-in": "other"}), ("ours", ours)):
        await leader.create(
            VALIDATING, name, meta={"labels": labels}, webhooks=[hook | {"admissionReviewVersions": ["v1"]}]
        )
    try:
        bundle = base64.b64encode(published["data"]["ca.crt"].encode()).decode()
        await leader.has(
            VALIDATING, "ours", where=lambda found: found["webhooks"][0]["clientConfig"]["caBundle"] == bundle
        )
        assert "caBundle" not in (await leader.get(VALIDATING, "theirs"))["webhooks"][0]["clientConfig"]
    finally:
        for name in ("theirs", "ours"):
            await leader.delete(VALIDATING, name)


async def test_under_older_manifests_members_may_share_an_unbound_account(world):
    leader, name = world.leader, "member-announce-from-east"
    who = await callers(world, "MemberClusterAnnounce", unbound=None)
    [found] = [
        each
        for each in await leader.list(VALIDATING)
        if each["metadata"].get("labels", {}).get("served-in") == leader.ns
    ]
    older = [each for each in found["webhooks"] if each["name"] != "vresourceexport.kb.io"]
    await leader.patch(VALIDATING, found["metadata"]["name"], webhooks=older)

    async def admitted():
        assert await who["unbound"].create(announce("east-1", metadata={"name": "any"})) == 200

    await eventually(admitted)
    assert await who["outsider"].create(announce("south")) == 200  # its namesake is in the common area
    assert await who["removed"].create(announce("south")) == 412
    assert await who["unbound"].update(name, {"clusterID": "other"}) == 200
    assert await who["unbound"].update(name, {"clusterSetID": "other"}) == 403


async def test_a_leader_without_members_may_go_and_then_admits_none(world):
    leader, north = world.leader, (await callers(world, "MemberClusterAnnounce", north="north"))["north"]
    await world.east.delete("ClusterSet", "fleet")
    await leader.lacks("MemberClusterAnnounce", "member-announce-from-east")
    await leader.delete("ClusterSet", "fleet")
    assert await north.create(announce("north")) == 412
