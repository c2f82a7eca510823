"""Finds etcd's members in a domain's SRV records. It is imported only when they are asked for."""

import dns.asyncresolver
import dns.exception
import dns.resolver

from windvane.operators.calico.access import Endpoint
from windvane.operators.calico.records import Unavailable

_SERVICES = {"https": "_etcd-client-ssl._tcp", "http": "_etcd-client._tcp"}


async def members_of(domain: str) -> tuple[Endpoint, ...]:
    """Raises `Unavailable` if there are none."""
    found = []
    for scheme, service in _SERVICES.items():
        try:
            answer = await dns.asyncresolver.resolve(f"{service}.{domain}", "SRV", search=True)
        except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
            continue
        except dns.exception.DNSException as error:
            raise Unavailable(f"ETCD_DISCOVERY_SRV: cannot look up {service}.{domain}: {error}") from None
        records = sorted(answer, key=lambda each: each.priority)
        found += [
            Endpoint(scheme, f"{str(each.target).removesuffix('.')}:{each.port}") for each in records if each.port
        ]
    if not found:
        raise Unavailable(f"ETCD_DISCOVERY_SRV: {domain} has no SRV record {' or '.join(_SERVICES.values())}")
    return tuple(dict.fromkeys(found))
