"""Services, gateways, policies and labels between two members. East exports Pod IPs, and west cluster IPs."""

import pytest
import pytest_asyncio

from tests.operators.multicluster.support import FINALIZER, HTTP, MARKER, condition, eventually
from windvane.operators.multicluster.wire import label_hash

pytestmark = pytest.mark.asyncio(loop_scope="module")

OTHER = {"name": "other", "port": 81, "protocol": "TCP"}
POLICY = "AntreaClusterNetworkPolicy"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(make_world, manifests):
    world = await make_world(manifests)
    async with world.running(world.east, world.west):
        yield world


def valid(reason):
    return lambda found: condition(found, "Valid")["reason"] == reason


def ports_are(*ports):
    return lambda found: [{key: each[key] for key in HTTP} for each in found["spec"]["ports"]] == list(ports)


async def test_a_service_crosses_in_the_agreed_formats(world):
    leader, east, ns = world.leader, world.east, await world.namespace()
    service = await east.export(
        ns, "web", "10.1.0.2", "10.1.0.1", ports=[{**HTTP, "targetPort": "web"}], selector={"a": "b"}
    )
    subsets = [{"addresses": [{"ip": "10.1.0.1"}, {"ip": "10.1.0.2"}], "ports": [{**HTTP, "port": 8080}]}]
    payloads = {"Service": {"serviceSpec": {"ports": service["spec"]["ports"]}}, "Endpoints": {"subsets": subsets}}
    heading = {"namespace": ns, "name": "web"}
    for kind, payload in payloads.items():
        name = f"east-{ns}-web-{kind.lower()}"
        export = await leader.has("ResourceExport", name, where=lambda found: condition(found, "Succeeded"))
        assert export["spec"] == {"clusterID": "east", **heading, "kind": kind, kind.lower(): payload}
        source = {"sourceClusterID": "east", "sourceNamespace": ns, "sourceName": "web", "sourceKind": kind}
        assert (export["metadata"]["labels"], export["metadata"]["finalizers"]) == (source, [FINALIZER])
        assert len(export["status"]["conditions"]) == 1 and condition(export, "Succeeded") == {"status": "True"}
    merged, spec = await leader.has("ResourceImport", f"{ns}-web-service"), {"type": "ClusterSetIP", "ports": [HTTP]}
    assert merged["spec"] == {**heading, "kind": "ServiceImport", "serviceImport": {"spec": spec}}
    assert not {"labels", "finalizers", "ownerReferences"} & merged["metadata"].keys()
    merged = await leader.has("ResourceImport", f"{ns}-web-endpoints")
    assert merged["spec"] == {**heading, "kind": "Endpoints", "endpoints": {"subsets": subsets}}


async def test_each_member_derives_a_service_from_an_export(world):
    east, west, ns = world.east, world.west, await world.namespace()
    await east.export(ns, "web", "10.1.0.2", "10.1.0.1", ports=[{**HTTP, "targetPort": "web"}], selector={"a": "b"})
    subsets = [{"addresses": [{"ip": "10.1.0.1"}, {"ip": "10.1.0.2"}], "ports": [{**HTTP, "port": 8080}]}]
    spec = {"type": "ClusterSetIP", "ports": [HTTP]}
    for member in (east, west):
        record, derived = await member.has("ServiceImport", "web", ns), await member.has("Service", "antrea-mc-web", ns)
        assert record["spec"] == {**spec, "ips": [derived["spec"]["clusterIP"]]}
        assert derived["spec"]["ports"] == [{**HTTP, "targetPort": 80}] and "selector" not in derived["spec"]
        endpoints = await member.has("Endpoints", "antrea-mc-web", ns)
        assert endpoints["subsets"] == subsets
        assert derived["metadata"]["annotations"] == endpoints["metadata"]["annotations"] == MARKER
    request = await east.has("ServiceExport", "web", ns, valid("Succeed"))
    assert condition(request, "Valid")["message"] == "The Service is exported successfully"


