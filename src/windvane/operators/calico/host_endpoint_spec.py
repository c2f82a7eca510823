"""The automatic host endpoints that a node should have. No I/O."""

import ipaddress
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import windvane as wv
from windvane.operators.calico.hosts import Host
from windvane.operators.calico.selectors import parse_selector
from windvane.operators.calico.settings import HostEndpoints, Template
from windvane.operators.calico.values import Json, digest

OURS = {"projectcalico.org/created-by": "calico-kube-controllers"}

_SUFFIX = "-auto-hep"
# What Go's patterns have and Python's spell otherwise.
_GO_SYNTAX = {"[:alnum:]": "a-zA-Z0-9", "[:alpha:]": "a-zA-Z", "[:digit:]": "0-9", "[:lower:]": "a-z"}
_GO_SYNTAX |= {"[:upper:]": "A-Z", "[:word:]": r"\w", "[:xdigit:]": "0-9a-fA-F", r"\z": r"\Z"}


class Endpoint(NamedTuple):
    spec: Json
    labels: Json
    annotations: Json


@dataclass
class Wanted:
    endpoints: dict[str, Endpoint] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    _spared: list[str] = field(default_factory=list)  # how the names of a bad template's endpoints begin

    def spares(self, name: str) -> bool:
        return name.startswith(tuple(self._spared))


def wanted_for(host: Host, settings: HostEndpoints) -> Wanted:
    wanted = Wanted()
    if settings.default:
        wanted.endpoints[_name(host.name)] = _endpoint(host, Template(), "*", list(host.addresses))
    for template in settings.templates:
        try:
            for name, endpoint in list(_from_template(host, template)):
                if wv.is_dns_subdomain(name):
                    wanted.endpoints.setdefault(name, endpoint)
                else:
                    wanted.problems.append(f"{name!r} cannot be the name of a host endpoint")
        except (ValueError, OverflowError, RecursionError, re.error) as error:
            wanted.problems.append(f"leaving the host endpoints of the template {template.generate_name!r}: {error}")
            parts = host.name, template.generate_name
            wanted._spared += ["-".join(filter(None, parts)) + "-", _name(*parts)]
            wanted._spared += [_name(*parts, interface) for interface, _ in host.interfaces]
    return wanted


def _from_template(host: Host, template: Template) -> Iterator[tuple[str, Endpoint]]:
    networks = [ipaddress.ip_network(each, strict=False) for each in template.interface_cidrs]
    source = template.interface_pattern
    for theirs, ours in _GO_SYNTAX.items():
        source = source.replace(theirs, ours)
    pattern = re.compile(source, re.ASCII)
    if not parse_selector(template.node_selector)(host.labels):
        return
    inside = [each for each in host.addresses if any(ipaddress.ip_address(each) in network for network in networks)]
    if not source and inside:
        yield _name(host.name, template.generate_name), _endpoint(host, template, "", inside)
    for interface, addresses in host.interfaces if source else ():
        if pattern.search(interface):
            endpoint = _endpoint(host, template, interface, [*dict.fromkeys([*inside, *addresses])])
            yield _name(host.name, template.generate_name, interface), endpoint


def _endpoint(host: Host, template: Template, interface: str, addresses: list[str]) -> Endpoint:
    # Without this profile, the node's traffic is dropped.
    spec: Json = {"node": host.name, "profiles": ["projectcalico-default-allow"]}
    spec |= {name: value for name, value in (("interfaceName", interface), ("expectedIPs", addresses)) if value}
    return Endpoint(spec, {**host.labels, **template.labels, **OURS}, dict(template.annotations))


def _name(*parts: str) -> str:
    name = "-".join(filter(None, parts)) + _SUFFIX
    return name if len(name) <= 253 else digest(name).lower() + _SUFFIX
