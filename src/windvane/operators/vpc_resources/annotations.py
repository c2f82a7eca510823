"""The pod annotations that the CNI reads, which are also our only record of who holds what."""

import re

import msgspec

import windvane as wv
from windvane.operators.vpc_resources.kinds import Pod
from windvane.operators.vpc_resources.names import POD_ENI, PRIVATE_IP


class Entry(wv.Model, omit_defaults=False):
    """One branch. Older controllers wrote only five of the keys."""

    eni_id: str
    if_address: str = ""
    private_ip: str = ""
    ipv6_addr: str = ""
    vlan_id: int = 0
    subnet_cidr: str = ""
    subnet_v6_cidr: str = ""
    association_id: str = wv.field(default="", name="associationID")


def encode(entries: list[Entry]) -> str:
    return msgspec.json.encode(entries).decode()


def entries(pod: Pod) -> list[Entry] | None:
    """None if the annotation is there but cannot be read."""
    try:
        return msgspec.json.decode(pod.metadata.annotations.get(POD_ENI, "[]"), type=list[Entry])
    except (msgspec.DecodeError, RecursionError):
        return None


def interfaces(pod: Pod) -> list[str]:
    """The interfaces that a pod holds. Even a damaged annotation protects those that it mentions."""
    if pod.finished or POD_ENI not in pod.metadata.annotations:
        return []
    if (found := entries(pod)) is not None:
        return [each.eni_id for each in found]
    return re.findall(r"eni-[0-9A-Za-z]+", pod.metadata.annotations[POD_ENI])


def address(pod: Pod) -> str | None:
    """A Windows pod's address, without its prefix length."""
    found = re.search(r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}", pod.metadata.annotations.get(PRIVATE_IP, ""))
    return found[0] if found else None