async def test_an_import_follows_its_service_until_the_export_is_withdrawn(world):
    leader, east, west, ns = world.leader, world.east, world.west, await world.namespace()
    await east.export(ns, "web", "10.1.0.1")
    for member in (east, west):
        await member.has("ServiceImport", "web", ns)
        await member.has("Endpoints", "antrea-mc-web", ns)
    derived = await west.has("Service", "antrea-mc-web", ns)
    await east.patch("Service", "web", ns, spec={"ports": [{**HTTP, "port": 90}]})
    changed = await west.has("Service", "antrea-mc-web", ns, ports_are({**HTTP, "port": 90}))
    assert (changed["spec"]["clusterIP"], changed["spec"]["ports"][0]["targetPort"]) == (
        derived["spec"]["clusterIP"],
        90,
    )
    [entry] = (await leader.has("ResourceImport", f"{ns}-web-service", where=lambda found: found["status"]))["status"][
        "clusterStatuses"
    ]
    assert entry["clusterID"] == "east"
    assert condition(entry, "Succeeded") == {"status": "True", "message": "update is successful"}

    await east.delete("ServiceExport", "web", ns)
    for member in (east, west):
        for kind, name in (("Service", "antrea-mc-web"), ("Endpoints", "antrea-mc-web"), ("ServiceImport", "web")):
            await member.lacks(kind, name, ns)
    for kind in ("service", "endpoints"):
        await leader.lacks("ResourceExport", f"east-{ns}-web-{kind}")
        await leader.lacks("ResourceImport", f"{ns}-web-{kind}")


async def test_a_service_export_says_why_it_is_not_valid_and_keeps_other_conditions(world):
    leader, west, ns = world.leader, world.west, await world.namespace()
    export = f"west-{ns}-web-service"
    await west.create("ServiceExport", "web", ns)
    request = await west.has("ServiceExport", "web", ns, valid("ServiceNotFound"))
    other = {**request["status"]["conditions"][0], "type": "Other"}
    await west.patch("ServiceExport", "web/status", ns, status={"conditions": [other]})
    await west.create("Service", "web", ns, spec={"ports": [HTTP]})
    await west.has("ServiceExport", "web", ns, valid("ServiceWithoutEndpoints"))
    await west.backends(ns, "web", "10.2.0.1")
    await leader.has("ResourceExport", export)
    await west.has("Endpoints", "antrea-mc-web", ns)
    await west.create("ServiceExport", "antrea-mc-web", ns)
    await west.has("ServiceExport", "antrea-mc-web", ns, valid("ImportedService"))
    await west.patch("Service", "web", ns, spec={"type": "ExternalName", "externalName": "example.com"})
    request = await west.has("ServiceExport", "web", ns, valid("ServiceTypeNotSupported"))
    assert other in request["status"]["conditions"] and condition(request, "Valid")["status"] == "False"
    await leader.lacks("ResourceExport", export)
    await west.export(ns, "headless", "10.2.0.1", clusterIP="None")
    await west.has("ServiceExport", "headless", ns, valid("ServiceNoClusterIP"))


async def test_the_loser_of_a_port_conflict_is_told_adds_no_endpoints_and_can_recover(world):
    leader, east, west, ns = world.leader, world.east, world.west, await world.namespace()
    await east.export(ns, "web", "10.1.0.1")
    await west.reaches(ns, "web", "10.1.0.1")
    theirs = (await west.export(ns, "web", "10.2.0.1", ports=[OTHER]))["spec"]["clusterIP"]
    request = await west.has("ServiceExport", "web", ns, lambda found: condition(found, "Conflict"))
    assert condition(request, "Conflict") == {
        "status": "True",
        "reason": "PortConflict",
        "message": f"its ports differ from those of the export east-{ns}-web-service",
    }
    failed = await leader.has("ResourceExport", f"west-{ns}-web-endpoints", where=lambda e: condition(e, "Failure"))
    assert (condition(failed, "Failure")["status"], condition(failed, "Failure")["reason"]) == (
        "False",
        "ConvergeFailure",
    )
    await east.backends(ns, "web", "10.1.0.2")
    await west.reaches(ns, "web", "10.1.0.2")

    for member in (east, west):  # both move to the same new ports
        await member.patch("Service", "web", ns, spec={"ports": [HTTP, OTHER]})
    await west.has("Service", "antrea-mc-web", ns, ports_are(HTTP, OTHER))
    await west.reaches(ns, "web", "10.1.0.2", theirs)
    await west.has("ServiceExport", "web", ns, lambda found: not condition(found, "Conflict"))

    await west.patch("Service", "web", ns, spec={"ports": [OTHER]})
    await west.reaches(ns, "web", "10.1.0.2")
    await east.delete("ServiceExport", "web", ns)
    await east.has("Service", "antrea-mc-web", ns, ports_are(OTHER))
    await east.reaches(ns, "web", theirs)


