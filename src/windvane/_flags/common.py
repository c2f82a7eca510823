"""The flags that every operator takes. Each is `None` unless given, so that the operator's own choice stands."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from windvane._base.names import is_dns_label
from windvane._flags.flag import Flag
from windvane._flags.values import parse_duration
from windvane._model.base import Model
from windvane._model.selectors import parse_labels

Level = Literal["debug", "info", "warning", "error"]

_DEBUG_VERBOSITY = 4  # where Kubernetes' logging conventions put debug detail

# The other names are those of logrus and zap.
_LEVELS: dict[str, Level] = {
    "trace": "debug",
    "debug": "debug",
    "info": "info",
    "warn": "warning",
    "warning": "warning",
    "error": "error",
    "fatal": "error",
    "panic": "error",
}


def _level(text: str) -> Level:
    if text.lower() not in _LEVELS:
        raise ValueError("expected one of debug, info, warning, error")
    return _LEVELS[text.lower()]


def _zap_level(text: str) -> Level:
    """A number is a verbosity, and zap's first is its debug level."""
    if text.isascii() and text.isdigit():
        return "debug" if text.strip("0") else "info"
    return _level(text)


def _port(text: str) -> int:
    if text != "-1" and not (text.isascii() and text.isdigit() and len(text) <= 5 and int(text) <= 65535):
        raise ValueError("expected a port up to 65535, or -1 for none")
    return int(text)


def _namespaces(text: str) -> tuple[str, ...]:
    names = tuple(name for part in text.split(",") if (name := part.strip()))
    if not names or not all(map(is_dns_label, names)):
        raise ValueError("expected names of namespaces, with commas between them")
    return names


def _selector(text: str) -> str:
    terms = parse_labels(text)
    if not terms or any(term.operator in ("Lt", "Gt") for term in terms):
        raise ValueError("expected a label selector such as team=shop, without < or >")
    return text


def _seconds(name: str, help: str) -> Flag:
    return Flag(name, help=help, metavar="DURATION", parse=lambda text: parse_duration(text).total_seconds())


def _address(name: str, help: str) -> Flag:
    return Flag(name, help=f"{help}; 0 turns it off", metavar="[HOST]:PORT")


class Common(Model):
    kubeconfig: Annotated[
        Path | None, Flag(help="how to reach the cluster (else KUBECONFIG, the pod's account, then ~/.kube/config)")
    ] = None
    context: Annotated[str | None, Flag(help="the kubeconfig context to use", metavar="NAME")] = None
    qps: Annotated[
        float | None, Meta(ge=0), Flag("kube-api-qps", help="requests a second to the API server; 0 is unlimited")
    ] = None
    burst: Annotated[int | None, Meta(ge=0), Flag("kube-api-burst", help="requests allowed at once above that")] = None

    watch_namespaces: Annotated[
        tuple[str, ...] | None,
        Flag(help="work only in these namespaces, with a Role in each", parse=_namespaces, metavar="NAME,..."),
    ] = None
    watch_namespace_selector: Annotated[
        str | None, Flag(help="work only in the namespaces that have these labels", parse=_selector, metavar="SELECTOR")
    ] = None

    leader_elect: Annotated[bool | None, Flag(help="act only while holding the lock, so that replicas are safe")] = None
    lock_namespace: Annotated[
        str | None, Flag("leader-elect-resource-namespace", help="the lock's namespace", metavar="NAME")
    ] = None
    lock_name: Annotated[str | None, Flag("leader-elect-resource-name", help="the lock's name", metavar="NAME")] = None
    lock: Annotated[
        Literal["leases", "configmapsleases"] | None,
        Flag("leader-elect-resource-lock", help="a Lease, or also a ConfigMap to exclude an older controller"),
    ] = None
    lease_duration: Annotated[
        float | None, Meta(gt=0), _seconds("leader-elect-lease-duration", "how long standbys wait for a silent leader")
    ] = None
    renew_deadline: Annotated[
        float | None, Meta(gt=0), _seconds("leader-elect-renew-deadline", "how long a leader acts without renewing")
    ] = None
    retry_period: Annotated[
        float | None, Meta(gt=0), _seconds("leader-elect-retry-period", "the pause between renewals")
    ] = None

    metrics: Annotated[str | None, _address("metrics-bind-address", "serves /metrics")] = None
    metrics_secure: Annotated[
        bool | None, Flag(help="serves /metrics over TLS, to callers whose token may get that URL")
    ] = None
    metrics_cert_path: Annotated[
        Path | None, Flag(help="holds that port's tls.crt and tls.key (default: a self-signed certificate)")
    ] = None
    probes: Annotated[str | None, _address("health-probe-bind-address", "serves /healthz and /readyz")] = None
    debug: Annotated[
        str | None, _address("debug-bind-address", "serves `windvane why` and the profiler, by default on loopback")
    ] = None
    webhook_port: Annotated[
        int | None, Flag(help="serves admission webhooks over HTTPS; -1 turns them off", parse=_port, metavar="PORT")
    ] = None
    cert_dir: Annotated[Path | None, Flag(help="holds the webhooks' tls.crt and tls.key")] = None

    log_level: Annotated[Level | None, Flag(help="the least severe records to log", parse=_level)] = None
    log_format: Annotated[Literal["text", "json"] | None, Flag(help="default: text on a terminal, else json")] = None
    shutdown_grace: Annotated[
        float | None, _seconds("shutdown-grace", "how long running work may take to finish after SIGTERM")
    ] = None


def _ignored(*names: str) -> Flag:
    """Programs built on pflag spell klog's flags with dashes."""
    return Flag(*dict.fromkeys(each for name in names for each in (name, name.replace("_", "-"))))


_LOG = ("log_backtrace_at", "log_dir", "log_file", "log_file_max_size", "log_file_max_num", "log_flush_frequency")
_THRESHOLDS = ("stderrthreshold", "alsologtostderrthreshold", "vmodule", "logbuflevel", "zap-stacktrace-level")


class Klog(Model):
    """The flags of klog, glog and zap, which existing Deployments pass. Only the level and format count."""

    v: int = 0
    zap_devel: bool = False
    zap_encoder: Literal["json", "console"] | None = None
    zap_log_level: Annotated[Level | None, Flag(parse=_zap_level)] = None
    outputs: Annotated[bool, _ignored("logtostderr", "alsologtostderr", "one_output")] = False
    headers: Annotated[bool, _ignored("add_dir_header", "skip_headers", "skip_log_headers")] = False
    legacy: Annotated[bool, _ignored("legacy_stderr_threshold_behavior")] = False
    texts: Annotated[str, _ignored(*_LOG, "log_link", *_THRESHOLDS, "zap-time-encoding")] = ""

    def implied(self) -> dict[str, str]:
        """The common flags that these stand for."""
        level = self.zap_log_level or ("debug" if self.zap_devel or self.v >= _DEBUG_VERBOSITY else None)
        encoder = self.zap_encoder or ("console" if self.zap_devel else None)
        implied = {"log_level": level, "log_format": "text" if encoder == "console" else encoder}
        return {name: value for name, value in implied.items() if value is not None}
