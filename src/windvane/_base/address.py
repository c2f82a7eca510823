"""Listening addresses: reading them from flags, and binding them."""

import ipaddress
import os
import socket

from windvane._base.errors import Error

Address = tuple[str, int]


def parse_address(text: str, *, default_host: str = "") -> Address | None:
    """Reads `[host]:port`. `"0"` and `""` mean off and give None. Raises `Error` for anything else."""
    if text in ("", "0"):
        return None
    host, colon, port = text.rpartition(":")
    if host.startswith("[") and host.endswith("]"):
        host = host[1:-1]
    elif ":" in host:
        colon = ""
    if not (colon and port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65535):
        raise Error(f"{text!r} is not an address to listen on: write [host]:port, such as :8080 or [::1]:8080, or 0")
    return host or default_host, int(port)


def show(address: tuple[str, int | str]) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host and not host.startswith("[") else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def listen(address: Address) -> socket.socket:
    """A listening socket. An empty host means every interface, IPv6 too where there is any. Raises `Error`."""
    host, port = address
    try:
        # Go treats 0.0.0.0 and :: as "everything", and manifests written for it rely on that in IPv6 clusters.
        if host in ("", "0.0.0.0", "::"):
            if socket.has_dualstack_ipv6():
                return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True, backlog=1024)
            return socket.create_server(("", port), backlog=1024)
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, place = min(found, key=lambda each: each[0] != socket.AF_INET)
        return socket.create_server(place, family=family, backlog=1024)
    except socket.gaierror as error:
        reason = error.strerror
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
    except UnicodeError:
        reason = "not a host name"
    raise Error(f"cannot listen on {show(address)}: {reason}")
