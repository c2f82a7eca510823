"""Plays calicoctl and the CNI plugin on each datastore, with no code of the operator. Objects have the v1 form."""

import base64
import hashlib
import ipaddress
import json
import re
from collections import Counter
from contextlib import suppress

from aetcd import rpc

import windvane as wv
from tests.operators.calico.support import IPAM, R, calico_node, core, pod, resource

V1, V3 = "crd.projectcalico.org/v1", "projectcalico.org/v3"
METADATA = "projectcalico.org/metadata"
PLURALS = {
    **{
        kind: f"{kind.lower()}s"
        for kind in ("IPAMBlock", "IPAMHandle", "IPAMConfig", "IPPool", "IPReservation", "Tier")
    },
    **{kind: f"{kind.lower()}s" for kind in ("HostEndpoint", "ClusterInformation", "KubeControllersConfiguration")},
    "BlockAffinity": "blockaffinities",
    "GlobalNetworkPolicy": "globalnetworkpolicies",
}


def custom(kind, name, spec, **metadata):
    return {"apiVersion": V1, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def configuration(**controllers):
    return custom("KubeControllersConfiguration", "default", {"controllers": controllers})


def pool(name, cidr, size, *uses, **spec):
    return custom("IPPool", name, {"cidr": cidr, "blockSize": size, "allowedUses": [*uses] or ["Workload"], **spec})


def handle(name, counts):
    return custom("IPAMHandle", name.lower(), {"handleID": name, "block": dict(counts), "deleted": False})


def dashed(cidr):
    return re.sub("[.:/]", "-", cidr)


def affinity(node, cidr, state="confirmed"):
    spec = {"node": node, "cidr": cidr, "state": state, "deleted": "false"}
    return custom("BlockAffinity", f"{node}-{dashed(cidr)}", spec)


def block(cidr, node, holders=None):
    """`holders` maps an ordinal to an attribute."""
    holders, ordinals = holders or {}, range(ipaddress.ip_network(cidr).num_addresses)
    spec = {
        "cidr": cidr,
        **({"affinity": f"host:{node}"} if node else {}),
        "allocations": [[*holders].index(each) if each in holders else None for each in ordinals],
        "unallocated": [each for each in ordinals if each not in holders],
        "attributes": [*holders.values()],
        "sequenceNumber": 1772438400000000107,
        "sequenceNumberForAllocation": {str(each): 1772438400000000001 for each in holders},
        "strictAffinity": False,
    }
    return custom("IPAMBlock", dashed(cidr), spec)


def of_pod(name, node="a", handle=None, **more):
    return {"handle_id": handle or name, "secondary": {"node": node, "namespace": "shop", "pod": name, **more}}


def of_tunnel(node):
    return {"handle_id": f"tunnel-{node}", "secondary": {"node": node, "type": "vxlanTunnelAddress"}}


def whole(*blocks):
    """The blocks with their affinities and handles."""
    found, counts = [*blocks], {}
    for spec in (each["spec"] for each in blocks):
        found += [affinity(spec["affinity"].removeprefix("host:"), spec["cidr"])] if "affinity" in spec else []
        for name in holders_in(spec).values():
            counts.setdefault(name, Counter())[spec["cidr"]] += 1
    return found + [handle(name, each) for name, each in counts.items() if name]


def holders_in(spec):
    network, attributes = ipaddress.ip_network(spec["cidr"]), spec["attributes"]
    used = ((at, index) for at, index in enumerate(spec["allocations"]) if index is not None)
    return {str(network[at]): attributes[i].get("handle_id", "") if i < len(attributes) else "" for at, i in used}


def handle_of(service):
    meta = service["metadata"]
    digest = hashlib.sha256(f"{meta['name']}-{meta['namespace']}-{meta['uid']}".encode()).digest()
    return "lb-" + re.sub("[-_=]", "", base64.urlsafe_b64encode(digest).decode())


class World:
    """`read(kind)` gives each object by its name in the v1 form, with its version in the metadata."""

    async def node(self, name, labels=None, address=None):
        node = core("Node", name, labels=labels)
        node["metadata"]["annotations"] = {"projectcalico.org/IPv4Address": address} if address else {}
        await self.plane.apply(node)

    async def pod(self, name, *addresses, node="a", phase="Running", **annotations):
        path, manifest = f"/api/v1/namespaces/shop/pods/{name}", pod("shop", name, nodeName=node)
        manifest["metadata"]["annotations"] = annotations
        await self.plane.request("POST", path.rpartition("/")[0], manifest)
        if addresses:
            status = {"phase": phase, "podIP": addresses[0], "podIPs": [{"ip": each} for each in addresses]}
            await self.plane.request("PATCH", f"{path}/status", {"status": status})

    async def delete_pod(self, name):
        await self.plane.request("DELETE", f"/api/v1/namespaces/shop/pods/{name}?gracePeriodSeconds=0")

    async def service(self, name, notes=None, **spec):
        service = core("Service", name, "shop", spec={"type": "LoadBalancer", "ports": [{"port": 80}], **spec})
        annotations = {f"projectcalico.org/{key}": value for key, value in (notes or {}).items()}
        service["metadata"]["annotations"] = annotations
        return await self.plane.request("POST", "/api/v1/namespaces/shop/services", service)

    async def edit_service(self, name, patch):
        await self.plane.request("PATCH", f"/api/v1/namespaces/shop/services/{name}", patch)

    async def ingress(self):
        found = (await self.plane.request("GET", "/api/v1/namespaces/shop/services"))["items"]
        lists = {each["metadata"]["name"]: each["status"]["loadBalancer"].get("ingress", []) for each in found}
        return {name: [each.get("ip") or each["hostname"] for each in entries] for name, entries in lists.items()}

    async def specs(self, kind):
        return {name: each["spec"] for name, each in (await self.read(kind)).items()}

    async def holders(self):
        """The handle of each address that is not free."""
        blocks = [each for each in (await self.specs("IPAMBlock")).values() if not each.get("deleted")]
        return {address: name for each in blocks for address, name in holders_in(each).items()}

    async def counts(self):
        """What the handles count and what the blocks hold, each by (handle, block)."""
        handles = [each for each in (await self.specs("IPAMHandle")).values() if not each.get("deleted")]
        blocks = [each for each in (await self.specs("IPAMBlock")).values() if not each.get("deleted")]
        counted = Counter({(each["handleID"], cidr): n for each in handles for cidr, n in each["block"].items()})
        return counted, Counter((name, each["cidr"]) for each in blocks for name in holders_in(each).values() if name)

    async def exact(self):
        counted, held = await self.counts()
        assert counted == held
        return True

    async def allocate(self, cidr, attribute):
        """Takes the block's next address as the CNI plugin does: the handle first."""
        await self.apply(handle(attribute["handle_id"], {cidr: 1}))
        while True:
            found = (await self.read("IPAMBlock"))[dashed(cidr)]
            spec = found["spec"]
            ordinal = spec["unallocated"].pop(0)
            spec["allocations"][ordinal] = len(spec["attributes"])
            spec["attributes"].append(attribute)
            spec.setdefault("sequenceNumberForAllocation", {})[str(ordinal)] = spec["sequenceNumber"]
            spec["sequenceNumber"] += 1
            if await self.swap(found):
                return str(ipaddress.ip_network(cidr)[ordinal])

    async def clear(self):
        for path in ("nodes", "namespaces/shop/services", "namespaces/shop/pods?gracePeriodSeconds=0"):
            await self.plane.request("DELETE", f"/api/v1/{path}")


class InKubernetes(World):
    def __init__(self, plane, flavour):
        self.plane, self.flavour = plane, flavour
        self.version = V3 if flavour == "v3" else V1

    def path(self, kind, name=""):
        plural = "ipamconfigurations" if (kind, self.flavour) == ("IPAMConfig", "v3") else PLURALS[kind]
        return f"/apis/{self.version}/{plural}/{name}".rstrip("/")

    async def apply(self, *manifests):
        for each in manifests:
            if self.flavour == "v3":
                each = each | {"apiVersion": V3, "kind": each["kind"].replace("IPAMConfig", "IPAMConfiguration")}
                if each["kind"] == "BlockAffinity":
                    each["spec"] = each["spec"] | {"deleted": each["spec"]["deleted"] == "true"}
            await self.plane.apply(each)

    async def read(self, kind):
        return {each["metadata"]["name"]: each for each in (await self.plane.request("GET", self.path(kind)))["items"]}

    async def swap(self, found):
        with suppress(wv.Conflict):
            return await self.plane.request("PUT", self.path(found["kind"], found["metadata"]["name"]), found)
        return None

    async def delete(self, kind, name):
        await self.plane.request("DELETE", self.path(kind, name))

    def labels(self, found):
        metadata = found["metadata"]
        return json.loads(metadata["annotations"][METADATA])["labels"] if self.flavour == "v1" else metadata["labels"]

    async def clear(self):
        await super().clear()
        for kind in PLURALS if self.flavour == "v1" else PLURALS.keys() - {"GlobalNetworkPolicy"}:
            for each in (await self.plane.request("DELETE", self.path(kind)))["items"]:
                if each["metadata"].get("finalizers"):
                    path = self.path(kind, each["metadata"]["name"])
                    await self.plane.request("PATCH", path, {"metadata": {"finalizers": None}})


class InEtcd(World):
    flavour = "etcd"

    def __init__(self, plane, store):
        self.plane, self.store = plane, store

    async def node(self, name, labels=None, address=None):
        await super().node(name, labels, address)
        self.store.put(*calico_node(name, name, {"bgp": {"ipv4Address": address}}, labels=labels or {}))

    def entry(self, manifest):
        kind, spec, metadata = manifest["kind"], dict(manifest["spec"]), dict(manifest["metadata"])
        path = f"ipv{6 if ':' in spec.get('cidr', '') else 4}/block/{spec.get('cidr', '').replace('/', '-')}"
        if kind == "IPAMBlock":
            if metadata["name"] != dashed(spec["cidr"]):  # stored under the key of another IPv4 block
                path = f"ipv4/block/{metadata['name'].replace('-', '.', 3)}"
            return f"{IPAM}/assignment/{path}", spec
        if kind == "BlockAffinity":
            return f"{IPAM}/{spec.get('type', 'host')}/{spec['node']}/{path}", {
                "state": spec["state"],
                "deleted": False,
            }
        if kind == "IPAMHandle":
            return f"{IPAM}/handle/{spec.pop('handleID')}", spec
        if kind == "IPAMConfig":
            renamed = {"strictAffinity": "strict_affinity", "autoAllocateBlocks": "auto_allocate_blocks"}
            return f"{IPAM}/config", {renamed.get(name, name): value for name, value in spec.items()}
        name = metadata.pop("name")
        return f"{R}/{PLURALS[kind]}/{name}", resource(kind, name, spec, **metadata)

    async def apply(self, *manifests):
        self.store.put_all(dict(map(self.entry, manifests)))

    async def read(self, kind):
        prefixes = {"IPAMBlock": ["assignment"], "IPAMHandle": ["handle"], "BlockAffinity": ["host", "virtual"]}
        found = {}
        for prefix in [f"{IPAM}/{each}/" for each in prefixes.get(kind, ())] or [f"{R}/{PLURALS[kind]}/"]:
            for each in self.store.range(prefix, range_end=f"{prefix}\x7f".encode()).kvs:
                parts, value = each.key.decode().removeprefix(prefix).split("/"), json.loads(each.value)
                name = f"{parts[0]}-{dashed(parts[-1])}" if kind == "BlockAffinity" else dashed(parts[-1])
                if kind not in ("IPAMBlock", "BlockAffinity"):
                    name = parts[-1].lower()
                if kind in prefixes:
                    value = custom(kind, name, value | ({"handleID": parts[-1]} if kind == "IPAMHandle" else {}))
                value["metadata"]["resourceVersion"] = each.mod_revision
                found[name] = value
        return found

    async def swap(self, found):
        key, value = self.entry(found)
        request = rpc.TxnRequest()
        request.compare.add(key=key.encode(), target=rpc.Compare.MOD, mod_revision=found["metadata"]["resourceVersion"])
        request.success.add(request_put=rpc.PutRequest(key=key.encode(), value=json.dumps(value).encode()))
        return self.store.kv.Txn(request, **self.store.call).succeeded

    async def delete(self, kind, name):
        self.store.delete(f"{R}/{PLURALS[kind]}/{name}")

    def labels(self, found):
        return found["metadata"]["labels"]


async def versions(world):
    """Changes whenever any of Calico's objects is written."""
    kinds = PLURALS.keys() - {"GlobalNetworkPolicy"}
    return {
        (kind, name): each["metadata"]["resourceVersion"]
        for kind in kinds
        for name, each in (await world.read(kind)).items()
    }


async def becomes(running, read, expected):
    async def matches():
        assert await read() == expected
        return True

    await running.until(matches, timeout=30)