async def test_services_whose_names_collide_never_change_each_other(world):
    leader, east, west, ns = world.leader, world.east, world.west, await world.namespace()
    for member in (east, west):
        await member.plane.namespace(f"{ns}-web")
    await east.export(ns, "web-api", "10.1.0.1")
    await west.reaches(ns, "web-api", "10.1.0.1")
    before = await leader.get("ResourceImport", f"{ns}-web-api-service")
    for member, reason in ((east, "NameConflict"), (west, "PortConflict")):
        await member.export(f"{ns}-web", "api", "10.9.0.1", ports=[OTHER])
        request = await member.has("ServiceExport", "api", f"{ns}-web", lambda found: condition(found, "Conflict"))
        assert condition(request, "Conflict")["reason"] == reason
        assert f"{ns}/web-api" in condition(request, "Conflict")["message"]
    await east.delete("ServiceExport", "api", f"{ns}-web")
    await world.settle()
    assert await leader.get("ResourceImport", f"{ns}-web-api-service") == before
    await east.delete("ServiceExport", "web-api", ns)
    await east.has("Service", "antrea-mc-api", f"{ns}-web", ports_are(OTHER))
    await east.lacks("Service", "antrea-mc-web-api", ns)


async def test_derived_objects_wait_for_their_namespace_and_are_repaired(world):
    east, west = world.east, world.west
    ns = await east.plane.namespace()
    await east.export(ns, "web", "10.1.0.1")
    await east.export(ns, "a" * 54, "10.1.0.1")
    await east.reaches(ns, "web", "10.1.0.1")
    await world.settle()
    assert await west.get("Namespace", ns) is None
    await west.plane.namespace(ns)
    await west.reaches(ns, "web", "10.1.0.1")
    assert await west.names("Service", ns) == ["antrea-mc-web"]
    await west.patch(
        "Service", "antrea-mc-web", ns, spec={"type": "NodePort", "selector": {"a": "b"}, "ports": [OTHER]}
    )
    repaired = await west.has("Service", "antrea-mc-web", ns, ports_are(HTTP))
    assert repaired["spec"]["type"] == "ClusterIP" and "selector" not in repaired["spec"]
    await west.patch("Endpoints", "antrea-mc-web", ns, subsets=[])
    await west.reaches(ns, "web", "10.1.0.1")
    await west.delete("ServiceImport", "web", ns)
    await west.delete("Service", "antrea-mc-web", ns)
    again = await west.has("Service", "antrea-mc-web", ns)
    await west.has("ServiceImport", "web", ns, lambda found: found["spec"]["ips"] == [again["spec"]["clusterIP"]])
    await west.reaches(ns, "web", "10.1.0.1")


async def test_a_users_object_of_the_derived_name_holds_the_import_back(world):
    east, west, ns = world.east, world.west, await world.namespace()
    service = await west.create("Service", "antrea-mc-web", ns, spec={"ports": [OTHER]})
    endpoints = await east.create("Endpoints", "antrea-mc-web", ns)
    await east.export(ns, "web", "10.1.0.1")
    await world.leader.has("ResourceImport", f"{ns}-web-endpoints")
    await world.settle()
    assert await west.get("Service", "antrea-mc-web", ns) == service and not await west.list("Endpoints", ns)
    assert await east.get("Endpoints", "antrea-mc-web", ns) == endpoints and await east.names("Service", ns) == ["web"]
    assert not await west.list("ServiceImport", ns) and not await east.list("ServiceImport", ns)
    await west.delete("Service", "antrea-mc-web", ns)
    await west.reaches(ns, "web", "10.1.0.1")


