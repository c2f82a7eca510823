"""What an operator may say about its own Deployment."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    from windvane.kinds.core_v1 import EnvVarSource, Toleration, Volume, VolumeMount


class Deployment(TypedDict, total=False):
    """The keywords of `Manager.deploy`."""

    name: str
    service_account: str
    service: str
    labels: Mapping[str, str]
    replicas: int
    strategy: Literal["RollingUpdate", "Recreate"]
    host_network: bool
    priority_class: str
    node_selector: Mapping[str, str]
    tolerations: "Sequence[Toleration]"
    env: "Mapping[str, str | EnvVarSource]"
    volumes: "Sequence[Volume]"
    mounts: "Sequence[VolumeMount]"
