"""What may go with a Deployment: its disruption budget, a ServiceMonitor, and cert-manager's objects."""

from collections.abc import Mapping
from dataclasses import replace

from windvane._base.errors import Error
from windvane._manifests.deployment import mounts_certificates, service
from windvane._manifests.names import Names
from windvane._model.drafts import Json
from windvane._plan.plan import Plan

CERT_MANAGER = "cert-manager.io/v1"
MONITORING = "monitoring.coreos.com/v1"


def budget(plan: Plan) -> Json:
    """For several replicas. With one, a budget would either protect nothing or stop a node's drain."""
    names = Names.of(plan)
    spec = {"maxUnavailable": 1, "selector": {"matchLabels": names.selector}}
    return names.object("policy/v1", "PodDisruptionBudget", names.deployment, names.namespace, spec=spec)


def monitor(plan: Plan) -> Json:
    """Raises `Error` if there is nothing to scrape."""
    names, exposed = Names.of(plan), service(plan)
    if exposed is None or not any(port["name"] == "metrics" for port in exposed["spec"]["ports"]):
        raise Error("a ServiceMonitor needs a metrics port: give the operator --metrics-bind-address=:8080")
    endpoint: Json = {"port": "metrics"}
    if plan.flags.metrics_secure:  # no CA that we know of vouches for its certificate
        token = "/var/run/secrets/kubernetes.io/serviceaccount/token"
        endpoint |= {"scheme": "https", "bearerTokenFile": token, "tlsConfig": {"insecureSkipVerify": True}}
    spec = {"selector": {"matchLabels": names.labels}, "endpoints": [endpoint]}
    return names.object(MONITORING, "ServiceMonitor", names.deployment, names.namespace, spec=spec)


def certified(plan: Plan) -> Plan:
    """With cert-manager's Secret mounted and its CA injected. Raises `Error` if the operator has no use for them."""
    names, wishes = Names.of(plan), plan.deployment
    if not plan.webhook_address:
        raise Error("cert-manager's certificate is for webhooks, and the operator serves none")
    if wishes.get("issues_certificate") or mounts_certificates(plan):
        raise Error("the operator issues or mounts a certificate of its own, so it cannot take cert-manager's")
    injection = {"cert-manager.io/inject-ca-from": f"{names.namespace}/{names.service}"}
    wishes = wishes | {
        "cert_secret": wishes.get("cert_secret", f"{names.service}-tls"),
        "webhook_annotations": {**wishes.get("webhook_annotations", {}), **injection},
    }
    return replace(plan, deployment=wishes)


def certificates(plan: Plan, issuer: Mapping[str, str] | None) -> list[Json]:
    """For a `certified` plan, with the webhooks' Certificate last.

    Without an `issuer` it gets a CA of its own. One that signed itself would be distrusted for a while at each
    renewal, since the injector is quicker than the kubelet.
    """
    names = Names.of(plan)
    root, ca = f"{names.service}-root", f"{names.service}-ca"

    def certificate(name: str, secret: str, signer: Mapping[str, str], **spec: object) -> Json:
        spec |= {"secretName": secret, "secretTemplate": {"labels": names.labels}, "issuerRef": dict(signer)}
        return names.object(CERT_MANAGER, "Certificate", name, names.namespace, spec=spec)

    host, title = f"{names.service}.{names.namespace}.svc", f"{names.service[:53]} webhook CA"
    own = [
        names.object(CERT_MANAGER, "Issuer", root, names.namespace, spec={"selfSigned": {}}),
        certificate(ca, ca, {"name": root}, isCA=True, commonName=title, duration="87600h"),
        names.object(CERT_MANAGER, "Issuer", ca, names.namespace, spec={"ca": {"secretName": ca}}),
    ]
    serving = certificate(names.service, plan.deployment["cert_secret"], issuer or {"name": ca}, dnsNames=[host])
    return [*([] if issuer else own), serving]