async def test_exports_as_a_go_program_writes_them_are_merged_and_released(world):
    leader, east, ns = world.leader, world.east, await world.namespace()
    meta = {"finalizers": ["resourceexport.finalizers.antrea.io"]}
    heading = {"clusterID": "north", "namespace": ns, "name": "db"}
    await leader.create("ResourceExport", "n-bare", meta=meta, spec={**heading, "name": "bare", "kind": "Service"})
    await leader.create("ResourceExport", "n-raw", meta=meta, spec={**heading, "kind": "raw", "raw": {"data": "YQ=="}})
    ports = {"serviceSpec": {"ports": [{"port": 5432, "targetPort": 0}]}}
    await leader.create("ResourceExport", "n-db", meta=meta, spec={**heading, "kind": "Service", "service": ports})
    await east.has(
        "ServiceImport", "db", ns, lambda found: found["spec"]["ports"] == [{"port": 5432, "protocol": "TCP"}]
    )
    bare = await leader.has("ResourceExport", "n-bare", where=lambda found: condition(found, "Failure"))
    assert condition(bare, "Failure")["message"] == "the export has no Service payload"
    merged = await leader.patch(
        "ResourceImport", f"{ns}-db-service", spec={"serviceImport": {"metadata": {}, "status": {}}}
    )
    await world.settle()
    assert await leader.get("ResourceImport", f"{ns}-db-service") == merged
    assert await east.names("ServiceImport", ns) == ["db"]
    for name in ("n-bare", "n-raw", "n-db"):
        await leader.delete("ResourceExport", name)
        await leader.lacks("ResourceExport", name)
    await east.lacks("ServiceImport", "db", ns)


async def test_one_gateway_is_kept_and_shared_and_fails_over(world):
    leader, east, west = world.leader, world.east, world.west
    await east.node("a-plain", "10.0.0.1")
    await east.node("a-down", "10.0.0.2", ready="False", gateway="true")
    await east.node("a-typo", "10.0.0.3", gateway="true", gateway_ip="nowhere")
    await east.node("c", "10.0.0.9", "10.0.0.5", "fd00::5", gateway="")
    gateway = await east.has("Gateway", "c")
    assert [gateway[key] for key in ("gatewayIP", "internalIP", "serviceCIDR")] == ["10.0.0.5"] * 2 + ["10.96.0.0/16"]
    await east.node("b", "10.0.0.4", gateway="true")
    rules = [{"apiGroups": ["*"], "resources": ["gateways"], "verbs": ["*"]}]
    agent = await east.plane.service_account("kube-system", "antrea-agent", rules=rules)
    await east.as_account(agent, "PATCH", east.path("Gateway", "c"), {"wireGuard": {"publicKey": "key"}})
    await east.patch("Node", "c", metadata={"annotations": {"multicluster.antrea.io/gateway-ip": "192.0.2.1"}})
    info = {
        "clusterID": "east",
        "serviceCIDR": "10.96.0.0/16",
        "podCIDRs": ["10.10.0.0/16"],
        "gatewayInfos": [{"gatewayIP": "192.0.2.1"}],
        "wireGuard": {"publicKey": "key"},
    }
    await west.has("ClusterInfoImport", "east-clusterinfo", where=lambda found: found["spec"] == info)
    export, merged = [await leader.get(kind, "east-clusterinfo") for kind in ("ResourceExport", "ResourceImport")]
    heading = {"kind": "ClusterInfo", "clusterID": "east", "name": "east", "namespace": east.ns}
    assert export["spec"] == {**heading, "clusterInfo": info} and "status" not in export
    heading = {"kind": "ClusterInfo", "name": "east-clusterinfo", "namespace": leader.ns}
    assert merged["spec"] == {**heading, "clusterinfo": info}
    assert await east.names("Gateway") == ["c"] and not await east.list("ClusterInfoImport")

    await leader.patch(
        "ResourceExport", "east-clusterinfo", metadata={"labels": None, "finalizers": [FINALIZER, "a.b/c"]}
    )
    labels = {"sourceClusterID": "east", "sourceKind": "ClusterInfo"}
    await leader.has("ResourceExport", "east-clusterinfo", where=lambda found: found["metadata"]["labels"] == labels)
    await leader.delete("ResourceExport", "east-clusterinfo")  # it lingers while the gateway changes
    await west.lacks("ClusterInfoImport", "east-clusterinfo")
    await east.delete("Node", "c")
    await east.has("Gateway", "b")
    await world.settle()
    await leader.patch("ResourceExport", "east-clusterinfo", metadata={"finalizers": None})
    moved = [{"gatewayIP": "10.0.0.4"}]
    await west.has("ClusterInfoImport", "east-clusterinfo", where=lambda found: found["spec"]["gatewayInfos"] == moved)
    assert await east.names("Gateway") == ["b"]
    await east.delete("Node", "b")
    await west.lacks("ClusterInfoImport", "east-clusterinfo")
    await west.node("w", "10.0.1.1", gateway="true")
    await east.has("ClusterInfoImport", "west-clusterinfo", where=lambda i: i["spec"]["serviceCIDR"] == "10.200.0.0/16")


