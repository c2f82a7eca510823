"""The serving certificate, and the admission rules that are not the leader's alone."""

import windvane as wv
from windvane import pki
from windvane.kinds.meta_v1 import LabelSelector
from windvane.operators.multicluster.kinds import Announce, ClusterSet, Gateway
from windvane.operators.multicluster.wire import CONTROLLER

SERVICE = "antrea-mc-webhook-service"
SYNC_EVERY = 5.0


def labels(mgr: wv.Manager, role: str) -> dict[str, str]:
    """Those of this process's own webhook configurations. A cluster may host a member and several leaders."""
    common = {"app": "antrea", "served-by": CONTROLLER, "role": role}
    return common | ({"served-in": mgr.namespace} if role == "leader" else {})


def own_namespace(mgr: wv.Manager) -> LabelSelector:
    return LabelSelector(match_labels={"kubernetes.io/metadata.name": mgr.namespace})


def service_account(user: str) -> wv.Key | None:
    match user.split(":"):
        case ["system", "serviceaccount", namespace, name] if namespace and name:
            return wv.Key(namespace, name)
    return None


def certificate(mgr: wv.Manager, role: str, *, self_signed: bool) -> None:
    inject = ",".join(f"{key}={value}" for key, value in labels(mgr, role).items())
    name, marks = "antrea-mc-ca", {"app": "antrea"}
    if self_signed:
        pki.serve_self_signed(
            mgr, service=SERVICE, inject=inject, config_map=name, config_map_labels=marks, every=SYNC_EVERY
        )
    else:
        pki.serve_provided(mgr, inject=inject, config_map=name, config_map_labels=marks, every=SYNC_EVERY)


def guard_cluster_sets(
    mgr: wv.Manager, role: str, sets: wv.Api[ClusterSet], announces: wv.Api[Announce] | None
) -> None:
    @mgr.validate(
        ClusterSet,
        "/validate-multicluster-crd-antrea-io-v1alpha2-clusterset",
        name="vclusterset.kb.io",
        operations=["CREATE", "UPDATE", "DELETE"],
        configuration_labels=labels(mgr, role),
        namespace_selector=own_namespace(mgr),
    )
    async def cluster_set(review: wv.Review[ClusterSet]) -> None:
        new, old = review.object, review.old
        if old is None:
            if await sets.list():
                raise wv.Denied("multiple ClusterSets in a Namespace are not allowed", code=412)
        elif review.operation == "DELETE":
            if announces is not None and (members := await announces.list()):
                names = ", ".join(each.cluster_id for each in members[:10])
                raise wv.Denied(f"members are still connected to this ClusterSet: {names}", code=412)
        elif old.spec.cluster_id not in ("", new.spec.cluster_id):
            raise wv.Denied("the field 'clusterID' is immutable")
        elif old.leader.cluster_id != new.leader.cluster_id:
            raise wv.Denied("the field 'clusterID' of the leader is immutable")


def guard_gateways(mgr: wv.Manager) -> None:
    @mgr.validate(
        Gateway,
        "/validate-multicluster-crd-antrea-io-v1alpha1-gateway",
        name="vgateway.kb.io",
        configuration_labels=labels(mgr, "member"),
    )
    async def gateway(review: wv.Review[Gateway]) -> None:
        caller = service_account(review.user)
        if caller is None:
            raise wv.Denied(f"{review.user} is not a ServiceAccount: annotate a Node to make a Gateway", code=400)
        if caller.name not in (CONTROLLER, "antrea-agent"):
            raise wv.Denied(f"only {CONTROLLER} and antrea-agent may write a Gateway", code=412)
