"""The flags and variables of Calico's kube-controllers."""

from datetime import timedelta
from typing import Annotated

import msgspec

import windvane as wv
from windvane.operators.calico.access import Access, Endpoint, parse_endpoints

_CONTROLLERS = ("policy", "profile", "namespace", "serviceaccount", "workloadendpoint", "node", "loadbalancer")
_DEFAULT = ("policy", "profile", "workloadendpoint")
_LEVELS = {"trace": "debug", "debug": "debug"} | dict.fromkeys(("warn", "warning"), "warning")
_LEVELS |= dict.fromkeys(("error", "fatal", "panic"), "error")
_AT_LEAST_ONE = msgspec.Meta(ge=1)


def _controllers(text: str) -> tuple[str, ...]:
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if name not in _CONTROLLERS:
            raise ValueError(f"{name!r} is not one of {', '.join(_CONTROLLERS)}")
    return tuple(dict.fromkeys("profile" if name == "namespace" else name for name in names))


def _level(text: str) -> str:
    return _LEVELS.get(text.lower(), "info")


def _datastore(text: str) -> str:
    if text == "kubernetes":
        raise ValueError("the Kubernetes datastore is not supported yet, only etcdv3")
    if text != "etcdv3":
        raise ValueError("expected etcdv3")
    return text


def _both(name: str) -> tuple[str, str]:
    return f"CALICO_{name}", name


class Options(wv.Model):
    version: Annotated[bool, wv.Flag("v", version=True, help="print the version and exit")] = False
    status_file: Annotated[str, wv.Flag("status-file", metavar="PATH", help="where to write readiness as JSON")] = (
        "/status/status.json"
    )
    health_port: Annotated[
        int, wv.Flag("health-port", help="serve /liveness and /readiness here; 0 is off"), msgspec.Meta(ge=0, le=65535)
    ] = 0

    log_level: Annotated[str, wv.Flag(env="LOG_LEVEL", parse=_level, help="debug, info, warning or error")] = "info"
    enabled: Annotated[
        tuple[str, ...] | None,
        wv.Flag(
            env="ENABLED_CONTROLLERS",
            parse=_controllers,
            help=f"any of {', '.join(_CONTROLLERS[:-1])} (default {','.join(_DEFAULT)})",
        ),
    ] = None
    sweep_period: Annotated[
        timedelta, wv.Flag(env="RECONCILER_PERIOD", help="pause between full reads of etcd; 0 reads it once")
    ] = timedelta(minutes=5)
    compaction_period: Annotated[
        timedelta, wv.Flag(env="COMPACTION_PERIOD", help="pause between compactions of etcd; 0 is off")
    ] = timedelta(minutes=10)
    policy_workers: Annotated[int, wv.Flag(env="POLICY_WORKERS", help="policies handled at once"), _AT_LEAST_ONE] = 1
    profile_workers: Annotated[int, wv.Flag(env="PROFILE_WORKERS", help="profiles handled at once"), _AT_LEAST_ONE] = 1
    endpoint_workers: Annotated[
        int, wv.Flag(env="WORKLOAD_ENDPOINT_WORKERS", help="pods handled at once"), _AT_LEAST_ONE
    ] = 1
    node_workers: Annotated[int, wv.Flag(env="NODE_WORKERS", help="nodes handled at once"), _AT_LEAST_ONE] = 1
    sync_node_labels: Annotated[bool, wv.Flag(env="SYNC_NODE_LABELS", help="copy Nodes' labels to Calico's")] = True
    health_enabled: Annotated[bool, wv.Flag(env="HEALTH_ENABLED", help="probe etcd and the API server")] = True

    datastore: Annotated[str, wv.Flag(env=_both("DATASTORE_TYPE"), parse=_datastore, help="only etcdv3")] = "etcdv3"
    # Required, but checked at start: printing manifests needs no etcd.
    endpoints: Annotated[
        tuple[Endpoint, ...],
        wv.Flag(env=_both("ETCD_ENDPOINTS"), parse=parse_endpoints, help="required: [http[s]://]host:port,..."),
    ] = ()
    ca_file: Annotated[str, wv.Flag(env=_both("ETCD_CA_CERT_FILE"), help="PEM bundle; else the system's roots")] = ""
    cert_file: Annotated[str, wv.Flag(env=_both("ETCD_CERT_FILE"), help="client certificate, PEM")] = ""
    key_file: Annotated[str, wv.Flag(env=_both("ETCD_KEY_FILE"), help="its key, PEM")] = ""
    username: Annotated[str, wv.Flag(env=_both("ETCD_USERNAME"), help="used only with a password")] = ""
    password: Annotated[str, wv.Flag(env=_both("ETCD_PASSWORD"), secret=True, help="used only with a user")] = ""

    auto_host_endpoints: Annotated[str, wv.Flag(env="AUTO_HOST_ENDPOINTS", help="not supported")] = ""
    discovery_srv: Annotated[str, wv.Flag(env=_both("ETCD_DISCOVERY_SRV"), help="not supported")] = ""
    tls_min_version: Annotated[str, wv.Flag(env="TLS_MIN_VERSION", help="not supported")] = ""
    tls_cipher_suites: Annotated[str, wv.Flag(env="TLS_CIPHER_SUITES", help="not supported")] = ""

    @property
    def controllers(self) -> tuple[str, ...]:
        return self.enabled or _DEFAULT

    @property
    def access(self) -> Access:
        return Access(
            endpoints=self.endpoints,
            ca_file=self.ca_file,
            cert_file=self.cert_file,
            key_file=self.key_file,
            username=self.username,
            password=self.password,
        )

    @property
    def ignored(self) -> list[str]:
        """What has been asked for that has no effect here."""
        asked = {
            "the loadbalancer controller": "loadbalancer" in self.controllers,
            "AUTO_HOST_ENDPOINTS": self.auto_host_endpoints,
            "ETCD_DISCOVERY_SRV": self.discovery_srv,
            "TLS_MIN_VERSION": self.tls_min_version,
            "TLS_CIPHER_SUITES": self.tls_cipher_suites,
        }
        return [name for name, value in asked.items() if value]