async def test_a_policy_is_copied_once_its_tier_exists_and_failures_are_events(world):
    leader, east, west = world.leader, world.east, world.west
    rule = {"action": "Drop", "enableLogging": False, "from": [{"namespaceSelector": {}}]}
    policy = {"priority": 1.5, "appliedTo": [{"podSelector": {}}], "ingress": [rule]}
    theirs = await west.create("ClusterNetworkPolicy", "antrea-mc-deny", spec={"priority": 7})
    await leader.create("ResourceExport", "one", spec={"kind": POLICY, "name": "deny", "clusterNetworkPolicy": policy})
    merged = await leader.has("ResourceImport", "deny-antreaclusternetworkpolicy")
    assert merged["spec"] == {"kind": POLICY, "name": "deny", "clusternetworkpolicy": policy}
    await east.create("Tier", "unrelated", spec={"priority": 1})
    await west.patch("ClusterNetworkPolicy", "antrea-mc-deny", metadata={"labels": {"a": "b"}})
    await world.settle()
    event, clash = sorted(await leader.list("Event"), key=lambda each: each["message"])
    assert event["message"] == "ACNP Tier application does not exist in importing cluster east"
    assert clash["message"] == "ACNP antrea-mc-deny conflicts with an existing one in importing cluster west"
    assert [event[key] for key in ("type", "reason", "action", "reportingComponent", "reportingInstance")] == [
        *("Warning", "ACNPImportFailed", "synced", "resourceimport-controller", "antrea-mc-controller")
    ]
    identity = {key: merged["metadata"][key] for key in ("namespace", "name", "uid")}
    assert event["involvedObject"] == {"apiVersion": merged["apiVersion"], "kind": "ResourceImport", **identity}

    await east.create("Tier", "application", spec={"priority": 250})
    copy = await east.has("ClusterNetworkPolicy", "antrea-mc-deny")
    assert (copy["spec"], copy["metadata"]["annotations"]) == (policy, {"multicluster.antrea.io/imported-acnp": "true"})
    await east.patch("ClusterNetworkPolicy", "antrea-mc-deny", spec={"ingress": None, "tier": "unrelated"})
    await east.has("ClusterNetworkPolicy", "antrea-mc-deny", where=lambda found: found["spec"] == policy)
    rival = {"priority": 2, "tier": "unrelated"}
    await leader.create("ResourceExport", "two", spec={"kind": POLICY, "name": "deny", "clusterNetworkPolicy": rival})
    await leader.has("ResourceExport", "two", where=lambda found: condition(found, "Failure"))
    await leader.delete("ResourceExport", "one")
    await east.has("ClusterNetworkPolicy", "antrea-mc-deny", where=lambda found: found["spec"] == rival)
    await east.delete("Tier", "unrelated")
    await east.lacks("ClusterNetworkPolicy", "antrea-mc-deny")
    await east.create("Tier", "unrelated", spec={"priority": 1})
    await east.has("ClusterNetworkPolicy", "antrea-mc-deny")
    await leader.delete("ResourceExport", "two")
    await east.lacks("ClusterNetworkPolicy", "antrea-mc-deny")
    await world.settle()
    assert (await west.get("ClusterNetworkPolicy", "antrea-mc-deny"))["spec"] == theirs["spec"]
    await west.delete("ClusterNetworkPolicy", "antrea-mc-deny")


