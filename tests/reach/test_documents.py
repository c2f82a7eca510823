"""`mgr.documents`. examples/chart.py covers a restart and a CRD in the batch."""

import pytest

import windvane as wv
from windvane._manager.operator import declare
from windvane.kinds.autoscaling_v2 import HorizontalPodAutoscaler
from windvane.kinds.core_v1 import ConfigMap, Namespace, Secret
from windvane.kinds.rbac_v1 import ClusterRole

RBAC = "rbac.authorization.k8s.io/v1"


def document(kind, name, api_version="v1", namespace=None, **rest):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest}


class Installer:
    """Each labelled ConfigMap of one namespace owns the documents in `charts`."""

    def __init__(self, ns, kinds, **options):
        self.charts = {}

        def setup(mgr):
            owners = mgr.cache(ConfigMap, namespace=ns, labels="owner")
            self.documents = documents = mgr.documents("apply", kinds=kinds, labels={"chart": ns}, **options)

            @mgr.reconciler(owners, prune=[documents], finalizer=("example.com/chart", documents.prune))
            async def install(owner):
                for each in self.charts[owner.key.name]:
                    await documents.apply(each, owner=owner)

        self.operator = wv.Operator("installer", setup)

    async def want(self, configs, name, *documents):
        self.charts[name] = documents
        await configs.apply(ConfigMap(metadata=wv.Meta(name=name, labels={"owner": ""}), data={"a": str(documents)}))


async def test_declared_kinds_are_applied_whole_read_tracked_and_pruned(plane, ns, configs):
    installer, secrets = Installer(ns, [Secret.KIND, HorizontalPodAutoscaler.KIND]), plane.api(Secret, ns)
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    scaler = document(
        "HorizontalPodAutoscaler", "web", "autoscaling/v1", spec={"maxReplicas": 3, "scaleTargetRef": target}
    )
    async with plane.run(installer.operator) as running:
        documents = installer.documents
        await installer.want(configs, "one", None, document("Secret", "s", stringData={"a": "1"}), scaler)
        await running.settle()
        stored = await documents.get("v1", "Secret", wv.Key(ns, "s"))
        assert (stored["kind"], stored["data"], stored["metadata"]["labels"]) == (
            "Secret",
            {"a": "MQ=="},
            {"chart": ns},
        )
        assert [each["spec"]["maxReplicas"] for each in await documents.list("autoscaling/v1", scaler["kind"])] == [3]

        running.writes.clear()
        await secrets.patch(await secrets.get("s"), {"data": {"a": "Mg=="}})
        await running.settle()
        assert (await secrets.get("s")).data == {"a": b"1"}
        assert [(each.verb, each.resource) for each in running.writes] == [("apply", "secrets")]

        await installer.want(configs, "one", document("Secret", "t"))
        await running.settle()
        assert [each.key.name for each in await secrets.list()] == ["t"]
        assert await plane.api(HorizontalPodAutoscaler, ns).list() == []
        assert await documents.delete("v1", "Secret", wv.Key(ns, "t"))
        with pytest.raises(wv.Error, match="'Service' in 'v1' is not declared"):
            await documents.apply(document("Service", "web", namespace=ns))


async def test_children_that_cannot_bear_a_reference_are_guarded_and_pruned_but_a_namespace_stays(plane, ns, configs):
    installer, other = Installer(ns, "*"), f"{ns}-other"
    role, far = document("ClusterRole", ns, RBAC), document("Secret", "far", namespace=other)
    async with plane.run(installer.operator) as running:
        await installer.want(configs, "one", document("Namespace", other), role, far)
        await running.settle()
        await installer.want(configs, "two", role)
        with pytest.raises(wv.Error, match=f"is controlled by configmaps {ns}/one"):
            await running.settle()
        await installer.want(configs, "two")
        await running.settle()
    await installer.want(configs, "one", role)
    async with plane.run(installer.operator) as running:
        await running.settle()
        assert await plane.api(Secret, other).get("far") is None and await plane.api(ClusterRole).get(ns)
        await configs.delete("one")
        await running.settle()
        assert await plane.api(ClusterRole).get(ns) is None
        assert not (await plane.api(Namespace).get(other)).deleting


async def test_a_forbidden_kind_fails_only_its_own_key(plane, ns, configs):
    installer = Installer(ns, "*")
    async with plane.run(installer.operator, "--watch-namespaces", ns) as running:
        await installer.want(configs, "bad", document("ClusterRole", ns, RBAC))
        with pytest.raises(wv.ApiError, match="cannot list clusterroles"):
            await running.settle()
        for name in ("old", "new"):
            await installer.want(configs, "good", document("Secret", name))
            await running.settle(allow_failing=True)
        assert [each.key.name for each in await plane.api(Secret, ns).list()] == ["new"]


async def test_a_batch_goes_in_order_before_caches_start_and_bad_input_sends_nothing(plane, ns):
    made, good = [], document("Secret", "good", namespace=ns)

    def setup(mgr):
        made.append(documents := mgr.documents("apply", kinds="*"))

        @mgr.startup
        async def install():
            items = [document("Secret", "s", namespace=f"{ns}-new"), document("Namespace", f"{ns}-new")]
            made.extend(await documents.apply([None, {"apiVersion": "v1", "kind": "List", "items": items}]))
            assert await documents.get("v1", "Secret", wv.Key(f"{ns}-new", "s")) == made[1]

    async with plane.run(wv.Operator("batch", setup)):
        documents, *stored = made
        assert [each["kind"] for each in stored] == ["Secret", "Namespace"]
        for bad, message in [
            ([good, {"apiVersion": "v1", "kind": "Secret"}], r"document 2 \(Secret\) has no metadata.name"),
            ([good, document("Secret", "x", namespace=["a"])], r"\(Secret x\).*`array` - at `metadata.namespace`"),
            ([good, "text"], "document 2 is a str"),
            ([good, good | {"type": "other"}], "two documents differ about Secret good"),
            ("kind: Secret", "read YAML with windvane.load_yaml"),
            (document("Secret", "x"), "Secret x needs a namespace"),
            (document("Gadget", "x", "example.com/v9"), "no kind 'Gadget' in 'example.com/v9'"),
            (document("Secret", "x", "../v1"), "no kind 'Secret' in '../v1'"),
            (document("TokenReview", "x", "authentication.k8s.io/v1"), "cannot be watched"),
        ]:
            with pytest.raises(wv.Error, match=message):
                await documents.apply(bad)
        assert await plane.api(Secret, ns).list() == []


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        (lambda mgr: mgr.documents("apply", kinds=[Secret]), "a list of windvane.Kind"),
        (lambda mgr: mgr.documents("patch", kinds="*"), "'patch' is not a verb of documents"),
        (lambda mgr: mgr.documents("apply", kinds="*", labels="app"), "write them as name=value"),
        (lambda mgr: mgr.documents(kinds="*", namespace=["a"]), "not the list"),
        (lambda mgr: mgr.reconciler(mgr.cache(Secret), prune=[mgr.documents(kinds="*")]), "give mgr.documents labels="),
    ],
)
def test_bad_declarations_are_named(declaration, message):
    with pytest.raises(wv.Error, match=message):
        declare(wv.Operator("x", declaration), [], {}, offline=True)
