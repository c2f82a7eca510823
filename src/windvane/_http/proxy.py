"""Which proxy a server is reached through, by the rules of Go's `http.ProxyFromEnvironment`."""

import re
from collections.abc import Mapping
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from windvane._http.endpoint import Endpoint, parse_proxy


def proxy_from_env(server: Endpoint, env: Mapping[str, str]) -> Endpoint | None:
    """`HTTPS_PROXY` serves https and `HTTP_PROXY` http. Loopback is never proxied, and `ALL_PROXY` means nothing."""
    name = f"{server.scheme}_proxy"
    value = env.get(name.upper()) or env.get(name)
    address = _ip(server.host)
    if not value or server.host == "localhost" or (address is not None and address.is_loopback):
        return None
    exempt = (env.get("NO_PROXY") or env.get("no_proxy") or "").lower().split(",")
    if any(_covers(entry.strip(), server, address) for entry in exempt):
        return None
    return parse_proxy(value, name.upper())


def _ip(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _covers(entry: str, server: Endpoint, address: IPv4Address | IPv6Address | None) -> bool:
    if entry == "*":
        return True
    if "/" in entry:
        try:
            return address is not None and address in ip_network(entry, strict=False)
        except ValueError:
            return False
    host = entry
    if pair := re.fullmatch(r"\[(.*)\]:(\d*)|([^:]*):(\d*)", entry):
        host, port = pair[1] or pair[3] or "", pair[2] or pair[4]
        if port and port != str(server.port):
            return False
    if address is not None:
        return address == _ip(host)
    if host.startswith(("*.", ".")):  # only what lies below the domain
        return server.host.endswith(host.removeprefix("*"))
    return bool(host) and (server.host == host or server.host.endswith("." + host))
