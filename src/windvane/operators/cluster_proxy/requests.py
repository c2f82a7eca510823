"""Approves agents' certificate signing requests, and signs those for the tunnel."""

import logging
from datetime import UTC, datetime

import windvane as wv
from windvane import pki
from windvane.kinds.certificates_v1 import (
    CertificateSigningRequest,
    CertificateSigningRequestCondition,
    CertificateSigningRequestStatus,
)
from windvane.operators.cluster_proxy import names
from windvane.operators.cluster_proxy.hub import Hub
from windvane.operators.cluster_proxy.signer import Signer

log = logging.getLogger(__name__)

_USERS = {names.HUB_SIGNER: names.HUB_USER, names.TUNNEL_SIGNER: names.TUNNEL_USER}
_DNS_NAME = f"{names.ADDON}.{names.ADDON_GROUP}"
_CLIENT_USAGES = {"digital signature", "key encipherment", "client auth"}
# It files requests for clusters that register over gRPC, and names the true sender in an annotation.
_GRPC_SERVER = "system:serviceaccount:open-cluster-management-hub:grpc-server-sa"
_GRPC_SENDER = "open-cluster-management.io/csr-user"


class BetaRequest(CertificateSigningRequest):
    KIND = wv.Kind(
        "certificates.k8s.io/v1beta1", "CertificateSigningRequest", "certificatesigningrequests", namespaced=False
    )


def objection(csr: CertificateSigningRequest, cluster: str) -> str | None:
    """Why the request is not one that this cluster's agent would make, if so."""
    signer = csr.spec.signer_name
    if isinstance(csr, BetaRequest) and signer in ("", names.UNNAMED_SIGNER):
        # That signer grants whatever usage it is asked for.
        if not _CLIENT_USAGES.issuperset(csr.spec.usages):
            return "it asks for more than a client certificate"
        signer = names.HUB_SIGNER
    if signer not in _USERS:
        return f"its signer {signer!r} is not one of the add-on's"
    try:
        request = pki.SigningRequest(csr.spec.request or b"")
    except wv.Error as error:
        return str(error)
    if request.common_name != _USERS[signer]:
        return f"it asks for the user {request.common_name!r}, not {_USERS[signer]!r}"
    if {*request.organizations} != {names.AGENTS}:
        return f"it asks for the groups {sorted(request.organizations)}, not {names.AGENTS!r} alone"
    if request.addresses or request.other_names or {*request.dns_names} - {_DNS_NAME}:
        return f"it asks for an alternative name other than {_DNS_NAME}"
    sender = csr.spec.username or ""
    if sender == _GRPC_SERVER:
        sender = csr.metadata.annotations.get(_GRPC_SENDER, "")
    group = f"open-cluster-management:{cluster}"
    if {group, f"system:{group}"}.isdisjoint(csr.spec.groups) and not sender.startswith(f"system:{group}:"):
        return f"its sender {sender!r} is not the cluster {cluster}"
    return None


def _has(csr: CertificateSigningRequest, *types: str) -> bool:
    return csr.status is not None and any(each.type in types for each in csr.status.conditions)


def _approved(csr: CertificateSigningRequest) -> CertificateSigningRequest:
    approval = CertificateSigningRequestCondition(
        type="Approved",
        status="True",
        reason="AutoApprovedByHubCSRApprovingController",
        message="Auto approving addon agent certificate.",
        last_update_time=datetime.now(UTC).replace(microsecond=0),
    )
    status = csr.status or CertificateSigningRequestStatus()
    return wv.replace(csr, status=wv.replace(status, conditions=(*status.conditions, approval)))


def declare(mgr: wv.Manager, hub: Hub, signer: Signer, model: type[CertificateSigningRequest]) -> None:
    # Older servers take an approval only as an update.
    requests = mgr.cache(model, "status", "approval:update", labels={names.ADDON_LABEL: names.ADDON})

    async def unfit(name: str, *, accepted: bool) -> str | None:
        if (cluster := await hub.clusters.get(name)) is None:
            return f"there is no ManagedCluster {name}"
        if accepted and not cluster.spec.hub_accepts_client:
            return f"the hub has not accepted the cluster {name}"
        if await hub.addons.get(wv.Key(name, names.ADDON)) is None:
            return f"the cluster {name} does not have the add-on"
        return None

    @mgr.reconciler(requests)
    async def certificate_request(csr: CertificateSigningRequest) -> None:
        cluster = csr.metadata.labels.get(names.CLUSTER_LABEL)
        if not (cluster and csr.key.name.startswith("addon")) or _has(csr, "Denied", "Failed"):
            return
        if not _has(csr, "Approved"):
            if reason := objection(csr, cluster) or await unfit(cluster, accepted=True):
                log.warning("request %s stays pending: %s", csr.key, reason)
                return
            csr = await requests.patch(csr, _approved(csr), subresource="approval")
            log.info("approved request %s of the cluster %s", csr.key, cluster)
        if model is BetaRequest or csr.spec.signer_name != names.TUNNEL_SIGNER:
            return
        if csr.status is None or csr.status.certificate:
            return
        if reason := await unfit(cluster, accepted=False):
            log.warning("request %s stays unsigned: %s", csr.key, reason)
            return
        ca = await signer.current()
        try:
            certificate = ca.sign(pki.SigningRequest(csr.spec.request or b""))
        except wv.Error as error:
            raise wv.Terminal(f"request {csr.key} stays unsigned: {error}") from None
        await requests.set_status(csr, wv.replace(csr.status, certificate=certificate))
