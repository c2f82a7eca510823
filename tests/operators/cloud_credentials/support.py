"""A cluster as an installer would leave it, either OpenShift or plain, and a test's hands on it."""

import base64
import contextlib
from datetime import UTC, datetime, timedelta

import pytest

import windvane as wv
from windvane.operators.cloud_credentials.platforms import PLATFORMS
from windvane.operators.cloud_credentials.platforms.keys import STAMP
from windvane.operators.cloud_credentials.setup import operator

G = "cloudcredential.openshift.io"
NS = "openshift-cloud-credential-operator"
APP = "app"
MARK = f"{G}/credentials-request"
FINALIZER = f"{G}/deprovision"
CONFIG = "/apis/config.openshift.io/v1"
CLOUD_CREDENTIAL = "/apis/operator.openshift.io/v1/cloudcredentials/cluster"
CLUSTER_OPERATOR = f"{CONFIG}/clusteroperators/cloud-credential"
NOWHERE = "http://127.0.0.1:9"
FAILURE = "CredentialsProvisionFailure"

STATEMENTS = {"statementEntries": [{"effect": "Allow", "action": ["s3:GetObject"], "resource": "*"}]}
ROLES = {"predefinedRoles": ["roles/storage.admin"], "permissions": ["compute.things1.get"]}

on_openshift = pytest.mark.parametrize("flavour", ["openshift"], indirect=True)
on_both = pytest.mark.parametrize("flavour", ["openshift", "plain"], indirect=True)


def encoded(data):
    return {
        key: value
        if value is None
        else base64.b64encode(value if isinstance(value, bytes) else value.encode()).decode()
        for key, value in data.items()
    }


def secret_path(name, namespace=APP):
    return f"/api/v1/namespaces/{namespace}/secrets/{name}"


def request_path(name, namespace=NS):
    return f"/apis/{G}/v1/namespaces/{namespace}/credentialsrequests/{name}"


