"""A leader and its members, each on an API server of its own, seen as raw JSON."""

import base64
import contextlib
import json
import re
import secrets
from pathlib import Path

import yaml

import windvane as wv
from windvane import testing
from windvane._client.transport import Transport
from windvane._manager.operator import declare
from windvane._manifests.crd import schemaless_crd
from windvane._manifests.webhooks import crds
from windvane.operators.multicluster import kinds
from windvane.operators.multicluster.setup import operator

MC = "multicluster.crd.antrea.io"
FINALIZER = "resourceexport.antrea.io/finalizer"
MARKER = {"multicluster.antrea.io/imported-service": "true"}
BINDING = "multicluster.antrea.io/cluster-id"
HTTP = {"name": "http", "port": 80, "protocol": "TCP"}
GROUPS = {
    "v1": "Service Endpoints Secret ConfigMap Event Pod Node Namespace ServiceAccount",
    "discovery.k8s.io/v1": "EndpointSlice",
    "admissionregistration.k8s.io/v1": "ValidatingWebhookConfiguration MutatingWebhookConfiguration",
    "crd.antrea.io/v1beta1": "Tier ClusterNetworkPolicy",
    "multicluster.x-k8s.io/v1alpha1": "ServiceExport ServiceImport",
    f"{MC}/v1alpha2": "ClusterSet ClusterClaim",
    f"{MC}/v1alpha1": "MemberClusterAnnounce ResourceExport ResourceImport Gateway ClusterInfoImport LabelIdentity",
}
VERSIONS = {kind: version for version, names in GROUPS.items() for kind in names.split()}
CLUSTER_WIDE = re.compile("Node|Namespace|Tier|ClusterNetworkPolicy|LabelIdentity|.*Configuration")
PATIENCE = 90
DOCS = Path(__file__).parents[3] / "docs/operators/multicluster.md"


def own_crds(role):
    found = crds(declare(operator[role], [], {}, offline=True).plan)
    antrea = [schemaless_crd(kinds.Tier.KIND), schemaless_crd(kinds.ClusterNetworkPolicy.KIND)]
    return found + (antrea if role == "member" else [])


def documented(kind, namespace):
    """The first object of a kind in the manual."""
    text = re.search(r"```yaml\n(.*?)```", DOCS.read_text(), re.S)[1].replace("antrea-multicluster", namespace)
    return next(each for each in yaml.safe_load_all(text) if each["kind"] == kind)


def condition(obj, type_):
    """Without its time, which must be there."""
    found = [each for each in obj.get("status", obj).get("conditions", []) if each["type"] == type_]
    assert all(each["lastTransitionTime"] for each in found)
    return next(({k: v for k, v in each.items() if k not in ("type", "lastTransitionTime")} for each in found), {})


async def eventually(check):
    """Waits until the assertions in `check` hold."""

    async def holds():
        await check()
        return True

    await testing.until(holds, timeout=PATIENCE)


async def code(request):
    """The HTTP status of a refusal, or 200."""
    try:
        await request
    except wv.ApiError as error:
        return error.code
    return 200


