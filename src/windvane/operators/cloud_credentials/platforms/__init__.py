"""One module for each platform, behind `base.Platform`."""

from typing import Any

from windvane.operators.cloud_credentials.platforms.aws import Aws
from windvane.operators.cloud_credentials.platforms.azure import Azure
from windvane.operators.cloud_credentials.platforms.base import Platform
from windvane.operators.cloud_credentials.platforms.gcp import Gcp
from windvane.operators.cloud_credentials.platforms.kubevirt import KubeVirt
from windvane.operators.cloud_credentials.platforms.openstack import OpenStack
from windvane.operators.cloud_credentials.platforms.ovirt import Ovirt
from windvane.operators.cloud_credentials.platforms.vsphere import VSphere

PLATFORMS: dict[str, type[Platform[Any]]] = {
    each.name: each for each in (Aws, Azure, Gcp, OpenStack, Ovirt, KubeVirt, VSphere)
}
