"""The CA bundles that cloud clients trust beside the system's store. A change to one ends the process."""

from pathlib import Path

import windvane as wv
from windvane.operators.cloud_credentials.options import Options

# Where upstream's Deployment mounts the cluster's bundle. It is the system's store on RHEL, and not in our image.
CLUSTER_BUNDLE = Path("/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem")


class Trust:
    def __init__(self, mgr: wv.Manager, options: Options) -> None:
        files = {path: mgr.file(path, every=10) for path in {options.trusted_ca_file, CLUSTER_BUNDLE}}
        self._at_start: dict[Path, list[bytes]] = {}

        @mgr.startup
        async def read_bundles() -> None:
            self._at_start = {path: list(await table.list()) for path, table in files.items()}

        @mgr.singleton(on="all")
        async def trusted_ca() -> None:
            for path, before in self._at_start.items():
                # The cluster's is an optional ConfigMap, which may be filled after the pod has started.
                if (before or path == CLUSTER_BUNDLE) and list(await files[path].list()) != before:
                    mgr.stop(f"{path} has changed")

    @property
    def certificates(self) -> bytes:
        return b"\n".join(content for contents in self._at_start.values() for content in contents)
