"""The flags and variables of Calico's kube-controllers."""

import re
from collections.abc import Callable
from typing import Annotated

import msgspec

import windvane as wv
from windvane.operators.calico.access import Access, Endpoint, parse_cipher_suites, parse_endpoints

LEVELS = {"trace": "debug", "debug": "debug", "info": "info"} | dict.fromkeys(("warn", "warning"), "warning")
LEVELS |= dict.fromkeys(("error", "fatal", "panic"), "error")

_ON_KUBERNETES = ("node", "loadbalancer")
_ON_ETCD = ("policy", "profile", "serviceaccount", "workloadendpoint", *_ON_KUBERNETES)
_DEFAULT = ("policy", "profile", "workloadendpoint")
_TRUE, _FALSE = ("1", "t", "T", "true", "TRUE", "True"), ("0", "f", "F", "false", "FALSE", "False")
_CREDENTIALS = ("K8S_API_ENDPOINT", "K8S_KEY_FILE", "K8S_CERT_FILE", "K8S_CA_FILE", "K8S_API_TOKEN")
_AT_LEAST_ONE = msgspec.Meta(ge=1)


def is_true(text: str) -> bool:
    if text not in (*_TRUE, *_FALSE):
        raise ValueError("expected true or false")
    return text in _TRUE


def _controllers(text: str) -> tuple[str, ...]:
    names = ["profile" if name == "namespace" else name for name in map(str.strip, text.split(","))]
    for name in names:
        if name == "flannelmigration":
            raise ValueError("the migration from flannel is a one-off job: run upstream's image for it")
        if name not in _ON_ETCD:
            raise ValueError(f"{name!r} is not one of {', '.join(_ON_ETCD)}, namespace")
    return tuple(dict.fromkeys(names))


def _one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in choices:
            raise ValueError(f"expected {' or '.join(choices)}")
        return text

    return parse


def _setting(variable: str, check: Callable[[str], object], help: str) -> wv.Flag:
    """One that overrides the KubeControllersConfiguration. Its text is kept, since the status repeats it."""

    def parse(text: str) -> str:
        check(text)
        return text

    return wv.Flag(env=variable, parse=parse, help=help)