async def test_labels_get_the_lowest_free_number_and_keep_it_across_a_restart(world):
    leader, east, west, ns = world.leader, world.east, world.west, await world.namespace()

    def label(pod, namespace=""):
        return f"ns:kubernetes.io/metadata.name={ns}{namespace}&pod:{pod}"

    async def numbered(*pairs):
        async def check():
            wanted = {label_hash(text): {"label": text, "id": number} for text, number in pairs}
            for member in (east, west):
                assert {each["metadata"]["name"]: each["spec"] for each in await member.list("LabelIdentity")} == wanted

        await eventually(check)

    await east.pod(ns, "bare")
    await numbered((label(""), 1))
    export = await leader.get("ResourceExport", f"east-{label_hash(label(''))}")
    assert export["spec"] == {
        "clusterID": "east",
        "kind": "LabelIdentity",
        "labelIdentity": {"normalizedLabel": label("")},
    }
    assert export["metadata"]["labels"] == {"sourceClusterID": "east", "sourceKind": "LabelIdentity"}
    assert "finalizers" not in export["metadata"]
    await east.pod(ns, "a", app="a")
    await west.pod(ns, "a", app="a")
    await numbered((label(""), 1), (label("app=a"), 2))
    await east.pod(ns, "b", app="b")
    await numbered((label(""), 1), (label("app=a"), 2), (label("app=b"), 3))
    await east.delete("Pod", "a", ns)
    await east.delete("Pod", "bare", ns)
    await numbered((label("app=a"), 2), (label("app=b"), 3))

    async with leader.stopped():
        orphan = {"kind": "LabelIdentity", "labelIdentity": {"label": "orphan", "id": 9}}
        await leader.create("ResourceImport", label_hash("orphan"), spec=orphan)
        await east.has("LabelIdentity", label_hash("orphan"))
        await east.pod(ns, "c", app="c")
    await numbered((label("app=a"), 2), (label("app=b"), 3), (label("app=c"), 1))
    await east.pod(ns, "d", app="d")
    await numbered((label("app=a"), 2), (label("app=b"), 3), (label("app=c"), 1), (label("app=d"), 4))
    await west.patch("Namespace", ns, metadata={"labels": {"team": "x"}})
    await east.has("LabelIdentity", label_hash(label("app=a", ",team=x")))
    await east.lacks("LabelIdentity", label_hash(label("app=a")))


async def test_a_restarted_member_catches_up_and_then_nobody_writes(world):
    leader, east, west, ns = world.leader, world.east, world.west, await world.namespace()
    await east.export(ns, "kept", "10.1.0.1")
    await east.export(ns, "dropped", "10.1.0.2")
    await west.export(ns, "theirs", "10.2.0.1")
    await east.pod(ns, "bare")
    await east.pod(ns, "gone", app="gone")
    bare, gone = (label_hash(f"ns:kubernetes.io/metadata.name={ns}&pod:{each}") for each in ("", "app=gone"))
    kept = [await east.has("Service", "antrea-mc-kept", ns), await east.has("LabelIdentity", bare)]
    await east.has("ServiceImport", "theirs", ns)
    await east.has("LabelIdentity", gone)
    await west.has("ServiceImport", "dropped", ns)
    async with east.stopped():
        await east.export(ns, "new", "10.1.0.3")
        await east.delete("ServiceExport", "dropped", ns)
        await east.delete("Pod", "gone", ns)
        await east.create("LabelIdentity", "stale", spec={"id": 99})
        await east.create("ClusterInfoImport", "stale", spec={})
        marks = {"annotations": {"multicluster.antrea.io/imported-acnp": "true"}}
        await east.create("ClusterNetworkPolicy", "antrea-mc-stale", meta=marks, spec={"priority": 1})
        await west.delete("ServiceExport", "theirs", ns)
        await leader.lacks("ResourceImport", f"{ns}-theirs-service")
    await west.reaches(ns, "new", "10.1.0.3")
    await west.lacks("Service", "antrea-mc-dropped", ns)
    await east.lacks("LabelIdentity", gone)
    await world.settle()
    assert await east.names("ServiceImport", ns) == ["kept", "new"]
    assert await east.names("Endpoints", ns) == ["antrea-mc-kept", "antrea-mc-new"]
    assert "stale" not in await east.names("LabelIdentity") + await east.names("ClusterInfoImport")
    assert not await east.list("ClusterNetworkPolicy")
    assert kept == [await east.get("Service", "antrea-mc-kept", ns), await east.get("LabelIdentity", bare)]

    async def versions():
        found = [each for kind in ("ResourceExport", "ResourceImport") for each in await leader.list(kind)]
        return [each["metadata"]["resourceVersion"] for each in found]

    before = await versions()
    for each in (leader, east):
        async with each.stopped():
            pass
    await east.running.until(lambda: east.running.why(f"{ns}/kept")["matches"])
    await world.settle()
    # Under our own manifests each run gets new webhook configurations, which need the CA.
    writes = [each for each in leader.running.writes + east.running.writes if "webhook" not in each.resource]
    assert writes == [] and await versions() == before
