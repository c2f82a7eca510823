"""The leader's webhooks, which keep each member to announcing and exporting as itself."""

import logging
from urllib.parse import urlsplit

import windvane as wv
from windvane.kinds.admissionregistration_v1 import ValidatingWebhookConfiguration, WebhookClientConfig
from windvane.kinds.core_v1 import ServiceAccount
from windvane.operators.multicluster import clusterset, webhooks, wire
from windvane.operators.multicluster.kinds import Announce, ClusterSet, ResourceExport

log = logging.getLogger("windvane.multicluster")

_BINDING = "multicluster.antrea.io/cluster-id"
_EXPORT_PATH = "/validate-multicluster-crd-antrea-io-v1alpha1-resourceexport"


def declare(mgr: wv.Manager, sets: wv.Api[ClusterSet]) -> None:
    accounts = mgr.api(ServiceAccount, "get", "list", namespace=mgr.namespace)
    labels, selector = webhooks.labels(mgr, "leader"), webhooks.own_namespace(mgr)
    configurations = mgr.api(ValidatingWebhookConfiguration, "list", labels=labels)
    ourselves = wv.Key(mgr.namespace, wire.CONTROLLER)
    strict: bool | None = None

    @mgr.task(every=webhooks.SYNC_EVERY, on="all")
    @mgr.startup
    async def admission_mode() -> None:
        """Manifests from before Antrea 2.7 have no export validator, and their members share an unbound account."""
        nonlocal strict
        found = await configurations.list()
        was = strict
        strict = not found or any(_path(hook.client_config) == _EXPORT_PATH for c in found for hook in c.webhooks)
        if strict and not was:
            log.info("admission is strict: each member needs a ServiceAccount bound to its cluster ID")
        elif strict != was:
            log.warning(
                "admission is not strict, as no webhook validates ResourceExports: members may share an account"
            )

    @mgr.validate(
        Announce,
        "/validate-multicluster-crd-antrea-io-v1alpha1-memberclusterannounce",
        name="vmemberclusterannounce.kb.io",
        operations=["CREATE", "UPDATE", "DELETE"],
        configuration_labels=labels,
        namespace_selector=selector,
    )
    async def announce(review: wv.Review[Announce]) -> None:
        new, old, caller = review.object, review.old, webhooks.service_account(review.user)
        if caller != ourselves or old is None:
            try:
                account = await announcer(review.user, caller)
            except wv.Denied:
                if review.operation == "DELETE":  # an administrator, or the clean-up of a namespace
                    return
                raise
            bound = account.metadata.annotations.get(_BINDING)
            if strict and not (bound and bound == new.cluster_id):
                raise wv.Denied(f"ServiceAccount {account.key} needs the annotation {_BINDING}={new.cluster_id}")
        if old is None:
            _check_set(new, await clusterset.current(sets))
            if strict:
                _check_name(new, [each.metadata.annotations.get(_BINDING, "") for each in await accounts.list()])
        elif (old.cluster_set_id, old.leader_cluster_id) != (new.cluster_set_id, new.leader_cluster_id):
            raise wv.Denied("the fields 'clusterSetID' and 'leaderClusterID' are immutable")
        elif strict and old.cluster_id != new.cluster_id:
            raise wv.Denied("the field 'clusterID' is immutable")

    async def announcer(user: str, caller: wv.Key | None) -> ServiceAccount:
        if caller is None:
            raise wv.Denied(f"{user} is not a ServiceAccount", code=400)
        if strict and caller.namespace != mgr.namespace:
            raise wv.Denied(f"ServiceAccount {caller} is not in the namespace {mgr.namespace}")
        account = await accounts.get(caller.name)
        if account is None:
            raise wv.Denied(f"there is no ServiceAccount {mgr.namespace}/{caller.name}", code=412)
        return account

    @mgr.mutate(
        ResourceExport,
        "/mutate-multicluster-crd-antrea-io-v1alpha1-resourceexport",
        name="mresourceexport.kb.io",
        configuration_labels=labels,
        namespace_selector=selector,
    )
    async def default_export(review: wv.Review[ResourceExport]) -> ResourceExport | None:
        export, meta = review.object, review.object.metadata
        if export.spec.cluster_network_policy is None:
            return None
        source = {"sourceName": export.spec.name, "sourceNamespace": "", "sourceKind": wire.POLICY}
        added = () if wire.FINALIZER in meta.finalizers or export.deleting else (wire.FINALIZER,)
        return export.with_meta(labels={**meta.labels, **source}, finalizers=meta.finalizers + added)

    @mgr.validate(
        ResourceExport,
        _EXPORT_PATH,
        name="vresourceexport.kb.io",
        operations=["CREATE", "UPDATE", "DELETE"],
        configuration_labels=labels,
        namespace_selector=selector,
    )
    async def export(review: wv.Review[ResourceExport]) -> None:
        caller, deleting = webhooks.service_account(review.user), review.operation == "DELETE"
        if caller is None or caller.namespace != mgr.namespace or (caller == ourselves and review.old is not None):
            return
        account = await accounts.get(caller.name)
        if account is None:
            if not (deleting and review.object.deleting):
                raise wv.Denied(f"there is no ServiceAccount {caller}", code=412)
        elif (cluster := account.metadata.annotations.get(_BINDING)) is not None:
            fault = _export_fault(cluster, review.old, None if deleting else review.object)
            if fault is not None:
                raise wv.Denied(f"ServiceAccount {caller} is bound to the cluster {cluster!r}: {fault}")


