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
    """The name of the Deployment. By default, the operator's."""
    namespace: str
    """By default, that of `Manager.configure`, or else `default`. `--namespace` overrides it."""
    image: str
    """By default, `localhost/NAME:dev`. `--image` overrides it."""
    image_pull_secrets: Sequence[str]
    """Names of Secrets. Default: `()`."""
    service_account: str
    """The name of the ServiceAccount. By default, `name`."""
    service_account_annotations: Mapping[str, str]
    """Default: `{}`."""
    service: str
    """The name of the Service. By default, `name`."""
    labels: Mapping[str, str]
    """The pods' labels, which are also the selector. By default, `app.kubernetes.io/name: NAME`."""
    pod_annotations: Mapping[str, str]
    """Default: `{}`."""
    replicas: int
    """More than one needs leader election. Default: `1`."""
    strategy: Literal["RollingUpdate", "Recreate"]
    """By default, `RollingUpdate` with an election and off the host's network, and otherwise `Recreate`."""
    host_network: bool
    """Default: `False`."""
    priority_class: str
    """The name of a PriorityClass. By default there is none."""
    node_selector: Mapping[str, str]
    """Default: `{}`."""
    tolerations: "Sequence[Toleration]"
    """Default: `()`."""
    affinity: "Affinity"
    """By default there is none."""
    watch_namespaces: Sequence[str]
    """Empty means all of them. `--watch-namespaces` overrides it. Default: `()`."""
    env: "Mapping[str, str | EnvVarSource]"
    """Variables besides `POD_NAME` and `POD_NAMESPACE`. Default: `{}`."""
    volumes: "Sequence[Volume]"
    """Default: `()`."""
    mounts: "Sequence[VolumeMount]"
    """Each needs a volume of its name. Default: `()`."""
    files: Mapping[Path, bytes]
    """Contents to put in a ConfigMap and mount at these paths, so never secrets. Default: `{}`."""
    resources: "ResourceRequirements"
    """By default, requests of 50m CPU and 64Mi of memory, and no limits."""
    user: int | None
    """None lets the image or the platform choose, as OpenShift requires. Default: `65532`."""
    cert_secret: str
    """A TLS Secret to mount as the webhooks' certificate directory. By default there is none."""
    issues_certificate: bool
    """The operator writes that directory itself, so it needs no Secret. Default: `False`."""
    webhook_annotations: Mapping[str, str]
    """For a CA injector such as cert-manager's. Default: `{}`."""
    cert_manager: bool | Mapping[str, str]
    """Has cert-manager issue the certificate. A mapping is its `issuerRef`. Default: `False`."""
    service_monitor: bool
    """Adds a ServiceMonitor, which needs a metrics port. Default: `False`."""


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
    issuer = wishes.get("cert_manager", False)
    if not (isinstance(issuer, bool) or (isinstance(issuer, Mapping) and "name" in issuer)):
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
