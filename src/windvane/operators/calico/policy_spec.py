"""A Kubernetes NetworkPolicy as the spec of a Calico one. No I/O.

Conversion fails closed. In a Calico rule a missing field matches everything, so what cannot be converted takes its
rules with it and is never just left out of them.
"""

import ipaddress
import re
from collections.abc import Iterator, Sequence

from windvane.kinds.meta_v1 import LabelSelector
from windvane.operators.calico.kinds import EgressRule, IngressRule, NetworkPolicy, Peer, Port
from windvane.operators.calico.values import Json, without_empty

_ANY_POD = "projectcalico.org/orchestrator == 'k8s'"
_LABEL_KEY = re.compile(r"[A-Za-z0-9_./-]+")
_PORT_NAME = re.compile(r"(?=.*[a-z])[a-z0-9-]+")
_CIDR = re.compile(r"[0-9A-Fa-f:.]+/[0-9]+")
_LEADING_ZEROS = re.compile(r"(?<![0-9A-Fa-f])0+(?=[0-9A-Fa-f])")

_Span = tuple[int, int]


def policy_spec(policy: NetworkPolicy, problems: list[str]) -> Json:
    """Adds a line to `problems` for each part that had to be dropped."""
    spec = policy.spec
    ingress = [each for rule in spec.ingress for each in _rules(rule, "source", problems)]
    egress = [each for rule in spec.egress for each in _rules(rule, "destination", problems)]
    try:
        selector = _pod_form(spec.pod_selector)
    except ValueError as error:
        problems.append(f"isolating every pod of the namespace, since podSelector cannot be converted: {error}")
        selector, ingress, egress = _ANY_POD, [], []
    types = [each for each in ("Ingress", "Egress") if each in spec.policy_types] or ["Ingress"]
    whole = {"tier": "default", "order": 1000, "ingress": ingress, "egress": egress, "selector": selector}
    return dict(without_empty(whole), types=types)


def _rules(rule: IngressRule | EgressRule, side: str, problems: list[str]) -> Iterator[Json]:
    peers: list[Json] = [] if rule.peers else [{}]
    for peer in rule.peers:
        try:
            peers.append(_peer(peer))
        except ValueError as error:
            problems.append(f"allowing nothing for a peer that cannot be converted: {error}")
    for protocol, ports in _port_groups(rule.ports, problems):
        for fields in peers:
            made: Json = {"action": "Allow", "protocol": protocol, "source": {}, "destination": {}}
            made[side].update(fields)
            made["destination"]["ports"] = ports
            yield made


def _peer(peer: Peer) -> Json:
    selects = peer.pod_selector is not None or peer.namespace_selector is not None
    if selects == (peer.ip_block is not None):
        raise ValueError("it must have either selectors or an ipBlock")
    if peer.ip_block is not None:
        network, excepted = _network(peer.ip_block.cidr), [_network(each) for each in peer.ip_block.excepted]
        if any(each.version != network.version for each in excepted):
            raise ValueError(f"{network} has an exception of the other IP version")
        return {"nets": [str(network)], "notNets": [str(each) for each in excepted]}
    fields = {"selector": _pod_form(peer.pod_selector)}
    if peer.namespace_selector is not None:
        fields["namespaceSelector"] = " && ".join(_terms(peer.namespace_selector)) or "all()"
    return fields


def _network(cidr: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    """As the API server reads it: leading zeros mean nothing, and an IPv4-mapped range is IPv4."""
    if not _CIDR.fullmatch(cidr):
        raise ValueError(f"{cidr!r} is not a CIDR")
    network = ipaddress.ip_network(_LEADING_ZEROS.sub("", cidr), strict=False)
    if isinstance(network, ipaddress.IPv6Network) and (mapped := network.network_address.ipv4_mapped) is not None:
        return ipaddress.IPv4Network((mapped, network.prefixlen - 96))
    return network


def _pod_form(selector: LabelSelector | None) -> str:
    return " && ".join([_ANY_POD, *_terms(selector or LabelSelector())])


def _terms(selector: LabelSelector) -> Iterator[str]:
    for key, value in sorted(selector.match_labels.items()):
        yield f"{_key(key)} == {_quoted(value)}"
    for each in selector.match_expressions:
        key, values = _key(each.key), ", ".join(map(_quoted, each.values))
        match each.operator:
            case "In":
                yield f"{key} in {{ {values} }}"
            case "NotIn":
                yield f"{key} not in {{ {values} }}"
            case "Exists":
                yield f"has({key})"
            case "DoesNotExist":
                yield f"! has({key})"
            case other:
                raise ValueError(f"{other!r} is not a selector operator")


def _key(key: str) -> str:
    if not _LABEL_KEY.fullmatch(key):
        raise ValueError(f"{key!r} is not a label key")
    return key


def _quoted(value: str) -> str:
    # Older API servers stored any text here, and Calico's selectors have two kinds of quote but no escapes.
    for quote in "'\"":
        if quote not in value:
            return f"{quote}{value}{quote}"
    raise ValueError(f"{value!r} is not a label value")


def _port_groups(ports: Sequence[Port], problems: list[str]) -> list[tuple[str | None, list[int | str]]]:
    """Each protocol with its ports, where an empty list opens all of them."""
    if not ports:
        return [(None, [])]
    groups: dict[str, list[_Span | str | None]] = {}
    for port in ports:
        try:
            entry = _port(port)
        except ValueError as error:
            problems.append(f"allowing nothing for a port that cannot be converted: {error}")
        else:
            groups.setdefault(port.protocol or "TCP", []).append(entry)
    return [(protocol, _port_list(groups[protocol])) for protocol in sorted(groups)]


def _port(port: Port) -> _Span | str | None:
    if port.protocol not in ("", "SCTP", "TCP", "UDP"):
        raise ValueError(f"{port.protocol!r} is not SCTP, TCP or UDP")
    if isinstance(port.port, int):
        last = port.port if port.end_port is None else port.end_port
        if not 0 < port.port <= last < 65536:
            raise ValueError(f"{port.port} to {last} is not a range of ports")
        return port.port, last
    if port.end_port is not None:
        raise ValueError("endPort needs a numeric port")
    if port.port is not None and not _PORT_NAME.fullmatch(port.port):
        raise ValueError(f"{port.port!r} is not a port name")
    return port.port


def _port_list(entries: Sequence[_Span | str | None]) -> list[int | str]:
    if None in entries:
        return []
    spans = [each for each in entries if isinstance(each, tuple)]
    if sum(high - low + 1 for low, high in spans) <= 1:
        return [each[0] if isinstance(each, tuple) else str(each) for each in entries]
    joined: list[_Span] = []
    for low, high in sorted(spans):
        if joined and low <= joined[-1][1] + 1:
            joined[-1] = joined[-1][0], max(high, joined[-1][1])
        else:
            joined.append((low, high))
    names = [each for each in entries if isinstance(each, str)]
    return [*names, *(low if low == high else f"{low}:{high}" for low, high in joined)]
