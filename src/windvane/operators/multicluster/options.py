"""The command line, and the configuration file that it names."""

import ipaddress
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import windvane as wv
from windvane.operators.multicluster.payloads import V1ALPHA1
from windvane.operators.multicluster.wire import CONTROLLER

T = TypeVar("T")

_GATEWAY_ADDRESS = {"internal": "InternalIP", "private": "InternalIP", "external": "ExternalIP", "public": "ExternalIP"}


class Options(wv.Model):
    config: Annotated[Path | None, wv.Flag("config", help="a MultiClusterConfig file", metavar="FILE")] = None
    self_signed_cert: Annotated[
        bool, wv.Flag(help="make the webhooks' certificate; with false, wait for one in --cert-dir")
    ] = True
    namespace: Annotated[str, wv.Flag(env="POD_NAMESPACE", help="the namespace of the ClusterSet")] = "kube-system"


@dataclass(frozen=True, kw_only=True)
class Config:
    content: bytes
    probes: str
    metrics: str
    webhooks: str
    service_cidr: str
    pod_cidrs: tuple[str, ...]
    gateway_address: str  # a type of Node address
    pod_ips: bool
    stretched: bool
    elect: bool
    lock_name: str
    lock_namespace: str | None
    lease_duration: float
    renew_deadline: float
    retry_period: float


def load(path: Path | None) -> Config:
    """Raises `Error`, which quotes the value at fault. Keys that are not known are ignored."""
    try:
        content = b"" if path is None else path.read_bytes()
    except OSError as error:
        raise wv.Error(f"cannot read the configuration file {path}: {error.strerror}") from None
    documents = [each for each in wv.load_yaml(content, str(path)) if each is not None]
    if len(documents) > 1:
        raise wv.Error(f"{path}: it holds {len(documents)} documents, not one")

    def read(key: str, default: T, convert: Callable[[Any], T]) -> T:
        value: Any = documents[0] if documents else None
        where: list[str] = []
        try:
            for step in key.split("."):
                if value is not None:
                    value = _typed(value, dict, "a mapping").get(step)
                    where.append(step)
            return default if value in (None, "") else convert(value)
        except (ValueError, wv.Error) as error:
            shown = json.dumps(value, ensure_ascii=False, default=str)[:300]
            raise wv.Error(f"{path}: {'.'.join(where) or 'the document'} is {shown}: {error}") from None

    read("apiVersion", "", _one_of(V1ALPHA1))
    read("kind", "", _one_of("MultiClusterConfig"))
    host = read("webhook.host", "", _text)
    return Config(
        content=content,
        probes=read("health.healthProbeBindAddress", ":8080", _address),
        metrics=read("metrics.bindAddress", "0", _address),
        webhooks=f"{f'[{host}]' if ':' in host else host}:{read('webhook.port', 0, _port) or 9443}",
        service_cidr=read("serviceCIDR", "", _cidr),
        pod_cidrs=read("podCIDRs", tuple[str, ...](), _cidrs),
        gateway_address=_GATEWAY_ADDRESS[read("gatewayIPPrecedence", "internal", _one_of(*_GATEWAY_ADDRESS))],
        pod_ips=read("endpointIPType", "ClusterIP", _one_of("ClusterIP", "PodIP")) == "PodIP",
        stretched=read("enableStretchedNetworkPolicy", False, _switch),
        elect=read("leaderElection.leaderElect", False, _switch),
        lock_name=read("leaderElection.resourceName", CONTROLLER, _text),
        lock_namespace=read("leaderElection.resourceNamespace", "", _text) or None,
        lease_duration=read("leaderElection.leaseDuration", 0.0, _seconds) or 15,
        renew_deadline=read("leaderElection.renewDeadline", 0.0, _seconds) or 10,
        retry_period=read("leaderElection.retryPeriod", 0.0, _seconds) or 2,
    )


def _typed(value: object, wanted: type[T], words: str) -> T:
    if not isinstance(value, wanted):
        raise ValueError(f"expected {words}")
    return value


def _text(value: object) -> str:
    return _typed(value, str, "text")


def _switch(value: object) -> bool:
    return _typed(value, bool, "true or false")


def _seconds(value: object) -> float:
    return wv.parse_duration(_typed(value, str, "a duration such as 15s")).total_seconds()


def _port(value: object) -> int:
    if type(value) is not int or not 0 <= value <= 65535:
        raise ValueError("expected a port up to 65535")
    return value


def _address(value: object) -> str:
    text = str(value)
    _, colon, port = text.rpartition(":")
    if text != "0" and not (colon and port.isascii() and port.isdigit() and int(port) <= 65535):
        raise ValueError("expected [host]:port, or 0 for none")
    return text


def _one_of(*choices: str) -> Callable[[object], str]:
    def convert(value: object) -> str:
        if value not in choices:
            raise ValueError(f"expected {' or '.join(choices)}")
        return str(value)

    return convert


def is_cidr(text: str) -> bool:
    try:
        ipaddress.ip_network(text, strict=False)
    except ValueError:
        return False
    return text.partition("/")[2].isdigit() and "%" not in text  # Python also takes bare addresses, masks and zones


def _cidr(value: object) -> str:
    if not (isinstance(value, str) and is_cidr(value)):
        raise ValueError(f"{value!r} is not a CIDR such as 10.96.0.0/16")
    return value


def _cidrs(value: object) -> tuple[str, ...]:
    return tuple(_cidr(each) for each in _typed(value, list, "a list of CIDRs") if each not in (None, ""))
