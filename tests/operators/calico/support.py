"""Plays Felix, calicoctl and the CNI plugin, through an etcd client that shares no code with the operator's."""

import json
import os
import secrets

os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

import grpc
from aetcd import rpc

from windvane import testing

R = "/calico/resources/v3/projectcalico.org"
IPAM = "/calico/ipam/v2"
CONFIGURATION = f"{R}/kubecontrollersconfigurations/default"
ALL = "policy,namespace,serviceaccount,workloadendpoint,node"
ANY_POD = "projectcalico.org/orchestrator == 'k8s'"


class Store:
    def __init__(self, etcd, credentials=None):
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
        options += [("grpc.max_reconnect_backoff_ms", 200), ("grpc.initial_reconnect_backoff_ms", 100)]
        self.etcd = etcd
        self.channel = (
            grpc.secure_channel(f"localhost:{etcd.port}", credentials, options)
            if credentials
            else grpc.insecure_channel(etcd.address, options)
        )
        self.kv, self.auth = rpc.KVStub(self.channel), rpc.AuthStub(self.channel)
        self.call = {"timeout": 60, "wait_for_ready": True}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()

    def range(self, key, **more):
        return self.kv.Range(rpc.RangeRequest(key=key.encode(), **more), **self.call)

    def raw(self, key):
        return next((each.value for each in self.range(key).kvs), None)

    def get(self, key):
        value = self.raw(key)
        return None if value is None else json.loads(value)

    def spec(self, key):
        try:
            return (self.get(key) or {}).get("spec")
        except (ValueError, AttributeError):
            return None

    def revisions(self, prefix="/"):
        found = self.range(prefix, range_end=(prefix + "\x7f").encode(), keys_only=True).kvs
        return {each.key.decode(errors="replace"): each.mod_revision for each in found}

    def dump(self, prefix="/"):
        found = self.range(prefix, range_end=(prefix + "\x7f").encode()).kvs
        return {each.key.decode(): json.loads(each.value) for each in found}

    @property
    def revision(self):
        return self.range("/").header.revision

    def put(self, key, value):
        return self.put_all({key: value})

    def put_all(self, values):
        puts = [
            rpc.RequestOp(request_put=rpc.PutRequest(key=key.encode(errors="surrogateescape"), value=_bytes(value)))
            for key, value in values.items()
        ]
        for start in range(0, len(puts), 128):
            reply = self.kv.Txn(rpc.TxnRequest(success=puts[start : start + 128]), **self.call)
        return reply.header.revision

    def delete(self, key):
        self.kv.DeleteRange(rpc.DeleteRangeRequest(key=key.encode()), **self.call)

    def clear(self):
        self.kv.DeleteRange(rpc.DeleteRangeRequest(key=b"\0", range_end=b"\0"), **self.call)

    async def has(self, key, spec=None):
        """Waits for the key, or for it to have this spec, and returns its value."""
        await testing.until(lambda: self.raw(key) is not None if spec is None else self.spec(key) == spec)
        return self.get(key)

    async def lacks(self, key):
        await testing.until(lambda: self.raw(key) is None)


def _bytes(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def resource(kind, name, spec, namespace=None, **metadata):
    metadata |= {"name": name, "uid": f"uid-of-{name}", "creationTimestamp": "2020-01-02T03:04:05Z"}
    if namespace:
        metadata["namespace"] = namespace
    return {"kind": kind, "apiVersion": "projectcalico.org/v3", "metadata": metadata, "spec": spec}


def policy_key(namespace, name):
    return f"{R}/networkpolicies/{namespace}/knp.default.{name}"


def policy(namespace, name, **spec):
    metadata = {"namespace": namespace, "name": name}
    spec = {"podSelector": {}, **spec}
    return {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec}


def isolating(selector=ANY_POD, **more):
    return {"tier": "default", "order": 1000, "selector": selector, "types": ["Ingress"], **more}


def core(kind, name, namespace=None, labels=None, **rest):
    metadata = {"name": name, "labels": labels or {}, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **rest}


def pod(namespace, name, labels=None, **spec):
    return core("Pod", name, namespace, labels, spec={"containers": [{"name": "c", "image": "none"}], **spec})


def endpoint(namespace, pod, node="host", interface="eth0", **spec):
    """A workload endpoint's key and value, as the CNI plugin writes them."""
    name = "-".join(part.replace("-", "--") for part in (node, "k8s", pod, interface))
    spec = {"orchestrator": "k8s", "node": node, "pod": pod, "endpoint": interface, **spec}
    return f"{R}/workloadendpoints/{namespace}/{name}", resource("WorkloadEndpoint", name, spec, namespace)


def calico_node(name, kubernetes_name, spec=None, **metadata):
    references = [{"orchestrator": "k8s", "nodeName": kubernetes_name}]
    return f"{R}/nodes/{name}", resource("Node", name, {"orchRefs": references, **(spec or {})}, **metadata)


def block(cidr, affinity, holders, size=8):
    """A block's key and value, where `holders` maps an ordinal to its (handle, node)."""
    pairs = list(dict.fromkeys(holders.values()))
    return f"{IPAM}/assignment/ipv{6 if ':' in cidr else 4}/block/{cidr.replace('/', '-')}", {
        "cidr": cidr,
        "affinity": affinity and f"host:{affinity}",
        "affinity_claim_time": "2020-01-02T03:04:05Z",
        "allocations": [pairs.index(holders[each]) if each in holders else None for each in range(size)],
        "unallocated": [each for each in range(size) if each not in holders],
        "attributes": [{"handle_id": handle, "secondary": {"node": node}} for handle, node in pairs],
        "sequenceNumber": 2**63 + 1,
        "sequenceNumberForAllocation": {str(each): 7 for each in holders},
        "deleted": False,
    }


def affinity(node, cidr):
    key = f"{IPAM}/host/{node}/ipv{6 if ':' in cidr else 4}/block/{cidr.replace('/', '-')}"
    return key, {"state": "confirmed", "deleted": False}


def handle(name, counts):
    return f"{IPAM}/handle/{name}", {"block": counts, "deleted": False}


def unique(stem):
    return f"{stem}-{secrets.token_hex(4)}"


async def swept(running):
    """Waits until the controllers have read etcd, and have been through all that was there when they started."""
    await running.until(lambda: not running._process.statistics().waiting)
    await running.settle()