class Cluster:
    def __init__(self, plane, account=None):
        self.plane, self.account, self.openshift = plane, account, account is not None
        self.platform, self.flags = "None", []
        # Every cloud is at a closed port on loopback until a fixture serves one.
        self.env = {"AWS_ENDPOINT_URL_IAM": NOWHERE, "CCO_SKIP_LEADER_ELECTION": "1"}
        self.endpoints = {"gcp": NOWHERE, "azure": NOWHERE}

    async def install(self, platform, mode="", *, root=None, tokens=False, name="prod-x7k2p", details=None, **status):
        self.platform = platform
        if root is not None:
            await self.set_root(root)
        if not self.openshift:
            self.flags = [f"--platform={platform.lower()}", f"--cluster-name={name}"]
            self.flags += [f"--credentials-mode={mode.lower()}"] * bool(mode) + ["--short-lived-tokens"] * tokens
            return
        if mode is not None:
            await self.singleton("CloudCredential", {"credentialsMode": mode}, group="operator")
        await self.singleton("Authentication", {"serviceAccountIssuer": "https://issuer.example.com" if tokens else ""})
        await self.singleton("Infrastructure", {})
        await self.infrastructure(
            infrastructureName=name, platformStatus={"type": platform, **(details or {})}, **status
        )

    async def singleton(self, kind, spec, name="cluster", group="config"):
        meta = {"name": name}
        await self.plane.apply({"apiVersion": f"{group}.openshift.io/v1", "kind": kind, "metadata": meta, "spec": spec})

    async def infrastructure(self, **status):
        await self.patch(f"{CONFIG}/infrastructures/cluster/status", status=status)

    async def set_mode(self, mode):
        await self.patch(CLOUD_CREDENTIAL, spec={"credentialsMode": mode})

    async def old_config(self, disabled):
        meta = {"name": "cloud-credential-operator-config", "namespace": NS}
        await self.plane.apply(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": {"disabled": disabled}}
        )

    def arguments(self, flags, env, placement):
        endpoints = [f"--{cloud}-endpoint={url}" for cloud, url in self.endpoints.items()]
        placement = {"namespace": NS, "service_account": self.account, "check_models": False, **placement}
        return [*self.flags, *endpoints, *flags], {"env": self.env | (env or {}), **placement}

    def run(self, *flags, env=None, **placement):
        flags, options = self.arguments(["--pprof-bind-address=0", *flags], env, placement)
        return self.plane.run(operator[""], *flags, **options)

    def explore(self, *steps, **choices):
        flags, options = self.arguments([], None, {})
        return self.plane.explore(operator[""], *steps, flags=flags, env=options["env"], namespace=NS, **choices)

    def spawn(self, *flags, env=None, **placement):
        flags, options = self.arguments(flags, env, placement)
        return self.plane.spawn("cloud-credentials", "operator", *flags, **options)

    async def get(self, path):
        with contextlib.suppress(wv.NotFound):
            return await self.plane.request("GET", path)

    async def patch(self, path, **body):
        return await self.plane.request("PATCH", path, body)

    async def delete(self, path):
        with contextlib.suppress(wv.NotFound):
            await self.plane.request("DELETE", path)

    @property
    def root_path(self):
        return secret_path(PLATFORMS[self.platform].root, "kube-system")

    async def set_root(self, data):
        """Keeps the annotation, as rotating a key does."""
        if old := await self.get(self.root_path):
            await self.patch(self.root_path, data=dict.fromkeys(old.get("data", ())) | encoded(data))
        else:
            await self.put_secret(PLATFORMS[self.platform].root, data, "kube-system")

    async def grade(self):
        return (await self.get(self.root_path))["metadata"].get("annotations", {}).get(f"{G}/mode")

    async def put_secret(self, name, data, namespace=APP, immutable=None, **meta):
        body = {"metadata": {"name": name, **meta}, "data": encoded(data), "immutable": immutable}
        return await self.plane.request("POST", f"/api/v1/namespaces/{namespace}/secrets", body)

    async def edit(self, name, **data):
        await self.patch(secret_path(name), data=encoded(data))

    async def data(self, name, namespace=APP):
        if secret := await self.get(secret_path(name, namespace)):
            return {key: base64.b64decode(value).decode("latin-1") for key, value in secret.get("data", {}).items()}
        return None

    async def ask(self, name, fields=None, *, platform=None, secret=None, into=APP, namespace=NS, status=None, **spec):
        """Creates a request. Its Secret has its name, unless `secret` gives another."""
        platform = platform or self.platform
        kind = f"{PLATFORMS[platform].prefix}ProviderSpec"
        fields = {"AWS": STATEMENTS, "GCP": ROLES}.get(platform, {}) if fields is None else fields
        spec = {
            "secretRef": {"name": secret or name, "namespace": into},
            "providerSpec": {"apiVersion": f"{G}/v1", "kind": kind, **fields},
            **spec,
        }
        meta = {"name": name, "finalizers": [FINALIZER] if status else []}
        body = {"apiVersion": f"{G}/v1", "kind": "CredentialsRequest", "metadata": meta, "spec": spec}
        await self.plane.request("POST", request_path("", namespace).rstrip("/"), body)
        if status:
            status = {"provisioned": True, "lastSyncGeneration": 1, **status}
            await self.patch(f"{request_path(name, namespace)}/status", status=status)

    async def status(self, name):
        return (await self.get(request_path(name))).get("status", {})

    async def conditions(self, name):
        return {each["type"]: each for each in (await self.status(name)).get("conditions", ())}

    async def troubles(self, name):
        """The messages of the conditions that are true."""
        return {key: each["message"] for key, each in (await self.conditions(name)).items() if each["status"] == "True"}

    async def age(self, name):
        """Makes the last sync long ago."""
        await self.patch(f"{request_path(name)}/status", status={"lastSyncTimestamp": "2020-01-01T00:00:00Z"})

    async def later(self, name):
        """Makes the Secret's key ten minutes old, and the last sync as old."""
        stamp = (await self.get(secret_path(name)))["metadata"]["annotations"][STAMP]
        then = f"{datetime.now(UTC) - timedelta(minutes=10):%Y-%m-%dT%H:%M:%SZ}"
        await self.patch(secret_path(name), metadata={"annotations": {STAMP: f"{then} {stamp.split()[1]}"}})
        await self.patch(f"{request_path(name)}/status", status={"lastSyncTimestamp": then})

    async def identity(self, name):
        recorded = (await self.status(name)).get("providerStatus", {})
        return recorded.get("user") or recorded.get("serviceAccountID")

    async def health(self):
        conditions = (await self.get(CLUSTER_OPERATOR))["status"]["conditions"]
        return {each["type"]: (each["status"], each["reason"]) for each in conditions}

    async def clear(self):
        for each in (await self.get(f"/apis/{G}/v1/credentialsrequests"))["items"]:
            path = request_path(each["metadata"]["name"], each["metadata"]["namespace"])
            await self.patch(path, metadata={"finalizers": None})
            await self.delete(path)
        paths = [f"/api/v1/namespaces/{each}/secrets" for each in (APP, NS, "kube-system")]
        paths += [f"/api/v1/namespaces/{NS}/configmaps", f"/apis/coordination.k8s.io/v1/namespaces/{NS}/leases"]
        if self.openshift:
            paths += [f"{CONFIG}/{each}" for each in ("infrastructures", "clusterversions", "clusteroperators")]
            paths += [f"{CONFIG}/authentications", f"{CONFIG}/apiservers", CLOUD_CREDENTIAL]
        for path in paths:
            await self.delete(path)