def _enabled(text: str) -> str:
    return _one_of("enabled", "disabled")(text.lower())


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

    log_level: Annotated[str, _setting("LOG_LEVEL", str, "debug, info, warning or error")] = ""
    enabled: Annotated[str, _setting("ENABLED_CONTROLLERS", _controllers, f"any of {', '.join(_ON_ETCD)}")] = ""
    sweep_period: Annotated[
        str, _setting("RECONCILER_PERIOD", wv.parse_duration, "pause between full reads of etcd; 0 reads it once")
    ] = ""
    compaction_period: Annotated[
        str, _setting("COMPACTION_PERIOD", wv.parse_duration, "pause between compactions of etcd; 0 is off")
    ] = ""
    sync_node_labels: Annotated[str, _setting("SYNC_NODE_LABELS", is_true, "copy Nodes' labels to etcd")] = ""
    health_enabled: Annotated[str, _setting("HEALTH_ENABLED", is_true, "probe the datastore and the API server")] = ""
    auto_host_endpoints: Annotated[str, _setting("AUTO_HOST_ENDPOINTS", _enabled, "enabled or disabled")] = ""

    from_datastore: Annotated[
        bool, wv.Flag(env="CONTROLLERS_FROM_DATASTORE", help="on etcd, let KubeControllersConfiguration choose them")
    ] = False
    use_pod_cidr: Annotated[str, wv.Flag(env=_both("USE_POD_CIDR"), help="true if Calico uses host-local IPAM")] = ""
    policy_workers: Annotated[int, wv.Flag(env="POLICY_WORKERS", help="policies handled at once"), _AT_LEAST_ONE] = 1
    profile_workers: Annotated[int, wv.Flag(env="PROFILE_WORKERS", help="profiles handled at once"), _AT_LEAST_ONE] = 1
    endpoint_workers: Annotated[
        int, wv.Flag(env="WORKLOAD_ENDPOINT_WORKERS", help="pods handled at once"), _AT_LEAST_ONE
    ] = 1
    node_workers: Annotated[int, wv.Flag(env="NODE_WORKERS", help="nodes handled at once"), _AT_LEAST_ONE] = 1

    datastore: Annotated[
        str, wv.Flag(env=_both("DATASTORE_TYPE"), parse=_one_of("etcdv3", "kubernetes"), help="etcdv3 or kubernetes")
    ] = "etcdv3"
    api_group: Annotated[
        str, wv.Flag(env="CALICO_API_GROUP", help="projectcalico.org/v3 or crd.projectcalico.org/v1; else discovered")
    ] = ""
    credential: Annotated[str, wv.Flag(env=_CREDENTIALS, secret=True, help="ignored: use KUBECONFIG")] = ""

    # These are checked at start: printing manifests needs no etcd, and the other datastore ignores them.
    endpoints: Annotated[str, wv.Flag(env=_both("ETCD_ENDPOINTS"), help="[http[s]://]host:port,...")] = ""
    discovery_srv: Annotated[str, wv.Flag(env=_both("ETCD_DISCOVERY_SRV"), help="a domain, in place of those")] = ""
    ca_file: Annotated[str, wv.Flag(env=_both("ETCD_CA_CERT_FILE"), help="PEM bundle; else the system's roots")] = ""
    cert_file: Annotated[str, wv.Flag(env=_both("ETCD_CERT_FILE"), help="client certificate, PEM")] = ""
    key_file: Annotated[str, wv.Flag(env=_both("ETCD_KEY_FILE"), help="its key, PEM")] = ""
    username: Annotated[str, wv.Flag(env=_both("ETCD_USERNAME"), help="used only with a password")] = ""
    password: Annotated[str, wv.Flag(env=_both("ETCD_PASSWORD"), secret=True, help="used only with a user")] = ""
    tls_min_version: Annotated[str, wv.Flag(env="TLS_MIN_VERSION", parse=_one_of("1.2", "1.3"), help="for etcd")] = (
        "1.2"
    )
    tls_cipher_suites: Annotated[
        tuple[str, ...], wv.Flag(env="TLS_CIPHER_SUITES", parse=parse_cipher_suites, help="IANA names, for etcd")
    ] = ()

    @property
    def kubernetes(self) -> bool:
        return self.datastore == "kubernetes"

    @property
    def does_all_of_upstreams(self) -> bool:
        """False for a plain run on etcd, which starts no controller that it was not asked for."""
        return self.kubernetes or self.from_datastore

    @property
    def possible(self) -> tuple[str, ...]:
        """The controllers that have work on this datastore."""
        return _ON_KUBERNETES if self.kubernetes else _ON_ETCD

    @property
    def controllers(self) -> tuple[str, ...] | None:
        """`None` if the KubeControllersConfiguration decides."""
        if self.enabled:
            return tuple(name for name in _controllers(self.enabled) if name in self.possible)
        return None if self.does_all_of_upstreams else _DEFAULT

    @property
    def access(self) -> Access:
        """Raises `Error` for bad endpoints."""
        if self.kubernetes:
            return Access(endpoints=())
        return Access(
            endpoints=_endpoints(self.endpoints),
            domain=self.discovery_srv,
            ca_file=self.ca_file,
            cert_file=self.cert_file,
            key_file=self.key_file,
            username=self.username,
            password=self.password,
            cipher_suites=("TLS_AES_128_GCM_SHA256",) if self.tls_min_version == "1.3" else self.tls_cipher_suites,
        )

    @property
    def warnings(self) -> list[str]:
        """What has been asked for that has no effect here."""
        found = []
        if idle := [name for name in (_controllers(self.enabled) if self.enabled else ()) if name not in self.possible]:
            found.append(f"not starting {', '.join(idle)}: on the Kubernetes datastore, Felix does that work")
        if self.kubernetes and self.credential:
            found.append(
                "K8S_API_ENDPOINT and the K8S_* credentials are ignored: KUBECONFIG or the pod's account is used"
            )
        return found


def _endpoints(text: str) -> tuple[Endpoint, ...]:
    try:
        return parse_endpoints(text) if text else ()
    except ValueError as error:
        shown = re.sub(r"^((?:[^,@]*:\d+,)*).*@", r"\1***@", text, flags=re.DOTALL)  # without a password
        raise wv.Error(f"ETCD_ENDPOINTS is {shown!r}: {error}") from None