class Cluster:
    """One cluster, and the operator in it. `upstream` is the folder of Antrea's manifests, to run under those."""

    def __init__(self, plane, role, cluster_id, folder, upstream, **config):
        self.plane, self.role, self.id, self.upstream, self.config = plane, role, cluster_id, upstream, config
        self.ns = f"{cluster_id}-{secrets.token_hex(3)}"
        self.folder = folder / self.ns
        self.folder.mkdir()
        self.port = testing.free_port()
        self.running = self.account = None
        self.sliced = True
        self._run, self.installed = contextlib.AsyncExitStack(), []

    def path(self, kind, name=None, ns=None):
        version = VERSIONS[kind]
        plural = "endpoints" if kind == "Endpoints" else re.sub("(?<!a)y$", "ie", kind.lower()) + "s"
        scope = "" if CLUSTER_WIDE.fullmatch(kind) or ns == "*" else f"/namespaces/{ns or self.ns}"
        return f"/{'api' if version == 'v1' else 'apis'}/{version}{scope}/{plural}" + (f"/{name}" if name else "")

    async def get(self, kind, name, ns=None):
        with contextlib.suppress(wv.NotFound):
            return await self.plane.request("GET", self.path(kind, name, ns))

    async def list(self, kind, ns=None):
        return (await self.plane.request("GET", self.path(kind, None, ns)))["items"]

    async def names(self, kind, ns=None):
        return [each["metadata"]["name"] for each in await self.list(kind, ns)]

    async def create(self, kind, name, ns=None, *, meta=None, query="", **body):
        body = {"apiVersion": VERSIONS[kind], "kind": kind, "metadata": {"name": name, **(meta or {})}, **body}
        return await self.plane.request("POST", self.path(kind, None, ns) + query, body)

    async def patch(self, kind, name, ns=None, **body):
        return await self.plane.request("PATCH", self.path(kind, name, ns), body)

    async def delete(self, kind, name, ns=None):
        await self.plane.request("DELETE", self.path(kind, name, ns))

    async def deletes(self, kind, name):
        assert await code(self.delete(kind, name)) == 200

    async def as_account(self, account, method, path, body=None):
        transport = Transport(account.connection)
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        path, _, dry = path.partition("?")
        try:
            sent = None if body is None else json.dumps(body).encode()
            query = {"dryRun": "All"} if dry else None
            return json.loads(await transport.request(method, path, query=query, body=sent, content_type=kind))
        finally:
            await transport.close()

    async def has(self, kind, name, ns=None, where=lambda _: True):
        """Waits for the object, in a state that `where` accepts."""

        async def found():
            obj = await self.get(kind, name, ns)
            assert obj is not None, f"no {kind} {name}"
            with contextlib.suppress(KeyError, IndexError):
                if where(obj):
                    return obj
            raise AssertionError({**obj, "metadata": {**obj["metadata"], "managedFields": None}})

        return await testing.until(found, timeout=PATIENCE)

    async def lacks(self, kind, name, ns=None):
        async def gone():
            assert await self.get(kind, name, ns) is None

        await eventually(gone)

    async def install(self):
        await self.plane.namespace(self.ns)
        if self.upstream is None:
            return
        text = (self.upstream / f"install/{self.role}.yaml").read_text()
        text = re.sub("antrea-multicluster|kube-system", self.ns, text)
        documents = [each for each in yaml.safe_load_all(text) if each["kind"] not in ("Deployment", "Service")]
        for each in documents:
            for hook in each.get("webhooks", ()):
                path = hook["clientConfig"]["service"]["path"]
                hook["clientConfig"] = {"url": f"https://127.0.0.1:{self.port}{path}"}
            if "webhooks" in each:
                self.installed.append((each["kind"], each["metadata"]["name"]))
        await self.plane.apply(documents)
        self.account = await self.plane.service_account(self.ns, "antrea-mc-controller")

    async def start(self, *, process=False, via=None, **config):
        file = self.folder / "config.yaml"
        file.write_text(json.dumps({"webhook": {"host": "127.0.0.1"}, **self.config, **config}))
        flags = [f"--config={file}", f"--webhook-port={self.port}", f"--cert-dir={self.folder / 'certificates'}"]
        placement = {"namespace": self.ns, "crds": False, "via": via, "env": {"POD_NAMESPACE": self.ns}}
        placement |= {"check_models": process}  # once is enough: it has the server build its OpenAPI
        if self.upstream is not None:
            placement |= {"service_account": self.account, "webhooks": False}
        if process:
            run = self.plane.spawn("multicluster", self.role, *flags, **placement)
        else:
            run = self.plane.run(operator[self.role], *flags, timeouts=wv.Timeouts(retry_cap=1), **placement)
        self.running = await self._run.enter_async_context(run)

        async def admitting():
            trial = self.create("ClusterSet", "trial", query="?dryRun=All", spec={"clusterID": "a", "leaders": [{}]})
            assert await code(trial) in (200, 412)
            if self.role == "leader":
                assert await code(self.create("ResourceExport", "trial", query="?dryRun=All")) == 200

        await eventually(admitting)

    async def stop(self):
        await self._run.aclose()

    @contextlib.asynccontextmanager
    async def stopped(self, **config):
        await self.stop()
        try:
            yield
        finally:
            await self.start(**config)

    async def remove(self):
        await self.stop()
        for kind, name in self.installed:
            await self.delete(kind, name)
        for kind in ("ServiceExport", "Pod", "Node", "Tier") if self.role == "member" else ():
            for each in await self.list(kind, "*"):
                await self.delete(kind, each["metadata"]["name"], each["metadata"].get("namespace"))

    async def backends(self, ns, name, *ips):
        """As the cluster's own controllers would record them."""
        ports = [{**HTTP, "port": 8080}]
        if not self.sliced:
            kind, body = (
                "Endpoints",
                {"subsets": [{"addresses": [{"ip": ip} for ip in ips], "ports": ports}][: len(ips)]},
            )
        else:
            endpoints = [{"addresses": [ip], "nodeName": "node"} for ip in ips]
            kind, body = "EndpointSlice", {"addressType": "IPv4", "endpoints": endpoints, "ports": ports}
        meta = {"namespace": ns, "name": name, "labels": {"kubernetes.io/service-name": name}}
        await self.plane.apply({"apiVersion": VERSIONS[kind], "kind": kind, "metadata": meta, **body})

    async def export(self, ns, name, *ips, ports=(HTTP,), **spec):
        service = await self.create("Service", name, ns, spec={"ports": list(ports), **spec})
        await self.backends(ns, name, *ips)
        await self.create("ServiceExport", name, ns)
        return service

    async def reaches(self, ns, name, *ips):
        """Waits until the derived Endpoints hold exactly these addresses."""

        def exact(found):
            return [each["ip"] for subset in found["subsets"] for each in subset["addresses"]] == list(ips)

        return await self.has("Endpoints", f"antrea-mc-{name}", ns, exact)

    async def node(self, name, *addresses, ready="True", **annotations):
        marks = {f"multicluster.antrea.io/{key}".replace("_", "-"): value for key, value in annotations.items()}
        status = {
            "conditions": [{"type": "Ready", "status": ready}],
            "addresses": [{"type": "InternalIP", "address": each} for each in addresses],
        }
        await self.create("Node", name, meta={"annotations": marks}, status=status)

    async def pod(self, ns, name, **labels):
        await self.create("Pod", name, ns, meta={"labels": labels}, spec={"containers": [{"name": "a", "image": "a"}]})


