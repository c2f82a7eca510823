"""Puts the operator together: its rights, what it finds out at start, and the controllers that depend on that."""

import logging

import windvane as wv
from windvane.kinds.certificates_v1 import CertificateSigningRequest
from windvane.operators.cluster_proxy import cluster_profiles, configs, install, names, parts, requests
from windvane.operators.cluster_proxy.addon_api import V1ALPHA1, V1BETA1, Version
from windvane.operators.cluster_proxy.hub import Hub
from windvane.operators.cluster_proxy.options import Options
from windvane.operators.cluster_proxy.registration import Registration
from windvane.operators.cluster_proxy.requests import BetaRequest
from windvane.operators.cluster_proxy.resolvers import Resolvers
from windvane.operators.cluster_proxy.server import Servers
from windvane.operators.cluster_proxy.signer import Signer
from windvane.operators.cluster_proxy.works import Works

log = logging.getLogger(__name__)


def setup(mgr: wv.Manager, options: Options) -> None:
    mgr.configure(metrics=":58080", probes=":58081")
    mgr.elect(names.MANAGER, enabled=False, namespace=options.pod_namespace or None)
    # The proxy server runs as `cluster-proxy`, and should not have the manager's rights.
    mgr.deploy(name=names.MANAGER, namespace="open-cluster-management-addon", service_account=names.MANAGER)
    signer = Signer(mgr, options.signer)
    servers, resolvers = Servers(mgr, options, signer), Resolvers(mgr)
    if options.cluster_profiles:
        cluster_profiles.declare(mgr, servers)
    _permit(mgr)
    beta_addons, new_requests = mgr.api(V1BETA1.addon), mgr.api(CertificateSigningRequest)
    old_requests = mgr.api(BetaRequest, optional=True)

    def addons(child: wv.Manager, version: Version) -> None:
        hub = Hub(child, options, version)
        if options.agent_install_all:
            install.declare(child, hub)
        configs.declare(child, hub)
        Registration(child, hub, signer, servers)
        requests.declare(child, hub, signer, BetaRequest if servers.agent_client else CertificateSigningRequest)
        Works(child, hub, signer, servers, resolvers)

    mgr.permit_mount(addons, V1BETA1)  # both versions of a kind have the same rights

    @mgr.startup
    async def start() -> None:
        version = V1BETA1 if await beta_addons.served() else V1ALPHA1
        if not await new_requests.served():
            if not await old_requests.served():
                raise wv.Error("the hub serves CertificateSigningRequests in neither v1 nor v1beta1")
            log.warning("the hub has no certificates.k8s.io/v1, so all agents get one shared tunnel certificate")
            servers.agent_client = True
        await signer.load()
        log.info("using %s", version.addon.KIND.api_version)
        await mgr.mount("addons", addons, version)

    # A hub may be upgraded, or installed, while we run. It never goes back.
    beta = mgr.cache(V1BETA1.management, name=names.ADDON, metadata_only=True, optional="unserved")

    @mgr.singleton(on="all")
    async def api_version() -> None:
        if await beta.served():
            await mgr.mount("addons", addons, V1BETA1)


def _permit(mgr: wv.Manager) -> None:
    approved = [names.HUB_SIGNER, names.TUNNEL_SIGNER, names.UNNAMED_SIGNER]
    mgr.permit("approve", group="certificates.k8s.io", resources=["signers"], names=approved)
    mgr.permit("sign", group="certificates.k8s.io", resources=["signers"], names=[names.TUNNEL_SIGNER])
    # Whoever writes a role must hold what it grants.
    for rule in (parts.LEASES, parts.TOKEN_REVIEWS, *parts.PORT_FORWARDING):
        mgr.permit(*rule.verbs, group=rule.api_groups[0], resources=rule.resources)


operator = wv.Operator("cluster-proxy", setup, Options, flags="go")
