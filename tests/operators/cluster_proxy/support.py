"""A hub for tests, with the test playing Open Cluster Management's other components."""

import asyncio
import base64
import contextlib
import http.client
import json
import secrets
import ssl
from urllib.parse import urlsplit

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

import windvane as wv
from tests.support.crds import load_crds
from windvane._manifests.crd import crd, schemaless_crd
from windvane.operators.cluster_proxy import addon_api, kinds, ocm
from windvane.operators.cluster_proxy.cluster_profiles import ClusterProfile
from windvane.operators.cluster_proxy.setup import operator

NS = "open-cluster-management-addon"
AGENT_NS = "open-cluster-management-cluster-proxy"
NAME = "cluster-proxy"
WORK = "addon-cluster-proxy-deploy-0"
IMAGE = "registry.example/ocm/cluster-proxy:v0.10.0"
P, A, OCM = "proxy.open-cluster-management.io", "addon.open-cluster-management.io", "open-cluster-management.io"
G = "open-cluster-management:cluster-proxy"
HUB_SIGNER, TUNNEL_SIGNER = "kubernetes.io/kube-apiserver-client", f"{OCM}/proxy-agent-signer"
PROXY_CONFIGS = {"group": P, "resource": "managedproxyconfigurations"}
DEPLOYMENT_CONFIGS = {"group": A, "resource": "addondeploymentconfigs"}
TOKEN_REVIEW, PORT_FORWARD = "cluster-proxy-addon-agent-tokenreview", "cluster-proxy-addon-agent:portforward"
SERVING = "cluster-proxy-service-proxy-server-cert"
IMPERSONATOR = "cluster-proxy-addon-agent-impersonator"
FAILED = ("False", "ManifestWorkApplyFailed")
RBAC = "rbac.authorization.k8s.io/v1"


def documents(path):
    return list(yaml.load_all(path.read_text(), yaml.CSafeLoader))


def merge(base, change):
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return change
    merged = {**base, **{key: merge(base.get(key), value) for key, value in change.items()}}
    return {key: value for key, value in merged.items() if value is not None}


def encoded(**data):
    return {key.replace("_", "."): base64.b64encode(value).decode() for key, value in data.items()}


def decoded(secret):
    return {key: base64.b64decode(value) for key, value in secret["data"].items()}


def condition(name, status, reason="Test"):
    return {
        "type": name,
        "status": status,
        "reason": reason,
        "message": "",
        "lastTransitionTime": "2025-01-01T00:00:00Z",
    }


def conditions(obj):
    return {each["type"]: (each["status"], each["reason"]) for each in obj.get("status", {}).get("conditions", ())}


def message(obj, name):
    return next(each["message"] for each in obj["status"]["conditions"] if each["type"] == name)


def subjects(binding):
    return {(each["kind"], each["name"]) for each in binding.get("subjects", ())}


def manifests(work):
    return {(each["kind"], each["metadata"]["name"]): each for each in work["spec"]["workload"]["manifests"]}


def pod(work):
    (deployment,) = (each for (kind, _), each in manifests(work).items() if kind == "Deployment")
    return deployment["spec"]["template"]["spec"]


def containers(work):
    return {each["name"]: each for each in pod(work)["containers"]}