class World:
    def __init__(self, planes, folder, upstream):
        shared = {"enableStretchedNetworkPolicy": True}
        self.leader = Cluster(planes[0], "leader", "hub", folder, upstream, **shared)
        pods = {"endpointIPType": "PodIP", "podCIDRs": ["", "10.10.0.0/16"]}
        self.east = Cluster(planes[1], "member", "east", folder, upstream, **shared, **pods)
        self.west = Cluster(planes[2], "member", "west", folder, upstream, **shared, serviceCIDR="10.200.0.0/16")
        self.members = []

    @contextlib.asynccontextmanager
    async def running(self, *members, **options):
        self.members = members
        async with contextlib.AsyncExitStack() as stack:
            for each in (self.leader, *members):
                stack.push_async_callback(each.remove)
                await each.install()
                await each.start(**options)
            leader = self.leader
            role = [] if leader.upstream else [documented("Role", leader.ns)]
            await leader.plane.apply(documented("ClusterSet", leader.ns), role)
            for each in members:
                await each.create("Secret", "leader", data=await self.credentials(each.id))
                await self.join(each)
            yield self

    async def account(self, name, bound=None):
        """A ServiceAccount in the common area with the members' role."""
        leader, binding = self.leader, documented("RoleBinding", self.leader.ns)
        if await leader.get("ServiceAccount", name) is None:
            await leader.create("ServiceAccount", name, meta={"annotations": {} if bound is None else {BINDING: bound}})
        binding["metadata"]["name"] = binding["subjects"][0]["name"] = name
        await leader.plane.apply(binding)
        return await leader.plane.service_account(leader.ns, name)

    async def credentials(self, cluster_id):
        account = await self.account(cluster_id, cluster_id)
        data = {"ca.crt": account.ca, "token": account.token.encode() + b"\n"}
        return {key: base64.b64encode(value).decode() for key, value in data.items()}

    async def join(self, member, server=None):
        leader = {"clusterID": "hub", "server": server or self.leader.plane.admin.server, "secret": "leader"}
        spec = {"clusterID": member.id, "leaders": [leader], "namespace": self.leader.ns}
        await member.create("ClusterSet", "fleet", spec=spec)
        await self.connected(member)

    async def connected(self, member, status="True"):
        return await member.has(
            "ClusterSet", "fleet", where=lambda found: condition(found, "Ready")["status"] == status
        )

    async def namespace(self):
        name = f"app-{secrets.token_hex(3)}"
        for each in self.members:
            await each.plane.namespace(name)
        return name

    async def settle(self):
        """Far enough for a change to go from a member to the leader and back."""
        for each in (*self.members, self.leader, *self.members):
            await each.running.settle(allow_failing=True)
