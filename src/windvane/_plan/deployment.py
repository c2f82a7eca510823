"""What an operator may say about its own Deployment, for `windvane manifests` to print."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict

from windvane._base.errors import Error
from windvane._model.base import Model

if TYPE_CHECKING:
    from windvane.kinds.core_v1 import Affinity, EnvVarSource, ResourceRequirements, Toleration, Volume, VolumeMount


class Deployment(TypedDict, total=False):
    """The keywords of `Manager.deploy`."""

    name: str
    namespace: str  # unless --namespace says otherwise
    image: str  # unless --image says otherwise
    image_pull_secrets: Sequence[str]
    service_account: str
    service_account_annotations: Mapping[str, str]
    service: str
    labels: Mapping[str, str]  # also the selector
    pod_annotations: Mapping[str, str]
    replicas: int
    strategy: Literal["RollingUpdate", "Recreate"]
    host_network: bool
    priority_class: str
    node_selector: Mapping[str, str]
    tolerations: "Sequence[Toleration]"
    affinity: "Affinity"
    watch_namespaces: Sequence[str]  # unless --watch-namespaces says otherwise
    env: "Mapping[str, str | EnvVarSource]"
    volumes: "Sequence[Volume]"
    mounts: "Sequence[VolumeMount]"
    files: Mapping[Path, bytes]  # put in a ConfigMap and mounted at these paths, so never secrets
    resources: "ResourceRequirements"
    user: int | None  # None leaves the choice to the image or the platform
    cert_secret: str  # a TLS Secret to mount as the webhooks' certificate directory
    issues_certificate: bool  # the operator writes that directory itself, so it needs no Secret
    webhook_annotations: Mapping[str, str]  # for a CA injector such as cert-manager's
    cert_manager: bool | Mapping[str, str]  # has cert-manager issue the certificate; a mapping is its issuerRef
    service_monitor: bool


def amended(deployment: Deployment, wishes: Deployment) -> Deployment:
    """Raises `Error` for what would print as YAML that means something else, or nothing."""
    if unknown := wishes.keys() - Deployment.__annotations__.keys():
        raise Error(f"deploy has no option {min(unknown)!r}: it takes {', '.join(Deployment.__annotations__)}")
    if not isinstance(replicas := wishes.get("replicas", 1), int) or replicas < 0:
        raise Error(f"deploy: replicas must be a whole number, 0 or more, not {replicas!r}")
    if (strategy := wishes.get("strategy", "Recreate")) not in ("RollingUpdate", "Recreate"):
        raise Error(f"deploy: strategy must be RollingUpdate or Recreate, not {strategy!r}")
    for key in ("image_pull_secrets", "watch_namespaces"):
        if isinstance(wishes.get(key), str):
            raise Error(f"deploy: {key} takes a list, not one string")
    if not isinstance(issuer := wishes.get("cert_manager", False), bool) and not (
        isinstance(issuer, Mapping) and "name" in issuer
    ):
        raise Error('deploy: cert_manager is True, or an issuer such as {"kind": "ClusterIssuer", "name": "ours"}')
    for name, value in wishes.get("env", {}).items():
        if not isinstance(value, str | Model):
            raise Error(f"deploy: env {name} must be a str or an EnvVarSource, not {type(value).__name__}")
    if not all(isinstance(path, Path) and isinstance(data, bytes) for path, data in wishes.get("files", {}).items()):
        raise Error("deploy: files maps each pathlib.Path to bytes")
    # pki names the Service too, and its certificate is for that name alone.
    if "service" in wishes and (earlier := deployment.get("service", wishes["service"])) != wishes["service"]:
        raise Error(f"deploy: the Service is named both {earlier!r} and {wishes['service']!r}")
    return deployment | wishes
