"""With the gate `ClusterProfile`: tells each profile's readers how to reach its cluster through the user server."""

import base64
from collections.abc import Mapping
from typing import Any

import windvane as wv
from windvane.operators.cluster_proxy import names
from windvane.operators.cluster_proxy.configuration import USER_SERVER_SECRET
from windvane.operators.cluster_proxy.server import Servers

_PROVIDER = "open-cluster-management"


class ProfileStatus(wv.Model):
    # Kept as they are stored, since most entries are other programs'.
    access_providers: tuple[Mapping[str, Any], ...] = ()
    conditions: tuple[Mapping[str, Any], ...] | None = None


class ClusterProfile(wv.Resource):
    KIND = wv.Kind("multicluster.x-k8s.io/v1alpha1", "ClusterProfile", "clusterprofiles")
    status: ProfileStatus | None = None


def with_access(profile: ClusterProfile, namespace: str, certificate: bytes) -> ProfileStatus:
    name, status = profile.key.name, profile.status or ProfileStatus()
    cluster = {
        "server": f"https://{names.USER_SERVER}.{namespace}:9092/{name}",
        "certificate-authority-data": base64.b64encode(certificate).decode(),
        "extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"clusterName": name}}],
    }
    ours = {"name": _PROVIDER, "cluster": cluster}
    providers = tuple(ours if each.get("name") == _PROVIDER else each for each in status.access_providers)
    return wv.replace(
        status,
        access_providers=providers if ours in providers else (*providers, ours),
        conditions=status.conditions or (),  # some releases of the CRD require the list
    )


def declare(mgr: wv.Manager, servers: Servers) -> None:
    labels = f"x-k8s.io/cluster-manager={_PROVIDER},{names.CLUSTER_LABEL}"
    profiles = mgr.cache(ClusterProfile, "status", labels=labels, optional="unserved")

    @mgr.reconciler(profiles)
    async def clusterprofile(profile: ClusterProfile) -> None:
        if (server := await servers.published.get(names.ADDON)) is None:
            raise wv.Waiting("NoConfiguration", f"there is no ManagedProxyConfiguration {names.ADDON}")
        key = wv.Key(server.config.namespace, USER_SERVER_SECRET)
        if (secret := await servers.secret(key)) is None or not secret.data.get("tls.crt"):
            raise wv.Waiting("NoCertificate", f"there is no tls.crt in Secret {key}: set spec.userServer to have one")
        await profiles.set_status(profile, with_access(profile, key.namespace, secret.data["tls.crt"]))
