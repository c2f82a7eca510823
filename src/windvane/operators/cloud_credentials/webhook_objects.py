"""The objects that make up each cloud's pod identity webhook. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import windvane as wv
from windvane.kinds.admissionregistration_v1 import MutatingWebhookConfiguration
from windvane.kinds.apps_v1 import Deployment
from windvane.kinds.core_v1 import Service, ServiceAccount
from windvane.kinds.policy_v1 import PodDisruptionBudget
from windvane.kinds.rbac_v1 import ClusterRole, ClusterRoleBinding, Role, RoleBinding
from windvane.operators.cloud_credentials.names import WEBHOOK

Json = dict[str, Any]

MODELS: tuple[type[wv.Resource], ...] = (
    ServiceAccount,
    Role,
    RoleBinding,
    ClusterRole,
    ClusterRoleBinding,
    Service,
    Deployment,
    PodDisruptionBudget,
    MutatingWebhookConfiguration,
)
AZURE_SECRET, AZURE_TENANT = "azure-credentials", "azure_tenant_id"

_PORT = 9443
_LABELS = {"app": WEBHOOK}
_MASTER = "node-role.kubernetes.io/master"


@dataclass(frozen=True, kw_only=True)
class WebhookSettings:
    platform: str
    namespace: str
    image: str
    region: str
    single: bool
    flags: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class _Flavour:
    container: Json
    certificates: Json
    webhook: Json
    path: str = "/mutate-v1-pod"
    labels: Json | None = None


def objects(settings: WebhookSettings) -> list[wv.Resource]:
    """In the order in which they need one another."""
    flavour = {"AWS": _aws, "Azure": _azure, "GCP": _gcp}[settings.platform](settings)
    service = {"name": WEBHOOK, "namespace": settings.namespace}

    def make(model: type[wv.Resource], meta: Json | None = None, **fields: object) -> wv.Resource:
        where = service if model.KIND.namespaced else {"name": WEBHOOK}
        return wv.from_json({"metadata": {**where, **(meta or {})}, **fields}, model)

    def binding(model: type[wv.Resource], role: str) -> wv.Resource:
        reference = {"apiGroup": model.KIND.group, "kind": role, "name": WEBHOOK}
        return make(model, roleRef=reference, subjects=[{"kind": "ServiceAccount", **service}])

    scraped = {"prometheus.io/port": "443", "prometheus.io/scheme": "https", "prometheus.io/scrape": "true"}
    budget = {"minAvailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": {"matchLabels": _LABELS}}
    # No caBundle: the service CA owns that field, and an apply leaves it alone.
    webhook = {
        "name": f"{WEBHOOK}.{settings.platform.lower()}.mutate.io",
        "sideEffects": "None",
        "clientConfig": {"service": {**service, "path": flavour.path}},
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
        **flavour.webhook,
    }
    own_secret = _rule("secrets", "get", "update", "patch") | {"resourceNames": [WEBHOOK]}
    return [
        make(ServiceAccount),
        make(Role, rules=[_rule("secrets", "create"), own_secret]),
        binding(RoleBinding, "Role"),
        make(ClusterRole, rules=[_rule("serviceaccounts", "get", "watch", "list")]),
        binding(ClusterRoleBinding, "ClusterRole"),
        make(
            Service,
            {"annotations": {**scraped, "service.beta.openshift.io/serving-cert-secret-name": WEBHOOK}},
            spec={"ports": [{"port": 443, "targetPort": _PORT}], "selector": _LABELS},
        ),
        make(Deployment, {"labels": flavour.labels}, spec=_deployment(settings, flavour)),
        *([] if settings.single else [make(PodDisruptionBudget, spec=budget)]),
        make(
            MutatingWebhookConfiguration,
            {"annotations": {"service.beta.openshift.io/inject-cabundle": "true"}},
            webhooks=[webhook],
        ),
    ]


def _rule(resource: str, *verbs: str) -> Json:
    return {"apiGroups": [""], "resources": [resource], "verbs": verbs}


def _deployment(settings: WebhookSettings, flavour: _Flavour) -> Json:
    container = {
        "name": WEBHOOK,
        "image": settings.image,
        "imagePullPolicy": "IfNotPresent",
        "resources": {"requests": {"cpu": "10m", "memory": "10Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "webhook-certs", **flavour.certificates}],
        **flavour.container,
        "command": [*flavour.container["command"], *settings.flags],
    }
    briefly = {"effect": "NoExecute", "operator": "Exists", "tolerationSeconds": 120}
    pod = {
        "containers": [container],
        "nodeSelector": {_MASTER: ""},
        "priorityClassName": "system-cluster-critical",
        "serviceAccountName": WEBHOOK,
        "hostUsers": False,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "tolerations": [
            {"key": _MASTER, "effect": "NoSchedule", "operator": "Exists"},
            *({"key": f"node.kubernetes.io/{state}", **briefly} for state in ("unreachable", "not-ready")),
        ],
        "volumes": [{"name": "webhook-certs", "secret": {"secretName": WEBHOOK}}],
    }
    annotations = {
        "target.workload.openshift.io/management": '{"effect": "PreferredDuringScheduling"}',
        "openshift.io/required-scc": "restricted-v3",
    }
    return {
        "replicas": 1 if settings.single else 2,
        "selector": {"matchLabels": _LABELS},
        "template": {"metadata": {"annotations": annotations, "labels": _LABELS}, "spec": pod},
    }


def _probe(path: str, port: int | str, delay: int, period: int) -> Json:
    return {"httpGet": {"path": path, "port": port}, "initialDelaySeconds": delay, "periodSeconds": period}


def _aws(settings: WebhookSettings) -> _Flavour:
    folder = "/var/run/app/certs"
    flags = {
        "aws-default-region": settings.region,
        "in-cluster": "false",
        "tls-cert": f"{folder}/tls.crt",
        "tls-key": f"{folder}/tls.key",
        "namespace": settings.namespace,
        "port": _PORT,
        "service-name": WEBHOOK,
        "annotation-prefix": "eks.amazonaws.com",
        "token-audience": "sts.amazonaws.com",
    }
    command = ["/usr/bin/aws-pod-identity-webhook", *(f"--{name}={value}" for name, value in flags.items())]
    not_first = {"key": "openshift.io/run-level", "operator": "NotIn", "values": ["0"]}
    return _Flavour(
        container={"command": [*command, "--logtostderr"]},
        certificates={"mountPath": folder, "readOnly": False},
        webhook={
            "admissionReviewVersions": ["v1beta1"],
            "failurePolicy": "Ignore",
            "namespaceSelector": {"matchExpressions": [not_first]},
        },
        path="/mutate",
    )


def _azure(_: WebhookSettings) -> _Flavour:
    ports = {"webhook-server": 6443, "metrics": 8095, "healthz": 9440}
    sources = {
        "AZURE_TENANT_ID": {"secretKeyRef": {"name": AZURE_SECRET, "key": AZURE_TENANT}},
        "POD_NAMESPACE": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}},
    }
    return _Flavour(
        container={
            "command": ["/usr/bin/azure-workload-identity-webhook"],
            "args": ["--log-level=info", "--disable-cert-rotation=true"],
            "env": [{"name": name, "valueFrom": source} for name, source in sources.items()],
            "ports": [{"name": name, "containerPort": port, "protocol": "TCP"} for name, port in ports.items()],
            "livenessProbe": _probe("/healthz", "healthz", 15, 20) | {"failureThreshold": 6},
            "readinessProbe": _probe("/readyz", "healthz", 5, 5),
        },
        certificates={"mountPath": "/certs", "readOnly": True},
        webhook={
            "admissionReviewVersions": ["v1", "v1beta1"],
            "failurePolicy": "Fail",
            "matchPolicy": "Equivalent",
            "objectSelector": {"matchLabels": {"azure.workload.identity/use": "true"}},
            "reinvocationPolicy": "IfNeeded",
        },
        labels={"azure-workload-identity.io/system": "true"},
    )


def _gcp(_: WebhookSettings) -> _Flavour:
    return _Flavour(
        container={
            "command": ["/usr/bin/gcp-workload-identity-federation-webhook"],
            "livenessProbe": _probe("/healthz", 8081, 15, 20),
            "readinessProbe": _probe("/readyz", 8081, 5, 10),
        },
        certificates={"mountPath": "/tmp/k8s-webhook-server/serving-certs/", "readOnly": True},
        webhook={"admissionReviewVersions": ["v1"], "failurePolicy": "Ignore"},
    )
