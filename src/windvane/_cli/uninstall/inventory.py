"""Finds what belongs to an install. It keeps no record, so a second run finds whatever the first one left.

What `windvane manifests` made is known by its name and its label together, whichever flags or values it was made with.
An application can have both, as `redis` beside the operator `redis` does, so a Deployment must also run windvane.
"""

import base64
import gzip
import json
import re
import zlib
from collections.abc import Awaitable, Iterable
from contextlib import suppress

from windvane._base.errors import ApiError, Error
from windvane._base.yaml import load_yaml
from windvane._cli.uninstall.server import Found, Server
from windvane._lease.shards import GROUP as ELECTION_LABEL
from windvane._manifests.crd import defined
from windvane._manifests.names import NAME_LABEL, Names
from windvane._manifests.render import STANDARD_NAMESPACES
from windvane._model.drafts import Json
from windvane._plan.plan import Plan

_RBAC, _ADMISSION = "rbac.authorization.k8s.io", "admissionregistration.k8s.io"
_LEASES = "leases.coordination.k8s.io"
_ISSUED_FOR = "cert-manager.io/certificate-name"
_CERT_MANAGER = ("certificates.cert-manager.io", "issuers.cert-manager.io")
_BESIDE = ("servicemonitors.monitoring.coreos.com", "poddisruptionbudgets.policy", "services", *_CERT_MANAGER)


