"""Whether a pod or a virtual machine still uses an address. In doubt, it does."""

import ipaddress

import msgspec

import windvane as wv
from windvane.operators.calico.blocks import Allocation
from windvane.operators.calico.kinds import AddressedPod, VirtualMachine, VirtualMachineInstance, keep_name

_TORN_DOWN = ("cni.projectcalico.org/podIP", "vpc.amazonaws.com/pod-ips")  # emptied when the sandbox goes
_NETWORKS = "k8s.v1.cni.cncf.io/network-status"


class _Attachment(wv.Model):
    ips: tuple[str, ...] | None = None


class Judge:
    def __init__(self, mgr: wv.Manager, *, kubevirt: bool) -> None:
        # A page of whole pods outweighs what is kept of thousands, and the heap does not shrink after it.
        self.pods = mgr.cache(AddressedPod, "get", trim=_trim, page_size=200)
        self._machines = self._instances = None
        if kubevirt:
            self._machines = mgr.cache(VirtualMachine, "get", metadata_only=True, optional=True, trim=keep_name)
            self._instances = mgr.cache(VirtualMachineInstance, "get", metadata_only=True, optional=True, trim=_owned)

    async def unused(self, allocation: Allocation, node: str, *, live: bool) -> bool:
        """`node` is the name of the allocation's Node, if that is known. Raises `Error` if it cannot tell."""
        if allocation.tunnel or allocation.reserved or not (allocation.namespace and allocation.pod):
            return False
        if allocation.machine:
            return await self._machine_is_gone(wv.Key(allocation.namespace, allocation.machine), live)
        pod = await (self.pods.live if live else self.pods).get(wv.Key(allocation.namespace, allocation.pod))
        return not uses(pod, allocation, node)

    async def _machine_is_gone(self, key: wv.Key, live: bool) -> bool:
        if self._machines is None or self._instances is None:
            return False
        machines, instances = (self._machines.live, self._instances.live) if live else (self._machines, self._instances)
        try:
            machine, instance = await machines.get(key), await instances.get(key)
            if machine or (
                instance and all(each.kind != "VirtualMachine" for each in instance.metadata.owner_references)
            ):
                return False
            # Last, because a kind that is not served answers as a missing object does.
            return await machines.served() and await instances.served()
        except wv.ApiError as error:
            if error.code != 403:
                raise
            return False


def uses(pod: AddressedPod | None, allocation: Allocation, node: str) -> bool:
    if pod is None or (node and pod.spec.node_name not in ("", node)):
        return False
    if not (pod.status.pod_ip and pod.status.pod_ips):
        return True
    notes = pod.metadata.annotations
    if pod.status.phase in ("Succeeded", "Failed") or (pod.deleting and any(notes.get(n) == "" for n in _TORN_DOWN)):
        return False
    address = allocation.address
    try:
        if any(ipaddress.ip_address(each.ip) == address for each in pod.status.pod_ips):
            return True
        attachments = msgspec.json.decode(notes.get(_NETWORKS) or "[]", type=list[_Attachment])
        return any(ipaddress.ip_interface(ip).ip == address for each in attachments for ip in each.ips or ())
    except (ValueError, RecursionError, msgspec.DecodeError):
        return True


def _trim(pod: AddressedPod) -> AddressedPod:
    notes = pod.metadata.annotations
    kept = {name: notes[name] for name in _TORN_DOWN if notes.get(name) == ""}
    kept |= {_NETWORKS: notes[_NETWORKS]} if _NETWORKS in notes else {}
    return keep_name(pod).with_meta(annotations=kept, deletion_timestamp=pod.metadata.deletion_timestamp)


def _owned(instance: VirtualMachineInstance) -> VirtualMachineInstance:
    return keep_name(instance).with_meta(owner_references=instance.metadata.owner_references)