def _path(client: WebhookClientConfig) -> str | None:
    return client.service.path if client.service else urlsplit(client.url or "").path


def _check_set(announce: Announce, ours: ClusterSet | None) -> None:
    if ours is None:
        raise wv.Denied(f"there is no ClusterSet in the namespace {announce.key.namespace}", code=412)
    if announce.cluster_set_id != ours.key.name:
        raise wv.Denied(f"Unknown ClusterSet ID {announce.cluster_set_id!r}")
    if announce.leader_cluster_id != ours.leader.cluster_id:
        raise wv.Denied(f"{announce.leader_cluster_id!r} is not the ID of this ClusterSet's leader")


def _check_name(announce: Announce, bound: list[str]) -> None:
    cluster = announce.cluster_id
    if announce.key.name != wire.announce_name(cluster):
        raise wv.Denied(f"the name must be {wire.announce_name(cluster)}")
    for other in filter(None, bound):
        if cluster.startswith(f"{other}-") or other.startswith(f"{cluster}-"):
            raise wv.Denied(f"the cluster IDs {cluster!r} and {other!r} could give two exports the same name")


def _export_fault(cluster: str, old: ResourceExport | None, new: ResourceExport | None) -> str | None:
    """Why this cluster may not make the change, if there is a reason."""
    if not cluster:
        return "an empty ID may export nothing"
    if old is not None and old.spec.cluster_id != cluster:
        return "the export is not that cluster's"
    if new is None:
        return None
    spec, held = new.spec, not wire.FINALIZERS.isdisjoint(new.metadata.finalizers)
    if old is not None:
        if not held and not wire.FINALIZERS.isdisjoint(old.metadata.finalizers):
            return "only the leader removes the finalizer"
        moved = (old.spec.namespace, old.spec.name, old.spec.kind) != (spec.namespace, spec.name, spec.kind)
        if moved and {old.spec.kind, spec.kind} & {wire.SERVICE, wire.ENDPOINTS}:
            return "spec.namespace, spec.name and spec.kind are immutable"
    complete = {
        wire.SERVICE: spec.service is not None,
        wire.ENDPOINTS: spec.endpoints is not None,
        wire.CLUSTER_INFO: True,
        wire.LABEL_IDENTITY: spec.label_identity is not None,
    }
    if spec.kind not in complete:
        return f"a member cannot export the kind {spec.kind!r}"
    if not complete[spec.kind]:
        return f"the {spec.kind} payload is missing"
    if spec.cluster_id != cluster or (spec.cluster_info is not None and spec.cluster_info.cluster_id != cluster):
        return "every clusterID must be that ID"
    if spec.kind in (wire.SERVICE, wire.ENDPOINTS) and not all(map(wv.is_dns_label, (spec.namespace, spec.name))):
        return "spec.namespace and spec.name must be DNS labels"
    required = wire.export_labels(spec)
    # Members before Antrea 2.7 put no labels on a ClusterInfo export, and the merge needs none.
    labels = {**(required if spec.kind == wire.CLUSTER_INFO else {}), **new.metadata.labels}
    for key, value in required.items():
        if labels.get(key) != value:
            return f"the label {key} must be {value!r}"
    if new.key.name != wire.export_name(spec):
        return f"the name must be {wire.export_name(spec)}"
    if old is None and not held and spec.kind != wire.LABEL_IDENTITY:
        return f"the finalizer {wire.FINALIZER} is missing"
    return None