class Inventory:
    def __init__(self, server: Server, plan: Plan) -> None:
        self._server, self._plan = server, plan
        self.names = names = Names.of(plan)
        self._kinds = {
            name: max((each.KIND for each in models), key=lambda kind: kind.storage)
            for name, models in defined(plan.models).items()
        }
        name, service, namespace = names.deployment, names.service, names.namespace
        self._certificates = service, f"{service}-ca"
        self._patterns = {
            "Deployment PodDisruptionBudget ServiceMonitor": name,
            "ConfigMap": f"{name}-[0-9a-f]{{10}}",
            "Service": service,
            "Certificate Issuer": f"{service}(-ca|-root)?",
            "ServiceAccount": re.escape(names.account),
            "Role RoleBinding ClusterRole ClusterRoleBinding": re.escape(names.shared),
            "MutatingWebhookConfiguration ValidatingWebhookConfiguration": rf"{name}(-\d+)?\.{namespace}",
        }

    def _printed(self, kind: str, meta: Json) -> bool:
        patterns = [pattern for kinds, pattern in self._patterns.items() if kind in kinds.split()]
        label = meta.get("labels", {}).get(NAME_LABEL)
        if kind.endswith("WebhookConfiguration"):  # a webhook can choose its own labels
            return label is not None and any(re.fullmatch(each, meta["name"]) for each in patterns)
        ours = label in (self.names.deployment, self.names.labels[NAME_LABEL])
        return ours and any(re.fullmatch(each, meta["name"]) for each in patterns)

    async def _installed(self, resources: Iterable[str], namespace: str | None, *, sure: bool = True) -> list[Found]:
        """Unless the operator is `sure` to have some, a user who may not list them could not have made them."""
        found = []
        for resource in resources:
            finding = self._server.find(resource, namespace, labels=NAME_LABEL)
            found += await (finding if sure else _if_allowed(finding))
        return [each for each in found if self._printed(each.kind, each.meta)]

    async def webhooks(self) -> list[Found]:
        resources = [f"{each}webhookconfigurations.{_ADMISSION}" for each in ("validating", "mutating")]
        found = await self._installed(resources, None, sure=bool(self._plan.webhooks))
        # The second configuration of the operator `a` has the name of the first of the operator `a-2`.
        labels = {self.names.service, *(each.configuration_labels.get(NAME_LABEL) for each in self._plan.webhooks)}
        return [each for each in found if each.meta["labels"][NAME_LABEL] in labels]

    async def deployment(self) -> list[Found]:
        return await self._installed(["deployments.apps"], self.names.namespace)

    async def _workloads(self, resource: str, namespace: str | None) -> list[Found]:
        """Those with its Deployment's name and label, whole."""
        found = await self._server.find(resource, namespace, self.names.deployment, whole=True)
        return [each for each in found if self._printed("Deployment", each.meta)]

    async def namesakes(self) -> list[Found]:
        """Other programs in its namespace, whose Service and account would pass for its own."""
        found = await self._workloads("deployments.apps", self.names.namespace)
        if any(map(_runs_windvane, found)):
            return []
        for resource in ("statefulsets.apps", "daemonsets.apps"):
            found += await _if_allowed(self._workloads(resource, self.names.namespace))
        return [each for each in found if not _runs_windvane(each)]

    async def pods(self) -> list[Found]:
        selector = ",".join(f"{key}={value}" for key, value in self.names.labels.items())
        pods = await self._server.find("pods", self.names.namespace, labels=selector)
        return [each for each in pods if any(self._is_replica_set(owner) for owner in _owners(each))]

    def _is_replica_set(self, owner: Json) -> bool:
        return bool(owner["kind"] == "ReplicaSet" and owner["name"].rpartition("-")[0] == self.names.deployment)

    async def is_running(self) -> bool:
        found = await self._server.find("deployments.apps", self.names.namespace, self.names.deployment, whole=True)
        return any(each.body.get("status", {}).get("readyReplicas") for each in found)

    async def other_installs(self) -> list[Found]:
        """Those that would lose their CRDs or their finalizers to a purge."""
        if not (self._kinds or self._plan.finalizers):
            return []
        found = await self._workloads("deployments.apps", None)
        return [each for each in found if each.namespace != self.names.namespace and _runs_windvane(each)]

    async def companions(self) -> list[Found]:
        return await self._installed((*_BESIDE, "configmaps"), self.names.namespace, sure=False)

    async def access(self) -> list[Found]:
        """The account last."""
        wide = any(rule.namespace is None for rule in self._plan.rules)
        found = await self._installed([f"clusterrolebindings.{_RBAC}", f"clusterroles.{_RBAC}"], None, sure=wide)
        roles = [f"rolebindings.{_RBAC}", f"roles.{_RBAC}"]
        anywhere = await self._installed(roles, None, sure=False)
        for namespace in () if anywhere else self._plan.namespaces:
            found += await self._installed(roles, namespace)
        return [*found, *anywhere, *await self._installed(["serviceaccounts"], self.names.namespace)]

    async def locks(self) -> list[Found]:
        """Not one that something else may be holding: a Go controller, or an install in another namespace."""
        if (election := self._plan.election) is None:
            return []
        namespace = election.namespace
        leases = await self._server.find(_LEASES, namespace, election.name, whole=True)
        leases += await self._server.find(_LEASES, namespace, labels=f"{ELECTION_LABEL}={election.name}")
        if election.lock != "leases":
            leases += await self._server.find("configmaps", namespace, election.name)
        at_home = namespace == self.names.namespace
        return [each for each in leases if (at_home and self._only_writer(each)) or _is_free(each)]

    def _only_writer(self, found: Found) -> bool:
        """Its field manager is its name, NAME/CONTROLLER for an apply, or its user agent for a lock."""
        entries = [each for each in found.meta.get("managedFields", ()) if "subresource" not in each]
        writers = {each.get("manager", "").partition("/")[0] for each in entries}
        return bool(writers) and writers <= {self._plan.name, f"{self._plan.name} (windvane)"}

    async def crds(self) -> list[Found]:
        resource = "customresourcedefinitions.apiextensions.k8s.io"
        return [each for name in self._kinds for each in await self._server.find(resource, name=name)]

    async def objects(self) -> list[Found]:
        """Users' objects of the operator's own kinds, as they are stored: a conversion would need its webhook."""
        lists = [await self._server.find(name, version=kind.version) for name, kind in self._kinds.items()]
        return [each for found in lists for each in found]

    async def _creatable(self) -> list[Found]:
        places = {
            (f"{rule.resource}.{rule.group}".rstrip("."), rule.namespace)
            for rule in self._plan.rules
            if rule.verbs & {"create", "*"} and rule.resource not in ("events", "leases")
        }
        found: dict[str, Found] = {}
        for resource, namespace in sorted(places, key=str):
            if resource not in self._kinds:
                found |= {each.path: each for each in await self._server.find(resource, namespace)}
        return list(found.values())

    async def children(self) -> list[Found]:
        """The garbage collector would miss those whose owners' CRD went before it had noticed that CRD."""
        kinds = {(kind.group, kind.name) for kind in self._kinds.values()}

        def ours(owner: Json) -> bool:
            return (owner["apiVersion"].rpartition("/")[0], owner["kind"]) in kinds

        return [each for each in await self._creatable() if _owners(each) and all(map(ours, _owners(each)))]

    async def unowned(self) -> list[Found]:
        """What the operator alone wrote, and nothing owns, such as the Secret of its webhooks' CA."""
        return [each for each in await self._creatable() if not _owners(each) and self._only_writer(each)]

    async def state(self) -> list[Found]:
        """Of `unowned`, what is in its own namespace; and the Secrets that cert-manager issued to it."""
        namespace, label = self.names.namespace, f"{NAME_LABEL}={self.names.labels[NAME_LABEL]}"
        secrets, names = await self._server.find("secrets", namespace, labels=label), self._certificates
        issued = [each for each in secrets if each.meta.get("annotations", {}).get(_ISSUED_FOR) in names]
        return [*(each for each in await self.unowned() if each.namespace == namespace), *issued]

    async def guests(self) -> dict[str, tuple[Found, list[str]]]:
        """Objects of other kinds that have one of its finalizers, by path, each with its other finalizers."""
        found: dict[str, tuple[Found, list[str]]] = {}
        for kind, names in self._plan.finalizers:
            for each in await self._server.find(str(kind)) if str(kind) not in self._kinds else ():
                held = found[each.path][1] if each.path in found else each.meta.get("finalizers", [])
                if not names.isdisjoint(held):
                    found[each.path] = each, [name for name in held if name not in names]
        return found

    async def releases(self) -> list[Found]:
        """Helm's records of a release that held this install and nothing else."""
        finding = self._server.find("secrets", self.names.namespace, whole=True, labels="owner=helm")
        records = await _if_allowed(finding)
        others = {each.meta["labels"].get("name") for each in records if not self._only_ours(each)}
        return [each for each in records if each.meta["labels"].get("name") not in others]

    def _only_ours(self, record: Found) -> bool:
        with suppress(Error, ValueError, LookupError, TypeError, OSError, EOFError, zlib.error):
            release = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(record.body["data"]["release"]))))
            documents = [each for each in load_yaml(release["manifest"].encode(), "a release") if each]
            rest = [each for each in documents if each["metadata"]["name"] not in self._kinds]
            return bool(rest) and all(self._printed(each["kind"], each["metadata"]) for each in rest)
        return False

    async def namespace(self) -> list[Found]:
        if self.names.namespace in STANDARD_NAMESPACES:
            return []
        found = await self._server.find("namespaces", name=self.names.namespace)
        return [each for each in found if "deletionTimestamp" not in each.meta]

    async def tenants(self) -> list[Found]:
        """What is in its namespace, less what Kubernetes puts in every one or is about to collect."""
        given = {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}
        parents = {("Deployment", self.names.deployment), ("Service", self.names.service)}
        parents |= {("Certificate", name) for name in self._certificates}
        kinds = [str(each) for each in await self._server.kinds() if each.plural not in ("events", "endpoints")]
        found = [each for kind in kinds for each in await self._server.find(kind, self.names.namespace)]
        found = [each for each in found if (each.kind, each.name) not in given]
        return [each for each in found if parents.isdisjoint((it["kind"], it["name"]) for it in _owners(each))]


async def _if_allowed(finding: Awaitable[list[Found]]) -> list[Found]:
    try:
        return await finding
    except ApiError as error:
        if error.code != 403:
            raise
        return []


def _owners(found: Found) -> list[Json]:
    return list(found.meta.get("ownerReferences", ()))


def _runs_windvane(workload: Found) -> bool:
    """By its command, or by its volume for /tmp if a patch has wrapped the command."""
    pod = workload.body["spec"]["template"]["spec"]
    commands = [word for each in pod["containers"] for word in each.get("command", ())]
    return "windvane" in commands or any(each["name"] == "windvane-tmp" for each in pod.get("volumes", ()))


def _is_free(lease: Found) -> bool:
    return "spec" in lease.body and not lease.body["spec"].get("holderIdentity")
