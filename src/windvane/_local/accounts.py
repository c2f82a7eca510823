"""Identities on a test plane, and waiting for RBAC to take effect."""

import base64
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, final

from windvane._config.connection import Connection
from windvane._local.admin import Json, RawClient
from windvane._local.waiting import until

RBAC = "rbac.authorization.k8s.io"


@final
@dataclass(frozen=True, kw_only=True)
class Account:
    """Someone's way into a plane: an address and a bearer token."""

    user: str
    """As the API server names it: `system:serviceaccount:NAMESPACE:NAME`."""
    namespace: str
    server: str
    ca: bytes = field(repr=False)
    token: str = field(repr=False)
    _folder: Path = field(repr=False)

    @cached_property
    def kubeconfig(self) -> Path:
        """A kubeconfig file whose context has this account's namespace."""
        descriptor, path = tempfile.mkstemp(prefix="kubeconfig-", dir=self._folder)
        with os.fdopen(descriptor, "wb") as file:
            file.write(kubeconfig_for(Connection(self.server, ca=self.ca), self.token, self.namespace))
        return Path(path)

    @cached_property
    def connection(self) -> Connection:
        """For `wv.connect` or `mgr.mount`."""
        return Connection.load(self.kubeconfig, env={})


def kubeconfig_for(through: Connection, token: str, namespace: str) -> bytes:
    """That connection's way to the server, with none of its credentials."""
    cluster = {
        "server": through.server,
        "certificate-authority-data": base64.b64encode(through.ca or b"").decode(),
        "certificate-authority": str(through.ca_file or ""),
        "tls-server-name": through.server_name,
        "insecure-skip-tls-verify": through.insecure,
        "proxy-url": through.proxy,
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "plane",
        "clusters": [{"name": "plane", "cluster": {name: value for name, value in cluster.items() if value}}],
        "users": [{"name": "plane", "user": {"token": token}}],
        "contexts": [{"name": "plane", "context": {"cluster": "plane", "user": "plane", "namespace": namespace}}],
    }
    return json.dumps(config, indent=2).encode()


def grant(name: str, namespace: str, account: str, rules: Iterable[Mapping[str, Any]]) -> list[Json]:
    """A ClusterRole of these rules and its binding to a ServiceAccount."""
    head = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
    subject = {"kind": "ServiceAccount", "namespace": namespace, "name": account}
    binding = {**head, "kind": "ClusterRoleBinding", "roleRef": role, "subjects": [subject]}
    return [{**head, "kind": "ClusterRole", "rules": list(rules)}, binding]


async def in_effect(admin: RawClient, binding: Json) -> None:
    """Returns once the authorizer, which reads from caches of its own, has seen a binding and its role."""
    namespace, reference = binding["metadata"].get("namespace", ""), binding["roleRef"]
    scope = f"/namespaces/{namespace}" if reference["kind"] == "Role" else ""
    role = await admin.find(f"/apis/{RBAC}/v1{scope}/{reference['kind'].lower()}s/{reference['name']}")
    if role is None or not binding.get("subjects"):
        return
    subject = binding["subjects"][-1]
    who: Json = {"groups": [subject["name"]]} if subject["kind"] == "Group" else {"user": subject["name"]}
    if subject["kind"] == "ServiceAccount":
        who = {"user": f"system:serviceaccount:{subject.get('namespace') or namespace}:{subject['name']}"}
    for question in _questions(role.get("rules") or (), namespace):

        async def allowed(spec: Json = who | question) -> bool:
            review = await admin.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
            assert review["status"]["allowed"], f"{binding['metadata']['name']} does not yet allow {spec}"
            return True

        await until(allowed)


def _questions(rules: Iterable[Json], namespace: str) -> Iterator[Json]:
    for rule in rules:
        if urls := rule.get("nonResourceURLs"):
            if not namespace:  # a RoleBinding cannot grant them
                yield {"nonResourceAttributes": {"path": urls[-1], "verb": rule["verbs"][-1]}}
            continue
        for group, full in product(rule["apiGroups"][-1:], rule["resources"][-1:]):
            resource, _, subresource = full.partition("/")
            what = {"group": group, "resource": resource, "subresource": subresource, "verb": rule["verbs"][-1]}
            name = (rule.get("resourceNames") or [""])[-1]
            yield {"resourceAttributes": {**what, "namespace": namespace, "name": name}}
