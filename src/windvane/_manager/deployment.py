"""What an operator may say about its own Deployment."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    from windvane.kinds.core_v1 import EnvVarSource, ResourceRequirements, Toleration, Volume, VolumeMount


class Deployment(TypedDict, total=False):
    """The keywords of `Manager.deploy`."""

    name: str
    namespace: str  # unless --namespace says otherwise
    service_account: str
    service: str
    labels: Mapping[str, str]  # also the selector
    replicas: int
    strategy: Literal["RollingUpdate", "Recreate"]
    host_network: bool
    priority_class: str
    node_selector: Mapping[str, str]
    tolerations: "Sequence[Toleration]"
    env: "Mapping[str, str | EnvVarSource]"
    volumes: "Sequence[Volume]"
    mounts: "Sequence[VolumeMount]"
    files: Mapping[Path, bytes]  # put in a ConfigMap and mounted at these paths, so never secrets
    resources: "ResourceRequirements"
    user: int | None  # None leaves the choice to the image or the platform
    cert_secret: str  # a TLS Secret to mount as the webhooks' certificate directory
    webhook_annotations: Mapping[str, str]  # for a CA injector such as cert-manager's