def variables(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


async def serving_certificate(hub):
    await hub.delete("secret", SERVING, NS)
    await hub.create("secret", SERVING, NS, data=encoded(tls_crt=b"CERTIFICATE", tls_key=b"KEY"))


def signing_request(user, groups=(G,), names=(f"{NAME}.{A}",)):
    """As a cluster's agent makes one. Returns it and its key, in PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, each) for each in groups]
    subject += [
        x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, "signer-" + "ab" * 44),
        x509.NameAttribute(NameOID.COMMON_NAME, user),
    ]
    builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name(subject))
    if names:
        alternatives = [x509.DNSName(each) if isinstance(each, str) else each for each in names]
        builder = builder.add_extension(x509.SubjectAlternativeName(alternatives), critical=False)
    pem = serialization.Encoding.PEM
    key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return builder.sign(key, hashes.SHA256()).public_bytes(pem), key_pem


class Hub:
    """With upstream's files, it has upstream's CRDs and the chart's role. Without, it has ours."""

    def __init__(self, plane, version, files, *, requests="v1"):
        self.plane, self.version, self.files = plane, version, files
        self.beta, self.account, self.checked = version == "v1beta1", None, False
        cluster, addon = f"cluster.{OCM}", f"{A}/{version}"
        self.kinds = {
            "configuration": (f"{P}/v1alpha1", "ManagedProxyConfiguration", "managedproxyconfigurations"),
            "resolver": (f"{P}/v1alpha1", "ManagedProxyServiceResolver", "managedproxyserviceresolvers"),
            "cluster": (f"{cluster}/v1", "ManagedCluster", "managedclusters"),
            "set": (f"{cluster}/v1beta2", "ManagedClusterSet", "managedclustersets"),
            "management": (addon, "ClusterManagementAddOn", "clustermanagementaddons"),
            "addon": (addon, "ManagedClusterAddOn", "managedclusteraddons"),
            "settings": (addon, "AddOnDeploymentConfig", "addondeploymentconfigs"),
            "work": (f"work.{OCM}/v1", "ManifestWork", "manifestworks"),
            "request": (f"certificates.k8s.io/{requests}", "CertificateSigningRequest", "certificatesigningrequests"),
            "deployment": ("apps/v1", "Deployment", "deployments"),
            "profile": ("multicluster.x-k8s.io/v1alpha1", "ClusterProfile", "clusterprofiles"),
            "lease": ("coordination.k8s.io/v1", "Lease", "leases"),
            **{
                kind.lower(): ("v1", kind, f"{kind.lower()}s")
                for kind in ("ConfigMap", "Secret", "Service", "ServiceAccount")
            },
            **{
                kind.lower(): (RBAC, kind, f"{kind.lower()}s")
                for kind in ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
            },
        }

    async def install(self):
        await self.plane.namespace(NS)
        await self.plane.apply(self._upstreams() if self.files else self._ours())
        await self.plane.apply(schemaless_crd(ClusterProfile.KIND))
        if self.files:
            await self.plane.apply(self.files / "samples" / f"manager-rbac{'' if self.beta else '-2024'}.yaml")
            self.account = await self.plane.service_account(NS, NAME)
        return self

    def _upstreams(self):
        folder = "crds-addon" if self.beta else "crds-addon-v1alpha1"
        for each in load_crds(self.files / "crds", self.files / folder).values():
            if each["spec"]["group"] == A:  # serving two versions takes a conversion webhook
                (served,) = (version for version in each["spec"]["versions"] if version["name"] == self.version)
                each["spec"]["versions"] = [served | {"storage": True}]
                if each["spec"]["names"]["kind"] == "ManagedClusterAddOn" and not self.beta:
                    status = served["schema"]["openAPIV3Schema"]["properties"]["status"]
                    status["properties"]["kubeClientDriver"] = {"type": "string"}  # as on the last v1alpha1 hubs
            yield each

    def _ours(self):
        version = addon_api.V1BETA1 if self.beta else addon_api.V1ALPHA1
        others = (ocm.ManagedCluster, ocm.ManagedClusterSet, ocm.ManifestWork, *vars(version).values())
        yield from map(crd, (kinds.ManagedProxyConfiguration, kinds.ManagedProxyServiceResolver))
        yield from (schemaless_crd(each.KIND) for each in others)

    async def clear(self):
        """The CA and its certificates stay, as keys are slow to make."""
        ours = ("configuration", "resolver", "cluster", "set", "management", "addon", "settings", "work", "request")
        for kind in (*ours, "profile", "deployment", "service"):
            for each in (await self.plane.request("GET", self.path(kind)))["items"]:
                name, namespace = each["metadata"]["name"], each["metadata"].get("namespace")
                if each["metadata"].get("finalizers"):
                    await self.patch(kind, name, namespace, metadata={"finalizers": None})
                if (namespace, name) != ("default", "kubernetes"):
                    await self.delete(kind, name, namespace)
        await self.delete("configmap", "ocm-tls-profile", NS)

    def placement(self, own_role=False):
        check, self.checked = not self.checked, True  # once for each hub, as it reads every CRD
        account = None if own_role else self.account
        return {"namespace": NS, "crds": False, "check_models": check, "service_account": account}

    def run(self, *flags, own_role=False, **options):
        """Under the chart's role if we have it, unless `own_role` asks for the one that the operator declares."""
        return self.plane.run(
            operator, f"--signer-secret-namespace={NS}", *flags, **self.placement(own_role), **options
        )

    @contextlib.asynccontextmanager
    async def settled(self, *flags, allow_failing=False, **options):
        async with self.run(*flags, **options) as running:
            await running.settle(allow_failing=allow_failing)
            yield running

    async def run_once(self, *flags, **options):
        """Runs the operator until it settles, and returns its writes."""
        async with self.settled(*flags, **options) as running:
            return running.writes

    def path(self, kind, name=None, namespace=None):
        version, _, plural = self.kinds[kind]
        parts = ("apis" if "/" in version else "api", version, namespace and f"namespaces/{namespace}", plural, name)
        return "/" + "/".join(filter(None, parts))

    async def get(self, kind, name=NAME, namespace=None):
        with contextlib.suppress(wv.NotFound):
            return await self.plane.request("GET", self.path(kind, name, namespace))

    async def create(self, kind, name=NAME, namespace=None, /, **body):
        head = {"apiVersion": self.kinds[kind][0], "kind": self.kinds[kind][1], "metadata": {"name": name}}
        return await self.plane.request("POST", self.path(kind, None, namespace), merge(head, body))

    async def patch(self, kind, name=NAME, namespace=None, /, **body):
        path = self.path(kind, name, namespace) + ("/status" if "status" in body else "")
        return await self.plane.request("PATCH", path, body)

    async def delete(self, kind, name=NAME, namespace=None):
        with contextlib.suppress(wv.NotFound):
            await self.plane.request("DELETE", self.path(kind, name, namespace))

    async def secret(self, name, namespace=NS):
        return decoded(await self.get("secret", name, namespace))

    async def addon(self, cluster):
        return await self.get("addon", NAME, cluster)

    async def work(self, cluster):
        return await self.get("work", WORK, cluster)

    async def configuration(self, name=NAME, **change):
        entrypoint = {"type": "PortForward", "port": 8091}
        spec = {
            "authentication": {"dump": {"secrets": {}}, "signer": {"type": "SelfSigned"}},
            "proxyServer": {"image": IMAGE, "replicas": 1, "namespace": NS, "entrypoint": entrypoint},
            "proxyAgent": {"image": IMAGE, "replicas": 1},
        }
        return await self.create("configuration", name, spec=merge(spec, change))

    async def management(self, lifecycle="addon-manager", **spec):
        if self.beta:
            unset = DEPLOYMENT_CONFIGS | {"name": "__reserved_no_default__"}
            spec["defaultConfigs"] = [PROXY_CONFIGS | {"name": NAME}, unset]
        else:
            spec["supportedConfigs"] = [PROXY_CONFIGS | {"defaultConfig": {"name": NAME}}, DEPLOYMENT_CONFIGS]
        annotations = {f"{A}/lifecycle": lifecycle} if lifecycle else {}
        return await self.create("management", metadata={"annotations": annotations}, spec=spec)

    async def cluster(self, name=None, *, accepted=True, **metadata):
        name = await self.plane.namespace(name)
        await self.create("cluster", name, metadata=metadata, spec={"hubAcceptsClient": accepted})
        return name

    def reference(self, kind, name=NAME, namespace=None, spec_hash="from-the-hub"):
        referent = {"name": name} | ({"namespace": namespace} if namespace else {})
        return kind | ({} if self.beta else referent) | {"desiredConfig": referent | {"specHash": spec_hash}}

    async def enable(self, cluster, *, references=None, configured="True", configs=()):
        """Does what the hub's own add-on manager would."""
        management = await self.get("management") or await self.management()
        owner = {key: management[key] for key in ("apiVersion", "kind")}
        owner |= {"name": NAME, "uid": management["metadata"]["uid"]}
        await self.create("addon", NAME, cluster, metadata={"ownerReferences": [owner]}, spec={"configs": [*configs]})
        status = {
            "configReferences": [self.reference(PROXY_CONFIGS)] if references is None else references,
            "conditions": [condition("Configured", configured)] if configured else [],
        }
        await self.patch("addon", NAME, cluster, status=status)
        return cluster

    async def with_settings(self, **spec):
        """A cluster whose add-on has an AddOnDeploymentConfig, named `settings`, in its namespace."""
        cluster = await self.cluster()
        await self.create("settings", "settings", cluster, spec=spec)
        references = [self.reference(PROXY_CONFIGS), self.reference(DEPLOYMENT_CONFIGS, "settings", cluster)]
        return await self.enable(cluster, references=references)

    async def set_condition(self, cluster, new):
        others = [each for each in (await self.addon(cluster))["status"]["conditions"] if each["type"] != new["type"]]
        await self.patch("addon", NAME, cluster, status={"conditions": [*others, new]})

    async def request(self, cluster, signer=TUNNEL_SIGNER, pem=None, *, sender=None, groups=(), metadata=None, **spec):
        """Files a certificate signing request, by default as the cluster's own agent. Returns its name."""
        pem = pem or signing_request(f"{G}:proxy-agent" if signer == TUNNEL_SIGNER else f"{G}:addon-agent")[0]
        labels = {f"{OCM}/addon-name": NAME, f"{OCM}/cluster-name": cluster}
        metadata = merge({"name": f"addon-{cluster}-{secrets.token_hex(4)}", "labels": labels}, metadata or {})
        usages = ["digital signature", "key encipherment", "client auth"]
        spec = merge({**encoded(request=pem), "usages": usages}, {"signerName": signer, **spec})
        body = json.dumps({"metadata": metadata, "spec": spec}).encode()
        admin = self.plane.admin

        def send():  # the server fills in the sender
            trust = ssl.create_default_context(cadata=admin.ca.decode())
            with contextlib.closing(http.client.HTTPSConnection(urlsplit(admin.server).netloc, context=trust)) as link:
                link.putrequest("POST", self.path("request"))
                link.putheader("Authorization", f"Bearer {admin.token}")
                link.putheader("Impersonate-User", sender or f"system:open-cluster-management:{cluster}:agent")
                for group in ("system:masters", *groups):
                    link.putheader("Impersonate-Group", group)
                link.putheader("Content-Type", "application/json")
                link.putheader("Content-Length", str(len(body)))
                link.endheaders(body)
                answer = link.getresponse()
                assert answer.status == 201, answer.read()

        await asyncio.to_thread(send)
        return metadata["name"]

    async def decide(self, request, verdict):
        """As an administrator would."""
        stored = await self.get("request", request)
        stored["status"] = {"conditions": [condition(verdict, "True")]}
        await self.plane.request("PUT", self.path("request", request) + "/approval", stored)

    async def outcome(self, request):
        """Its conditions' types, and its certificate."""
        status = (await self.get("request", request)).get("status", {})
        return [each["type"] for each in status.get("conditions", ())], base64.b64decode(status.get("certificate", ""))

    async def accepts(self, work):
        """Raises unless the server would take each of the work's manifests."""
        for (kind, name), _ in manifests(work).items():
            if kind == "Namespace":
                await self.plane.namespace(name)
        await self.plane.apply(manifests(work).values(), strict=True, dry_run=True)
